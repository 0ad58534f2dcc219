"""One Python file: parsed to find things, and edited as text so that everything else stays byte for byte."""

import ast
import dataclasses
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterable

from tfload.errors import ConversionError

# Python's own line ends. str.splitlines would also split at a form feed.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

Located = ast.stmt | ast.expr | ast.alias


@dataclasses.dataclass(frozen=True)
class Edit:
    start: int
    stop: int
    text: str


@dataclasses.dataclass(frozen=True, order=True)
class Note:
    """Something that a person has to do, or, if `advice`, may want to check."""

    line: int
    column: int
    rule: str
    message: str
    code: str = ""
    advice: bool = False


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


def _parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


class Source:
    def __init__(self, data: bytes) -> None:
        """Raises SyntaxError, ValueError or RecursionError for what Python 3 cannot read."""
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        self.text = data.decode(self.encoding)
        if self.text.encode(self.encoding) != data:
            raise ValueError(f"its bytes would not survive being written again as {self.encoding}")
        self.tree = _parse(self.text)
        self.lines = split_lines(self.text)
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]

    def _column(self, line: int, utf8_offset: int) -> int:
        return len(self.lines[line - 1].encode()[:utf8_offset].decode())

    def span(self, node: Located) -> tuple[int, int]:
        assert node.end_lineno is not None and node.end_col_offset is not None
        ends = ((node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))
        start, stop = (self._starts[line - 1] + self._column(line, offset) for line, offset in ends)
        return start, stop

    def replace(self, node: Located, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def is_alone(self, statement: ast.stmt) -> bool:
        """Whether the statement shares its lines with nothing but a comment."""
        start, stop = self.span(statement)
        before = self.text[self._starts[statement.lineno - 1] : start]
        after = self.text[stop : self._starts[statement.end_lineno or 0]].strip()
        return not before.strip() and after[:1] in ("", "#")

    def add_after(self, statement: ast.stmt, *new: str) -> Edit:
        """New statements in the same block. They must be simple ones unless `statement` is alone."""
        start, stop = self.span(statement)
        if not self.is_alone(statement):
            return Edit(stop, stop, "".join(f"; {line}" for line in new))
        indent = self.text[self._starts[statement.lineno - 1] : start]
        last = self.lines[(statement.end_lineno or 0) - 1]
        ending = last[len(last.rstrip("\r\n")) :]
        stop = self._starts[statement.end_lineno or 0] - len(ending)
        newline = ending or ("\r\n" if "\r\n" in self.text else "\n")
        return Edit(stop, stop, "".join(newline + indent + line for line in new))

    def add_before(self, statement: ast.stmt, *new: str) -> Edit:
        """New lines before a statement that starts its line."""
        start, newline = self.span(statement)[0], "\r\n" if "\r\n" in self.text else "\n"
        return Edit(start, start, "".join(line + newline for line in new))

    def note(self, node: Located, rule: str, message: str, advice: bool = False) -> Note:
        column = self._column(node.lineno, node.col_offset) + 1
        return Note(node.lineno, column, rule, message, self.lines[node.lineno - 1].rstrip("\r\n"), advice)

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The file after the edits. Insertions at one place keep the order in which they are given."""
        pieces, done = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit.start):
            if edit.start < done:
                raise ConversionError("two of tfload's edits overlap")
            pieces += [self.text[done : edit.start], edit.text]
            done = edit.stop
        text = "".join(pieces) + self.text[done:]
        try:
            _parse(text)
        except SyntaxError as error:
            raise ConversionError(f"tfload's edits would break line {error.lineno}") from error
        return text.encode(self.encoding)
