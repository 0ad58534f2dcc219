"""Read uncompressed record files at random, by mapping them into memory and gathering rows.

A mapping is the only random access that TensorFlow's ops offer: its readers get to an offset by reading
everything before it. Mapped pages belong to the page cache, so they cost no anonymous memory. A mapping needs a
handler for the signal that a cut file raises, so small files are read whole instead.
"""

import dataclasses
import itertools
import math
import mmap
import os
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.error_handling import Block
from tfload.engine.source import Read
from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.process import bus_errors
from tfload.runtime.tf_internals import never_fold
from tfload.sources.filesystem import storage
from tfload.sources.filesystem.storage import is_url
from tfload.sources.fixed_length.catalog import Catalog
from tfload.sources.fixed_length.measuring import RecordFile

# Each file adds ops to the graph and to every chunk.
MOST_FILES = 256
# What gathering a cell costs, as a number of bytes copied in the same time.
_CELL_COST = 64
_CHANGED = (
    ": the file has been cut, changed, moved or made unreadable since the dataset was made. "
    "Leave it alone during training, or make the dataset again."
)


def can_map(catalog: Catalog) -> bool:
    # TensorFlow "maps" a URL by reading all of it into memory.
    local = all(file.is_native and not is_url(file.path) for file in catalog.files)
    return len(catalog.parts) <= MOST_FILES and local and not catalog.is_compressed


