"""A notebook's code cells as one Python text, and that text as the notebook's bytes again.

Magics stand in the text as names. Only the "source" of a changed cell is written anew, so all else stays byte for byte.
"""

import ast
import bisect
import dataclasses
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfload.errors import ConversionError
from tfload.migrate.text import script
from tfload.migrate.text.script import Parser, check_size
from tfload.migrate.text.source import Note, SourceText, Span, check_compiles, split_lines
from tfload.migrate.text.statements import logical_line

MOST_BYTES = 200 * 2**20
UNREADABLE, MAGICS = "unreadable", "magics"
_BOUNDARY = "# __tfload_cell__\n"
_HIDDEN = re.compile(r"__tfload_magic_(\d+)__(?:; )?")
_MAGIC = re.compile(
    r"[ \t]*(?:(?P<timed>%time(?:it)? +(?=[\w(]))"
    r"|(?:[\w., ]+= *(?=[!%]))?(?P<whole>[!%?](?:\\\n|.)*|[\w.]+\?\??[ \t]*$"
    r"|(?:cd|ls|pwd|pip|conda|mkdir|cat|rm|cp|mv) +[\w~/\"'$-].*|(?:cd|ls) +\..*))",
    re.MULTILINE,
)
_PYTHON_CELL = re.compile(r"\s*%%(?:time|timeit|capture|prun)\b")
_LEGACY = re.compile(r"\btf\.|\bimport tensorflow|\w+_generator\(|%tensorflow_version +1")
_GAP = re.compile(r"[\s,:]*")


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def most_bytes(path: Path) -> int:
    """The limit for a file of this name, be it a notebook or a script."""
    return MOST_BYTES if is_notebook(path) else script.MOST_BYTES


@dataclasses.dataclass(frozen=True)
class _Cell:
    number: int
    text: str
    span: Span  # of its "source" in the JSON


