"""Fixed-length records as a source: mapped, fetched in Python, or streamed."""

import dataclasses
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.cache import disk
from tfload.engine.error_handling import Block
from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.source import IndexedSource, Read, Source, StreamedSource
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import KIB, MIB, budget_bytes
from tfload.sources import compression
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length import mapped, ranges
from tfload.sources.fixed_length.blocks import BlockReader
from tfload.sources.fixed_length.catalog import Catalog
from tfload.sources.fixed_length.measuring import RecordFile

_SAMPLED_FILES, _SAMPLED_RECORDS = 4, 8
# Up to this much is read whole in each epoch. It is held as read and as bytes, and malloc keeps a few epochs' worth.
SMALL_BYTES, _HELD_SMALL = 16 * MIB, 16
# A run of a Fortran-order array takes a read for each column.
_RUNS, _COLUMN_RUNS = 100, 16


def open_source(catalog: Catalog, decode: Callable[..., Any], options: Options) -> Source:
    skipped = SkipCounter() if options.skips_errors else None
    if mapped.can_map(catalog):
        return MappedRecords(catalog, decode, skipped, budget_bytes(options.memory_budget))
    if catalog.is_native or catalog.is_sequential:
        return SequentialRecords(catalog, decode, skipped)
    return RangedRecords(catalog, decode, skipped)


