"""Records of any length, from front to back: by TensorFlow's ops where they can read the files, or else in Python."""

from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import STRING_BYTES
from tfload.engine.plan.streams import BLOCK_BYTES
from tfload.engine.source import IndexedSource, StreamedSource
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import KIB, MIB
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.filesystem import storage
from tfload.sources.variable_length.files import RecordFiles, string_blocks
from tfload.sources.variable_length.indexed import IndexedRecords
from tfload.sources.variable_length.records import LengthHistogram

# An open file's iterators, and its buffers for reading and inflating.
_ITERATOR_BYTES, _OPEN_BYTES, _REMOTE_OPEN_BYTES = 128 * KIB, 768 * KIB, 3 * MIB
_MOST_BLOCK_ROWS, _PARSED_SAMPLES = 2048, 8


def can_use_ops(files: RecordFiles) -> bool:
    is_native = all(compression.is_native(file.path, file.compression, file.is_joined) for file in files.contents)
    return is_native and files.skipped is None and not any(map(files.format.is_recoded, files.contents))


class StreamedRecords(StreamedSource):
    splits_by_file = True

    def __init__(
        self,
        files: RecordFiles,
        samples: Sequence[list[bytes]],
        counts: Sequence[int] | None = None,
        lengths: LengthHistogram | None = None,
        longest_stretch: int = 0,
    ) -> None:
        """`samples` has the first records of some files. Without `counts` and `lengths`, sizes are told from them."""
        self._files, self._samples = files, samples
        self.name, self.paths, self.counts, self.skipped = files.format.name, files.paths, counts, files.skipped
        self.is_remote = storage.is_url(self.paths[0])
        self._is_on_server = storage.is_remote(self.paths[0]) and not self.is_remote
        if counts is not None and lengths is not None:
            lengths.describe(self, files.budget_bytes, STRING_BYTES)
            # Fillers can double the rows.
            self.estimates = [count * (1 + self.is_uneven) for count in counts]
            longest_stretch = lengths.bound(files.budget_bytes // 64)[0]
        else:
            self.is_uneven, self.row_bytes = True, max(mean_lengths(samples)) + STRING_BYTES
            self.estimates = estimate_counts(files, samples)
        self.open_bytes = max(map(_open_bytes, files.contents))
        if not files.format.reads_by_count:
            longest_stretch = 0
        self.most_block_rows = max(1, min(_MOST_BLOCK_ROWS, BLOCK_BYTES // max(longest_stretch, 1)))
        self._ops_reader = files.format.ops_reader(files.contents) if can_use_ops(files) else None

    def blocks(self, file: tf.Tensor, rows: tf.Tensor) -> tf.data.Dataset:
        if self._ops_reader is None:
            return py_dataset.stream(self._read, lambda: [file, rows], tf.TensorSpec([None], tf.string))
        strings = self._ops_reader(file, rows, self.row_bytes - STRING_BYTES)
        return dataset_ops.restructured(strings, (strings.element_spec,))

    def _read(self, file: int, rows: int) -> Generator[Any, None, None]:
        return string_blocks(self._files.scan(self._files.contents[file]), rows, rows * self.row_bytes)

    def samples(self) -> Iterator[list[Any]]:
        for records in filter(None, self._samples):
            spread = records[:: len(records) // _PARSED_SAMPLES + 1]
            yield [np.array(list(dict.fromkeys([*spread, max(records, key=len)])), object)]

    def locate(self, file: int, row: int) -> str:
        return self._files.locate(file, row)

    def remedy(self, file: int) -> str | None:
        return self._files.format.remedy(self._files.contents[file])

    def indexed(self, folder: str | None) -> IndexedSource | None:
        if self._is_on_server:
            return None
        source = IndexedRecords(self._files, folder)
        source.portable = StreamedRecords(self._files, self._samples, source.counts, source.lengths)
        return source


def mean_lengths(samples: Sequence[list[bytes]]) -> list[int]:
    return [sum(map(len, records)) // len(records) for records in samples if records] or [0]


def estimate_counts(files: RecordFiles, samples: Sequence[list[bytes]]) -> list[int]:
    stored_bytes = max(1, min(mean_lengths(samples)) + files.format.frame_bytes)
    return [compression.estimated_size(file) // stored_bytes + 1 for file in files.contents]


def _open_bytes(file: Content) -> int:
    most = _REMOTE_OPEN_BYTES if storage.is_url(file.path) else _OPEN_BYTES
    if file.compression:
        return most + compression.held_bytes(file.state_bytes, compression.estimated_size(file))
    return min(most, _ITERATOR_BYTES + 3 * file.size)
