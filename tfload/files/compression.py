"""Recognise gzip and zlib, and check a whole stream at the call.

TensorFlow's reader ends a damaged stream early without a word, and neither format stores a usable length,
so the stream is inflated once here. That gives the exact size and verifies the checksum.
"""

import dataclasses
import os
import re
import zlib
from collections.abc import Iterator

from tfload.errors import DataError, OptionError

HEAD_BYTES = 2**16
_STEP = 2**17
_WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_MAGIC = {"GZIP": b"\x1f\x8b", "ZLIB": b"\x78"}
_ENDINGS = {".gz": "GZIP", ".gzip": "GZIP", ".zlib": "ZLIB", ".zz": "ZLIB"}
_UNREADABLE = {
    "bzip2": tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)),
    "xz": (b"\xfd7zXZ\x00",),
    "zstd": (b"\x28\xb5\x2f\xfd",),
    "zip (or .npz)": (b"PK\x03\x04",),
}


@dataclasses.dataclass(frozen=True)
class Content:
    """A file as it is after any inflating."""

    path: str
    compression: str  # TensorFlow's spelling: "", "GZIP" or "ZLIB"
    size: int
    head: bytes = dataclasses.field(repr=False)


def parse_compression(compression: object) -> str:
    name = "" if compression is None else str(compression).upper()
    if name not in ("", "NONE", "AUTO", *_WINDOW_BITS):
        raise OptionError(f'compression={compression!r} is not valid. Give "auto", "gzip", "zlib" or None.')
    return "" if name == "NONE" else name


def examine(path: str, compression: str) -> Content:
    try:
        with open(path, "rb") as file:
            head, size = file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size
        if compression == "AUTO":
            compression = _recognise(path, head)
        if compression:
            head, size = b"", 0
            for piece in _inflate(path, compression):
                head += piece[: HEAD_BYTES - len(head)]
                size += len(piece)
    except OSError as error:
        raise DataError(f"{path}: cannot be read ({error.strerror}). Check the name and its permissions.") from error
    return Content(path, compression, size, head)


def _recognise(path: str, head: bytes) -> str:
    # The last bytes of a gzip header take few values, which tells even a damaged stream from chance.
    if re.match(rb"\x1f\x8b\x08[\0-\x1f].{4}[\0\2\4][\3\xff]", head, re.DOTALL):
        return "GZIP"
    for compression, magic in _MAGIC.items():
        if head.startswith(magic) and _starts_to_inflate(head, compression):
            return compression
    for name, starts in _UNREADABLE.items():
        if head.startswith(starts):
            raise DataError(
                f"{path}: this is a {name} file, and only gzip and zlib can be read. Unpack it first, "
                "or pass compression=None if these bytes really are records."
            )
    return _ENDINGS.get(os.path.splitext(path)[1].lower(), "")


def _starts_to_inflate(head: bytes, compression: str) -> bool:
    """Raw data can begin with the magic bytes by chance, but it will not go on to inflate."""
    inflater, first = zlib.decompressobj(_WINDOW_BITS[compression]), b""
    try:
        first = inflater.decompress(head, 1)
        return len(inflater.decompress(inflater.unconsumed_tail, 512)) == 512 or inflater.eof
    except zlib.error as error:
        return bool(first) and "incorrect data check" in str(error)


def _inflate(path: str, compression: str) -> Iterator[bytes]:
    with open(path, "rb") as file:

        def damaged(how: str) -> DataError:
            return DataError(
                f"{path}: the {compression.lower()} stream {how}. Fetch or write the file again, "
                "or pass compression=None if it is not compressed."
            )

        inflater = zlib.decompressobj(_WINDOW_BITS[compression])
        pending = b""
        while True:
            pending = pending or file.read(_STEP)
            try:
                piece = inflater.decompress(pending, _STEP)
            except zlib.error as error:
                raise damaged(f"is corrupt before byte {file.tell():,} ({error})") from error
            yield piece
            if not inflater.eof:
                if not pending and not piece:
                    raise damaged(f"is cut off at byte {file.tell():,}")
                pending = inflater.unconsumed_tail
                continue
            end = file.tell() - len(inflater.unused_data)
            pending = inflater.unused_data or file.read(_STEP)
            if compression == "GZIP" and pending[:1] == b"\x1f":
                inflater = zlib.decompressobj(_WINDOW_BITS[compression])
                continue
            while pending:
                if pending.strip(b"\0"):
                    raise damaged(f"ends at byte {end:,}, and other data follows it")
                pending = file.read(_STEP)
            return
