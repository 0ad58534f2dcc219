"""What the engine needs from a format. A source knows nothing of shuffling, shards, batches or budgets.

A source is a list of files, each with rows, and a row has one value for each column. An indexed source fetches rows
by their numbers, which count on from file to file. A streamed one reads a file from front to back.
"""

import abc
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.error_handling import Block
from tfload.engine.map.skip_counter import SkipCounter
from tfload.runtime.dataset_ops import STRING
from tfload.runtime.memory import KIB, MIB

# From a vector of row numbers to those rows.
Read = Callable[[tf.Tensor], Block]


class Source(abc.ABC):
    # For `tfload.explain`, such as "TFRecords".
    name: str
    paths: Sequence[str]
    # The rows in each file. Only a streamed source may have None.
    counts: Sequence[int] | None = None
    # Of one row, so without the first dimension of a block.
    columns: tuple[tf.TensorSpec, ...] = (STRING,)
    # No k rows take more memory than k * row_bytes + outlier_bytes, and no row more than largest_bytes.
    row_bytes: int
    outlier_bytes = largest_bytes = 0
    # The rows are too unlike for that bound, or were never measured. Chunks are then cut by their bytes.
    is_uneven = False
    # What it holds apart from the rows in flight, and what for.
    resident_bytes, resident_purpose = 0, "the index"
    is_remote = False
    # `split=` numbers the rows from each file's start. That is for formats whose counts are not always known.
    splits_by_file = False
    # Or it takes these numbers for the rows, which `selection.numbered_by_class` gives.
    split_numbers: Any = None
    # The class of each row, once `balance=` has found it.
    classes: Any = None
    # If its rows differ in length and have no `parse`: the size of the longest, to which a batch may be padded.
    padded_bytes: int | None = None
    # For `tfload.explain`, if the source has a cache of its own.
    cache_note: str | None = None
    # Where the rows go that on_error="skip" leaves out.
    skipped: SkipCounter | None = None
    # Whether reading leaves them out, and not `parse`.
    drops_rows = False
    # From a row to the arguments of `parse`, where that is work for each row, such as reading a whole file.
    load: Callable[..., Any] | None = None
    # More than there are cores, if `load` waits for a network.
    load_threads = 0

    @functools.cached_property
    def starts(self) -> list[int]:
        """The number of each file's first row, and then the total. Without counts, the files are far apart."""
        counts = self.counts or [2**62 // len(self.paths)] * len(self.paths)
        return [0, *itertools.accumulate(counts)]

    @property
    def estimated_rows(self) -> int:
        return self.starts[-1]

    def samples(self) -> Iterable[Sequence[Any]]:
        """For a loader that takes `parse`: a few blocks of rows, as NumPy columns, on which that can be tried."""
        return ()

    def decode(self, *columns: tf.Tensor) -> Any:
        """Turn a block into what the user gets, or `parse` does."""
        if len(columns) == 1:
            return columns[0]
        return columns

    def locate(self, file: int, row: int) -> str:
        """Name a row for an error message."""
        return f"{self.paths[file]}, record {row:,}"

    def remedy(self, file: int) -> str | None:
        """What to do when `parse` fails on a row of this file, if that is not to mend or skip the row."""
        return None

    def labels(self) -> Any:
        """An array with the label of each row, if that takes no pass over the data. For `balance=`."""
        return None

    def window(self, *columns: tf.Tensor) -> Any:
        """For a source with `padded_bytes`: turn a block into the user's structure, with RaggedTensors."""
        raise NotImplementedError

    def watch(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Add any check that has to come after `parse`."""
        return batches

    def release(self) -> None:  # noqa: B027
        """Free what is large. TensorFlow can outlive the Dataset, so any later use has to get it back."""


class IndexedSource(Source):
    counts: Sequence[int]
    # How much one `read` should fetch, and how many may run at once. Copying is bound by memory bandwidth.
    chunk_bytes = 5 * MIB // 4
    most_threads = 8
    # If rows are slow to make: the first batch should not wait for more, and each thread should get some.
    most_chunk_rows: int | None = None
    # For each row that is being read, besides the row.
    scratch_bytes = 0
    # If a read is a request: from how many places it may draw. A shuffle then keeps to long runs of rows.
    most_places: int | None = None
    # If `read` calls Python: the same rows for a graph that has been sent to another process.
    portable: Source | None = None
    # What decides the rows besides the files, if the cache may find a row by its number. See `version`.
    settings: str | None = None

    @abc.abstractmethod
    def read(self, numbers: tf.Tensor) -> Block:
        """Fetch the rows with these numbers."""

    def sizes(self, numbers: tf.Tensor) -> tf.Tensor:
        """The bytes of these rows, for a source that `is_uneven`."""
        raise NotImplementedError

    def open(self, use: Callable[[Read], tf.data.Dataset]) -> tf.data.Dataset:
        """Return `use(self.read)`. A source that has to prepare each iterator does that here."""
        return use(self.read)

    def version(self, refresh: bool = False) -> object:
        """A value that changes when the rows do. With `refresh`, look at the files first."""
        return None


class StreamedSource(Source):
    # The rows in each file, or an estimate that errs on the high side.
    estimates: Sequence[int]
    # For each file that is open.
    open_bytes = 256 * KIB
    # The bytes that a row takes in a block that is being read, if that is more than `row_bytes`.
    span_bytes = 0
    most_block_rows = 2**31
    # The size of the largest file, if `read_whole` works.
    whole_bytes: int | None = None
    # Whether shards may get whole files, by their `estimates`. That saves reading, and makes them less equal.
    may_deal_files = False
    # Whether `indexed` needs no copy of the data.
    has_random_access = False

    @property
    def estimated_rows(self) -> int:
        return sum(self.estimates)

    @abc.abstractmethod
    def blocks(self, file: tf.Tensor, rows: tf.Tensor) -> tf.data.Dataset:
        """Read one file, as blocks of about this many rows."""

    def read_whole(self, file: tf.Tensor) -> Block:
        """Read a small file as one block, which is cheaper than opening it for `blocks`."""
        raise NotImplementedError

    def indexed(self, folder: str | None) -> IndexedSource | None:
        """The same rows by number, if need be from a copy in `folder`. None if the files are another machine's."""
        return None
