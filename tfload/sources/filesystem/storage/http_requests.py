"""One GET request, and what its status and headers mean by RFC 9110. fsspec's HTTP file system hides both."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator

import requests
import urllib3

from tfload.sources.filesystem.storage import urls
from tfload.sources.filesystem.storage.store import OutageError

# To connect, and between two bytes.
TIMEOUT_SECONDS = (15, 60)
_LONGEST_RETRY_AFTER = 60
# As many as the files that a shuffle keeps open, with their label files.
_CONNECTIONS = 200
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)", re.IGNORECASE)


class HttpRefusedError(PermissionError):
    """The server will not send this, and does not say that it is missing."""


@functools.lru_cache(1)
def _session(process: int) -> requests.Session:
    """A forked process must not share its parent's connections."""
    session = requests.Session()
    for prefix in ("http://", "https://"):
        session.mount(prefix, requests.adapters.HTTPAdapter(pool_maxsize=_CONNECTIONS))
    return session


@contextlib.contextmanager
def _connected() -> Iterator[None]:
    try:
        yield
    except (requests.exceptions.SSLError, urllib3.exceptions.DecodeError) as error:
        if "EOF" in str(error):
            raise OutageError(str(error)) from error
        raise OSError(str(error)) from error
    except (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError) as error:
        raise OutageError(str(error)) from error


class Reply:
    """The reply to a GET of all the file, or of the bytes in `span`. HEAD is of no use: a presigned URL refuses it."""

    def __init__(self, url: str, span: range | None = None) -> None:
        headers = {"Accept-Encoding": "identity"}
        if span:
            headers["Range"] = f"bytes={span.start}-{span.stop - 1}"
        with _connected():
            self._response = _session(os.getpid()).get(
                urls.unmasked(url), headers=headers, stream=True, timeout=TIMEOUT_SECONDS
            )
        self._response.raw.enforce_content_length = True
        self.code, self.headers = self._response.status_code, self._response.headers
        # After any redirects.
        self.url = self._response.url
        if self.code not in (200, 203) and not (span and self.code in (206, 416)):
            self.close()
            raise self._error()

    def _error(self) -> OSError:
        answer = f"HTTP {self.code} {self._response.reason}"
        if self.code in (404, 410):
            return FileNotFoundError(answer)
        if self.code in (408, 425, 429) or self.code >= 500:
            seconds = self.headers.get("Retry-After", "")
            if seconds.isdecimal():
                return OutageError(answer, min(int(seconds), _LONGEST_RETRY_AFTER))
            return OutageError(answer)
        return HttpRefusedError(answer)

    @property
    def is_whole(self) -> bool:
        return self.code in (200, 203)

    @property
    def encoding(self) -> str:
        return self.headers.get("Content-Encoding", "").strip().lower().removeprefix("identity")

    @property
    def version(self) -> str:
        return self.headers.get("ETag", "").removeprefix("W/") or self.headers.get("Last-Modified", "")

    @property
    def span(self) -> range | None:
        """The bytes that a partial reply says that it holds."""
        match = _CONTENT_RANGE.fullmatch(self.headers.get("Content-Range", ""))
        if self.code != 206 or match is None:
            return None
        span = range(int(match[1]), int(match[2]) + 1)
        if self._body_bytes() not in (None, len(span)):
            return None
        return span

    @property
    def size(self) -> int | None:
        """The size of the whole file as it is sent, if the reply says."""
        if self.is_whole:
            return self._body_bytes()
        total = self.headers.get("Content-Range", "").rpartition("/")[2]
        if total.isdecimal():
            return int(total)
        return None

    def _body_bytes(self) -> int | None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and "Transfer-Encoding" not in self.headers:
            return int(length)
        return None

    def read(self, count: int, decode: bool = False) -> bytes:
        """Fewer than `count` bytes only at the end."""
        data = b""
        with _connected():
            while len(data) < count and (piece := self._response.raw.read(count - len(data), decode_content=decode)):
                data += piece
        return data

    def close(self) -> None:
        self._response.close()
