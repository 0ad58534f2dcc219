"""Recognise a compressed file by its content, inflate it, and check a whole stream at the call.

TensorFlow's reader ends a damaged stream early without a word, and no format stores a usable length,
so the stream is inflated once here. That gives the exact size and verifies the checksum.
"""

import bz2
import dataclasses
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Generator
from typing import Any

from tfload.errors import DataError, OptionError, warn
from tfload.files import storage
from tfload.resources.memory import KIB, MIB

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HEAD_BYTES = 64 * KIB
# What TensorFlow's ops inflate.
NATIVE = ("", "GZIP", "ZLIB")
_STEP, _REMOTE_STEP = 128 * KIB, MIB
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


@dataclasses.dataclass(frozen=True)
class _Codec:
    make: Callable[[], Any]
    endings: tuple[str, ...]
    # How a stream may start, and a start that chance would hardly give.
    magic: bytes
    header: bytes | None
    # The most that an inflater holds, at the usual tools' highest plain setting.
    state_bytes: int


CODECS = {
    "GZIP": _Codec(
        lambda: _Zlib(16 + zlib.MAX_WBITS),
        (".gz", ".gzip"),
        b"\x1f\x8b",
        rb"..\x08[\0-\x1f].{4}[\0\2\4][\3\xff]",
        48 * KIB,
    ),
    "ZLIB": _Codec(lambda: _Zlib(zlib.MAX_WBITS), (".zlib", ".zz"), b"\x78", None, 48 * KIB),
    "BZ2": _Codec(bz2.BZ2Decompressor, (".bz2",), b"BZh", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", 4 * MIB),
    "XZ": _Codec(lzma.LZMADecompressor, (".xz",), b"\xfd7zXZ\0", b"", 65 * MIB),
    "ZSTD": _Codec(zstd.ZstdDecompressor, (".zst", ".zstd"), b"\x28\xb5\x2f\xfd", b"", 9 * MIB),
}


@dataclasses.dataclass(frozen=True)
class Content:
    """A file as it is after any inflating."""

    path: str
    compression: str  # "" or a key of CODECS, which are TensorFlow's spellings
    size: int
    head: bytes = dataclasses.field(repr=False)
    # Of several streams. TensorFlow stops early at one that is empty, or that ends where its buffer does.
    is_joined: bool = False


def parse_compression(compression: object) -> str:
    name = "" if compression is None else str(compression).upper()
    if name not in ("", "NONE", "AUTO", *CODECS):
        known = ", ".join(f'"{one.lower()}"' for one in ("AUTO", *CODECS))
        raise OptionError(f"compression={compression!r} is not valid. Give {known} or None.")
    return "" if name == "NONE" else name


def is_native(path: str, compression: str, is_joined: bool) -> bool:
    """Whether TensorFlow's own ops can read such a file."""
    return compression in NATIVE and not is_joined and storage.is_native(path)


def plain_name(path: str) -> str:
    """Without the ending that says how it is compressed."""
    return os.path.splitext(path)[0] if _claimed(path) else path


def state_bytes(compression: str, size: int) -> int:
    """What it takes to inflate a stream of this size."""
    return min(CODECS[compression].state_bytes, 5 * size + 512 * KIB) if compression else 0


def examine(path: str, compression: str, is_plain: Callable[[Content], bool] = lambda _: False) -> Content:
    """`is_plain` says whether a file that only starts like a compressed one makes sense as it is."""
    content = peek(path, compression, is_plain)
    if not content.compression:
        return content
    head, size, joins = b"", 0, itertools.count()
    for piece in pieces(path, content.compression, joins.__next__):
        head += piece[: HEAD_BYTES - len(head)]
        size += len(piece)
    return Content(path, content.compression, size, head, next(joins) > 0)


def peek(path: str, compression: str, is_plain: Callable[[Content], bool] = lambda _: False) -> Content:
    """The size and head as they are stored, with the compression that the file has."""
    with storage.reading(path), storage.open_file(path) as file:
        head = file.read(HEAD_BYTES)
        stored = Content(path, "", file.seek(0, os.SEEK_END), head)
    return (
        recognised(stored, is_plain) if compression == "AUTO" else dataclasses.replace(stored, compression=compression)
    )


def recognised(stored: Content, is_plain: Callable[[Content], bool] = lambda _: False) -> Content:
    return dataclasses.replace(stored, compression=_recognise(stored, is_plain))


def unchanged(file: Content) -> Generator[bytes, None, None]:
    """`pieces`, and an error if a plain file no longer has its size. A compressed one has its checksum."""
    size = 0
    for piece in pieces(file.path, file.compression):
        size += len(piece)
        yield piece
    if size != file.size and not (file.compression and size):
        raise DataError(
            f"{file.path}: it ends at byte {size:,}, and was longer or shorter when the dataset was made. "
            "Restore it, and make the dataset again."
        )


def _claimed(path: str) -> str:
    return next((name for name, codec in CODECS.items() if path.lower().endswith(codec.endings)), "")


def _recognise(stored: Content, is_plain: Callable[[Content], bool]) -> str:
    path, head = stored.path, stored.head
    for name, codec in CODECS.items():
        if not head.startswith(codec.magic):
            continue
        if _starts_to_inflate(head, name):
            return name
        if codec.header is not None and re.match(codec.header, head, re.DOTALL):
            if _claimed(path) or not is_plain(stored):
                return name
            warn(
                f"{path} starts like a {name.lower()} stream, but does not inflate and fits the layout, so it is "
                "read as it is. If it should be compressed, it is damaged."
            )
    if head.startswith(b"PK\x03\x04") and (
        path.lower().endswith((".zip", ".npz")) or head[5:6] + head[9:10] == bytes(2)
    ):
        raise DataError(
            f"{path}: this is a zip (or .npz) archive. Unpack it first, "
            "or pass compression=None if these bytes really are records."
        )
    return _claimed(path) if head else ""


def _starts_to_inflate(head: bytes, compression: str) -> bool:
    """Raw data can begin with the magic bytes by chance, but it will not go on to inflate."""
    inflater, first = CODECS[compression].make(), b""
    try:
        first = inflater.decompress(head, 1)
        # These give nothing until they have a whole block, and check their headers closely.
        return compression not in NATIVE or inflater.eof or len(inflater.decompress(b"", 512)) == 512 or inflater.eof
    except _ERRORS as error:
        return bool(first) and "incorrect data check" in str(error)


def pieces(path: str, compression: str, at_join: Callable[[], object] = lambda: None) -> Generator[bytes, None, None]:
    """The file's bytes after inflating, a little at a time. Damage is a DataError that gives its offset."""
    step = _REMOTE_STEP if storage.is_far(path) else _STEP
    with storage.reading(path), storage.open_file(path) as file:
        if not compression:
            yield from iter(lambda: file.read(step), b"")
            return

        def damaged(how: str) -> DataError:
            return DataError(
                f"{path}: the {compression.lower()} stream {how}. Fetch or write the file again, "
                "or pass compression=None if it is not compressed."
            )

        codec, pending = CODECS[compression], file.read(step)
        # Files that were joined hold several streams, and a tape's end is padded with zeros.
        while pending:
            inflater = codec.make()
            while not inflater.eof:
                if inflater.needs_input and not (pending := pending or file.read(step)):
                    raise damaged(f"is cut off at byte {file.tell():,}")
                try:
                    piece, pending = inflater.decompress(pending, _STEP), b""
                except _ERRORS as error:
                    raise damaged(f"is corrupt before byte {file.tell():,} ({error})") from error
                yield from [piece] if piece else []
            end, pending = file.tell() - len(inflater.unused_data), inflater.unused_data or file.read(step)
            if compression != "ZLIB" and pending[:1] == codec.magic[:1]:
                at_join()
                continue
            while pending:
                if pending.strip(b"\0"):
                    raise damaged(f"ends at byte {end:,}, and other data follows it")
                pending = file.read(step)
