"""Shard, shuffle and repeat record files that are read from front to back: compressed ones, and very many."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfload.engine.budget import Budget
from tfload.engine.chunks import Chunking, plan_chunks
from tfload.engine.options import Options
from tfload.engine.read import order
from tfload.engine.read.shuffle import Window, plan_window
from tfload.errors import warn
from tfload.runtime import dataset_ops
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import MIB, format_bytes
from tfload.sources.fixed_length.blocks import AT_ONCE, BlockReader, plan_blocks, plan_open
from tfload.sources.fixed_length.catalog import Catalog
from tfload.sources.fixed_length.ranged import gathered

# Places in the data that a shuffle draws on at once. With label files that is 200 descriptors, inside the
# smallest common limit of 256.
_PLACES = 100
# Fewer than this is poor mixing.
_FEW_PLACES = 8
SMALL_FILE_BYTES = 2 * MIB
# A window of this size fills in no time worth saving.
_CHEAP_BYTES = 32 * MIB
# A small file is held as read, as trimmed and as decoded, and twice over: malloc keeps what each thread has freed.
_HELD_WHOLE = 6

# The blocks of one pass over a source, given its key.
Pass = Callable[["_Source", tf.Tensor], tf.data.Dataset]


def streamed_chunks(catalog: Catalog, decode: Callable[..., Any], options: Options, budget: Budget) -> tf.data.Dataset:
    source = _Source(catalog, options)
    one_pass = (_shuffled if options.shuffle else _in_order)(source, options, budget)
    chunking = plan_chunks(catalog.total, catalog.row_bytes, options, budget)
    if options.start_step and source.share and not catalog.is_sequential:
        blocks = order.each_epoch(options, lambda key: _resumed(source, one_pass, key, options, chunking.rows))
        return chunking.fetch(blocks, lambda *rows: decode(*dataset_ops.copied(*rows)))
    blocks = order.each_epoch(options, lambda key: one_pass(source, key))
    if not options.shuffle:
        chunking = _reaching_the_end(chunking, len(source.share), options)
    return order.resumed(chunking.fetch(blocks, lambda *rows: decode(*dataset_ops.copied(*rows))), options)


class _Source:
    """This shard's rows of any part of the catalog. A block is a tuple, with a matrix for each file of the part."""

    def __init__(self, catalog: Catalog, options: Options) -> None:
        self.catalog = catalog
        self.readers = [BlockReader(column) for column in catalog.columns]
        self.share = options.share(catalog.total)
        self.starts = np.array(catalog.starts, np.int64)
        self.largest = max(
            sum(max(file.size, file.count * file.layout.record_bytes) for file in part) for part in catalog.parts
        )

    def is_small(self, free_bytes: int) -> bool:
        """Whether each file can be read whole, as one block."""
        most = min(SMALL_FILE_BYTES, free_bytes // 2 // _HELD_WHOLE // AT_ONCE)
        return self.largest <= most and not self.catalog.is_sequential

    def blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        blocks = self._all_blocks(number, rows)
        return (
            blocks
            if self.share.step == 1
            else dataset_ops.scan(blocks, tf.gather(self.starts, number), self._keep_share)
        )

    def whole(self, number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        block = self._all_rows(number)
        return block if self.share.step == 1 else self._keep_share(tf.gather(self.starts, number), block)[1]

    def _all_blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        columns = [reader.blocks(number, rows) for reader in self.readers]
        if self.catalog.is_numbered:
            columns.append(self._number_blocks(number, rows))
        return tf.data.Dataset.zip(tuple(columns))

    def _all_rows(self, number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        columns = [reader.whole(number) for reader in self.readers]
        if self.catalog.is_numbered:
            columns.append(self._numbers(number))
        return tuple(columns)

    def _number_blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        first, stop = tf.gather(self.starts, number), tf.gather(self.starts, number + 1)
        ends = tf.data.Dataset.range(first + (stop - first - 1) % rows + 1, stop + 1, rows)
        return dataset_ops.apply(ends, lambda end: tf.range(tf.maximum(end - rows, first), end))

    def _numbers(self, number: tf.Tensor) -> tf.Tensor:
        return tf.range(tf.gather(self.starts, number), tf.gather(self.starts, number + 1))

    def _keep_share(self, first: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, Any]:
        skipped = (self.share.start - first) % self.share.step
        return first + tf.shape(block[0], tf.int64)[0], tuple(rows[skipped :: self.share.step] for rows in block)


class _Numbers(_Source):
    """The same blocks with each record's number in its place, which gives a pass's order without reading a file."""

    def _all_blocks(self, number: tf.Tensor, rows: tf.Tensor | int) -> tf.data.Dataset:
        return tf.data.Dataset.zip((self._number_blocks(number, rows),))

    def _all_rows(self, number: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return (self._numbers(number),)


def _resumed(source: _Source, one_pass: Pass, key: tf.Tensor, options: Options, rows: int) -> tf.data.Dataset:
    """Nothing of the passes that are over, and of the one that was stopped only the records that are left."""
    over, done = divmod(options.start_step * options.step_size, len(source.share))
    blocks = one_pass(source, key).take(-tf.cast(key[1] >= min(over + bool(done), 2**63 - 1), tf.int64))
    if not done:
        return blocks
    numbers = dataset_ops.rebatch(order.without_first(one_pass(_Numbers(source.catalog, options), key), done), rows)
    left = dataset_ops.apply(numbers, lambda wanted: tuple(dataset_ops.copied(*gathered(source.catalog, wanted))))
    return left.take(-tf.cast(tf.equal(key[1], min(over, 2**63 - 1)), tf.int64)).concatenate(blocks)


def _in_order(source: _Source, options: Options, budget: Budget) -> Pass:
    if source.is_small(budget.left):
        return _whole_files(source, options, budget)
    rows = plan_blocks(source.readers, plan_open(source.readers, 1, budget), budget)
    parts = len(source.catalog.parts)

    def read(given: _Source, key: tf.Tensor) -> tf.data.Dataset:
        numbers = dataset_ops.unbatch(order.shuffled(parts, key)) if options.shuffle_files else order.counting(parts)
        return dataset_ops.flat_map(numbers, lambda part: given.blocks(part, rows))

    return read


def _shuffled(source: _Source, options: Options, budget: Budget) -> Pass:
    catalog, step = source.catalog, source.share.step

    def plan(budget: Budget, records: int = 2**63) -> Window:
        # A batch at least: the last one that Keras asks for then comes after the checksum at the stream's end.
        wanted = min(max(len(source.share), 1), max(records // step, options.step_size))
        return plan_window(wanted, catalog.row_bytes, options.step_size, budget)

    trial = Budget(budget.left)
    reach = plan(trial).rows * step
    enough = _PLACES * max(catalog.counts)
    if reach >= min(catalog.total, enough) and source.is_small(trial.left):
        # A larger window would mix no better, and nothing is served while it fills.
        window = plan(budget, max(enough, _CHEAP_BYTES // catalog.row_bytes * step))
        read = _whole_files(source, options, budget)
    else:
        # Reading in many places mixes more than a large window does, so the open files are paid for first.
        wanted = min(len(catalog.parts), _PLACES if 2 * catalog.total > reach else AT_ONCE)
        opened = plan_open(source.readers, wanted, budget)
        window = plan(budget)
        reach = catalog.total if window.rows >= len(source.share) else window.rows * step
        read = _in_lanes(_plan_lanes(source, opened, reach, budget))
    return lambda given, key: window.shuffled(read(given, key), order.subkey(key, -1))


def _whole_files(source: _Source, options: Options, budget: Budget) -> Pass:
    count = len(source.catalog.parts)
    # The same on any number of cores, since the sizes of the later stages depend on it.
    budget.reserve(AT_ONCE * _HELD_WHOLE * source.largest, "reading the files")

    def read(given: _Source, key: tf.Tensor) -> tf.data.Dataset:
        if options.shuffle:
            numbers = order.shuffled(count, key, _PLACES, _PLACES)
        else:
            numbers = order.shuffled(count, key) if options.shuffle_files else order.in_order(count)
        return dataset_ops.apply(dataset_ops.unbatch(numbers), given.whole, min(AT_ONCE, 2 * available_cpus()))

    return read


def _in_lanes(lanes: NDArray[np.int64]) -> Pass:
    """A lane is a stretch of the file list, read one file at a time while the other lanes are read too."""
    groups = min(AT_ONCE, len(lanes))

    def read(given: _Source, key: tf.Tensor) -> tf.data.Dataset:
        def lane(number: tf.Tensor) -> tf.data.Dataset:
            first, stop, rows = tf.unstack(tf.gather(lanes, number))
            numbers = order.permuted(tf.range(first, stop), order.subkey(key, number))
            return dataset_ops.flat_map(
                tf.data.Dataset.from_tensor_slices(numbers), lambda part: given.blocks(part, rows)
            )

        def group(number: tf.Tensor) -> tf.data.Dataset:
            members = tf.data.Dataset.range(number, len(lanes), groups)
            return dataset_ops.interleave(members, lane, -(-len(lanes) // groups))

        return dataset_ops.interleave(order.counting(groups), group, groups, min(groups, available_cpus()))

    return read


def _reaching_the_end(chunking: Chunking, count: int, options: Options) -> Chunking:
    """Stretch the chunks until the last batch needs the last one: Keras asks no further, and the checksum is there."""
    total = count * (options.repeat or 0)
    dropped = total % options.step_size if options.drop_remainder else 0
    rows = chunking.rows
    while dropped < total and (total - 1) % rows < dropped:
        rows += 1
    return dataclasses.replace(chunking, rows=rows)


def _plan_lanes(source: _Source, wanted: int, window: int, budget: Budget) -> NDArray[np.int64]:
    """Rows of (first part, stop, rows to a block), of like size, so that every window draws on all of the data."""
    catalog, starts, total = source.catalog, source.starts, source.catalog.total
    middles = (starts[:-1] + starts[1:]) / 2
    if wanted == len(catalog.parts):
        edges = np.arange(wanted + 1)
    else:
        edges = np.unique(np.searchsorted(middles, np.linspace(0, total, wanted + 1)))
    sizes = np.diff(starts[edges])
    if sizes.max() > window and total / sizes.max() < _FEW_PLACES:
        _warn_of_poor_mixing(catalog, window)
    # Several turns of all lanes have to fit in a window.
    rows = plan_blocks(source.readers, len(sizes), budget, window // (8 * len(sizes)))
    # Groups take turns, and so do the lanes of a group. Blocks are scaled so that all lanes end together.
    pace = sizes * [len(sizes[number % AT_ONCE :: AT_ONCE]) for number in range(len(sizes))]
    block_rows = np.maximum(1, np.rint(rows * pace / pace.max())).astype(int)
    return np.stack([edges[:-1], edges[1:], block_rows], 1).astype(np.int64)


def _warn_of_poor_mixing(catalog: Catalog, window: int) -> None:
    part = max(catalog.parts, key=lambda part: part[0].count)
    file = next((file for file in part if file.is_sequential), part[0])
    kind, remedy = "so many files", "join them into fewer files"
    if file.compression:
        kind, remedy = "compressed files", "decompress the files"
    elif file.is_sequential:
        kind, remedy = "files from a server that sends no ranges", "download the files"
    warn(
        f"{file.path}: shuffle=True can mix only {window:,} of the {catalog.total:,} records at a time, because "
        f"{kind} are read from front to back. If the data is sorted, batches will be too. For a full shuffle, "
        f"{remedy}, or raise memory_budget to about {format_bytes(5 * catalog.total * catalog.row_bytes + 4 * MIB)}."
    )
