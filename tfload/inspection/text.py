"""Text files. As in the loader, a line ends with LF or CRLF, and a blank one is no record."""

import codecs
import csv
import dataclasses
import re

import numpy as np

from tfload.errors import DataError
from tfload.files.compression import HEAD_BYTES, Content
from tfload.inspection import stream
from tfload.inspection.report import Report
from tfload.inspection.request import Request

FIRST_LINES, _SHOWN_CHARACTERS = 5, 100
# UTF-32's little-endian mark starts with UTF-16's.
_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_ODD = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_LF, _CR = b"\n\r"


def _wide_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _WIDE_MARKS.items() if head.startswith(mark)), None)


def is_text(content: Content) -> bool:
    wide = _wide_encoding(content.head)
    text = content.head.decode(wide or "utf-8", "replace")
    odd, invalid = len(_ODD.findall(text)), text.count("\ufffd")
    # Small numbers or pixels can all be printable by chance, but they hardly come in lines.
    has_lines = "\n" in text or "\r" in text or (content.size < 1024 and not wide and not invalid)
    return has_lines and odd <= len(text) // 100 and invalid <= len(text) // (1000 if wide else 5)


@dataclasses.dataclass
class _Lines:
    ended: int = 0
    blank: int = 0
    crlf: int = 0
    returns: int = 0
    # The two bytes before the next piece. A file starts as if after a line.
    before: bytes = b"\n\n"

    def add(self, piece: bytes) -> None:
        joined = self.before + piece
        data = np.frombuffer(joined, np.uint8)
        ends = np.flatnonzero(data[2:] == _LF) + 2
        has_return = data[ends - 1] == _CR
        self.ended += len(ends)
        self.crlf += int(has_return.sum())
        self.blank += int((data[ends - 1 - has_return] == _LF).sum())
        self.returns += piece.count(b"\r")
        self.before = joined[-2:]

    @property
    def is_open(self) -> bool:
        """Whether a last line lacks its end."""
        return not self.before.endswith((b"\n", b"\n\r"))


def read(request: Request, content: Content, report: Report) -> None:
    report.format = "text"
    if wide := _wide_encoding(content.head):
        report.details = {"bom": wide}
        report.first_records = _first_lines(content.head.decode(wide, "replace"))
        report.problem(
            "encoding", f"the text is {wide}, and lines are read as bytes. Convert it: iconv -f {wide} -t UTF-8"
        )
        return
    mark = len(codecs.BOM_UTF8) * content.head.startswith(codecs.BOM_UTF8)
    lines = _scan(request, content, mark, report)
    total, head = lines.ended + lines.is_open, content.head[mark:].decode(errors="replace")
    report.records, report.first_records = total - lines.blank, _first_lines(head)
    report.details = {
        "lines": total,
        "blank_lines": lines.blank,
        "bom": "UTF-8" if mark else None,
        "line_ends": {"LF": lines.ended - lines.crlf, "CRLF": lines.crlf, "CR": lines.returns - lines.crlf},
        "last_line_ended": not lines.is_open,
    }
    if lines.returns > 1 and not lines.ended:
        report.problem("line-ends", "lines end with CR alone, so all is read as one line. Convert it: tr '\\r' '\\n'")
    if not report.records:
        report.problem("empty", "every line is blank. Check that the data was written.")
    if header := _has_header(head):
        report.advise("header-line", "the first line looks like column names, so the call skips it.")
    report.call = request.call("from_text_lines", f"skip_header_lines={int(header)}")


def _scan(request: Request, content: Content, mark: int, report: Report) -> _Lines:
    lines, decoder, offset = _Lines(), codecs.getincrementaldecoder("utf-8")(), 0

    def check_encoding(piece: bytes) -> None:
        held = len(decoder.getstate()[0])
        try:
            decoder.decode(piece, final=not piece)
        except UnicodeDecodeError as error:
            decoder.errors = "ignore"
            place = offset - held + error.start
            report.advise(
                "encoding", f"the text is not UTF-8 at byte {place:,}. Lines are served as they are, in bytes."
            )

    try:
        for piece in stream.pieces(content, request.progress):
            lines.add(piece[max(0, mark - offset) :])
            check_encoding(piece)
            if b"\0" in piece and not report.has("zero-byte"):
                report.problem(
                    "zero-byte",
                    f"there is a zero at byte {offset + piece.index(0):,}, which text does not have. "
                    "Check that the file was written whole, or if it is not text, give --layout.",
                )
            offset += len(piece)
        check_encoding(b"")
    except DataError as error:
        report.problem("damage", error)
    return lines


def _first_lines(head: str) -> list[str]:
    lines = list(filter(None, (line.removesuffix("\r") for line in head.split("\n"))))[:FIRST_LINES]
    return [line[:_SHOWN_CHARACTERS] + "..." * (len(line) > _SHOWN_CHARACTERS) for line in lines]


def _has_header(head: str) -> bool:
    """Whether the first line has no number, and a word above a column of numbers."""
    lines = head.split("\n")
    first, *rest = lines[:-1] if len(head) > HEAD_BYTES // 4 and len(lines) > 2 else lines
    try:
        delimiter = max(",\t;|", key=first.count)
        names, *rows = csv.reader([first, *[line for line in rest if line.strip()][:20]], delimiter=delimiter)
    except (csv.Error, ValueError):
        return False
    if not rows or any(len(row) != len(names) for row in rows) or any(map(_is_number, names)):
        return False
    return any(name and all(map(_is_number, cells)) for name, *cells in zip(names, *rows, strict=True))


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
