"""The shuffle for data that can only be read from front to back."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfload.engine.read import order
from tfload.runtime import dataset_ops, tf_internals
from tfload.runtime.memory import MIB

# glibc returns a block above 32 MiB to the system when it is freed. It keeps a smaller one for the thread
# that made it, and each epoch has new threads. Pages that are never touched cost nothing.
_SMALL_BYTES, _RETURNED_BYTES = MIB, 33 * MIB


@dataclasses.dataclass(frozen=True)
class Window:
    """A pool of rows, in which each new row takes the place of one chosen at random, as in a shuffling queue."""

    rows: int
    swap_rows: int

    def shuffled(
        self, blocks: tf.data.Dataset, key: tf.Tensor, ending: Callable[..., tf.data.Dataset] | None = None
    ) -> tf.data.Dataset:
        """`blocks`, tuples of tensors whose rows have static shapes, in a new order. Some blocks may be empty.

        Call it inside a Dataset function, so that each iterator has a pool of its own. `ending` may
        change the order of the last rows: it gets their count, and the usual order as blocks of places.
        """
        specs = blocks.element_spec
        stores = [tf_internals.new_variable(_uninitialised(self.rows, spec)) for spec in specs]
        filled = tf_internals.new_variable(tf.constant(0, tf.int64))

        def take(places: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return tuple(
                tf.ensure_shape(
                    tf.raw_ops.ResourceGather(resource=store, indices=places, dtype=spec.dtype), [None, *spec.shape[1:]]
                )
                for store, spec in zip(stores, specs, strict=True)
            )

        def swap(new: Sequence[tf.Tensor], number: tf.Tensor) -> tuple[tf.Tensor, ...]:
            count, used = tf.shape(new[0], tf.int64)[0], tf.minimum(number * self.swap_rows, self.rows)
            stop = tf.minimum(used + count, self.rows)
            freed = _distinct(used + count - stop, used, order.subkey(key, number))
            old, places = take(freed), tf.concat([tf.range(used, stop), freed], 0)
            with tf.control_dependencies(old):
                tf.raw_ops.AssignVariableOp(resource=filled, value=stop)
                for store, rows in zip(stores, new, strict=True):
                    tf.raw_ops.ResourceScatterUpdate(resource=store, indices=places, updates=rows)
            return old

        def held() -> tf.Tensor:
            return tf.reshape(tf.raw_ops.ReadVariableOp(resource=filled, dtype=tf.int64), [])

        def drain(places: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return take(tf.gather(places, tf.where(places < held())[:, 0]))

        def last_places(_: tf.Tensor) -> tf.data.Dataset:
            places = order.shuffled(self.rows, order.subkey(key, -1))
            if ending is not None:
                places = ending(held(), places)
            return places

        swaps = tf.data.Dataset.zip(dataset_ops.rebatch(blocks, self.swap_rows), dataset_ops.counting())
        rest = dataset_ops.rebatch(dataset_ops.flat_map(dataset_ops.counting(1), last_places), self.swap_rows)
        return dataset_ops.apply(swaps, swap).concatenate(dataset_ops.apply(rest, drain))


def _uninitialised(rows: int, spec: tf.TensorSpec) -> tf.Tensor:
    shape = spec.shape[1:].as_list()
    if spec.dtype in (tf.string, tf.bool):
        return tf.raw_ops.Empty(shape=[rows, *shape], dtype=spec.dtype)
    row_bytes = math.prod(shape) * spec.dtype.size
    if rows * row_bytes > _SMALL_BYTES:
        rows = max(rows, _RETURNED_BYTES // row_bytes + 1)
    if spec.dtype.size > 1:
        shape.append(spec.dtype.size)
    return tf.bitcast(tf.raw_ops.Empty(shape=[rows, *shape], dtype=tf.uint8), spec.dtype)


def _distinct(count: tf.Tensor, stop: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """`count` different numbers below `stop`, in random order: one from each of as many equal stretches."""
    edges = tf.truncatediv(tf.range(count + 1) * stop, tf.maximum(count, 1))
    draws = tf.random.stateless_uniform([count], key, 0, 2**62, tf.int64)
    return order.permuted(edges[:-1] + tf.truncatemod(draws, edges[1:] - edges[:-1]), key + 1)
