"""Parquet files, as blocks of cells that have their types."""

import contextlib
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.parquet

from tfload import progress
from tfload.errors import DataError, cause
from tfload.runtime.memory import KIB
from tfload.sources.compression import Content
from tfload.sources.filesystem import storage
from tfload.sources.table.delimited import Cells, OnFault

_MOST_ROWS = 2**16


class ParquetFile:
    is_text, separator = False, None

    def __init__(self, file: Content) -> None:
        self.path, self._status = file.path, file.status
        if file.compression:
            raise DataError(f"{file.path}: this Parquet file is inside {file.compression.lower()}. Unpack it first.")
        with self._opened() as parquet:
            self._stored_names = parquet.schema_arrow.names
        # pandas stores an index that has no name like this.
        self.names = tuple("" if name.startswith("__index_level_") else name for name in self._stored_names)

    def blocks(self, places: Sequence[int], size: int, on_fault: OnFault) -> Generator[Cells, None, None]:
        names, first = [self._stored_names[place] for place in places], 1
        with self._opened() as parquet:
            metadata = parquet.metadata
            stored = sum(metadata.row_group(number).total_byte_size for number in range(metadata.num_row_groups))
            rows = max(1, min(_MOST_ROWS, size // max(8 * len(names), stored // max(1, metadata.num_rows))))
            # One group at a time, since Arrow keeps what it has read of all those that it was asked for.
            for group in range(metadata.num_row_groups):
                for batch in parquet.iter_batches(rows, [group], names, use_threads=False):
                    columns = [self._plain(batch.column(name), name) for name in names]
                    yield Cells(columns, lambda row, first=first: f"{self.path}, row {first + row:,}")  # type: ignore[misc]
                    first += len(batch)
                    progress.report(f"Reading {storage.file_name(self.path)}", first, metadata.num_rows)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        with storage.reading(self.path), storage.open_file(self.path, self._status) as file:
            try:
                yield pyarrow.parquet.ParquetFile(file, buffer_size=256 * KIB, pre_buffer=False)
            except pa.ArrowException as error:
                raise DataError(f"{self.path}: the file is damaged ({cause(error)}). Write it again.") from None

    def _plain(self, column: Any, name: str) -> Any:
        """As int64, float64 or text."""
        types = pa.types
        if types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if types.is_uint64(column.type) and (pyarrow.compute.max(column).as_py() or 0) >= 2**63:
            raise DataError(f"{self.path}: the column {name!r} has numbers beyond int64. Leave it out with columns=.")
        if types.is_boolean(column.type) or types.is_integer(column.type) or types.is_null(column.type):
            return column.cast(pa.int64())
        if types.is_floating(column.type) or types.is_decimal(column.type):
            return column.cast(pa.float64())
        if types.is_nested(column.type) or types.is_binary(column.type) or types.is_large_binary(column.type):
            raise DataError(
                f"{self.path}: the column {name!r} holds {column.type}, and not numbers or text. "
                "Leave it out with columns=."
            )
        return column.cast(pa.string()).fill_null("")
