"""Files on a web server, which may or may not send ranges."""

import contextlib
import mimetypes
import zlib
from typing import BinaryIO, cast

from tfload.errors import DataError
from tfload.runtime.memory import KIB, MIB
from tfload.sources import file_types
from tfload.sources.filesystem.storage import http_index, urls
from tfload.sources.filesystem.storage.http_requests import HttpRefusedError, Reply
from tfload.sources.filesystem.storage.store import OutageError, RemoteFile, Status, replaced, retried

_PROBE = range(4 * KIB)
_STEP = 256 * KIB
_MOST_INDEX_BYTES = 256 * MIB
_GZIP = ("gzip", "x-gzip")


class HttpStore:
    def is_folder(self, url: str) -> bool:
        return retried(lambda: _is_folder(url))

    def children(self, folder: str) -> list[tuple[str, bool]]:
        return retried(lambda: _children(folder))

    def status(self, url: str) -> Status:
        return retried(lambda: _status(url))

    def open(self, url: str, known: Status | None) -> BinaryIO:
        return cast(BinaryIO, _HttpFile(url, known or self.status(url)))


def _is_folder(url: str) -> bool:
    with contextlib.closing(Reply(url, _PROBE)) as reply:
        if reply.code == 416:
            return False
        head = reply.read(len(_PROBE), decode=True)
    _refuse_page(url, head)
    is_page = any(word in reply.headers.get("Content-Type", "") for word in ("html", "xml"))
    return is_page and (not urls.file_name(reply.url) or http_index.is_index(head))


def _refuse_page(url: str, head: bytes) -> None:
    """A page in place of a file whose name promises something else, as from a login or a missing file."""
    promised = mimetypes.guess_type(urls.file_name(url))[0] or "html"
    if "html" not in promised and file_types.identify(head) is file_types.HTML and not http_index.is_index(head):
        raise HttpRefusedError("the server sent an HTML page, such as a login or an error page, in place of the file")


def _children(folder: str) -> list[tuple[str, bool]]:
    with contextlib.closing(Reply(urls.join(folder, ""))) as reply:
        page = reply.read(len(_PROBE), decode=True)
        if not http_index.is_index(page):
            raise DataError(
                f"{folder}: this is an HTML page or other document, and not a server's own list of a folder. "
                "Give the URL of each file, in a list."
            )
        page += reply.read(_MOST_INDEX_BYTES, decode=True)
        if reply.read(1, decode=True):
            raise DataError(f"{folder}: its list is over {_MOST_INDEX_BYTES:,} bytes. Give the URL of each file.")
    return http_index.children(reply.url, page)


def _status(url: str) -> Status:
    with contextlib.closing(Reply(url, _PROBE)) as reply:
        if reply.code == 416 and reply.size == 0:
            return Status(0, reply.version)
        if reply.is_whole and not reply.encoding:
            return _measure(url, reply, decode=False)
        decode = False
        if reply.code != 416:
            head = reply.read(len(_PROBE))
            _refuse_page(url, head)
            decode = _must_decode(url, reply.encoding, head)
        if reply.span and reply.span.start == 0 and reply.size and not decode:
            return Status(reply.size, reply.version)
    # Its ranges are of the encoded bytes, or do not say which bytes they hold.
    with contextlib.closing(Reply(url)) as reply:
        return _measure(url, reply, decode)


def _must_decode(url: str, encoding: str, head: bytes) -> bool:
    """Some servers call a .gz file's own compression its Content-Encoding. That is left as it is."""
    if not encoding:
        return False
    if encoding not in (*_GZIP, "deflate"):
        raise OSError(f"the server sends it with Content-Encoding: {encoding}, though it was asked for none")
    if encoding in _GZIP and urls.file_name(url).lower().endswith((".gz", ".gzip")):
        with contextlib.suppress(zlib.error):
            return zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(head, 2) == b"\x1f\x8b"
    return True


def _measure(url: str, reply: Reply, decode: bool) -> Status:
    """The status, from a reply with the whole file. If that does not state the size, the bytes are counted."""
    head = reply.read(len(_PROBE), decode)
    _refuse_page(url, head)
    size = reply.size
    if size is None or decode:
        size = len(head) + sum(map(len, iter(lambda: reply.read(_STEP, decode), b"")))
    return Status(size, reply.version, is_sequential=True, is_encoded=decode)


class _HttpFile(RemoteFile):
    """A reply is read for as long as it has what is wanted, so one with the whole file serves a whole pass."""

    def __init__(self, url: str, status: Status) -> None:
        self._url, self._status = url, status
        self._reply: Reply | None = None
        # The bytes of the file that the reply has yet to give.
        self._ahead = range(0)
        super().__init__(status.size, self._read_range)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._reply is not None:
            self._reply.close()
        self._reply, self._ahead = None, range(0)

    def _read_range(self, start: int, stop: int) -> bytes:
        pieces = []
        while start < stop:
            pieces.append(self._read_some(range(start, stop)))
            start += len(pieces[-1])
        return b"".join(pieces)

    def _read_some(self, wanted: range) -> bytes:
        def attempt() -> bytes:
            try:
                if wanted.start not in self._ahead:
                    self._request(wanted)
                while self._ahead.start < wanted.start:
                    self._take(wanted.start)
                return self._take(wanted.stop)
            except BaseException:
                self._hang_up()
                raise

        return retried(attempt)

    def _request(self, wanted: range) -> None:
        self._hang_up()
        status = self._status
        self._reply = reply = Reply(self._url, None if status.is_sequential else wanted)
        if reply.code == 416 or (reply.version and status.version and reply.version != status.version):
            raise replaced(self._url)
        if not status.is_encoded and reply.size not in (None, status.size):
            raise replaced(self._url)
        span = range(status.size) if reply.is_whole else reply.span
        if span is None or wanted.start not in span:
            sent = reply.headers.get("Content-Range", "no Content-Range")
            raise OutageError(f"another range ({sent}) than bytes {wanted.start}-{wanted.stop - 1}")
        self._ahead = span

    def _take(self, stop: int) -> bytes:
        """The reply's next bytes, up to the one at `stop` at most."""
        assert self._reply is not None
        count = min(stop - self._ahead.start, len(self._ahead), _STEP)
        data = self._reply.read(count, self._status.is_encoded)
        if len(data) < count:
            raise OutageError(f"a reply that ended at byte {self._ahead.start + len(data):,} of {self._status.size:,}")
        self._ahead = self._ahead[count:]
        if not self._ahead and self._reply.read(1, self._status.is_encoded):
            raise replaced(self._url)
        return data
