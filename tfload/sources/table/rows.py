"""A table as rows of a fixed size, with its text beside them. They are in memory if small, and otherwise on a disk."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfload.engine.cache import disk
from tfload.errors import MemoryBudgetError
from tfload.runtime.memory import format_bytes
from tfload.sources.python.elements.arrays import STRING, Array

# Where a cell's text is.
_TEXT = np.dtype([("start", np.int64), ("length", np.int32)])
_REMEDY = "Make room, pass cache= a folder on a larger disk, or name fewer columns."


@dataclasses.dataclass(frozen=True)
class Storage:
    path: str
    # For the rows, and as much for the text.
    memory_bytes: int
    may_use_disk: bool
    folder: str | None


class _SpillingBuffer:
    def __init__(self, storage: Storage) -> None:
        self._storage, self.held, self.size = storage, bytearray(), 0
        self._spool = disk.Spool(storage.folder, f"{storage.path}: a table of this size is kept on the disk", _REMEDY)

    def write(self, data: Any) -> None:
        self.size += len(data)
        self.held += data
        if self.size <= self._storage.memory_bytes:
            return
        if not self._storage.may_use_disk:
            raise MemoryBudgetError(
                f"{self._storage.path}: with cache=False, the table has to fit "
                f"{format_bytes(self._storage.memory_bytes)}, its share of memory_budget. "
                "Raise that, or leave the cache on."
            )
        self._spool.write(bytes(self.held))
        self.held = bytearray()

    def finish(self) -> memoryview:
        return self._spool.mapped() if self._spool.size else memoryview(self.held)


@dataclasses.dataclass(frozen=True)
class Table:
    names: Sequence[str]
    rows: Array
    text: memoryview
    resident_bytes: int
    # The last column is the label. Its numbers are places in `class_places`, if there is one.
    has_label: bool
    class_names: list[str] | None
    class_places: Array | None

    @property
    def dtypes(self) -> list[np.dtype[Any]]:
        fields = [self.rows.dtype[place] for place in range(len(self.names))]
        return [STRING if dtype == _TEXT else dtype for dtype in fields]

    def text_lengths(self, rows: Array) -> Array:
        lengths = np.zeros(len(rows), np.int64)
        for place, dtype in enumerate(self.dtypes):
            if dtype == STRING:
                lengths += rows[str(place)]["length"]
        return lengths

    def take(self, numbers: Array) -> list[Array]:
        # As plain bytes, which NumPy copies several times faster than fields.
        rows = self.rows.view((np.void, self.rows.itemsize)).take(numbers).view(self.rows.dtype)
        return [self.column(rows, place) for place in range(len(self.names))]

    def column(self, rows: Array, place: int) -> Array:
        values = rows[str(place)]
        if values.dtype == _TEXT:
            text, spans = self.text, zip(values["start"].tolist(), values["length"].tolist(), strict=True)
            return np.fromiter((bytes(text[start : start + length]) for start, length in spans), STRING, len(values))
        if self.class_places is not None and place == len(self.names) - 1:
            return self.class_places[values]
        return np.ascontiguousarray(values)


class RowWriter:
    def __init__(self, dtypes: list[str], storage: Storage | None) -> None:
        """With no `storage` it keeps nothing."""
        self.dtypes, self._keeps = dtypes, storage is not None
        self._rows, self._text = (_SpillingBuffer(storage or Storage("", 0, False, None)) for _ in range(2))
        self._dtype = np.dtype([(str(place), _TEXT if name == "string" else name) for place, name in enumerate(dtypes)])

    def add(self, columns: Sequence[Any]) -> None:
        """NumPy's numbers, or Arrow's strings."""
        if not self._keeps:
            return
        rows = np.empty(len(columns[0]), self._dtype)
        for place, (dtype, column) in enumerate(zip(self.dtypes, columns, strict=True)):
            if dtype != "string":
                rows[str(place)] = column
            elif len(column):
                _, offsets, data = column.buffers()
                edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
                rows[str(place)]["start"] = edges[:-1] - edges[0] + self._text.size
                rows[str(place)]["length"] = np.diff(edges)
                self._text.write(memoryview(data or b"")[edges[0] : edges[-1]])
        self._rows.write(rows.view(np.uint8).data)

    def finish(self, names: list[str], has_label: bool, class_names: list[str] | None, places: Array | None) -> Table:
        rows = np.frombuffer(self._rows.finish(), self._dtype)
        size = len(self._rows.held) + len(self._text.held)
        return Table(names, rows, self._text.finish(), size, has_label, class_names, places)
