"""Print a command's report. A command lists what to show, as lines, tables and paragraphs, and this lays it out."""

import dataclasses
import json
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence

import typer

from tfload.terminal import shown

_WRAP_WIDTH = 100
# Stands in for a space at which no line may break.
_GLUE = "\ue000"


@dataclasses.dataclass(frozen=True)
class TextTable:
    """Rows in aligned columns. In a row with fewer cells than the first, the last cell runs on to the right."""

    rows: Sequence[Sequence[str]]
    indent: str = ""
    gap: str = "  "
    min_widths: Sequence[int] = ()
    right_aligned: Collection[int] = ()

    def lines(self) -> Iterator[str]:
        rows = [list(map(shown, row)) for row in self.rows]
        widths = dict(enumerate(self.min_widths))
        for row in rows:
            sized = row if len(row) == len(rows[0]) else row[:-1]
            for column, cell in enumerate(sized):
                widths[column] = max(widths.get(column, 0), len(cell))
        for row in rows:
            cells = []
            for column, cell in enumerate(row):
                pad = cell.rjust if column in self.right_aligned else cell.ljust
                cells.append(pad(widths[column]))
            yield self.indent + self.gap.join(cells).rstrip()


@dataclasses.dataclass(frozen=True)
class Paragraph:
    """Wrapped text. A command in backticks stays on one line, so that it can be pasted."""

    text: str
    indent: str = ""

    def lines(self) -> Iterator[str]:
        parts = self.text.split("`")
        parts[1::2] = [command.replace(" ", _GLUE) for command in parts[1::2]]
        wrapper = textwrap.TextWrapper(_WRAP_WIDTH, self.indent, "    ", break_long_words=False, break_on_hyphens=False)
        for line in wrapper.wrap("`".join(parts)):
            yield shown(line.replace(_GLUE, " "))


# A string is one line.
Block = str | TextTable | Paragraph


def render(blocks: Iterable[Block]) -> str:
    """The blocks as text, with an escape for every character that a terminal might obey."""
    lines: list[str] = []
    for block in blocks:
        if isinstance(block, str):
            lines.append(shown(block))
        else:
            lines.extend(block.lines())
    return "\n".join(lines)


def print_report(blocks: Iterable[Block], err: bool = False) -> None:
    if text := render(blocks):
        echo(text, err)


def print_json(facts: object) -> None:
    echo(json.dumps(facts, indent=2, allow_nan=False))


def print_errors(errors: Iterable[object]) -> None:
    print_report((f"error: {error}" for error in errors), err=True)


def echo(text: str, err: bool = False) -> None:
    """Print `text`, with an escape for each character that the terminal's encoding lacks."""
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)
