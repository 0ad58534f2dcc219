"""Records of any length by their numbers, from a table of their offsets."""

import contextlib
import dataclasses
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfload.engine.budget import STRING_BYTES
from tfload.engine.cache import disk
from tfload.engine.error_handling import Block
from tfload.engine.source import IndexedSource, Read
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.dataset_ops import INT64, STRING
from tfload.runtime.memory import MIB
from tfload.sources.compression import Content
from tfload.sources.filesystem import storage
from tfload.sources.variable_length import spans
from tfload.sources.variable_length.files import RecordFiles
from tfload.sources.variable_length.records import LengthHistogram

ENTRY = np.dtype([("offset", "<i8"), ("length", "<u4")])
# Records up to this size go to TensorFlow in one string, since making an object of each takes longer than parsing it.
_SHORT_BYTES = 512
_SAMPLES = 32


@dataclasses.dataclass(frozen=True)
class _Index:
    files: RecordFiles
    stamps: list[object]
    counts: list[int]
    entries: NDArray[Any]
    is_in_memory: bool
    lengths: LengthHistogram
    # The records of files that cannot be read at an offset. Their entries point into this.
    copy: memoryview
    is_copied: list[bool]


def can_read_in_place(files: RecordFiles, file: Content) -> bool:
    return not (file.compression or storage.is_remote(file.path) or files.format.is_recoded(file))


def _make_index(files: RecordFiles, folder: str | None) -> _Index:
    """Read every file once, which verifies its checksums. A table above a quarter of the budget goes to the disk."""
    first = files.paths[0]
    copy = disk.Spool(folder, f"{first}: this data can only be shuffled well from a plain copy")
    spool, table = disk.Spool(folder, f"{first}: the index of the records is too large for memory_budget"), bytearray()
    stamps, counts, lengths = list(map(storage.stamp, files.paths)), [], LengthHistogram()
    is_copied = [not can_read_in_place(files, file) for file in files.contents]
    if any(is_copied):
        copy.require_room(sum(file.size for file in itertools.compress(files.contents, is_copied)))
    for file, needs_copy in zip(files.contents, is_copied, strict=True):
        counts.append(0)
        for block in files.scan(file):
            entries = np.empty(len(block.starts), ENTRY)
            entries["offset"] = block.starts + (copy.size if needs_copy else block.offset)
            entries["length"] = block.lengths
            table += entries.data
            counts[-1] += len(entries)
            lengths.add(block.lengths)
            if needs_copy:
                copy.write(block.data)
            if len(table) > files.budget_bytes // 4 or spool.size:
                spool.write(bytes(table))
                table.clear()
    stored = spool.mapped() if spool.size else table
    entries = np.frombuffer(stored, ENTRY)
    if files.skipped:
        files.skipped.report()
    return _Index(files, stamps, counts, entries, stored is table, lengths, copy.mapped(), is_copied)


