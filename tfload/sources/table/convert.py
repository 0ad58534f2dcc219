"""Reads a table once, or twice if a later row changes a column's type, and keeps it as rows of a fixed size."""

import dataclasses
import difflib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfload.engine.map.skip_counter import SkipCounter
from tfload.errors import DataError, OptionError
from tfload.runtime.process.memory_usage import trim
from tfload.sources import compression, file_types, other_kinds
from tfload.sources.class_names import in_order
from tfload.sources.filesystem import paths, storage
from tfload.sources.python.elements.arrays import Array
from tfload.sources.table.columns import AS_TEXT, Column, Parsed
from tfload.sources.table.delimited import Cells, DelimitedFile
from tfload.sources.table.parquet import ParquetFile
from tfload.sources.table.rows import RowWriter, Storage, Table
from tfload.sources.table.settings import TableSettings, folded

TableFile = DelimitedFile | ParquetFile
MOST_CLASSES, MOST_COLUMNS = 1_000_000, 20_000


def open_file(path: str, settings: TableSettings) -> TableFile:
    file = compression.with_inflated_head(compression.peek(path, "AUTO"))
    if file_types.identify(file.head) is file_types.PARQUET:
        return ParquetFile(file)
    other_kinds.refuse(file, "a table")
    return DelimitedFile(file, settings)


def choose_columns(file: TableFile, settings: TableSettings) -> list[Column]:
    """The features, and then any label."""
    types = settings.columns or {name: None for name in file.names if name}
    if len(types) > MOST_COLUMNS:
        raise DataError(f"{file.path}: it has over {MOST_COLUMNS:,} columns. Save it as .npy, for from_fixed_records.")
    label_names = [name for name in types if _is_label(name, settings.label, file)]
    columns = [Column(name, kind, settings) for name, kind in types.items() if name not in label_names]
    if not columns:
        raise OptionError(f"{file.path}: no column is left beside the label. Name some, or leave out label=.")
    if settings.label:
        kind = types[label_names[0]] if label_names else None
        columns.append(Column(settings.label, "string" if settings.class_names else kind, settings))
    return columns


def _is_label(name: str, label: str | None, file: TableFile) -> bool:
    """Letter case does not count, unless the file has a column in each spelling."""
    if not label or folded(name) != folded(label):
        return False
    return name == label or name not in file.names or label not in file.names


def _places(file: TableFile, columns: Sequence[Column]) -> list[int]:
    by_name: dict[str, list[int]] = {}
    for place, name in enumerate(file.names):
        by_name.setdefault(folded(name), []).append(place)
    places = []
    for column in columns:
        matches = by_name.get(folded(column.name), [])
        exact = [place for place in matches if file.names[place] == column.name]
        if not matches:
            close = difflib.get_close_matches(column.name, file.names, 1)
            listed = ", ".join(map(repr, filter(None, file.names[:30])))
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed}. Check the name, and header_line=."
            raise DataError(f"{file.path}: there is no column {column.name!r}. {hint}")
        if len(exact or matches) > 1:
            raise DataError(f"{file.path}: several columns are called {column.name!r}. Rename them, or pass names=.")
        places += exact or matches
    return places