class Notebook:
    encoding = "utf-8"

    def __init__(self, data: bytes, parser: Parser) -> None:
        check_size(len(data), MOST_BYTES)
        self._json = data.decode()
        self._cells = list(_code_cells(self._json))
        check_size(sum(len(cell.text) for cell in self._cells))
        self._magics: list[str] = []
        self.notes: list[Note] = []
        self.is_python2 = False
        self.source = SourceText("".join(f"{self._python(cell, parser)}\n{_BOUNDARY}" for cell in self._cells))

    def _python(self, cell: _Cell, parser: Parser) -> str:
        if cell.text.lstrip().startswith("%%") and not _PYTHON_CELL.match(cell.text):
            return self._hide(cell, 0, len(cell.text))
        pieces, done = [], 0
        while done < len(cell.text):
            if magic := _MAGIC.match(cell.text, done):
                start, stop = magic.span(magic.lastgroup or 0)
                pieces += [cell.text[done:start], self._hide(cell, start, stop), "; " * bool(magic["timed"])]
                done = stop
            stop = logical_line(cell.text, done).stop
            pieces.append(cell.text[done:stop])
            done = stop
        try:
            text, _, is_python2 = parser("".join(pieces))
        except SyntaxError as error:
            message = f"No Python can read this cell ({error.msg}), so it is unchanged. Mend it, and migrate again."
            code = self._shown(error.text or "").rstrip("\n")
            self.notes.append(Note(error.lineno or 1, error.offset or 1, UNREADABLE, message, code, cell=cell.number))
            return self._stand_in(cell.text)
        self.is_python2 |= is_python2
        return text

    def _hide(self, cell: _Cell, start: int, stop: int) -> str:
        asks_for_help = "?" in cell.text[start:stop].strip()[:1] + cell.text[start:stop].strip()[-1:]
        if not asks_for_help and (match := _LEGACY.search(cell.text, start, stop)):
            *before, head = cell.text[: match.start()].split("\n")
            message = "This is inside a magic, so it is unchanged. If it is legacy code, migrate it by hand."
            if match[0].startswith("%"):
                message = "This asks for TensorFlow 1, which the migrated notebook does not use. Delete the line."
            code = cell.text.split("\n")[len(before)]
            self.notes.append(Note(len(before) + 1, len(head) + 1, MAGICS, message, code, cell=cell.number))
        return self._stand_in(cell.text[start:stop])

    def _stand_in(self, text: str) -> str:
        self._magics.append(text)
        return f"__tfload_magic_{len(self._magics) - 1}__"

    def _shown(self, text: str) -> str:
        return _HIDDEN.sub(lambda match: self._magics[int(match[1])], text)

    def encode(self, text: str) -> bytes:
        pieces, done = [], 0
        for cell, code in zip(self._cells, text.split(_BOUNDARY)[:-1], strict=True):
            if (new := self._shown(code[:-1])) != cell.text:
                # IPython takes a __future__ import anywhere in a cell.
                check_compiles(code.replace("__future__", "future"), ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                start, stop = cell.span
                pieces += [self._json[done:start], _written_like(self._json[start:stop], new)]
                done = stop
        return ("".join(pieces) + self._json[done:]).encode()

    def placed(self, notes: Sequence[Note], text: str, rewritten: bool) -> list[Note]:
        """Move notes on `text` to their places in the cells."""
        lines, placed = split_lines(text), []
        starts = [0, *itertools.accumulate(map(len, lines))]
        cell_starts = [0, *(boundary.end() for boundary in re.finditer(re.escape(_BOUNDARY), text))]
        for note in notes:
            start = starts[min(note.line - 1, len(lines))]
            index = bisect.bisect(cell_starts, start) - 1
            own = text[cell_starts[index] : start]
            moved = dataclasses.replace(
                note,
                line=self._shown(own).count("\n") + 1,
                column=len(self._shown(note.code[: note.column - 1])) + 1,
                code=self._shown(note.code),
                cell=self._cells[index].number,
            )
            placed.append(moved)
        return placed


def _code_cells(text: str) -> Iterator[_Cell]:
    try:
        notebook = json.loads(text.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise ConversionError(f"it is not a notebook's JSON ({error})") from error
    try:
        metadata = notebook.get("metadata", {})
        language = metadata.get("kernelspec", {}).get("language") or metadata.get("language_info", {}).get("name")
        if not (language or "python").lower().startswith("python"):
            return
        cells = _members(text, _members(text, text.index("{"))["cells"][0])
        for index, cell in enumerate(notebook["cells"]):
            if cell["cell_type"] == "code":
                yield _Cell(index + 1, "".join(cell["source"]), _members(text, cells[index][0])["source"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ConversionError("it is not a notebook of format 4, as today's Jupyter saves them") from error


def _members(text: str, start: int) -> dict[Any, Span]:
    """Where each value of the JSON object or array at `start` lies."""
    values, spans, decoder = [], [], json.JSONDecoder()
    position = start + 1
    while (gap := _GAP.match(text, position)) and text[gap.end()] not in "]}":
        value, position = decoder.raw_decode(text, gap.end())
        values.append(value)
        spans.append((gap.end(), position))
    return dict(zip(values[::2], spans[1::2], strict=True) if text[start] == "{" else enumerate(spans))


def _written_like(old: str, source: str) -> str:
    """A cell's source as JSON, laid out as `old` is. A line that has not changed keeps its escapes."""
    if not old.startswith("["):
        return json.dumps(source, ensure_ascii=old.isascii())
    items = [old[start:stop] for start, stop in _members(old, 0).values()]
    known = {json.loads(item): item for item in items}
    head, tail = old[: old.index('"')], old[old.rindex('"') + 1 :]
    lines = re.findall(r"[^\n]*\n|[^\n]+", source)
    written = (known.get(line) or json.dumps(line, ensure_ascii=old.isascii()) for line in lines)
    return head + f",{head[1:] or ' '}".join(written) + tail
