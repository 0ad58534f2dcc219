"""Python text: parsed to find things, and edited as text so that everything else stays as it was."""

import ast
import bisect
import dataclasses
import enum
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tfload.errors import ConversionError

# str.splitlines splits at these too, and Python does not.
_NOT_LINE_ENDS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")

Located = ast.stmt | ast.expr | ast.alias | ast.keyword | ast.ExceptHandler
Span = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Edit:
    start: int
    stop: int
    text: str
    # Orders insertions at one place, so that brackets nest. Equal ranks keep the order in which they were made.
    rank: tuple[int, ...] = (0,)


class Level(enum.IntEnum):
    """What a note means for the program, in the order of the report."""

    STOPS = 0  # It fails when it gets here.
    RESULTS = 1  # It runs, and may compute something else.
    ADVICE = 2  # It runs, and computes the same.


@dataclasses.dataclass(frozen=True, order=True)
class Note:
    line: int
    column: int
    rule: str
    message: str
    code: str = ""
    level: Level = Level.STOPS
    cell: int = 0  # in a notebook, from 1; `line` then counts within the cell

    @property
    def advice(self) -> bool:
        return self.level is Level.ADVICE


def split_lines(text: str) -> list[str]:
    if any(character in text for character in _NOT_LINE_ENDS):
        return _LINE.findall(text)
    return text.splitlines(keepends=True)


def parse(text: str) -> ast.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)


def check_compiles(text: str, flags: int = 0) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(text, "migrated", "exec", flags, dont_inherit=True)
    except SyntaxError as error:
        raise ConversionError(f"the result would not compile ({error.msg}, near line {error.lineno})") from error


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(dict.fromkeys(edits), key=lambda edit: (edit.start, edit.stop, edit.rank))


