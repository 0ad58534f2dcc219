"""Nested fields as a source. Python fetches the rows, so no array is copied into a graph."""

import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.error_handling import Block
from tfload.engine.options import Options
from tfload.engine.read.selection import numbered_by_class
from tfload.engine.source import IndexedSource
from tfload.runtime import py_dataset
from tfload.runtime.memory import MIB, budget_bytes
from tfload.sources.arrays.fields import ArrayField, RaggedField
from tfload.sources.python.elements.arrays import Array

_LABEL_NAMES = ("label", "labels", "y", "target")


class ArraySource(IndexedSource):
    name, resident_purpose = "arrays", "text, and chunks of HDF5"
    cache_note = "none, because the rows are read as they are"
    most_threads = 2

    def __init__(self, structure: Any, options: Options) -> None:
        self._fields: list[ArrayField] = tf.nest.flatten(structure)
        self._structure = tf.nest.pack_sequence_as(structure, range(len(self._fields)))
        self._label = _label_in(structure)
        self.paths, self.counts = ["the arrays"], [self._fields[0].count]
        self._specs = [spec for field in self._fields for spec in field.specs]
        self.row_bytes = max(1, sum(field.row_bytes for field in self._fields))
        self.resident_bytes = sum(field.resident_bytes for field in self._fields)
        ragged = [field for field in self._fields if isinstance(field, RaggedField)]
        self.padded_bytes = sum(field.longest_bytes for field in ragged) if ragged else None
        if chunk_rows := [field.chunk_rows for field in self._fields if field.chunk_rows]:
            self.most_threads = 1
            if options.shuffle:
                # A run of the order is then about a chunk long.
                window_bytes = min(64 * MIB, budget_bytes(options.memory_budget) // 16)
                self.most_places = max(2, window_bytes // self.row_bytes // max(chunk_rows))
        if options.split and self._has_classes() and (labels := self.labels()) is not None:
            self.split_numbers = numbered_by_class(labels)

    def read(self, numbers: tf.Tensor) -> Block:
        # TensorFlow keeps the functions that it calls for ever, and must not keep the arrays.
        source = weakref.proxy(self)
        return py_dataset.call(lambda wanted: source.take(wanted), [numbers], *self._specs)

    def take(self, numbers: Array) -> list[Array]:
        return [part for field in self._fields for part in field.take(numbers)]

    def decode(self, *columns: tf.Tensor) -> Any:
        if self.padded_bytes is not None:
            return columns
        return tf.nest.pack_sequence_as(self._structure, columns)

    def window(self, *columns: tf.Tensor) -> Any:
        parts, values = iter(columns), []
        for field in self._fields:
            values.append(next(parts))
            if isinstance(field, RaggedField):
                values[-1] = tf.RaggedTensor.from_row_lengths(values[-1], next(parts), validate=False)
        return tf.nest.pack_sequence_as(self._structure, values)

    def labels(self) -> Any:
        if self._label is None or isinstance(self._label, RaggedField) or self._label.specs[0].shape.rank > 2:
            return None
        return self._label.take(np.arange(self.counts[0]))[0]

    def _has_classes(self) -> bool:
        if self._label is None:
            return False
        return self._label.specs[0].shape.rank == 1 and not self._label.specs[0].dtype.is_floating


def _label_in(structure: Any) -> ArrayField | None:
    label = None
    if isinstance(structure, tuple) and len(structure) > 1:
        label = structure[1]
    elif isinstance(structure, dict):
        label = next((structure[name] for name in _LABEL_NAMES if name in structure), None)
    return label if isinstance(label, ArrayField) else None
