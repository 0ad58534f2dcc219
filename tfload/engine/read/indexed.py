"""Shuffle, shard, split, repeat and resume an indexed source. All of it is arithmetic on the numbers of its rows."""

from collections.abc import Callable

import tensorflow as tf

from tfload.engine.options import Options
from tfload.engine.plan.buffers import Chunks
from tfload.engine.read import order
from tfload.engine.read.balance import Balancer
from tfload.engine.read.selection import RowSelection
from tfload.engine.source import IndexedSource
from tfload.runtime import dataset_ops, py_dataset


def row_numbers(
    source: IndexedSource,
    selection: RowSelection,
    chunks: Chunks,
    options: Options,
    before_pass: Callable[[], object] | None = None,
) -> tf.data.Dataset:
    """The numbers of the rows to read, for all passes, as one vector a chunk."""
    count, window, strata = len(selection), order.WINDOW, order.STRATA
    if source.most_places is not None:
        # A chunk is then one window of the order: a few long runs of rows, which take few requests.
        window, strata = chunks.rows, min(chunks.rows, source.most_places)

    balancer = Balancer(source.classes[selection.rows]) if options.balance and count else None

    def one_pass(key: tf.Tensor) -> tf.data.Dataset:
        if before_pass is not None:
            py_dataset.run(before_pass)
        if balancer is not None:
            return balancer.balanced(order.shuffled(count, key, window, strata), key)
        if options.shuffle_files:
            return order.by_file(selection.count_below(source.starts), key, window)
        if options.shuffle:
            return order.shuffled(max(count, 1), key, window, strata)
        return order.in_order(0, count, window)

    positions = order.resumed(order.each_pass(options, one_pass), options)
    if not count:
        positions = positions.take(0)
    if source.most_places is None:
        positions = dataset_ops.rebatch(positions, chunks.rows)
    numbers = _numbers_at(positions, selection)
    if source.is_uneven:
        return _cut_by_bytes(numbers, source, chunks.rows * source.row_bytes)
    return numbers


def _cut_by_bytes(chunks: tf.data.Dataset, source: IndexedSource, most_bytes: int) -> tf.data.Dataset:
    """A chunk then exceeds `most_bytes` by one row at most."""

    def cut(numbers: tf.Tensor) -> tf.data.Dataset:
        piece_of_row = tf.cumsum(source.sizes(numbers), exclusive=True) // most_bytes
        counts = tf.unique_with_counts(piece_of_row, tf.int64).count
        bounds = tf.data.Dataset.from_tensor_slices((tf.cumsum(counts, exclusive=True), tf.cumsum(counts)))
        return dataset_ops.apply(bounds, lambda start, stop: tf.gather(numbers, tf.range(start, stop)))

    return dataset_ops.flat_map(chunks, cut)


def _numbers_at(positions: tf.data.Dataset, selection: RowSelection) -> tf.data.Dataset:
    rows = selection.rows
    if not isinstance(rows, range):
        with tf.device("CPU:0"):
            listed = tf.constant(rows)
        return dataset_ops.apply(positions, lambda position: tf.cast(tf.gather(listed, position), tf.int64))
    if (rows.start, rows.step) == (0, 1):
        return positions
    return dataset_ops.apply(positions, lambda position: position * rows.step + rows.start)
