"""A converted table as a source."""

import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import STRING_BYTES
from tfload.engine.error_handling import Block
from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.read.selection import numbered_by_class
from tfload.engine.source import IndexedSource
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import KIB, MIB, budget_bytes, format_bytes
from tfload.sources.filesystem import checking
from tfload.sources.python.elements.arrays import STRING, Array
from tfload.sources.table import convert
from tfload.sources.table.rows import Storage
from tfload.sources.table.settings import TableSettings
from tfload.sources.variable_length.records import LengthHistogram

_MEASURED_ROWS = 2**16


class TableSource(IndexedSource):
    name, resident_purpose = "a table", "the table's rows"
    most_threads = 1

    def __init__(self, paths: list[str], settings: TableSettings, options: Options) -> None:
        total = budget_bytes(options.memory_budget)
        opened = checking.sound(lambda path: convert.open_file(path, settings), paths, options.skips_errors, True)
        memory_bytes = total // 16 if options.cache else total // 5
        storage = Storage(paths[0], memory_bytes, bool(options.cache), options.cache_folder)
        block_bytes = max(64 * KIB, min(4 * MIB, total // 64))
        skipped = SkipCounter("rows") if options.skips_errors else None
        files = [opened[path] for path in paths if path in opened]
        self._table = table = convert.Conversion(files, settings, storage, block_bytes, skipped).run()
        self.paths, self.counts, self.class_names = [paths[0]], [len(table.rows)], table.class_names
        self.columns = tuple(tf.TensorSpec([], tf.string if dtype == STRING else dtype) for dtype in table.dtypes)
        self.row_bytes, self.resident_bytes = table.rows.itemsize, table.resident_bytes
        self.scratch_bytes = table.rows.itemsize
        if texts := table.dtypes.count(STRING):
            lengths = LengthHistogram()
            for start in range(0, len(table.rows), _MEASURED_ROWS):
                lengths.add(table.text_lengths(table.rows[start : start + _MEASURED_ROWS]))
            lengths.describe(self, total, table.rows.itemsize + texts * STRING_BYTES)
        size = format_bytes(table.rows.nbytes + len(table.text))
        self.cache_note = f"the whole table, read at the call: {size}"
        if options.split and table.has_label and table.dtypes[-1].kind == "i":
            self.split_numbers = numbered_by_class(self.labels())

    def read(self, numbers: tf.Tensor) -> Block:
        # TensorFlow keeps the functions that it calls for ever, and must not keep the table.
        table = weakref.proxy(self._table)
        return py_dataset.call(lambda wanted: table.take(wanted), [numbers], *dataset_ops.block_specs(self.columns))

    def sizes(self, numbers: tf.Tensor) -> tf.Tensor:
        table = weakref.proxy(self._table)

        def lengths(wanted: Array) -> Array:
            return table.text_lengths(table.rows[wanted]) + np.int64(table.rows.itemsize)

        return py_dataset.call(lengths, [numbers], tf.TensorSpec([None], tf.int64))[0]

    def decode(self, *columns: tf.Tensor) -> Any:
        if not self._table.has_label:
            return dict(zip(self._table.names, columns, strict=True))
        return dict(zip(self._table.names[:-1], columns, strict=False)), columns[-1]

    def labels(self) -> Any:
        return self._table.column(self._table.rows, len(self.columns) - 1) if self._table.has_label else None
