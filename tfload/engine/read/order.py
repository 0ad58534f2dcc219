"""The order of rows, as streams of index vectors. It depends on the seed and on nothing else."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options, WorkerSlice
from tfload.runtime import dataset_ops

# Changing either constant changes the order that a seed gives.
WINDOW = 2**18
STRATA = 2**12


def each_pass(
    options: Options, one_pass: Callable[[tf.Tensor], tf.data.Dataset], replayed_together: int = 0
) -> tf.data.Dataset:
    """Chain `one_pass(key)` over the passes. The key is a number for the iterator, and that of the pass.

    With `replayed_together`, restoring a checkpoint of the iterator reads up to that many passes again.
    """
    seeds = options.epochs.seeds
    if seeds is None or options.unrepeatable:
        iterator_key = epochs.random_key()
    else:
        iterator_key = epochs.seeded_key(seeds, options.epochs.number(epochs.ORDER, options.first_epoch))

    stop = min(options.repeat or 2**62, 2**62)

    def passes(key: tf.Tensor, first: tf.Tensor | int, count: int) -> tf.data.Dataset:
        numbers = tf.data.Dataset.range(first, tf.minimum(tf.cast(first, tf.int64) + count, stop))
        return dataset_ops.flat_map(numbers, lambda number: one_pass(tf.stack([key, number])))

    def groups(key: tf.Tensor) -> tf.data.Dataset:
        firsts = tf.data.Dataset.range(0, stop, replayed_together)
        return dataset_ops.flat_map(
            firsts, lambda first: dataset_ops.restored_by_replay(passes(key, first, replayed_together))
        )

    if replayed_together:
        return dataset_ops.flat_map(iterator_key, groups)
    return dataset_ops.flat_map(iterator_key, lambda key: passes(key, 0, stop))


def resumed(blocks: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """Drop the rows of other workers' slices, and then those of the first `start_step` steps."""
    if options.worker_slice is not None:
        blocks = _own_slices(blocks, options.worker_slice)
    if options.start_step:
        blocks = without_first(blocks, options.start_step * options.step_size)
    return blocks


def _own_slices(blocks: tf.data.Dataset, own: WorkerSlice) -> tf.data.Dataset:
    def keep(seen: tf.Tensor, block: Any) -> tuple[tf.Tensor, Any]:
        after = seen + tf.shape(tf.nest.flatten(block)[0], tf.int64)[0]
        places = tf.range(seen, after) % own.whole
        kept = tf.where((places >= own.start) & (places < own.stop))[:, 0]
        return after, tf.nest.map_structure(lambda column: tf.gather(column, kept), block)

    return dataset_ops.scan(blocks, tf.constant(0, tf.int64), keep)


def without_first(blocks: tf.data.Dataset, rows: int) -> tf.data.Dataset:
    def drop(left: tf.Tensor, block: Any) -> tuple[tf.Tensor, Any]:
        columns = tf.nest.flatten(block)
        dropped = tf.minimum(left, tf.shape(columns[0], tf.int64)[0])
        rest = dataset_ops.copied(*(column[dropped:] for column in columns))
        return left - dropped, tf.nest.pack_sequence_as(block, rest)

    return dataset_ops.scan(blocks, tf.constant(min(rows, 2**63 - 1), tf.int64), drop)


def subkey(key: tf.Tensor, number: int | tf.Tensor) -> tf.Tensor:
    """An independent key for each number."""
    return tf.random.experimental.stateless_fold_in(key, tf.cast(number, tf.int64))


def permuted(values: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    return tf.random.experimental.stateless_shuffle(values, key)


def in_order(start: int | tf.Tensor, stop: int | tf.Tensor, window_size: int = WINDOW) -> tf.data.Dataset:
    firsts = tf.data.Dataset.range(start, stop, window_size)
    return dataset_ops.apply(firsts, lambda first: tf.range(first, tf.minimum(first + window_size, stop)))


def by_file(edges: Sequence[int], key: tf.Tensor, window_size: int = WINDOW) -> tf.data.Dataset:
    """The stretches between `edges` in a new order, each one in its own."""
    stretches = tf.data.Dataset.from_tensor_slices(
        permuted(tf.constant(list(itertools.pairwise(edges)), tf.int64), key)
    )
    return dataset_ops.flat_map(stretches, lambda stretch: in_order(stretch[0], stretch[1], window_size))


def shuffled(count: int, key: tf.Tensor, window_size: int = WINDOW, strata: int = STRATA) -> tf.data.Dataset:
    """Each of range(count) once, in constant memory.

    Up to `window_size` indices get one uniform shuffle. More are cut into about `strata` equal stretches, and each
    window shuffles together one short run from every stretch. So a window of sorted data has the labels
    of the whole, and a file larger than memory is still read a stretch at a time.
    """
    windows = -(-count // window_size)
    run = -(-count // (windows * strata))
    stretches = tf.range(0, count, run * windows, tf.int64)
    turns = tf.random.stateless_uniform(tf.shape(stretches), subkey(key, -1), 0, windows, tf.int64)

    def window(number: tf.Tensor) -> tf.Tensor:
        starts = stretches + (turns + number) % windows * run
        runs = tf.raw_ops.RaggedRange(
            starts=starts, limits=tf.minimum(starts + run, count), deltas=tf.constant(1, tf.int64)
        )
        return permuted(runs.rt_dense_values, subkey(key, number))

    return dataset_ops.apply(dataset_ops.counting(windows), window)
