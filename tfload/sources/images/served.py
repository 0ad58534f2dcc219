"""`from_images` for a graph that is sent to `tfload serve`, where a function of a known name decodes the files."""

import dataclasses
import json
import os
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.error_handling import Block
from tfload.engine.read import balance
from tfload.engine.source import IndexedSource
from tfload.runtime import dataset_ops, py_dataset
from tfload.sources.images.listing import ImageList
from tfload.sources.images.reader import ImageReader
from tfload.sources.python.elements.arrays import Array

_NAME = "images_1"
_SHARED_ATTRIBUTES = (
    "name",
    "paths",
    "counts",
    "columns",
    "row_bytes",
    "split_numbers",
    "most_threads",
    "most_chunk_rows",
)


def offer() -> None:
    """To the graphs that run in this process."""
    py_dataset.publish(_NAME, _decode)


def _decode(settings: bytes, files: Array) -> list[Array]:
    reader = ImageReader(*json.loads(settings))
    rows = [reader.read(list(map(os.fsdecode, names)), {}) for names in files]
    return list(map(np.stack, zip(*rows, strict=True)))


class ServedImages(IndexedSource):
    """The rows of `source`, with no cache."""

    def __init__(self, source: IndexedSource, images: ImageList, reader: ImageReader) -> None:
        for name in _SHARED_ATTRIBUTES:
            setattr(self, name, getattr(source, name))
        self._images, self._reader = images, reader

    @property
    def classes(self) -> Any:
        return balance.classes_of(self._images.labels)

    def read(self, numbers: tf.Tensor) -> Block:
        offer()
        images, settings = self._images, json.dumps(dataclasses.astuple(self._reader))
        names = np.array([list(map(os.fsencode, paths)) for paths in (images.paths, images.masks) if paths], object).T
        specs = dataset_ops.block_specs(self._reader.specs)
        columns = py_dataset.call_published(_NAME, [tf.constant(settings), tf.gather(names, numbers)], *specs)
        return columns if images.labels is None else (*columns, tf.gather(images.labels, numbers))
