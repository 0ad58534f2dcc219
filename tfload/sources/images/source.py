"""Image files as a source, with one decoded and resized image in each row."""

import contextlib
from typing import Any

import tensorflow as tf

from tfload.engine.budget import STRING_BYTES, element_bytes
from tfload.engine.error_handling import Block
from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.read.selection import numbered_by_class, select_rows
from tfload.engine.source import IndexedSource
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import budget_bytes
from tfload.sources.filesystem import storage
from tfload.sources.filesystem.checking import in_parallel
from tfload.sources.images import decoding, reader
from tfload.sources.images.cache import ImageCache, key_of
from tfload.sources.images.decoding import Size
from tfload.sources.images.listing import ImageList
from tfload.sources.images.served import ServedImages
from tfload.sources.python.elements.arrays import Array

_REMOTE_THREADS = 16
# A kept cache holds the results of ImageReader. Raise this when they change.
_READER_VERSION = 1


class ImageFiles(IndexedSource):
    name, resident_purpose = "images", "decoding, the names and the cache's index"
    most_threads, most_chunk_rows = 32, 256

    def __init__(self, images: ImageList, size: Size, color: str, options: Options) -> None:
        self._images, self.paths, self.counts = images, images.paths, [1] * len(images.paths)
        files = [*images.paths, *(images.masks or ())]
        remote = list(filter(storage.is_url, files))
        self._statuses, self._threads = {}, 1
        if remote:
            self._statuses = dict(zip(remote, in_parallel(_status, remote), strict=True))
            self.is_remote, self._threads = True, _REMOTE_THREADS
        if options.skips_errors:
            self.skipped, self.drops_rows = SkipCounter("images"), True
        if images.labels is not None and images.labels.ndim == 1 and images.labels.dtype.kind in "iu":
            self.split_numbers = numbered_by_class(images.labels)
        self.selected = select_rows(self, options).rows

        total = budget_bytes(options.memory_budget)
        threads = self._threads * min(available_cpus(), self.most_threads)
        self._reader = reader.ImageReader(*size, color, _mask_dtype(images.masks), reader.share_of(total), threads)
        self.columns = tuple(self._reader.specs)
        if images.labels is not None:
            self.columns += (tf.TensorSpec(images.labels.shape[1:], images.labels.dtype),)
        self.row_bytes = element_bytes(self.columns, otherwise=0)
        self._cache = ImageCache(self._reader.specs, len(self.selected), options.cache, total, self._identity)
        self.cache_note = self._cache.note
        names = sum(len(path) + 3 * STRING_BYTES for path in files)
        self.resident_bytes = self._reader.most_bytes + self._cache.index_bytes + names
        if not options.skips_errors:
            self.portable = ServedImages(self, images, self._reader)

    def read(self, numbers: tf.Tensor) -> Block:
        return py_dataset.call(self._rows, [numbers], *dataset_ops.block_specs(self.columns))

    def labels(self) -> Any:
        return self._images.labels

    def release(self) -> None:
        self._cache.close()

    def _files(self, number: int) -> list[str]:
        return [paths[number] for paths in (self._images.paths, self._images.masks) if paths]

    def _key(self, number: int) -> int:
        files = self._files(number)
        try:
            return key_of(files, [self._statuses.get(path) or storage.stamp(path) for path in files])
        except DataError:  # Decoding it will fail too.
            return key_of(files)

    def _identity(self) -> tuple[object, list[int]]:
        work = _READER_VERSION, self._reader.color, self._reader.specs, list(map(self._files, self.selected))
        return work, list(map(self._key, self.selected))

    def _rows(self, numbers: Array) -> list[Array]:
        listed, faults = numbers.tolist(), list[DataError]()

        def decode(place: int) -> list[Array] | None:
            try:
                return self._reader.read(self._files(listed[place]), self._statuses)
            except DataError as error:
                if storage.is_outage(error):
                    raise
                if not self.skipped:
                    raise DataError(f'{error} To go on without it, pass on_error="skip".') from None
                faults.append(error)
                return None

        columns, is_sound = self._cache.rows(list(map(self._key, listed)), decode, self._threads)
        if self.skipped:
            failed = [self.paths[number] for number in numbers[~is_sound]]
            self.skipped.records(failed, str(faults[0]) if faults else "", len(listed) - len(failed))
        if self._images.labels is not None:
            columns.append(self._images.labels[numbers[is_sound]])
        return columns


def _mask_dtype(masks: list[str] | None) -> str | None:
    """That of the first mask that can be read."""
    if not masks:
        return None
    for path in masks:
        with contextlib.suppress(DataError), decoding.opened(path, reader.contents(path)) as mask:
            return "int32" if decoding.has_wide_labels(mask) else "uint8"
    return "uint8"


def _status(path: str) -> storage.Status:
    with storage.reading(path):
        return storage.status(path)
