"""Recognise a compressed file by its content, inflate it, and check a whole stream at the call.

TensorFlow's reader ends a damaged stream early without a word, and no format stores a usable length,
so the stream is inflated once here. That gives the exact size and verifies the checksum.
"""

import bz2
import contextlib
import dataclasses
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator
from typing import Any, BinaryIO

from tfload import progress
from tfload.errors import DataError, OptionError
from tfload.runtime.memory import KIB, MIB
from tfload.sources import file_types
from tfload.sources.filesystem import storage

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 64 * KIB
# What TensorFlow's ops inflate.
NATIVE = ("", "GZIP", "ZLIB")
_STEP, _REMOTE_STEP = 128 * KIB, MIB
_LARGEST_WINDOW = 2**31
# Raw data that starts with a magic number by chance does not inflate to this many bytes.
_PROOF_BYTES = 512
_ERRORS = (zlib.error, OSError, lzma.LZMAError, zstd.ZstdError)


class _Zlib:
    """zlib's inflater, with the ways of the others."""

    def __init__(self, window_bits: int) -> None:
        self._inflater = zlib.decompressobj(window_bits)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, data: bytes, most: int) -> bytes:
        piece = self._inflater.decompress(self._inflater.unconsumed_tail + data, most)
        self.needs_input = not self._inflater.unconsumed_tail and len(piece) < most
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        return piece


def _zstd(most_bytes: int = _LARGEST_WINDOW) -> Any:
    """The library's own limit of 128 MiB would refuse what `zstd --long=31` writes."""
    parameter = zstd.DecompressionParameter.window_log_max
    return zstd.ZstdDecompressor(options={parameter: min(most_bytes.bit_length() - 1, parameter.bounds()[1])})


@dataclasses.dataclass(frozen=True)
class _Codec:
    make: Callable[[], Any]
    endings: tuple[str, ...]
    # Patterns of how a stream may start, and of a start that chance would hardly give.
    magic: bytes
    header: bytes | None
    # The most that an inflater holds, at the usual tools' highest plain setting.
    state_bytes: int
    # Where the writer may choose a larger window: an inflater that refuses to hold more than it is told.
    make_within: Callable[[int], Any] | None = None


