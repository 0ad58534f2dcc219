"""CSV and TSV files, as blocks of text cells.

Arrow cuts each block. One that it refuses, or that it might cut wrongly, goes to Python's strict reader, which is
slower and knows each row's line.
"""

import codecs
import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfload.errors import DataError
from tfload.runtime.memory import MIB
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.table import layout as layouts
from tfload.sources.table.layout import HEAD_CHARACTERS, TableLayout
from tfload.sources.table.settings import TableSettings
from tfload.terminal import counted

MOST_ROW_CHARACTERS = 16 * MIB
_UNDECODED = re.compile("[\udc80-\udcff\0]")
_PADDING = re.compile("^ |  | $", re.MULTILINE)
_MEND_ROW = "Mend the row, or remove it. If a title was taken for the header, pass header_line=."
OnFault = Callable[[DataError], None]


@dataclasses.dataclass(frozen=True)
class Cells:
    """Some rows of a table."""

    columns: Sequence[Any]
    # From a row's place here to where it is, such as "train.csv, line 7".
    locate: Callable[[int], str]


class _PiecesFile(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class DelimitedFile:
    is_text = True

    def __init__(self, file: Content, settings: TableSettings) -> None:
        self.path, self._file, self._encoding = file.path, file, settings.encoding
        csv.field_size_limit(max(csv.field_size_limit(), MOST_ROW_CHARACTERS))
        with self._opened() as text:
            head = self._block(text, HEAD_CHARACTERS, 1)
        self.layout: TableLayout = layouts.find_layout(self.path, head, settings)
        self.names, self.separator = self.layout.names, self.layout.separator
        self._takes_all = settings.columns is None

    def blocks(self, places: Sequence[int], size: int, on_fault: OnFault) -> Generator[Cells, None, None]:
        """The columns at these places, without spaces around their cells, and without the rows that are empty."""
        with self._opened() as text:
            line = 1 + sum(1 for _ in itertools.islice(text, self.layout.skipped_lines))
            while block := self._block(text, size, line):
                cells, lines = self._by_arrow(block, line), block.count("\n")
                if cells is None:
                    cells, lines = self._by_python(block, self._lines(text, line + lines), line, on_fault)
                line += lines
                if len(cells.columns[0]):
                    self._check(cells)
                    yield Cells([cells.columns[place] for place in places], cells.locate)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[TextIO]:
        encoding = "utf-8-sig" if codecs.lookup(self._encoding).name == "utf-8" else self._encoding
        pieces = compression.pieces(self.path, self._file.compression, known=self._file.status)
        with contextlib.closing(pieces):
            try:
                yield io.TextIOWrapper(io.BufferedReader(_PiecesFile(pieces)), encoding, "surrogateescape")
            except UnicodeError:
                raise self._undecodable(self.path) from None

    def _undecodable(self, place: str) -> DataError:
        return DataError(
            f'{place}: this is not {self._encoding} text. Pass its encoding=, such as "cp1252" for a file from '
            'Windows, or "utf-16" for Excel\'s Unicode text.'
        )

    def _block(self, text: TextIO, size: int, line: int) -> str:
        block = text.read(size)
        if block and not block.endswith("\n"):
            block += next(self._lines(text, line + block.count("\n")), "")
        if ("\0" in block or not block.isascii()) and (odd := _UNDECODED.search(block)):
            before = block.count("\n", 0, odd.start())
            raise self._undecodable(f"{self.path}, line {line + before:,}")
        return block

    def _lines(self, text: TextIO, first: int) -> Iterator[str]:
        for number, line in enumerate(iter(lambda: text.readline(MOST_ROW_CHARACTERS), ""), first):
            if len(line) == MOST_ROW_CHARACTERS:
                raise DataError(f"{self.path}, line {number:,}: it has over {len(line):,} characters. Divide it.")
            if _UNDECODED.search(line):
                raise self._undecodable(f"{self.path}, line {number:,}")
            yield line

    def _by_arrow(self, block: str, line: int) -> Cells | None:
        layout, names = self.layout, list(map(str, range(len(self.names))))
        has_quotes = layout.quote is not None and layout.quote in block
        may_have_gaps = len(names) == 1 and has_quotes and 2 * str(layout.quote) in block
        # Arrow lets text follow a closing quote, and takes a quote after a space for text.
        if may_have_gaps or (has_quotes and not _quotes_are_plain(block, layout)):
            return None
        # It would also make an empty cell of each space that only aligns the columns.
        if layout.separator == " " and _PADDING.search(block):
            return None
        data = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=layout.quote if has_quotes else False),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.combine_chunks() for column in table.columns]
        if " " in block or ("\t" in block and layout.separator != "\t"):
            columns = [pc.utf8_trim(column, " \t") for column in columns]
        if table.num_rows and pc.min(pc.binary_length(columns[0])).as_py() == 0:
            is_filled = pc.greater(pc.max_element_wise(*map(pc.binary_length, columns)), 0)
            columns = [column.filter(is_filled) for column in columns]
        return Cells(columns, lambda row: self._by_python(block, (), line, lambda _: None)[0].locate(row))

    def _by_python(self, block: str, later: Iterable[str], line: int, on_fault: OnFault) -> tuple[Cells, int]:
        """It goes on into the `later` lines to finish a quoted cell, and also returns its count of lines."""
        width, block_lines = len(self.names), block.count("\n") + (not block.endswith("\n"))
        named = max((at + 1 for at, name in enumerate(self.names) if name), default=0)
        lines = itertools.chain(io.StringIO(block), later)
        reader = layouts.reader(map(self._without_last_spaces, lines), self.separator, self.layout.quote, True)
        rows, numbers, gaps = [], [], set()
        if width == 1 and self.layout.quote:
            # A gap in a table of one column is written as two quotes, which tells it from an empty row.
            gaps = {number for number, text in enumerate(block.split("\n"), line) if text == 2 * self.layout.quote}
        while reader.line_num < block_lines:
            number = line + reader.line_num
            try:
                cells = [cell.strip(" \t") for cell in next(reader)]
            except csv.Error as error:
                raise DataError(
                    f"{self.path}, line {number:,}: a quote does not close where its cell ends ({error}). Mend it, or "
                    "if the file's quotes are plain text, pass quote=None."
                ) from None
            if any(cells) and (len(cells) < named or any(cells[width:])):
                problem = f"it has {counted(len(cells), 'cell')}, and the header names {named:,}"
                on_fault(DataError(f"{self.path}, line {number:,}: {problem}. {_MEND_ROW}"))
            elif any(cells) or number in gaps:
                rows.append(cells[:width] + [""] * (width - len(cells)))
                numbers.append(number)
        columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(width)]
        return Cells(columns, lambda row: f"{self.path}, line {numbers[row]:,}"), reader.line_num

    def _without_last_spaces(self, line: str) -> str:
        """After a quote a strict reader would refuse them, and as separators they would make up a cell."""
        bare = line.rstrip(" \n")
        if self.separator == " " and not (self.layout.quote and self.layout.quote in line):
            return f"{bare}\n"
        is_closed = self.layout.quote and bare.endswith(self.layout.quote) and not line.count(self.layout.quote) % 2
        return f"{bare}\n" if is_closed else line

    def _check(self, cells: Cells) -> None:
        """Refuse a second header row, and values with no name. A first column of those is pandas's index."""
        for place, (name, column) in enumerate(zip(self.names, cells.columns, strict=True)):
            is_lost = not name and (not any(self.names[place:]) or (self._takes_all and any(self.names[:place])))
            if is_lost and (row := _first(pc.not_equal(column, ""))) is not None:
                raise DataError(
                    f"{cells.locate(row)}: cell {place + 1:,} has a value, and its column has no name. Mend the row or "
                    "the header, or pass names= and header_line=."
                )
        is_header = None
        for name, column in zip(self.names, cells.columns, strict=True):
            is_equal = pc.equal(column, name)
            is_header = is_equal if is_header is None else pc.and_(is_header, is_equal)
            if (row := _first(is_header)) is None:
                return
        if len(self.names) > 1:
            where = cells.locate(row or 0)
            raise DataError(f"{where}: this is a second header row. Remove it, or give each part a file.")


def _quotes_are_plain(block: str, layout: TableLayout) -> bool:
    """Whether each pair is around a whole cell."""
    quote, separator = (f"\\x{ord(sign):02x}" for sign in (layout.quote or "", layout.separator))
    cell = f"(?:{quote}(?:[^{quote}\\n]|{quote}{quote})*{quote}|[^{quote}{separator}\\n]*)"
    return bool(pc.match_substring_regex(pa.array([block]), f"\\A(?:{cell}[{separator}\\n])*{cell}\\z")[0].as_py())


def _first(is_so: Any) -> int | None:
    row: int = pc.index(is_so, True).as_py()
    return None if row < 0 else row
