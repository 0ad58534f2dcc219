"""The order of examples, as streams of index vectors. It depends on the seed and on nothing else."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options, Part
from tfload.runtime import dataset_ops

# Changing either constant changes the order that a seed gives.
WINDOW = 2**18
STRATA = 2**12


def each_epoch(options: Options, epoch: Callable[[tf.Tensor], tf.data.Dataset]) -> tf.data.Dataset:
    """Chain `epoch(key)` over the passes, with a key that is new for each pass of each iterator."""
    seeds = options.epochs.seeds
    if seeds is None or options.unrepeatable:
        first = epochs.random_key()
    else:
        first = epochs.seeded_key(seeds, options.epochs.number(epochs.ORDER, options.first_epoch))

    def keyed(key: tf.Tensor) -> tf.data.Dataset:
        return dataset_ops.flat_map(counting(options.repeat), lambda number: epoch(tf.stack([key, number])))

    return dataset_ops.flat_map(first, keyed)


def counting(stop: int | None = None) -> tf.data.Dataset:
    return tf.data.Dataset.range(2**63 - 1 if stop is None else stop)


def resumed(rows: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """A stream of blocks of rows, less the rows of the first `start_step` steps, and those of other workers' parts."""
    rows = rows if options.part is None else _only(rows, options.part)
    return without_first(rows, options.start_step * options.step_size) if options.start_step else rows


def _only(rows: tf.data.Dataset, part: Part) -> tf.data.Dataset:
    def keep(seen: tf.Tensor, block: Any) -> tuple[tf.Tensor, Any]:
        after = seen + tf.shape(tf.nest.flatten(block)[0], tf.int64)[0]
        places = tf.range(seen, after) % part.whole
        kept = tf.where((places >= part.start) & (places < part.stop))[:, 0]
        return after, tf.nest.map_structure(lambda column: tf.gather(column, kept), block)

    return dataset_ops.scan(rows, tf.constant(0, tf.int64), keep)


def without_first(rows: tf.data.Dataset, count: int) -> tf.data.Dataset:
    def drop(left: tf.Tensor, block: Any) -> tuple[tf.Tensor, Any]:
        parts = tf.nest.flatten(block)
        dropped = tf.minimum(left, tf.shape(parts[0], tf.int64)[0])
        return left - dropped, tf.nest.pack_sequence_as(block, dataset_ops.copied(*(part[dropped:] for part in parts)))

    return dataset_ops.scan(rows, tf.constant(min(count, 2**63 - 1), tf.int64), drop)


def subkey(key: tf.Tensor, number: int | tf.Tensor) -> tf.Tensor:
    """An independent key for each number."""
    return tf.random.experimental.stateless_fold_in(key, tf.cast(number, tf.int64))


def permuted(values: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    return tf.random.experimental.stateless_shuffle(values, key)


def in_order(count: int, window_size: int = WINDOW) -> tf.data.Dataset:
    starts = tf.data.Dataset.range(0, count, window_size)
    return dataset_ops.apply(starts, lambda start: tf.range(start, tf.minimum(start + window_size, count)))


def by_file(starts: Sequence[int], share: range, key: tf.Tensor, window_size: int = WINDOW) -> tf.data.Dataset:
    """The places in `share`, with each file's in order and the files in a new one. `starts` ends with the total."""
    edges = [len(range(share.start, start, share.step)) for start in starts[:-1]] + [max(len(share), 1)]
    stretches = permuted(tf.constant(list(itertools.pairwise(edges)), tf.int64), key)

    def windows(stretch: tf.Tensor) -> tf.data.Dataset:
        firsts = tf.data.Dataset.range(stretch[0], stretch[1], window_size)
        return dataset_ops.apply(firsts, lambda first: tf.range(first, tf.minimum(first + window_size, stretch[1])))

    return dataset_ops.flat_map(tf.data.Dataset.from_tensor_slices(stretches), windows)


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

    return dataset_ops.apply(counting(windows), window)
