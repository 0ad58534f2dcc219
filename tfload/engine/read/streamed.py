"""Shuffle, shard, split, repeat and resume a source whose files are read from front to back."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.error_handling import Block
from tfload.engine.options import Options
from tfload.engine.plan.streams import AT_ONCE, PLACES, StreamPlan
from tfload.engine.read import order
from tfload.engine.read.selection import RowSelection, in_split, split_origins
from tfload.engine.source import StreamedSource
from tfload.errors import DataError
from tfload.runtime import dataset_ops, tf_internals
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import MIB

# The number of a row that only takes up room.
_FILLER = -1
_REPLAYED_BYTES = 16 * MIB


def chunks(
    source: StreamedSource, selection: RowSelection | None, plan: StreamPlan, options: Options, rows: int
) -> tf.data.Dataset:
    """Blocks of up to `rows` rows, for all passes. If the plan is numbered, the first column has the rows' numbers."""
    reader = _FileReader(source, selection, plan, options)
    # Making a pass ready for checkpoints takes some 10 ms, so small ones share that.
    together = min(1 + _REPLAYED_BYTES // (1 + source.estimated_rows * source.row_bytes), 1000)
    if selection is not None and not len(selection):
        return order.each_pass(options, reader.one_pass).take(0)
    if options.start_step and selection and source.has_random_access and options.worker_slice is None:
        passes = order.each_pass(options, lambda key: _resumed_pass(reader, len(selection), key, rows), together)
        return dataset_ops.rebatch(passes, rows)
    if selection and not options.shuffle and not source.is_uneven:
        rows = _reaching_the_end(rows, len(selection), options)
    blocks = dataset_ops.rebatch(order.each_pass(options, reader.one_pass, together), rows)
    if source.is_uneven:
        blocks = dataset_ops.apply(blocks, lambda *block: _rows_where(block[0] > _FILLER, block))
    return dataset_ops.non_empty(order.resumed(blocks, options))


@dataclasses.dataclass(frozen=True)
class _FileReader:
    source: StreamedSource
    selection: RowSelection | None
    plan: StreamPlan
    options: Options
    # Give only the rows' numbers, which shows a pass's order without reading a file.
    is_dry_run: bool = False

    def one_pass(self, key: tf.Tensor) -> tf.data.Dataset:
        if self.plan.lanes is not None:
            blocks = self._in_lanes(key)
        elif self.plan.reads_whole:
            threads = min(AT_ONCE, 2 * available_cpus())
            blocks = dataset_ops.apply(self._file_order(key), self._read_whole, threads)
        else:
            rows = np.int64(self.plan.block_rows)
            blocks = dataset_ops.flat_map(self._file_order(key), lambda file: self._read(file, tf.constant(rows)))
        if self.selection is None and self.options.repeat is None:
            blocks = _require_rows(blocks, self.source.paths[0])
        if self.plan.window is not None:
            blocks = self.plan.window.shuffled(blocks, order.subkey(key, -1))
        return blocks

    def _file_order(self, key: tf.Tensor) -> tf.data.Dataset:
        files = self.plan.files
        if self.options.shuffle:
            positions = order.shuffled(len(files), key, PLACES, PLACES)
        elif self.options.shuffle_files:
            positions = order.shuffled(len(files), key)
        else:
            positions = order.in_order(0, len(files))
        return dataset_ops.unbatch(dataset_ops.apply(positions, lambda position: tf.gather(files, position)))

    def _in_lanes(self, key: tf.Tensor) -> tf.data.Dataset:
        """Read all lanes at once. A lane is a stretch of the files, and reads one of them at a time."""
        lanes = self.plan.lanes
        assert lanes is not None
        groups = min(AT_ONCE, len(lanes))

        def lane(number: tf.Tensor) -> tf.data.Dataset:
            first, stop, rows = tf.unstack(tf.gather(lanes, number))
            positions = order.permuted(tf.range(first, stop), order.subkey(key, number))
            files = tf.data.Dataset.from_tensor_slices(tf.gather(self.plan.files, positions))
            return dataset_ops.flat_map(files, lambda file: self._read(file, rows))

        def group(number: tf.Tensor) -> tf.data.Dataset:
            members = tf.data.Dataset.range(number, len(lanes), groups)
            return dataset_ops.interleave(members, lane, -(-len(lanes) // groups))

        return dataset_ops.interleave(dataset_ops.counting(groups), group, groups, min(groups, available_cpus()))

    def _read(self, file: tf.Tensor, rows: tf.Tensor) -> tf.data.Dataset:
        if self.is_dry_run:
            # As with fixed-length records, the first block takes the odd rows.
            count = self._count(file)
            stops = tf.data.Dataset.range((count - 1) % rows + 1, count + 1, rows)
            blocks = dataset_ops.apply(stops, lambda stop: (tf.zeros([tf.minimum(stop, rows)]),))
        else:
            blocks = self.source.blocks(file, rows)
        if not (self.plan.is_numbered or self.is_dry_run or self.options.split or self.plan.stride):
            return blocks
        return dataset_ops.scan(blocks, self._start(file), lambda state, block: self._select(file, state, block))

    def _read_whole(self, file: tf.Tensor) -> Block:
        block = (tf.zeros([self._count(file)]),) if self.is_dry_run else self.source.read_whole(file)
        return self._select(file, self._start(file), block)[1]

    def _count(self, file: tf.Tensor) -> tf.Tensor:
        return tf.gather(np.array(self.source.counts, np.int64), file)

    def _start(self, file: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The state of `_select` at a file's start: the rows seen in it, and those of the split seen anywhere."""
        zero = tf.constant(0, tf.int64)
        if self.selection is None:
            # Each file starts with another shard, so that short files do not all go to the first.
            return zero, file
        return zero, tf.gather(self.selection.split_before, file)

    def _select(self, file: tf.Tensor, state: tuple[tf.Tensor, tf.Tensor], block: Block) -> tuple[Any, Block]:
        """Number a block's rows, and keep those of the split and the shard."""
        source, (seen, position) = self.source, state
        after = seen + tf.shape(block[0], tf.int64)[0]
        if self.is_dry_run:
            block = ()
        if self.plan.is_numbered or self.is_dry_run:
            block = (tf.gather(np.array(source.starts, np.int64), file) + tf.range(seen, after), *block)
        if self.options.split:
            origin = tf.gather(split_origins(source.starts, source.splits_by_file), file)
            block = _rows_where(in_split(origin + tf.range(seen, after), self.options.split), block)
        next_position = position + tf.shape(block[0], tf.int64)[0]
        if self.plan.stride:
            index, count = self.plan.stride
            block = dataset_ops.copied(*(column[(index - position) % count :: count] for column in block))
        if source.is_uneven:
            block = _with_fillers(block, source.row_bytes)
        return (after, next_position), block


def _rows_where(mask: tf.Tensor, block: Block) -> Block:
    rows = tf.where(mask)[:, 0]
    return tuple(tf.gather(column, rows) for column in block)


def _with_fillers(block: Block, row_bytes: int) -> Block:
    """Add empty rows until the mean size is `row_bytes` at most. Buffers that count rows are then bounded in bytes."""
    numbers, *columns = block
    strings = [column for column in columns if column.dtype == tf.string]
    size = sum(tf.reduce_sum(tf.cast(tf.strings.length(column), tf.int64)) for column in strings)
    count = tf.maximum(size // row_bytes - tf.size(numbers, tf.int64), 0)
    fillers = [tf.fill([count], np.int64(_FILLER))]
    fillers += [tf.zeros([count, *column.shape[1:]], column.dtype) for column in columns]
    return tuple(tf.concat(pair, 0) for pair in zip(block, fillers, strict=True))


def _resumed_pass(reader: _FileReader, count: int, key: tf.Tensor, rows: int) -> tf.data.Dataset:
    """Read nothing of the passes that are over, and of the one that was stopped only the rows that are left."""
    options, number = reader.options, key[1]
    over, done = divmod(options.start_step * options.step_size, count)
    over = min(over, 2**63 - 2)
    whole = dataset_ops.only_if(number >= over + bool(done), reader.one_pass(key))
    if not done:
        return whole
    indexed = reader.source.indexed(None)
    assert indexed is not None

    def fetch(numbers: tf.Tensor) -> Block:
        if reader.plan.is_numbered:
            return *dataset_ops.copied(numbers), *indexed.read(numbers)
        return indexed.read(numbers)

    numbers = order.without_first(dataclasses.replace(reader, is_dry_run=True).one_pass(key), done)
    rest = dataset_ops.apply(dataset_ops.rebatch(numbers, rows), fetch)
    return dataset_ops.only_if(tf.equal(number, over), rest).concatenate(whole)


def _reaching_the_end(rows: int, count: int, options: Options) -> int:
    """Stretch the chunks until the last batch needs a short one. Keras asks no further, and a checksum comes last."""
    total = count * (options.repeat or 0)
    dropped = total % options.step_size * options.drop_remainder
    while dropped < total and total % rows <= dropped:
        rows += 1
    return rows


def _require_rows(blocks: tf.data.Dataset, path: str) -> tf.data.Dataset:
    """Fail at the end of a pass that gave nothing. Repeating that for ever would hang."""
    seen = tf_internals.new_variable(tf.constant(0, tf.int64))

    def count(*block: tf.Tensor) -> Block:
        tf.raw_ops.AssignAddVariableOp(resource=seen, value=tf.size(block[0], tf.int64))
        return block

    def check() -> tf.Tensor:
        total = tf.raw_ops.ReadVariableOp(resource=seen, dtype=tf.int64)
        text = ": a whole pass gave no record, so repeat=None never would. Check the files, and any shard= or split=."
        error_handling.require(total > 0, DataError, path.encode(errors="surrogateescape"), text)
        return total

    return error_handling.followed_by(dataset_ops.apply(blocks, count), check)
