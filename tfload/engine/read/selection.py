"""Which rows a loader gives: those of its `split`, and of these, those of its `shard`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from tfload.engine.options import Options

if TYPE_CHECKING:
    from tfload.engine.source import Source

# A split is stored with users' results, so none of these may ever change.
_DIGITS, _FILE_STRIDE = 6, 10**7 + 10
_PRIME, _GOLDEN = 2**31 - 1, 1_327_217_885


def in_split(numbers: Any, split: tuple[float, float]) -> Any:
    """Whether each row belongs to the split. It takes an int64 array or tensor.

    Of each ten rows in a row, one falls in each tenth, and so on for hundreds and thousands. So sorted data splits
    evenly, and the count is not needed. Each group starts at another tenth, so labels that take turns split evenly too.
    """
    rank = 0
    for _ in range(_DIGITS):
        numbers, digit = numbers // 10, numbers % 10
        turn = numbers % _PRIME * _GOLDEN % _PRIME * 10 // _PRIME
        rank = rank * 10 + (3 * digit + turn) % 10
    start, stop = (round(fraction * 10**_DIGITS) for fraction in split)
    return (rank >= start) & (rank < stop)


def split_origins(starts: Sequence[int], by_file: bool) -> NDArray[np.int64]:
    """The number that `in_split` gets for each file's first row."""
    if by_file:
        return np.arange(len(starts) - 1, dtype=np.int64) * _FILE_STRIDE
    return np.array(starts[:-1], np.int64)


@dataclasses.dataclass(frozen=True)
class RowSelection:
    # The numbers of the rows, in ascending order.
    rows: "range | NDArray[np.integer[Any]]"
    # For each file, how many of the split's rows come before it.
    split_before: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def count_below(self, numbers: Sequence[int]) -> list[int]:
        """For each number, how many of the rows have a lower one."""
        if isinstance(self.rows, range):
            return [len(range(self.rows.start, number, self.rows.step)) for number in numbers]
        return np.searchsorted(self.rows, numbers).tolist()


def index_bytes(total: int, options: Options) -> int:
    """The memory that `select` takes: the rows of a split are listed, and the list is copied to TensorFlow."""
    if options.split is None:
        return 0
    start, stop = options.split
    return round(2 * _number_type(total).itemsize * total * (stop - start))


def numbered_by_class(labels: NDArray[Any]) -> NDArray[np.int64]:
    """Numbers for `in_split` that count within each class, so that each class is split by itself."""
    order = np.argsort(labels, kind="stable")
    _, firsts, classes = np.unique(labels[order], return_index=True, return_inverse=True)
    numbers = np.empty(len(labels), np.int64)
    numbers[order] = classes * _FILE_STRIDE + np.arange(len(labels)) - firsts[classes]
    return numbers


def select_rows(source: "Source", options: Options) -> RowSelection:
    return select(source.starts, options, source.splits_by_file, source.split_numbers)


def select(starts: Sequence[int], options: Options, by_file: bool = False, split_numbers: Any = None) -> RowSelection:
    """`starts` has the number of each file's first row, and then the total."""
    index, count = options.shard or (0, 1)
    total, first_rows = starts[-1], np.array(starts[:-1], np.int64)
    if options.split is None:
        return RowSelection(range(index, total, count), first_rows)
    shifts = split_origins(starts, by_file) - first_rows
    pieces = [np.zeros(0, _number_type(total))]
    for first in range(0, total, 2**16):
        numbers = np.arange(first, min(first + 2**16, total), dtype=np.int64)
        files = np.searchsorted(first_rows, numbers, "right") - 1
        dealt = numbers + shifts[files] if split_numbers is None else split_numbers[numbers]
        pieces.append(numbers[in_split(dealt, options.split)].astype(_number_type(total)))
    rows = np.concatenate(pieces)
    return RowSelection(np.ascontiguousarray(rows[index::count]), np.searchsorted(rows, first_rows).astype(np.int64))


def _number_type(total: int) -> np.dtype[Any]:
    return np.dtype(np.int32 if total < 2**31 else np.int64)