class SourceText:
    def __init__(self, text: str, tree: ast.Module | None = None) -> None:
        self.text, self.tree = text, tree or parse(text)
        self.lines = split_lines(text)
        self.newline = next((end for end in ("\r\n", "\n", "\r") if end in text), "\n")
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self._is_ascii = text.isascii()
        self._wraps = itertools.count()

    def _column(self, line: int, utf8_offset: int) -> int:
        text = self.lines[line - 1]
        return utf8_offset if text.isascii() else len(text.encode()[:utf8_offset].decode(errors="ignore"))

    def offset(self, line: int, column: int) -> int:
        """The index in the text of a line and a column, which both count from 1."""
        return self._starts[min(line - 1, len(self.lines))] + column - 1

    def span(self, node: Located) -> Span:
        assert node.end_lineno is not None and node.end_col_offset is not None
        if self._is_ascii:
            starts = self._starts
            return starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        start = self._starts[node.lineno - 1] + self._column(node.lineno, node.col_offset)
        stop = self._starts[node.end_lineno - 1] + self._column(node.end_lineno, node.end_col_offset)
        return start, stop

    def text_of(self, node: Located) -> str:
        return self.text[slice(*self.span(node))]

    def replace(self, node: Located, text: str) -> Edit:
        last = getattr(node, "attr", "") or getattr(node, "id", "")
        if last.isascii() and not self.text_of(node).endswith(last):
            # Before Python 3.12, ast misplaces what is inside some f-strings.
            raise ConversionError(f"{last} cannot be located in the f-string near line {node.lineno}")
        return Edit(*self.span(node), text)

    def rename(self, node: ast.Attribute | ast.keyword, name: str) -> Edit:
        start, stop = self.span(node)
        if isinstance(node, ast.keyword):
            return Edit(start, start + len(node.arg or ""), name)
        return Edit(self.replace(node, "").stop - len(node.attr), stop, name)

    def rename_keywords(self, call: ast.Call, new_names: Mapping[str, str]) -> list[Edit]:
        return [self.rename(keyword, name) for keyword in call.keywords if (name := new_names.get(keyword.arg or ""))]

    def wrap(self, span: Span, before: str, after: str) -> Iterator[Edit]:
        """Insert text on both sides of a span. Of two wraps around one span, the later is the outer."""
        (start, stop), turn = span, next(self._wraps)
        yield Edit(start, start, before, (1, start - stop, -turn))
        yield Edit(stop, stop, after, (-1, stop - start, turn))

    def prefix(self, span: Span, text: str) -> Edit:
        """Insert text before a span: inside the wraps of longer spans, and outside those of shorter ones."""
        return next(self.wrap(span, text, ""))

    def is_alone(self, statement: ast.stmt) -> bool:
        """Whether the statement shares its lines with nothing but a comment."""
        return not self.indent(statement).strip() and self._rest(statement)[:1] in ("", "#")

    def indent(self, statement: ast.stmt) -> str:
        return self.text[self._starts[statement.lineno - 1] : self.span(statement)[0]]

    def _rest(self, statement: ast.stmt) -> str:
        return self.text[self.span(statement)[1] : self._starts[statement.end_lineno or 0]].strip()

    def _line_end(self, line: int) -> int:
        return self._starts[line - 1] + len(self.lines[line - 1].rstrip("\r\n"))

    def add_after(self, statement: ast.stmt, *new: str) -> Edit:
        """Insert statements after one. They must be simple ones unless `statement` is alone on its lines."""
        if not self.is_alone(statement):
            stop = self.span(statement)[1]
            return Edit(stop, stop, "".join(f"; {line}" for line in new))
        last = statement.end_lineno or 0
        stop = self._line_end(last)
        newline = self.text[stop : self._starts[last]] or self.newline
        return Edit(stop, stop, "".join(newline + self.indent(statement) + line for line in new))

    def add_before(self, statement: ast.stmt, *new: str) -> Edit:
        """Insert lines before a statement and its decorators. It must be alone on its lines, or at the top level."""
        start = self._starts[min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ()))) - 1]
        indent = self.indent(statement) if self.is_alone(statement) else ""
        return Edit(start, start, "".join(indent + line + self.newline for line in new))

    def decorate(self, definition: ast.ClassDef, decorator: str) -> Edit:
        start, _ = self.span(definition)
        return Edit(start, start, f"@{decorator}{self.newline}{self.indent(definition)}", (2,))

    def remove(self, statement: ast.stmt) -> Edit:
        """Take a statement out. A comment beside it stays."""
        if statement.col_offset or not self.is_alone(statement):
            return self.replace(statement, "pass")
        if statement.lineno == 1 or self._rest(statement):
            return self.replace(statement, "")
        return Edit(self._line_end(statement.lineno - 1), self._line_end(statement.end_lineno or 0), "")

    def outside_removals(self, edits: Sequence[Edit]) -> list[Edit]:
        """Move lines that `add_before` puts ahead of a statement which `remove` takes, with the line end before it."""
        line_ends = {}
        for edit in edits:
            if not edit.text and (line_end := _LINE_END.match(self.text, edit.start, edit.stop - 1)):
                line_ends[line_end.end()] = line_end
        moved = []
        for edit in edits:
            if edit.start == edit.stop and (line_end := line_ends.get(edit.start)):
                text = line_end[0] + edit.text.removesuffix(self.newline)
                edit = Edit(line_end.start(), line_end.start(), text, (3, *edit.rank))
            moved.append(edit)
        return moved

    def note(self, node: Located, rule: str, message: str, level: Level = Level.STOPS) -> Note:
        column = self._column(node.lineno, node.col_offset) + 1
        return Note(node.lineno, column, rule, message, self.lines[node.lineno - 1].rstrip("\r\n"), level)

    def edited(self, edits: Iterable[Edit], span: Span | None = None) -> str:
        pieces, (done, stop) = [], span or (0, len(self.text))
        for edit in in_order(edits):
            if edit.start < done:
                raise ConversionError(f"two of tfload's edits overlap on line {bisect.bisect(self._starts, done)}")
            pieces += [self.text[done : edit.start], edit.text]
            done = edit.stop
        return "".join(pieces) + self.text[done:stop]

    def followed(self, notes: Sequence[Note], edits: Iterable[Edit], text: str) -> list[Note]:
        """The notes, at their places in `text`, which is the result of the edits."""
        ordered, lines = in_order(edits), split_lines(text) or [""]
        starts, stops = [0, *itertools.accumulate(map(len, lines[:-1]))], [edit.stop for edit in ordered]
        shifts = [0, *itertools.accumulate(len(edit.text) - (edit.stop - edit.start) for edit in ordered)]
        moved = []
        for note in notes:
            offset = self.offset(note.line, note.column)
            passed = bisect.bisect(stops, offset)
            offset = min([offset, *(edit.start for edit in ordered[passed : passed + 1])]) + shifts[passed]
            line = bisect.bisect(starts, offset)
            code = note.code and lines[line - 1].rstrip("\r\n")
            moved.append(dataclasses.replace(note, line=line, column=offset - starts[line - 1] + 1, code=code))
        return moved
