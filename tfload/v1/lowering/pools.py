"""What a shuffling queue did, in a pool that fits the budget."""

import functools

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.plan.buffers import plan_pool, plan_window
from tfload.engine.read import order
from tfload.runtime import dataset_ops, tf_internals
from tfload.runtime.memory import KIB
from tfload.runtime.process import malloc_trim
from tfload.v1.graph import plan
from tfload.v1.lowering.stream import Stream
from tfload.v1.queue_limits import warn_of_smaller_pool

# A window moves many examples at a time, which pays for many small ones.
_WINDOW_LEAST_ROWS, _WINDOW_MOST_ROW_BYTES = 512, 16 * KIB


def shuffled(
    stream: Stream, queue: plan.Queue, twin_size: int | None, earlier: tf.Tensor | None, budget: Budget
) -> Stream:
    """`earlier` counts the iterators before this one, each of which is to get an order of its own."""
    pool = queue.pool
    if pool is None:
        return stream
    skipped = tf.constant(0, tf.int64) if earlier is None else earlier
    # Drawn as the iterator starts, so that a repeated Dataset gets a new order.
    key = _draws([2], pool, 1, 2**31 - 1) + skipped
    # Twins get the same order only from the same algorithm and size, whatever their examples are.
    wanted, example_bytes = twin_size or pool.most, stream.example_bytes
    repeatable = pool.seeds is not None and not stream.endless
    pays = wanted >= _WINDOW_LEAST_ROWS and example_bytes <= _WINDOW_MOST_ROW_BYTES
    if (
        (pays or repeatable)
        and 4 * wanted * example_bytes < budget.left
        and not twin_size
        and stream.can_be_blocks
        and not stream.no_prefetch
    ):
        window = plan_window(wanted, example_bytes, pool.least + 1, budget)
        if any(spec.dtype == tf.string for spec in stream.specs):
            malloc_trim.between_epochs(budget, window.rows * example_bytes, spare=0)
        blocks = stream.dataset if stream.blocks else stream.in_blocks(window.swap_rows)
        ending = functools.partial(_ending_as_in_tf1, pool, skipped) if repeatable else None
        return stream.of(window.shuffled(blocks, key, ending), blocks=True)
    size = plan_pool(wanted, example_bytes, len(queue.specs), budget)
    if size < wanted and size <= pool.least:
        warn_of_smaller_pool(pool.least, size, example_bytes, queue.place, budget)
        if twin_size:
            queue.shrunk_to = size
    return stream.of(dataset_ops.shuffle(stream.examples(), size, key))


def _draws(shape: object, pool: plan.Pool, least: int, stop: int) -> tf.Tensor:
    first, second = pool.seeds or (0, 0)
    bounds = {"minval": tf.constant(least, tf.int64), "maxval": tf.constant(stop, tf.int64)}
    return tf.raw_ops.RandomUniformInt(shape=shape, seed=first, seed2=second, **bounds)


def _ending_as_in_tf1(pool: plan.Pool, skipped: tf.Tensor, count: tf.Tensor, usual: tf.data.Dataset) -> tf.data.Dataset:
    """A queue that never got past min_after_dequeue gave nothing until it closed, so its seed fixed its order."""
    exact = tf.cast(count <= pool.least, tf.int64)
    count *= exact
    # The generator's own 32-bit words, from a draw over all of int64.
    pairs = tf.bitwise.bitwise_xor(_draws([count + skipped], pool, -(2**63), 2**63 - 1), -(2**63))
    words = tf.cast(tf.reshape(tf.bitcast(pairs, tf.uint32), [-1]), tf.int64)[skipped:][:count]
    places = tf_internals.new_variable(tf.range(count))

    def take(word: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
        """The queue took one at random, and moved its last into the gap."""
        chosen = [word % left]
        both = tf.raw_ops.ResourceGather(resource=places, indices=[*chosen, left - 1], dtype=tf.int64)
        tf.raw_ops.ResourceScatterUpdate(resource=places, indices=chosen, updates=both[1:])
        return tf.reshape(both[0], [])

    taken = dataset_ops.apply(tf.data.Dataset.from_tensor_slices((words, count - tf.range(count))), take)
    return taken.batch(order.WINDOW).concatenate(usual.take(exact - 1))