@dataclasses.dataclass(frozen=True)
class _Grid:
    """A file seen as cells of `width` bytes from its first byte, since slicing off a header would copy it all.

    The width divides the hop, so every record starts at the same place in a cell.
    """

    file: RecordFile
    width: int

    @property
    def height(self) -> int:
        return min(self.file.size // self.width, -(-self.file.end // self.width))

    @property
    def lead(self) -> int:
        return self.file.header_bytes % self.width

    @property
    def cells(self) -> int:
        """How many cells a record touches."""
        return -(-(self.lead + self.file.layout.record_bytes) // self.width)

    @property
    def cost(self) -> int:
        fetched = self.cells * self.width
        trimmed = self.file.layout.record_bytes if fetched > self.file.layout.record_bytes else 0
        return self.cells * _CELL_COST + fetched + trimmed

    @property
    def seal_shape(self) -> tuple[int, int]:
        """The grid's last page, or all of it: the bytes that any truncation must touch."""
        return min(self.height, -(-mmap.PAGESIZE // self.width)), min(self.width, mmap.PAGESIZE)


def _best_grid(file: RecordFile) -> _Grid:
    hop = file.hop_bytes if file.count > 1 else file.layout.record_bytes
    file = dataclasses.replace(file, hop_bytes=hop)
    small = [width for width in range(1, math.isqrt(hop) + 1) if hop % width == 0]
    grids = [_Grid(file, width) for width in (*small, *(hop // width for width in small)) if width <= file.size]
    return min(grids, key=lambda grid: grid.cost)


def _read_seal(grid: _Grid, is_mapped: bool) -> bytes:
    length = math.prod(grid.seal_shape)
    offset = grid.height * grid.width - length
    with storage.open_file(grid.file.path) as file:
        file.seek(offset)
        seal = file.read(length)
    if is_mapped and not storage.is_remote(grid.file.path):
        bus_errors.watch(grid.file.path, offset, seal)
    return seal


class MappedFiles:
    def __init__(self, catalog: Catalog, is_mapped: bool) -> None:
        """Without `is_mapped`, each iterator reads the files whole."""
        self._starts, self._is_mapped = catalog.starts, is_mapped
        self._columns = [[_best_grid(file) for file in column] for column in catalog.columns]
        self._grids = list(itertools.chain(*self._columns))
        self._seals = [_read_seal(grid, is_mapped) for grid in self._grids]
        # For one row: its cells, and their indices.
        self.gathered_bytes = sum(max(grid.cells * (grid.width + 8) for grid in column) for column in self._columns)

    def open(self) -> Read:
        tables = [[_FileTable(grid, self._is_mapped) for grid in column] for column in self._columns]

        def read(numbers: tf.Tensor) -> Block:
            rows = _gather(tables, self._starts, numbers)
            with tf.control_dependencies(rows):
                checks = list(map(_FileTable.require_seal, itertools.chain(*tables), self._seals))
            with tf.control_dependencies(checks):
                return tuple(map(tf.identity, rows))

        return read

    def require_sizes(self) -> tf.data.Dataset:
        """One element, made once every file is known to be long enough: a failed mapping would not name its file."""

        def probe(path: tf.Tensor, size: tf.Tensor) -> tf.data.Dataset:
            first_byte = dataset_ops.fixed_pieces(path, 0, 1, footer=size - 1, buffer_bytes=1).take(1)
            return error_handling.require_count(
                1, first_byte, lambda has_arrived, _: error_handling.require(has_arrived, DataError, path, _CHANGED)
            )

        paths = tf.constant(np.array([os.fsencode(grid.file.path) for grid in self._grids], object))
        sizes = tf.constant([grid.file.size for grid in self._grids], tf.int64)
        return dataset_ops.flat_map(tf.data.Dataset.from_tensor_slices((paths, sizes)), probe).batch(len(self._grids))


class _FileTable:
    """The ops of one mapped file. Only they are in the graph, so a serialised Dataset holds no data."""

    def __init__(self, grid: _Grid, is_mapped: bool) -> None:
        self.grid = grid
        file = grid.file
        start_of = _mapper(file) if is_mapped else _reader(file)
        self.cells = start_of([grid.height, grid.width])
        # The file can end inside a cell, and then its last record is not all in the grid.
        self.last = None
        if file.end > grid.height * grid.width:
            self.last = start_of([file.end])[file.end - file.layout.record_bytes :][tf.newaxis]

    def rows(self, index: tf.Tensor) -> tf.Tensor:
        grid, file = self.grid, self.grid.file
        first, step = file.header_bytes // grid.width, file.hop_bytes // grid.width
        if (first, step, grid.cells) == (0, 1, 1):
            cells = index
        else:
            cells = index[:, tf.newaxis] * step + np.arange(first, first + grid.cells, dtype=np.int64)
        if self.last is not None:
            cells = tf.minimum(cells, grid.height - 1)
        rows = tf.raw_ops.Gather(params=self.cells, indices=cells)
        if cells is not index:
            rows = tf.reshape(rows, [-1, grid.cells * grid.width])
        if grid.cells * grid.width > file.layout.record_bytes:
            rows = tf.slice(rows, [0, grid.lead], [-1, file.layout.record_bytes])
        if self.last is not None:
            places = tf.where(tf.equal(index, file.count - 1))
            rows = tf.tensor_scatter_nd_update(rows, places, tf.tile(self.last, tf.shape(places)))
        return rows

    def require_seal(self, seal: bytes) -> tf.Operation:
        """Fail if the end of the file differs from what it was at the call, as it does once the file is cut."""
        height, width = self.grid.seal_shape
        corner = np.array([self.grid.height - height, self.grid.width - width], np.int64)
        current = tf.slice(self.cells, corner, np.array([height, width], np.int64))
        matches = tf.equal(current, np.frombuffer(seal, np.uint8).reshape(height, width))
        return error_handling.require(
            tf.reduce_all(matches, [0, 1]), DataError, os.fsencode(self.grid.file.path), _CHANGED
        )


def _mapper(file: RecordFile) -> Callable[[list[int]], tf.Tensor]:
    """From a shape to as many of the file's first bytes."""
    name = os.fsencode(file.path)
    return lambda shape: never_fold(tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=shape, memory_region_name=name))


def _reader(file: RecordFile) -> Callable[[list[int]], tf.Tensor]:
    name = os.fsencode(file.path)
    data = tf.io.decode_raw(tf.io.read_file(name), tf.uint8)
    with tf.control_dependencies([error_handling.require(tf.size(data) >= file.size, DataError, name, _CHANGED)]):
        data = tf.identity(data)
    return lambda shape: tf.reshape(data[: math.prod(shape)], shape)


def _gather(tables: list[list[_FileTable]], starts: list[int], index: tf.Tensor) -> list[tf.Tensor]:
    """For each column of files, the rows with these numbers."""
    files = len(starts) - 1
    if files == 1:
        return [table.rows(index) for (table,) in tables]
    edges = tf.constant(starts, tf.int64)
    owner = tf.searchsorted(edges, index, side="right") - 1
    local = tf.dynamic_partition(index - tf.gather(edges, owner), owner, files)
    places = tf.dynamic_partition(tf.range(tf.size(index)), owner, files)
    return [tf.dynamic_stitch(places, list(map(_FileTable.rows, column, local))) for column in tables]