@dataclasses.dataclass
class Conversion:
    files: Sequence[TableFile]
    settings: TableSettings
    # None to check the table without keeping it.
    storage: Storage | None
    block_bytes: int
    skipped: SkipCounter | None = None

    def run(self) -> Table:
        self.columns = choose_columns(self.files[0], self.settings)
        if self.settings.columns is None:
            self._check_same_columns()
        table = self._pass(learns=True)
        self._check_decimals()
        table = table or self._pass(learns=False)
        if table is None or not self.rows:
            raise DataError(f"{self.files[0].path}: there is no row to load. Check that the data was written.")
        if self.skipped:
            self.skipped.report()
        # Arrow would keep its blocks for a next table, beside the buffers of the epochs.
        pa.default_memory_pool().release_unused()
        trim()
        return table

    def _check_same_columns(self) -> None:
        """Or a column that the first file lacks would be left out in silence."""
        first_names = set(map(folded, filter(None, self.files[0].names)))
        for file in self.files:
            names = set(map(folded, filter(None, file.names)))
            if extra := names - first_names:
                raise DataError(
                    f"{file.path}: it has the column {min(extra)!r}, which {self.files[0].path} lacks. "
                    "Name those that you want with columns=."
                )
            key, is_keyed, _ = storage.file_name(paths.parent(file.path)).partition("=")
            if is_keyed and not file.is_text and folded(key) not in names:
                raise DataError(
                    f"{file.path}: its column {key!r} is only in its folder's name. Save the table without "
                    "partitions, or name the other columns with columns=."
                )

    def _pass(self, learns: bool) -> Table | None:
        """None if the types have changed since the first block, or a row was wrong by the types so far."""
        writer, classes, is_void = None, _Classes(self.settings.class_names), False
        self.rows, first_types = 0, None
        for file, cells in self._blocks(learns):
            pairs = zip(self.columns, cells.columns, strict=True)
            parsed = [column.parse(part, file.is_text, cells.locate, learns) for column, part in pairs]
            # A label is stored as int32 whether it is a number or a name, so the stored types alone do not tell.
            types = self._dtypes(), self.columns[-1].dtype == "string"
            first_types = first_types or types
            writer = writer or RowWriter(self._dtypes(), self.storage)
            is_void |= types != first_types
            if is_void:
                continue
            if (values := self._values(file, cells, parsed, classes, learns)) is None:
                is_void = True
                continue
            writer.add(values)
            self.rows += len(values[0])
        if writer is None or is_void:
            return None
        names = [column.name for column in self.columns]
        return writer.finish(names, bool(self.settings.label), *classes.sorted(self.files[0].path))

    def _blocks(self, learns: bool) -> Iterator[tuple[TableFile, Cells]]:
        for file in self.files:

            def on_fault(error: DataError, path: str = file.path) -> None:
                if self.skipped is None:
                    raise DataError(f'{error} To go on without it, pass on_error="skip".')
                if learns:
                    self.skipped.records([path], str(error), sound=1)

            for cells in file.blocks(_places(file, self.columns), self.block_bytes, on_fault):
                yield file, cells

    def _dtypes(self) -> list[str]:
        dtypes = [column.dtype for column in self.columns]
        if self.settings.label:
            dtypes[-1] = self.columns[-1].label_dtype
        return dtypes

    def _values(self, file: TableFile, cells: Cells, parsed: list[Parsed], classes: "_Classes", learns: bool) -> Any:
        """For the writer. While it `learns`, None if a row is wrong, since a later row may change the types."""
        dtypes = self._dtypes()
        label = self.columns[-1] if self.settings.label else None
        is_wrong, faults = np.zeros(len(cells.columns[0]), bool), []
        for column, part, dtype in zip(self.columns, parsed, dtypes, strict=True):
            for rows, problem in _faults(column, part, dtype, column is label, self.settings.class_names):
                if rows.any():
                    is_wrong |= rows
                    faults.append((int(rows.argmax()), column, part, problem))
        if faults and learns:
            return None
        if faults:
            row, column, part, problem = min(faults, key=lambda fault: fault[0])
            error = column.error(cells.locate(row), str(part.cells[row].as_py()), problem)
            if self.skipped is None:
                raise DataError(f'{error} To go on without that row, pass on_error="skip".')
            self.skipped.records([file.path] * int(is_wrong.sum()), str(error), sound=1)
        values = []
        for column, part, dtype in zip(self.columns, parsed, dtypes, strict=True):
            if column.dtype == "string":
                text = part.text.filter(pa.array(~is_wrong))
                values.append(text if dtype == "string" else classes.numbers_of(text, column.name))
            else:
                assert part.numbers is not None
                values.append(part.numbers[~is_wrong] if faults else part.numbers)
        return values

    def _check_decimals(self) -> None:
        seen = {}
        for column in reversed(self.columns):
            if column.dtype != "string":
                seen.update(column.seen)
        is_comma = self.settings.decimal == "," or "comma" in seen
        if is_comma and "point" in seen:
            locate, text = seen["point"]
            conflict = "decimal is a comma"
            if "comma" in seen:
                locate_comma, comma_text = seen["comma"]
                conflict = f"{locate_comma()} has {comma_text!r}"
            raise DataError(
                f"{locate()}: {text!r} has a point, and {conflict}, so one of them may mark thousands. "
                f"Save the numbers with one decimal sign, and no other. {AS_TEXT}"
            )
        has_semicolons = all(file.separator == ";" for file in self.files)
        if "comma" in seen and not ("clear comma" in seen or has_semicolons or self.settings.decimal):
            locate, text = seen["comma"]
            raise DataError(
                f"{locate()}: the comma in {text!r} may mark decimals or thousands. For decimals pass decimal=','. "
                "Otherwise save the numbers without it."
            )


def _faults(column: Column, part: Parsed, dtype: str, is_label: bool, class_names: Any) -> Iterator[tuple[Array, str]]:
    """Which rows are wrong, for each way to be so."""
    if column.dtype == "string":
        if is_label:
            is_named = np.asarray(pc.is_in(part.text, pa.array(class_names or [], pa.string())))
            yield column.is_gap(part.text) & ~is_named, "no label"
            if class_names:
                yield ~is_named, "no class"
        return
    assert part.numbers is not None
    if part.is_word is not None:
        yield part.is_word, "word"
    if dtype == "float64":
        yield column.loses_digits(part), "too long"
    if part.numbers.dtype.kind == "f" and is_label:
        yield np.isnan(part.numbers), "no label"
    if part.numbers.dtype.kind == "f" and dtype.startswith("int"):
        yield ~(np.abs(part.numbers) < 2**53) | (part.numbers != np.round(part.numbers)), "not whole"


class _Classes:
    """Numbers a label's names as they come."""

    def __init__(self, class_names: Sequence[str] | None) -> None:
        self._numbers = {name: number for number, name in enumerate(class_names or ())}
        self._is_ordered = class_names is not None

    def numbers_of(self, text: Any, column: str) -> Array:
        encoded = text.dictionary_encode()
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in encoded.dictionary.to_pylist()]
        if len(self._numbers) > MOST_CLASSES:
            raise DataError(
                f"The label {column!r} has over {MOST_CLASSES:,} different names. Check that it is the label."
            )
        return np.array(numbers, np.int32)[encoded.indices.to_numpy()]

    def sorted(self, path: str) -> tuple[list[str] | None, Array | None]:
        """The names, and for each number that was given out, its name's place among them."""
        if not self._numbers:
            return None, None
        names = list(self._numbers) if self._is_ordered else in_order(self._numbers, path)
        places = {name: place for place, name in enumerate(names)}
        return names, np.array([places[name] for name in self._numbers], np.int32)