class IndexedRecords(IndexedSource):
    splits_by_file = True
    # Python holds the GIL while it cuts records out.
    chunk_bytes, most_threads = 4 * MIB, 1

    def __init__(self, files: RecordFiles, folder: str | None) -> None:
        index = _make_index(files, folder)
        self._index: _Index | None = index
        self._files, self._stamps, self._folder, self._lock = files, index.stamps, folder, threading.RLock()
        # Threads that hand each other the GIL at every read take three times the CPU.
        self._reading = threading.Lock()
        self.name, self.skipped = files.format.name, files.skipped
        # Nothing cheap tells when a remote file has changed.
        if None not in index.stamps:
            self.settings = repr(files.format)
        if any(index.is_copied):
            self.name += " from a plain copy on the disk"
        self.paths, self.counts, self.lengths = files.paths, index.counts, index.lengths
        index.lengths.describe(self, files.budget_bytes, STRING_BYTES)
        self.resident_bytes = index.entries.nbytes * index.is_in_memory

    def read(self, numbers: tf.Tensor) -> Block:
        strings, integers = dataset_ops.block_specs([STRING, INT64])
        if self.largest_bytes > min(_SHORT_BYTES, 2 * self.row_bytes):
            return py_dataset.call(self._fetch, [numbers], strings)
        text, starts, lengths = py_dataset.call(self._fetch_padded, [numbers], STRING, integers, integers)
        return (tf.ensure_shape(tf.strings.substr(text, starts, lengths), strings.shape),)

    def open(self, use: Callable[[Read], tf.data.Dataset]) -> tf.data.Dataset:
        start = dataset_ops.evaluate(lambda: py_dataset.run(functools.partial(self.version, refresh=True)))
        return dataset_ops.flat_map(start, lambda _: use(self.read))

    def sizes(self, numbers: tf.Tensor) -> tf.Tensor:
        def lengths(wanted: NDArray[np.int64]) -> NDArray[np.int64]:
            return self._current().entries["length"][wanted].astype(np.int64)

        return py_dataset.call(lengths, [numbers], tf.TensorSpec([None], tf.int64))[0]

    def samples(self) -> Iterator[list[NDArray[Any]]]:
        self.version(refresh=True)
        numbers = np.unique(np.linspace(0, self.starts[-1] - 1, _SAMPLES).astype(np.int64))
        lengths = self._current().entries["length"][numbers]
        yield [self._fetch(numbers[lengths <= max(self.row_bytes, lengths.min())])]

    def locate(self, file: int, row: int) -> str:
        return self._files.locate(file, row)

    def remedy(self, file: int) -> str | None:
        return self._files.format.remedy(self._files.contents[file])

    def version(self, refresh: bool = False) -> object:
        with self._lock:
            if refresh and list(map(storage.stamp, self.paths)) != self._stamps:
                self._index_again()
            return self._stamps

    def release(self) -> None:
        self._index = None

    def _current(self) -> _Index:
        with self._lock:
            return self._index or self._index_again()

    def _index_again(self) -> _Index:
        self._index = None
        files = dataclasses.replace(self._files, contents=list(map(self._files.format.look, self.paths)))
        index = _make_index(files, self._folder)
        for path, before, now in zip(self.paths, self.counts, index.counts, strict=True):
            if now != before:
                raise DataError(
                    f"{path}: it had {before:,} {files.format.unit}s when the dataset was made, and has {now:,} now. "
                    "Restore it, or make the dataset again."
                )
        self._index, self._files, self._stamps = index, files, index.stamps
        return index

    def _fetch(self, numbers: spans.Numbers) -> NDArray[Any]:
        return self._gather(numbers, is_padded=False)[0]

    def _fetch_padded(self, numbers: spans.Numbers) -> tuple[NDArray[Any], ...]:
        """Return one string, and the start and the length of each record in it."""
        rows, lengths = self._gather(numbers, is_padded=True)
        return np.array(rows.tobytes(), object), np.arange(len(rows), dtype=np.int64) * rows.itemsize, lengths

    def _gather(self, numbers: spans.Numbers, is_padded: bool) -> tuple[NDArray[Any], spans.Numbers]:
        """Return the records, as objects or as rows of one width, and their lengths."""
        for _ in range(2):
            index = self._current()
            lengths = index.entries["length"][numbers].astype(np.int64)
            records = np.empty(len(numbers), f"V{lengths.max(initial=1)}" if is_padded else object)
            with self._reading:
                changed = self._fill(records, index, numbers)
            if changed is None:
                return records, lengths
            self.version(refresh=True)
            if not self._files.is_repeated and _written(self._stamps) != _written(index.stamps):
                break
        raise DataError(f"{changed}: the file changes while it is read. Leave it alone during an epoch.")

    def _fill(self, records: NDArray[Any], index: _Index, numbers: spans.Numbers) -> str | None:
        """Return the path of any file that is no longer as the index has it."""
        ascending = np.argsort(numbers)
        entries = index.entries.take(numbers[ascending])
        files = np.searchsorted(self._first_rows, numbers[ascending], "right") - 1
        lengths = entries["length"].astype(np.int64)
        for file, groups in itertools.groupby(spans.groups(files, entries["offset"], lengths), operator.itemgetter(0)):
            with _opened(self.paths[file], index.copy if index.is_copied[file] else None) as read:
                for _, rows, bounds, starts in groups:
                    data = b"".join(itertools.starmap(read, bounds))
                    records[ascending[rows]] = spans.cut(data, starts, lengths[rows], records.dtype)
            if storage.stamp(self.paths[file]) != index.stamps[file]:
                return self.paths[file]
        return None

    @functools.cached_property
    def _first_rows(self) -> NDArray[np.int64]:
        return np.array(self.starts, np.int64)


def _written(stamps: list[Any]) -> list[object]:
    """Each file's size and time of writing. The rest of a stamp also changes with its permissions, or a new link."""
    return [stamp and stamp[:2] for stamp in stamps]


@contextlib.contextmanager
def _opened(path: str, copy: memoryview | None) -> Iterator[Callable[[int, int], bytes]]:
    """Yield a function from an offset and a length to those bytes."""
    if copy is not None:
        yield lambda offset, length: bytes(copy[offset : offset + length])
        return
    with storage.reading(path), open(path, "rb", buffering=0) as file:

        def read(offset: int, length: int) -> bytes:
            file.seek(offset)
            return file.read(length)

        yield read