class _FixedLength(Source):
    """A row has a vector of bytes from the data file, and one from its label file if there is one."""

    name = "fixed-length records"
    resident_purpose = "reading the files"
    counts: Sequence[int]

    def __init__(self, catalog: Catalog, decode: Callable[..., Any], skipped: SkipCounter | None) -> None:
        self._catalog, self._decode, self.skipped = catalog, decode, skipped
        self.paths, self.counts = [part[0].path for part in catalog.parts], catalog.counts
        self.columns = tuple(tf.TensorSpec([file.layout.record_bytes], tf.uint8) for file in catalog.parts[0])
        self.row_bytes, self.is_remote = catalog.row_bytes, storage.is_url(self.paths[0])

    def decode(self, *columns: tf.Tensor) -> Any:
        return self._decode(*columns)

    def samples(self) -> Iterator[list[ranges.Rows]]:
        parts = self._catalog.parts
        for part in parts[:: len(parts) // _SAMPLED_FILES + 1]:
            yield [ranges.first_rows(file, _SAMPLED_RECORDS) for file in part]


class MappedRecords(_FixedLength, IndexedSource):
    def __init__(self, catalog: Catalog, decode: Callable[..., Any], skipped: SkipCounter | None, budget: int) -> None:
        super().__init__(catalog, decode, skipped)
        size = sum(file.size for file in catalog.files)
        is_small = size <= SMALL_BYTES and _HELD_SMALL * size <= budget // 2
        self._files = mapped.MappedFiles(catalog, is_mapped=not is_small)
        self.resident_bytes = _HELD_SMALL * size * is_small
        self.scratch_bytes = self._files.gathered_bytes - self.row_bytes
        # Each file adds ops to every chunk.
        self.chunk_bytes = max(self.chunk_bytes, len(catalog.files) * 64 * KIB)

    def read(self, numbers: tf.Tensor) -> Block:
        return self._files.open()(numbers)

    def open(self, use: Callable[[Read], tf.data.Dataset]) -> tf.data.Dataset:
        return dataset_ops.flat_map(self._files.require_sizes(), lambda _: use(self._files.open()))


class RangedRecords(_FixedLength, IndexedSource):
    """For files that cannot be mapped: at a URL, in Fortran order, or very many."""

    most_threads = 1
    # The order, and what sorting it takes.
    scratch_bytes = 16

    def __init__(self, catalog: Catalog, decode: Callable[..., Any], skipped: SkipCounter | None) -> None:
        super().__init__(catalog, decode, skipped)
        by_column = any(file.by_column for file in catalog.files)
        self.most_places = _COLUMN_RUNS if by_column else _RUNS
        requests = 3
        if self.is_remote and not by_column:
            requests *= ranges.THREADS
        self.resident_bytes = requests * min(ranges.RUN_BYTES + self.row_bytes, catalog.total * self.row_bytes)

    def read(self, numbers: tf.Tensor) -> Block:
        return dataset_ops.copied(*py_dataset.call(self._fetch, [numbers], *dataset_ops.block_specs(self.columns)))

    def _fetch(self, numbers: Any) -> list[ranges.Rows]:
        return [ranges.gather(column, self.starts, numbers) for column in self._readable().columns]

    def _readable(self) -> Catalog:
        return self._catalog


class CopiedRecords(RangedRecords):
    """Reads a plain copy of the files that have no random access. It is made again when one of them changes."""

    name = "fixed-length records from a plain copy on the disk"
    chunk_bytes = 4 * MIB

    def __init__(
        self, catalog: Catalog, decode: Callable[..., Any], skipped: SkipCounter | None, folder: str | None
    ) -> None:
        super().__init__(catalog, decode, skipped)
        self._folder, self._lock = folder, threading.Lock()
        self._copied = [file for file in catalog.files if file.is_sequential]
        self._copy: Catalog | None = None
        self._stamps: list[object] = []
        if not any(file.by_column or storage.is_url(file.path) for file in catalog.files if not file.is_sequential):
            self.most_places, self.resident_bytes = None, 0
        self._readable()

    def release(self) -> None:
        self._copy = None

    def _readable(self) -> Catalog:
        with self._lock:
            stamps = [storage.stamp(file.path) for file in self._copied]
            if self._copy is None or stamps != self._stamps:
                self._copy = None
                purpose = f"{self._copied[0].path}: this data can only be shuffled well from a plain copy"
                streams = [compression.unchanged(file.content) for file in self._copied]
                views = disk.copies(streams, sum(file.size for file in self._copied), self._folder, purpose)
                by_path = {file.path: view for file, view in zip(self._copied, views, strict=True)}
                parts = [
                    tuple(
                        dataclasses.replace(file, local_copy=by_path.get(file.path, file.local_copy)) for file in part
                    )
                    for part in self._catalog.parts
                ]
                self._copy, self._stamps = Catalog(parts), stamps
            return self._copy


class SequentialRecords(_FixedLength, StreamedSource):
    """For files that are compressed, very many, or on a server that sends no ranges."""

    def __init__(self, catalog: Catalog, decode: Callable[..., Any], skipped: SkipCounter | None) -> None:
        super().__init__(catalog, decode, skipped)
        self._readers = [BlockReader(column) for column in catalog.columns]
        self._is_on_server = storage.is_remote(self.paths[0]) and not self.is_remote
        self.estimates, self.has_random_access = catalog.counts, not catalog.is_sequential
        self.open_bytes = sum(reader.open_bytes for reader in self._readers)
        self.span_bytes = sum(reader.span for reader in self._readers)
        if self.has_random_access:
            self.whole_bytes = max(sum(map(_whole_bytes, part)) for part in catalog.parts)

    def blocks(self, file: tf.Tensor, rows: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.zip(tuple(reader.blocks(file, rows) for reader in self._readers))

    def read_whole(self, file: tf.Tensor) -> Block:
        return tuple(reader.whole(file) for reader in self._readers)

    def indexed(self, folder: str | None) -> IndexedSource | None:
        if self._is_on_server:
            return None
        source = RangedRecords(self._catalog, self._decode, self.skipped)
        if not self.has_random_access:
            source = CopiedRecords(self._catalog, self._decode, self.skipped, folder)
        source.portable = self
        return source


def _whole_bytes(file: RecordFile) -> int:
    """Records that overlap take more than their file."""
    return max(file.size, file.count * file.layout.record_bytes)
