"""A shuffle buffer of a given size in bytes. Its order depends on the seed and the rows, not on how they arrive."""

import array
import marshal
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tfload.errors import MemoryBudgetError, log
from tfload.runtime.memory import MIB, format_bytes
from tfload.sources.python.elements.arrays import STRING, Array
from tfload.sources.python.elements.blocks import Block, Column, recut
from tfload.sources.python.elements.signature import ElementField

# More would mix no better, and the buffer has to fill before the first batch.
MOST_ROWS = 2**20
_SWAP_ROWS, _SWAP_BYTES = 1024, MIB
# A row's start and length, and its place in a sort or a permutation.
_INDEX_BYTES = 32


def shuffled(blocks: Iterable[Block], fields: Sequence[ElementField], size: int, seed: int) -> Iterator[Block]:
    if all(field.is_dense for field in fields):
        return _dense(blocks, fields, _dense_rows(fields, size), seed)
    return _packed(blocks, fields, size, seed)


def announce(name: str, fields: Sequence[ElementField], size: int, element_bytes: int) -> None:
    if all(field.is_dense for field in fields):
        rows = _dense_rows(fields, size)
        log.info(f"{name}: the shuffle buffer holds {rows:,} elements in {format_bytes(rows * _row_bytes(fields))}.")
    else:
        rows = min(MOST_ROWS, size * 3 // 4 // (element_bytes + _INDEX_BYTES))
        log.info(f"{name}: the shuffle buffer holds about {rows:,} elements in at most {format_bytes(size)}.")


def _row_bytes(fields: Sequence[ElementField]) -> int:
    return sum(math.prod(field.least_shape) * field.dtype.itemsize for field in fields)


def _dense_rows(fields: Sequence[ElementField], size: int) -> int:
    return max(2, min(MOST_ROWS, size // (_row_bytes(fields) + 8)))


def _dense(blocks: Iterable[Block], fields: Sequence[ElementField], rows: int, seed: int) -> Iterator[Block]:
    """One array a field, in which new rows take the places of rows chosen at random."""
    swap = max(1, min(_SWAP_ROWS, _SWAP_BYTES // max(_row_bytes(fields), 1), rows // 16))
    buffer = Block([np.empty((rows, *field.least_shape), field.dtype) for field in fields], rows)
    rng, used = np.random.default_rng(seed), 0
    for block in recut(blocks, swap):
        free = min(rows - used, block.rows)
        freed = rng.choice(used, block.rows - free, replace=False)
        old = buffer.take(freed)
        for store, column in zip(buffer.columns, block.columns, strict=True):
            store[used : used + free] = column[:free]
            store[freed] = column[free:]
        used += free
        yield old
    order = rng.permutation(used)
    for start in range(0, used, swap):
        yield buffer.take(order[start : start + swap])


def _packed(blocks: Iterable[Block], fields: Sequence[ElementField], size: int, seed: int) -> Iterator[Block]:
    """Rows of any size, as records in one run of bytes."""
    heap, rng = _Heap(size), random.Random(seed)

    def any_row() -> Block:
        parts = marshal.loads(heap.pop(rng.randrange(len(heap))))
        return Block([_column(field, *part) for field, part in zip(fields, parts, strict=True)], 1)

    for block in blocks:
        for row in range(block.rows):
            # Version 2 has no back-references, which would make a record's length depend on object identity.
            record = marshal.dumps([(value.shape, _contents(value)) for value in block.row(row)], 2)
            while not heap.has_room(len(record)):
                if not heap:
                    raise MemoryBudgetError(
                        f"An element of {format_bytes(len(record))} does not fit the shuffle buffer of "
                        f"{format_bytes(size)}. Raise memory_budget, or pass shuffle=False."
                    )
                yield any_row()
            heap.add(record)
    while heap:
        yield any_row()


def _contents(value: Array) -> list[bytes] | bytes:
    return list(value.flat) if value.dtype == STRING else value.tobytes()


def _column(field: ElementField, shape: tuple[int, ...], contents: Any) -> Column:
    """Of one row."""
    flat = np.array(contents, STRING) if field.dtype == STRING else np.frombuffer(contents, field.dtype)
    return flat.reshape(1, *shape) if field.fixed else [flat.reshape(shape)]


class _Heap:
    """Records are added at the end, and the gaps are closed when the end is reached."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._bytes = np.empty(size, np.uint8).data
        self._starts, self._lengths = array.array("q"), array.array("q")
        self._live = self._end = 0

    def __len__(self) -> int:
        return len(self._starts)

    def has_room(self, length: int) -> bool:
        # A quarter stays free, so that closing the gaps is rare.
        return len(self) < MOST_ROWS and self._live + length + len(self) * _INDEX_BYTES <= self._size * 3 // 4

    def add(self, record: bytes) -> None:
        if self._end + len(record) > min(self._size - len(self) * _INDEX_BYTES, 2 * self._live + MIB):
            self._close_gaps()
        self._bytes[self._end : self._end + len(record)] = record
        self._starts.append(self._end)
        self._lengths.append(len(record))
        self._end += len(record)
        self._live += len(record)

    def pop(self, number: int) -> memoryview:
        start, length = self._starts[number], self._lengths[number]
        for table in (self._starts, self._lengths):
            table[number] = table[-1]
            table.pop()
        self._live -= length
        return self._bytes[start : start + length]

    def _close_gaps(self) -> None:
        self._end = 0
        for number in np.argsort(self._starts).data:
            start, length = self._starts[number], self._lengths[number]
            self._bytes[self._end : self._end + length] = self._bytes[start : start + length]
            self._starts[number] = self._end
            self._end += length
