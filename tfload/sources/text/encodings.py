"""The ways in which people save text, and one form for them all."""

import codecs
import itertools
from collections.abc import Iterable, Iterator

from tfload.errors import DataError
from tfload.sources.compression import Content, pieces
from tfload.sources.filesystem.storage import is_outage

# UTF-32's little-endian mark starts with UTF-16's.
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def wide_encoding(file: Content) -> str | None:
    return next((name for mark, name in _WIDE_MARKS.items() if file.head.startswith(mark)), None)


def utf8_mark_bytes(file: Content) -> int:
    return len(codecs.BOM_UTF8) * file.head.startswith(codecs.BOM_UTF8)


def head_text(file: Content) -> str:
    return file.head.decode(wide_encoding(file) or "utf-8-sig", "replace")


def ends_in_cr(file: Content) -> bool:
    """Whether its lines end in a carriage return alone, as from Excel for the Mac. It reads up to the first LF."""
    if "\n" in head_text(file):
        return False
    has_cr = False
    try:
        for piece in normalised(file, pieces(file.path, file.compression, known=file.status), False):
            if b"\n" in piece:
                return False
            has_cr |= b"\r" in piece
    except DataError as error:
        # Damage is reported, or skipped, when its turn comes.
        if is_outage(error):
            raise
    return has_cr


def normalised(file: Content, stream: Iterable[bytes], has_cr: bool) -> Iterator[bytes]:
    """Without a byte order mark, with wide text as UTF-8, and with LF in a file that has CR alone."""
    encoding, offset = wide_encoding(file), 0
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    mark = utf8_mark_bytes(file)
    for stored in itertools.chain(stream, [b""]):
        try:
            piece = decoder.decode(stored, not stored).encode() if decoder else stored[max(0, mark - offset) :]
        except UnicodeError as error:
            place = offset + getattr(error, "start", 0)
            raise DataError(f"{file.path}: this is not {encoding} near byte {place:,}. Save it again.") from error
        offset += len(stored)
        if piece:
            yield piece.replace(b"\r", b"\n") if has_cr else piece
