"""Text files. As in the loader, a line that is empty or holds only spaces is no record."""

import codecs
import dataclasses
import re

import numpy as np

from tfload.errors import DataError
from tfload.inspection import tables
from tfload.inspection.report import FileReport
from tfload.inspection.request import InspectOptions
from tfload.sources import compression
from tfload.sources.compression import HEAD_BYTES, Content
from tfload.sources.table import layout as layouts
from tfload.sources.text.encodings import ends_in_cr, head_text, normalised, utf8_mark_bytes, wide_encoding
from tfload.terminal import shortened

FIRST_LINES, _SHOWN_CHARACTERS = 5, 100
_ODD = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f\x7f]")
_LF, _CR = b"\n\r"


def is_text(content: Content) -> bool:
    wide, text = wide_encoding(content), head_text(content)
    odd, invalid = len(_ODD.findall(text)), text.count("\ufffd")
    # Small numbers or pixels can all be printable by chance, but they hardly come in lines.
    has_lines = "\n" in text or "\r" in text or (content.size < 1024 and not wide and not invalid)
    return has_lines and odd <= len(text) // 100 and invalid <= len(text) // (1000 if wide else 5)


@dataclasses.dataclass
class _LineCounts:
    """Counts lines a piece at a time. Unlike the loader, it never has to hold a whole one."""

    ended: int = 0
    blank: int = 0
    crlf: int = 0
    returns: int = 0
    # The last byte so far, and the last that is no space or CR. A file starts as if after a line.
    last: bytes = b"\n"
    last_kept: bytes = b"\n"

    def add(self, piece: bytes) -> None:
        joined = self.last + piece
        data = np.frombuffer(joined, np.uint8)
        before_ends = data[np.flatnonzero(data[1:] == _LF)]
        self.ended += len(before_ends)
        self.crlf += int(np.count_nonzero(before_ends == _CR))
        self.returns += piece.count(b"\r")
        kept = self.last_kept + piece.translate(None, b" \r")
        kept_ends = np.flatnonzero(np.frombuffer(kept, np.uint8) == _LF)
        self.blank += int(np.count_nonzero(np.diff(kept_ends) == 1))
        self.last, self.last_kept = joined[-1:], kept[-1:]

    @property
    def is_open(self) -> bool:
        """Whether a last line lacks its end."""
        return self.last_kept != b"\n"


def read(options: InspectOptions, content: Content, report: FileReport) -> None:
    report.format = "text"
    mark, has_cr = utf8_mark_bytes(content), ends_in_cr(content)
    lines = _scan(content, mark, has_cr, report)
    total, head = lines.ended + lines.is_open, head_text(content)
    ends = {"LF": lines.ended - lines.crlf, "CRLF": lines.crlf, "CR": lines.returns - lines.crlf}
    if has_cr:
        head = head.replace("\r", "\n")
        ends = {"LF": 0, "CRLF": 0, "CR": lines.ended}
    report.records, report.first_records = total - lines.blank, _first_lines(head)
    report.details = {
        "lines": total,
        "blank_lines": lines.blank,
        "bom": "UTF-8" if mark else wide_encoding(content),
        "line_ends": ends,
        "last_line_ended": not lines.is_open,
    }
    if not report.records:
        report.problem("empty", "every line is blank. Check that the data was written.")
    if content.size > HEAD_BYTES:
        head = head[: head.rfind("\n") + 1]
    layout = layouts.of_a_table(head)
    header = layout.skipped_lines if layout and layout.has_clear_header else 0
    if header:
        report.advise("header-line", f"line {header} looks like column names, so the data starts after it.")
    report.call = options.call("from_text_lines", f"skip_header_lines={header}")
    is_whole = not report.has("damage") and options.compression == "auto"
    if layout and len(layout.names) > 1 and is_whole and (call := tables.read(options, report)):
        report.call = f"{call}\n# Or line by line: {report.call}"


def _scan(content: Content, mark: int, has_cr: bool, report: FileReport) -> _LineCounts:
    lines, decoder, offset = _LineCounts(), codecs.getincrementaldecoder("utf-8")(), mark
    stream = compression.pieces(content.path, content.compression, known=content.status)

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
        for piece in normalised(content, stream, has_cr):
            lines.add(piece)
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
    lines = [text for line in head.split("\n") if (text := line.rstrip("\r")).strip(" ")][:FIRST_LINES]
    return [shortened(line, _SHOWN_CHARACTERS) for line in lines]
