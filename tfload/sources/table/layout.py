"""How a text file is laid out as a table: its separator, and the line that has the names of its columns."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

from tfload.errors import DataError
from tfload.sources.table.settings import MISSING, TableSettings

HEAD_CHARACTERS = 2**20
# A comma is the likeliest to be part of a value, so it loses a tie.
_SEPARATORS = "\t;|,"
_MOST_ROWS, _EVEN_SHARE = 200, 0.9
_HINT = re.compile(r'"?sep=(.)"?[\t;|,]*\n', re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Its first line's number, its last's, and its cells.
Row = tuple[int, int, list[str]]


@dataclasses.dataclass(frozen=True)
class TableLayout:
    separator: str
    quote: str | None
    # One for each cell of a usual row. Those of a trailing separator are empty.
    names: tuple[str, ...]
    # Those before the first row of data.
    skipped_lines: int
    # A word stands above a column of numbers.
    has_clear_header: bool


def reader(lines: Iterable[str], separator: str, quote: str | None, strict: bool = False) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    settings = {"quotechar": quote, "quoting": quoting, "skipinitialspace": True, "strict": strict}
    return csv.reader(lines, delimiter=separator, **settings)


def find_layout(path: str, head: str, settings: TableSettings) -> TableLayout:
    """`head` is the text's start, in whole lines that end in LF."""
    hint = _HINT.match(head)
    candidates = settings.separator or (hint and hint[1]) or _SEPARATORS
    first_line = settings.header_line or 1 + bool(hint)
    readings = [(sign, list(_rows(head, sign, settings.quote, first_line))) for sign in candidates]
    separator, rows = max(readings, key=lambda reading: _evenness(reading[1]))
    if not _evenness(rows):
        separator, rows = readings[-1]
    may_be_spaced = candidates == _SEPARATORS and (not _evenness(rows) or separator == settings.decimal)
    if may_be_spaced and (spaced := _spaced_rows(path, head, settings.quote, first_line)):
        separator, rows = " ", spaced
    if not rows:
        raise DataError(f"{path}: it has no rows. Check that the data was written.")
    width = _usual_width(rows)
    if settings.names is not None and settings.header_line is None:
        return _layout(path, separator, settings, list(settings.names), rows, first_line - 1)
    place = 0 if settings.header_line else _header_place(rows)
    (_, last_line, names), data = rows[place], rows[place + 1 :]
    if not settings.header_line and _is_data(names, data):
        raise DataError(
            f"{path}, line {rows[place][0]:,}: this looks like data, and not like the names of the {width:,} columns. "
            f"Give those with names=[...]. If they are the names, pass header_line={rows[place][0]}."
        )
    is_confirmed = settings.label or settings.columns or _has_word_above_numbers(names, data)
    if place and len(rows[place - 1][2]) == width - 1 and not is_confirmed:
        raise DataError(
            f"{path}, line {rows[place - 1][0]:,}: this may be a title, or a header with one name too few. If the "
            f"names are in the next row, pass header_line={rows[place][0]}. Otherwise name each column, and quote "
            "cells that hold the separator."
        )
    if data and not (is_confirmed or settings.header_line) and _reads_as_a_phrase(head, rows[place], data[0]):
        raise DataError(
            f"{path}, line {rows[place][0]:,}: this may be a title with a comma, or the names of the columns. Pass "
            f"header_line={rows[place][0]} if it has the names, and header_line={data[0][0]} if the next row does."
        )
    return _layout(path, separator, settings, list(settings.names or names), data, last_line)


