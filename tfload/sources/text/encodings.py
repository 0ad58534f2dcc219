"""The ways in which people save text, and one form for them all."""

import codecs
import json
from collections.abc import Iterable, Iterator

from tfload.errors import DataError
from tfload.sources.compression import Content, pieces
from tfload.sources.filesystem.storage import is_outage


def _encoding(file: Content) -> str:
    """It names "utf-16", "utf-32" and "utf-8-sig" only for a byte order mark, and guesses any other."""
    return json.detect_encoding(file.head)


def wide_encoding(file: Content) -> str | None:
    return {"utf-16": "UTF-16", "utf-32": "UTF-32"}.get(_encoding(file))


def utf8_mark_bytes(file: Content) -> int:
    return len(codecs.BOM_UTF8) * (_encoding(file) == "utf-8-sig")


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
    if encoding := wide_encoding(file):
        stream = map(str.encode, codecs.iterdecode(stream, encoding))
    elif utf8_mark_bytes(file):
        texts = codecs.iterdecode(stream, "utf-8-sig", "surrogateescape")
        stream = (text.encode(errors="surrogateescape") for text in texts)
    try:
        for piece in stream:
            yield piece.replace(b"\r", b"\n") if has_cr else piece
    except UnicodeError as error:
        raise DataError(f"{file.path}: this is not {encoding} throughout ({error}). Save it again.") from error
