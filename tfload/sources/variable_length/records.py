"""Records that have been found in a stream of bytes. This uses no TensorFlow."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.errors import DataError
from tfload.runtime.memory import GIB, format_bytes

MOST_RECORD_BYTES = GIB
_BUCKETS_A_DOUBLING = 8


@dataclasses.dataclass(frozen=True)
class RecordBlock:
    """Record k is data[starts[k] : starts[k] + lengths[k]], and `data` starts at `offset` in the stream."""

    data: bytes
    offset: int
    starts: NDArray[np.int64]
    lengths: NDArray[np.int64]

    def records(self) -> list[bytes]:
        data, stops = self.data, self.starts + self.lengths
        return [data[start:stop] for start, stop in zip(self.starts.tolist(), stops.tolist(), strict=True)]


def too_large(path: str, record: str, most_bytes: int) -> DataError:
    """`record` says which, and how large, as in "the record at byte 0 claims 9 bytes"."""
    remedy = "Check the file."
    if most_bytes < MOST_RECORD_BYTES:
        remedy = "Check the file, or if that is its size, raise memory_budget."
    return DataError(f"{path}: {record}, and a record may have at most {format_bytes(most_bytes)}. {remedy}")


class LengthHistogram:
    def __init__(self) -> None:
        self.counts = np.zeros(32 * _BUCKETS_A_DOUBLING, np.int64)
        self.total_bytes = self.largest = 0

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    def add(self, lengths: NDArray[np.int64]) -> None:
        buckets = np.ceil(np.log2(np.maximum(lengths, 1)) * _BUCKETS_A_DOUBLING).astype(np.int64)
        self.counts += np.bincount(buckets, minlength=len(self.counts))
        self.total_bytes += int(lengths.sum())
        self.largest = max(self.largest, int(lengths.max(initial=0)))

    def merge(self, other: "LengthHistogram") -> None:
        self.counts += other.counts
        self.total_bytes += other.total_bytes
        self.largest = max(self.largest, other.largest)

    def describe(self, source: Any, budget_bytes: int, overhead: int) -> None:
        """Set a Source's sizes. `overhead` is what a record costs besides its bytes."""
        usual, source.outlier_bytes = self.bound(budget_bytes // 64)
        source.row_bytes, source.largest_bytes = usual + overhead, self.largest
        mean_bytes = self.total_bytes // max(self.count, 1) + overhead
        if source.row_bytes > 4 * mean_bytes:
            source.is_uneven, source.row_bytes = True, mean_bytes
            source.outlier_bytes = int(np.maximum(self._tops - mean_bytes, 0) @ self.counts)

    @property
    def _tops(self) -> NDArray[np.float64]:
        """The greatest length in each bucket."""
        return np.minimum(np.ceil(2 ** (np.arange(len(self.counts)) / _BUCKETS_A_DOUBLING)), self.largest)

    def bound(self, allowance: int) -> tuple[int, int]:
        """Return a usual length, and by how much all records together exceed it.

        The length is the least for which that excess is within the allowance, so a few huge records do not count.
        """
        tops = self._tops
        excesses = np.maximum(tops - tops[:, np.newaxis], 0) @ self.counts
        is_usual = (np.cumsum(self.counts) >= self.count / 2) & (excesses <= max(allowance, 2 * self.largest))
        bucket = int(is_usual.argmax())
        return int(tops[bucket]), int(excesses[bucket])