# RFC 1950: deflate with a window of 256 bytes to 32 KiB, and the two bytes a multiple of 31.
_ZLIB_STARTS = (start.to_bytes(2, "big") for start in range(0, 0x8000, 31) if start & 0x0F00 == 0x0800)
CODECS = {
    "GZIP": _Codec(
        lambda: _Zlib(16 + zlib.MAX_WBITS),
        (".gz", ".gzip"),
        rb"\x1f\x8b",
        rb"..\x08[\0-\x1f].{4}[\0\2\4][\0\3\7\x0a\x0b\x13\xff]",
        48 * KIB,
    ),
    "ZLIB": _Codec(
        lambda: _Zlib(zlib.MAX_WBITS), (".zlib", ".zz"), b"|".join(map(re.escape, _ZLIB_STARTS)), None, 48 * KIB
    ),
    "BZ2": _Codec(bz2.BZ2Decompressor, (".bz2",), b"BZh", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", 4 * MIB),
    "XZ": _Codec(
        lzma.LZMADecompressor,
        (".xz",),
        rb"\xfd7zXZ\0",
        b"",
        65 * MIB,
        lambda most: lzma.LZMADecompressor(memlimit=most),
    ),
    # A frame, or one of the 16 kinds of skippable frame.
    "ZSTD": _Codec(_zstd, (".zst", ".zstd"), rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", b"", 9 * MIB, _zstd),
}


@dataclasses.dataclass(frozen=True)
class Content:
    """A file as it is after any inflating."""

    path: str
    compression: str  # "" or a key of CODECS, which are TensorFlow's spellings
    size: int
    head: bytes = dataclasses.field(repr=False)
    # Of several streams, or padded. TensorFlow stops early at a stream that is empty or ends where its buffer does.
    is_joined: bool = False
    # Of a file in a store, as it was at the call.
    status: storage.Status | None = None
    # The most that its inflater holds.
    state_bytes: int = 0
    # Whether `size` is that after inflating. Otherwise a compressed file has its stored size.
    is_measured: bool = False


def parse_compression(compression: object) -> str:
    name = "" if compression is None else str(compression).upper()
    if name not in ("", "NONE", "AUTO", *CODECS):
        known = ", ".join(f'"{codec.lower()}"' for codec in ("AUTO", *CODECS))
        raise OptionError(f"compression={compression!r} is not valid. Give {known} or None.")
    return "" if name == "NONE" else name


def is_native(path: str, compression: str, is_joined: bool) -> bool:
    """Whether TensorFlow's own ops can read such a file."""
    return compression in NATIVE and not is_joined and storage.is_native(path)


def plain_name(path: str) -> str:
    """The file's own name, without the ending that says how it is compressed."""
    name = storage.file_name(path)
    if by_name(path):
        return os.path.splitext(name)[0]
    return name


def held_bytes(state_bytes: int, size: int) -> int:
    """What it takes to inflate a stream of this size."""
    return min(state_bytes, 5 * size + 512 * KIB)


def examine(path: str, compression: str) -> Content:
    return inflated(peek(path, compression))


def inflated(stored: Content) -> Content:
    """With the size and head that it has after inflating."""
    if not stored.compression:
        return stored
    head, size, joins = b"", 0, itertools.count()
    for piece in pieces(stored.path, stored.compression, joins.__next__, stored.status):
        head += piece[: HEAD_BYTES - len(head)]
        size += len(piece)
    return dataclasses.replace(stored, size=size, head=head, is_joined=next(joins) > 0, is_measured=True)


def with_inflated_head(stored: Content) -> Content:
    if not stored.compression:
        return stored
    return dataclasses.replace(stored, head=first_bytes(stored, 4 * KIB)[:HEAD_BYTES])


def estimated_size(file: Content) -> int:
    """After inflating. If that has not been measured, it errs on the high side."""
    if file.compression and not file.is_measured:
        return 10 * file.size
    return file.size


def peek(path: str, compression: str) -> Content:
    """The size and head as they are stored, with the compression that the file has."""
    with storage.reading(path):
        status = storage.status(path) if storage.is_remote(path) else None
        with storage.open_file(path, status) as file:
            head = file.read(HEAD_BYTES)
            stored = Content(path, "", file.seek(0, os.SEEK_END), head, status=status)
    if compression == "AUTO":
        return recognised(stored)
    return _as_compressed(stored, compression)


def recognised(stored: Content) -> Content:
    compression = by_content(stored.head)
    # Damage can hide a stream's start. A browser may have inflated a file, or a server sent another in its place.
    if not compression and stored.head and not file_types.identify(stored.head):
        compression = by_name(stored.path)
    return _as_compressed(stored, compression)


def first_bytes(file: Content, count: int) -> bytes:
    """At least `count` of them after inflating, if the file is that long."""
    start = bytearray()
    with contextlib.closing(pieces(file.path, file.compression, known=file.status)) as stream:
        while len(start) < count and (piece := next(stream, b"")):
            start += piece
    return bytes(start)


def unchanged(file: Content) -> Generator[bytes, None, None]:
    """`pieces`, and an error if the file no longer has its size, as far as that is known."""
    size = 0
    for piece in pieces(file.path, file.compression, known=file.status):
        size += len(piece)
        yield piece
    if size != file.size and (file.is_measured or not file.compression or not size):
        raise DataError(
            f"{file.path}: it ends at byte {size:,}, and was longer or shorter when the dataset was made. "
            "Restore it, and make the dataset again."
        )


def by_name(path: str) -> str:
    """The compression that a file's ending claims."""
    ending = os.path.splitext(storage.file_name(path))[1].lower()
    return next((name for name, codec in CODECS.items() if ending in codec.endings), "")


def by_content(head: bytes) -> str:
    """The compression that a file's first bytes show, even if the stream is cut or damaged further on."""
    for name, codec in CODECS.items():
        if not re.match(codec.magic, head):
            continue
        if codec.header is not None and re.match(codec.header, head, re.DOTALL):
            return name
        # "x^2" and "HK" start like zlib, and a short text may end before an inflater finds fault with it.
        if _starts_to_inflate(head, codec) and not file_types.is_plain_text(head):
            return name
    return ""


def _starts_to_inflate(head: bytes, codec: _Codec) -> bool:
    """A short stream whose checksum is wrong counts too, if that is the last thing in the file."""
    with contextlib.suppress(*_ERRORS):
        codec.make().decompress(head, _PROOF_BYTES)
        return True
    with contextlib.suppress(*_ERRORS):
        return bool(codec.make().decompress(head[:-1], _PROOF_BYTES))
    return False


def _as_compressed(stored: Content, compression: str) -> Content:
    if not compression:
        return stored
    codec = CODECS[compression]
    state_bytes = codec.state_bytes
    if codec.make_within and not _opens(stored.head, codec.make_within, state_bytes):
        # A window is a power of two or a little more, and the rest of the state is small.
        limits = (2**power + 2 * MIB for power in range(state_bytes.bit_length(), _LARGEST_WINDOW.bit_length()))
        state_bytes = next((most for most in limits if _opens(stored.head, codec.make_within, most)), state_bytes)
    return dataclasses.replace(stored, compression=compression, state_bytes=state_bytes)


def _opens(head: bytes, make_within: Callable[[int], Any], most_bytes: int) -> bool:
    """Whether the first stream that has data gets by with this much memory."""
    try:
        while head and not (inflater := make_within(most_bytes)).decompress(head, 1):
            head = inflater.unused_data
    except _ERRORS:
        return False
    return True


def pieces(
    path: str, compression: str, at_join: Callable[[], object] = lambda: None, known: storage.Status | None = None
) -> Generator[bytes, None, None]:
    """The file's bytes after inflating, a little at a time. Damage is a DataError that gives its offset."""
    step = _REMOTE_STEP if storage.is_remote(path) else _STEP
    with storage.reading(path), storage.open_file(path, known) as file:
        work, size = f"Reading {storage.file_name(path)}", known.size if known else None
        if not storage.is_remote(path):
            size = os.fstat(file.fileno()).st_size

        def read() -> bytes:
            piece = file.read(step)
            progress.report(work, file.tell(), size)
            return piece

        if not compression:
            yield from iter(read, b"")
            return

        def damaged(how: str) -> DataError:
            return DataError(
                f"{path}: the {compression.lower()} stream {how}. Fetch or write the file again. If it is not "
                "compressed, take any such ending off its name, or for fixed-length records pass compression=None."
            )

        pending = file.read(step)
        # Files that were joined hold several streams.
        while pending:
            inflater = CODECS[compression].make()
            while not inflater.eof:
                if inflater.needs_input and not (pending := pending or read()):
                    raise damaged(f"is cut off at byte {file.tell():,}")
                try:
                    piece, pending = inflater.decompress(pending, _STEP), b""
                except _ERRORS as error:
                    raise damaged(f"is corrupt before byte {file.tell():,} ({error})") from error
                if piece:
                    yield piece
            end = file.tell() - len(inflater.unused_data)
            pending = _after_zeros(inflater.unused_data, file, step)
            padding = file.tell() - len(pending) - end
            if pending or padding:
                at_join()
            if pending and not _may_follow(compression, padding, pending):
                raise damaged(f"ends at byte {end:,}, and other data follows it")


def _after_zeros(pending: bytes, file: BinaryIO, step: int) -> bytes:
    """The bytes after any padding, as at a tape's end: enough to hold a magic number, unless the file ends."""
    while len(pending := pending.lstrip(b"\0")) < 8 and (more := file.read(step)):
        pending += more
    return pending


def _may_follow(compression: str, padding: int, start: bytes) -> bool:
    """Only xz has zeros between streams. Elsewhere they may stand where a stream was lost."""
    is_aligned = padding == 0 or (compression == "XZ" and padding % 4 == 0)
    return is_aligned and bool(re.match(CODECS[compression].magic, start))
