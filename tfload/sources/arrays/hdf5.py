"""An HDF5 dataset as a field. Reading single rows would inflate a whole chunk for each."""

import math
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfload import progress
from tfload.engine.cache import disk
from tfload.engine.options import Options
from tfload.errors import DataError, cause
from tfload.runtime.memory import MIB, budget_bytes
from tfload.sources.arrays.fields import ArrayField, DenseField, block_spec, field_of, for_tensorflow
from tfload.sources.python.elements.arrays import Array


def hdf5_field(dataset: Any, name: str, options: Options) -> ArrayField:
    """A plain one is mapped, and one in chunks is copied to the cache if it is to be shuffled."""
    if dataset.dtype.kind not in "biuf" or not dataset.shape or not dataset.size:
        return field_of(dataset[()], name, options.pad)
    if _is_plain(dataset):
        dataset.file.flush()
        return DenseField(np.memmap(dataset.file.filename, dataset.dtype, "r", dataset.id.get_offset(), dataset.shape))
    chunks = _ChunkedField(dataset, budget_bytes(options.memory_budget) // 8)
    if not (options.shuffle and options.cache):
        return chunks
    purpose = f"{dataset.file.filename}: a full shuffle of {dataset.name} needs a plain copy"
    (copy,) = disk.copies([chunks.pieces()], dataset.nbytes, options.cache_folder, purpose)
    return DenseField(np.ndarray(dataset.shape, dataset.dtype, copy))


def _is_plain(dataset: Any) -> bool:
    """Whether the file holds the very bytes of a NumPy array."""
    import h5py

    is_in_place = dataset.file.driver == "sec2" and not dataset.chunks and dataset.id.get_offset() is not None
    is_whole = dataset.id.get_storage_size() == dataset.nbytes and not dataset.external and not dataset.is_virtual
    return bool(is_in_place and is_whole and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype))


class _ChunkedField(ArrayField):
    def __init__(self, dataset: Any, most_bytes: int) -> None:
        self._dataset, self._place, self.count = dataset, f"{dataset.file.filename}, {dataset.name}", len(dataset)
        self.specs = (block_spec(dataset.shape[1:], dataset.dtype),)
        # A closed dataset no longer tells these.
        self._row_shape, self._dtype = dataset.shape[1:], dataset.dtype
        self.row_bytes = math.prod(dataset.shape[1:]) * dataset.dtype.itemsize
        # Several small chunks are read together.
        rows = dataset.chunks[0] if dataset.chunks else 1
        rows *= max(1, MIB // 4 // (rows * self.row_bytes))
        self.chunk_rows = self._rows = max(1, min(rows, most_bytes // self.row_bytes))
        self.resident_bytes = 2 * self._rows * self.row_bytes
        self._last: tuple[int, Any] = -1, None
        self._lock = threading.Lock()

    def take(self, numbers: Array) -> list[Array]:
        rows = np.empty((len(numbers), *self._row_shape), self._dtype)
        order = np.argsort(numbers)
        chunks, firsts = np.unique(numbers[order] // self._rows, return_index=True)
        with self._lock:
            for chunk, places in zip(chunks.tolist(), np.split(order, firsts[1:]), strict=False):
                if self._last[0] != chunk:
                    self._last = chunk, self._read(chunk * self._rows)
                rows[places] = self._last[1][numbers[places] % self._rows]
        return [for_tensorflow(rows)]

    def pieces(self) -> Iterator[Any]:
        for start in range(0, self.count, self._rows):
            progress.report(f"Copying {self._dataset.name}", start, self.count)
            yield self._read(start).reshape(-1).view(np.uint8).data

    def _read(self, start: int) -> Array:
        if not self._dataset.id.valid:
            raise DataError(f"{self._place}: the file has been closed. Keep it open while the Dataset is in use.")
        try:
            return self._dataset[start : start + self._rows]
        except OSError as error:
            raise DataError(
                f"{self._place}, row {start:,}: it cannot be read ({cause(error)}). Write it again."
            ) from None