def _spaced_rows(path: str, head: str, quote: str | None, first_line: int) -> list[Row]:
    """For a text with no other separator: its rows, if spaces divide them into numbers. Otherwise nothing."""
    rows = list(_rows(head, " ", quote, first_line))
    # Titles and rows of units are in the first half.
    body = rows[len(rows) // 2 :]
    if len(rows) < 2 or _evenness(body) < _EVEN_SHARE * len(body) or not any(_numeric_columns(body)):
        return []
    # One word above the numbers is the name of a single column.
    if len(rows[0][2]) == 1 and set(rows[0][2][0]).isdisjoint(_SEPARATORS) and _is_data(rows[1][2], rows[2:]):
        return []
    if _filled_width(rows[:1]) != _filled_width(body) or not all(_numeric_columns(rows[1:])):
        raise DataError(
            f'{path}: spaces may divide its rows into {_filled_width(body):,} columns. If so, pass separator=" ". If '
            'each row is one text, pass separator=",".'
        )
    return rows


def _numeric_columns(rows: list[Row]) -> list[bool]:
    """For each column that has values, whether all are numbers."""
    columns = itertools.zip_longest(*(cells for _, _, cells in rows), fillvalue="")
    filled = [[cell for cell in column if cell not in ("", *MISSING)] for column in columns]
    return [all(map(is_number, cells)) for cells in filled if cells]


def _reads_as_a_phrase(head: str, row: Row, next_row: Row) -> bool:
    """A title has a space after its comma, which a program that writes a table puts in all rows or in none."""
    lines = head.split("\n", next_row[0])
    has_plain_comma = "," in lines[next_row[0] - 1] and ", " not in lines[next_row[0] - 1]
    return has_plain_comma and lines[row[0] - 1].count(", ") == len(row[2]) - 1 > 0


def of_a_table(head: str) -> TableLayout | None:
    """For any text, with any line ends: its layout, if it is a table with names for its columns."""
    head = re.sub("\r\n?", "\n", head)
    try:
        layout = find_layout("", head, TableSettings())
    except DataError:
        return None
    rows = list(_rows(head, layout.separator, layout.quote, layout.skipped_lines + 1))
    is_even = len(layout.names) == 1 or _evenness(rows) >= _EVEN_SHARE * len(rows)
    return layout if rows and is_even else None


def _layout(
    path: str, separator: str, settings: TableSettings, names: list[str], data: list[Row], skipped: int
) -> TableLayout:
    while names and not names[-1].strip():
        names.pop()
    width = _usual_width(data) if data else len(names)
    if settings.names is not None and not len(names) <= width <= len(names) + 1:
        raise DataError(f"{path}: its rows have {width:,} cells, and names has {len(names):,}. Name each column.")
    names += [""] * (width - len(names))
    stripped = tuple(name.strip() for name in names)
    return TableLayout(separator, settings.quote, stripped, skipped, _has_word_above_numbers(names, data))


def _rows(head: str, separator: str, quote: str | None, first_line: int) -> Iterator[Row]:
    """The first few that are not empty."""
    rows = reader(itertools.islice(io.StringIO(head), first_line - 1, None), separator, quote)
    start, count = first_line, 0
    try:
        for cells in rows:
            last = first_line + rows.line_num - 1
            if any(map(str.strip, cells)):
                yield start, last, cells
                if (count := count + 1) == _MOST_ROWS:
                    return
            start = last + 1
    except csv.Error:  # Reading the data says where.
        return


def _usual_width(rows: list[Row]) -> int:
    counts = collections.Counter(len(cells) for _, _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _evenness(rows: list[Row]) -> int:
    """How many rows this separator cuts alike, into several cells. A trailing one may be on only some."""
    if not rows or (width := _usual_width(rows)) < 2:
        return 0
    filled = _filled_width(rows)
    return sum(len(cells) > 1 and len(cells) in (width, filled, filled + 1) for _, _, cells in rows)


def _filled_width(rows: list[Row]) -> int:
    width = _usual_width(rows)
    return max(at + 1 for _, _, cells in rows for at, cell in enumerate(cells[:width]) if cell.strip() or not at)


def _header_place(rows: list[Row]) -> int:
    """A title has too few cells, or has few of them filled."""
    width = _filled_width(rows)
    for place, (_, _, cells) in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in cells)
        # pandas gives its index no name.
        if len(cells) >= width - (width > 3) and (2 * filled > width or (width == 2 and not cells[0] and filled)):
            return place
    return 0


def _is_data(names: list[str], data: list[Row]) -> bool:
    return any(map(is_number, names)) and not _has_word_above_numbers(names, data)


def _has_word_above_numbers(names: list[str], data: list[Row]) -> bool:
    for place, name in enumerate(names):
        cells = [row[place] for _, _, row in data if place < len(row) and row[place].strip() not in ("", *MISSING)]
        is_word = name.strip() and not is_number(name) and name.strip() not in (*MISSING, "?")
        if is_word and cells and all(map(is_number, cells)):
            return True
    return False


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))
