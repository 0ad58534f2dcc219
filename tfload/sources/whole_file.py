"""Files as a source, with one row for each."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.budget import STRING_BYTES
from tfload.engine.error_handling import Block
from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.source import IndexedSource
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.dataset_ops import INT64, STRING
from tfload.sources.filesystem import checking, storage

_REMOTE_THREADS, _SAMPLES = 16, 8


class WholeFiles(IndexedSource):
    """A row is a file's name and size. The file is read with `parse`, so that a failure names it and can be skipped."""

    name, resident_purpose = "whole files", "the names"
    columns = (STRING, INT64)

    def __init__(self, paths: list[str], options: Options) -> None:
        storage.measure_together(paths)
        statuses = checking.sound(_status, paths, options.skips_errors, is_quick=not storage.is_remote(paths[0]))
        self.paths = [path for path in paths if path in statuses]
        self.counts = [1] * len(self.paths)
        self._names = np.array(list(map(os.fsencode, self.paths)), object)
        self._sizes = np.array([statuses[path].size for path in self.paths], np.int64)
        with tf.device("CPU:0"):
            self._tables = tf.constant(self._names), tf.constant(self._sizes)
        # A batch is charged for files well above the average, and not for all of them being the largest.
        usual_bytes = int(max(np.percentile(self._sizes, 90), self._sizes.max() / options.step_size))
        self.row_bytes = usual_bytes + max(map(len, self._names)) + STRING_BYTES
        self.resident_bytes = 2 * sum(len(name) + STRING_BYTES + 8 for name in self._names)
        self.is_remote = any(map(storage.is_url, self.paths))
        self.load, self.load_threads = self._load, _REMOTE_THREADS * self.is_remote
        self.skipped = SkipCounter() if options.skips_errors else None
        self._fetcher = None
        # Only Python can tell a store that is down, which is never skipped, from a file that is damaged.
        if self.is_remote and (self.skipped or not all(map(storage.is_native, self.paths))):
            self._fetcher = _Fetcher(statuses, keeps_outages=options.skips_errors)

    def read(self, numbers: tf.Tensor) -> Block:
        return tuple(tf.gather(table, numbers) for table in self._tables)

    def samples(self) -> Iterator[list[Any]]:
        """A small file can hold a large image, so the sample has the largest and a spread of the others."""
        count = len(self.paths)
        numbers = sorted({int(self._sizes.argmax()), *range(0, count, -(-count // _SAMPLES))})
        yield [self._names[numbers], self._sizes[numbers]]

    def locate(self, file: int, row: int) -> str:
        return self.paths[file]

    def watch(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        if self._fetcher and self.skipped:
            return self._fetcher.stopping_at_outages(batches)
        return batches

    def _load(self, name: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if self._fetcher:
            (contents,) = py_dataset.call(self._fetcher.fetch, [name], STRING)
        else:
            contents = tf.io.read_file(name)
        is_whole = tf.cast(tf.strings.length(contents), tf.int64) >= size
        text = "it is shorter than when the dataset was made, and may be cut"
        with tf.control_dependencies([error_handling.require(is_whole, DataError, text)]):
            return name, tf.identity(contents)


def _status(path: str) -> storage.Status:
    with storage.reading(path):
        return storage.status(path)


class _Fetcher:
    """Reads files in Python. Under on_error="skip" its errors are dropped, so an outage is kept and raised later."""

    def __init__(self, statuses: dict[str, storage.Status], keeps_outages: bool) -> None:
        self._statuses, self._keeps_outages = statuses, keeps_outages
        self._outage: DataError | None = None

    def fetch(self, name: Any) -> Any:
        path = os.fsdecode(name)
        # The files after it would each wait as long.
        if outage := self._outage:
            raise DataError(str(outage))
        try:
            with storage.reading(path), storage.open_file(path, self._statuses[path]) as file:
                return np.array(file.read(), object)
        except DataError as error:
            if self._keeps_outages and storage.is_outage(error):
                self._outage = error
            raise

    def stopping_at_outages(self, batches: tf.data.Dataset) -> tf.data.Dataset:
        """Raise an outage before the next batch, or at the end. A new iterator tries the store again."""

        def check() -> tf.Tensor:
            return py_dataset.run(self._raise_outage)

        start = dataset_ops.evaluate(lambda: py_dataset.run(self._forget_outage))
        checked = error_handling.followed_by(batches.filter(lambda *_: tf.equal(check(), 0)), check)
        return dataset_ops.keeping(dataset_ops.flat_map(start, lambda _: batches.take(0)).concatenate(checked), batches)

    def _forget_outage(self) -> None:
        self._outage = None

    def _raise_outage(self) -> None:
        if self._outage:
            raise self._outage
