"""A .py file's bytes as Python 3 text, and text as that file's bytes again."""

import ast
import dataclasses
import difflib
import io
import tokenize
from collections.abc import Callable, Sequence

from tfload.errors import ConversionError
from tfload.migrate.text.diff import LineMatcher
from tfload.migrate.text.source import Note, SourceText, check_compiles, split_lines

MOST_BYTES = 2 * 2**20
# From text to valid text, its tree, and whether it was Python 2.
Parser = Callable[[str], tuple[str, ast.Module, bool]]


def check_size(size: int, most: int = MOST_BYTES) -> None:
    if size > most:
        raise ConversionError(f"it is too large: the limit is {most // 2**20} MiB")


class Script:
    def __init__(self, data: bytes, parser: Parser) -> None:
        check_size(len(data))
        self.encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        self._data, self._text = data, data.decode(self.encoding)
        text, tree, self.is_python2 = parser(self._text)
        self.source = SourceText(text, tree)
        self.notes: list[Note] = []

    def encode(self, text: str) -> bytes:
        if text == self._text:
            return self._data
        check_compiles(text)
        if self._text.encode(self.encoding) == self._data:
            return text.encode(self.encoding)
        # Big5 and cp932 have two codes for some characters, so an untouched line keeps its own bytes.
        old, codes, new = split_lines(self._text), self._data.splitlines(keepends=True), split_lines(text)
        lines = [line.encode(self.encoding) for line in new]
        for first, second, count in LineMatcher(old, new).get_matching_blocks():
            lines[second : second + count] = codes[first : first + count]
        return b"".join(lines)

    def placed(self, notes: Sequence[Note], text: str, rewritten: bool) -> list[Note]:
        """Move notes on `text` to their places in the file: the rewritten one, or else the one that was read."""
        if rewritten or text == self._text:
            return list(notes)
        old, new = split_lines(self._text), split_lines(text)
        numbers = list(range(len(new)))
        if len(old) != len(new):  # Unpacking a tuple parameter takes a new line.
            for _, first, end, start, stop in LineMatcher(old, new).get_opcodes():
                numbers[start:stop] = [min(first + step, max(end - 1, 0)) for step in range(stop - start)]
        return [_on_line(note, numbers[note.line - 1] + 1, old[numbers[note.line - 1]]) for note in notes]


def _on_line(note: Note, number: int, line: str) -> Note:
    """The note on the Python 2 form of its line."""
    code = line.rstrip("\r\n")
    _, start, _ = nearest = max(
        (
            block
            for block in difflib.SequenceMatcher(None, code, note.code).get_matching_blocks()
            if block.b < note.column
        ),
        default=difflib.Match(0, 0, 0),
    )
    column = min(note.column + nearest.a - start, len(code) + 1)
    return dataclasses.replace(note, line=number, column=column, code=note.code and code)
