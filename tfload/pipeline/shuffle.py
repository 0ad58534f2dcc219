"""Shuffles for data that can only be read from front to back, with buffers sized in bytes."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from tfload.pipeline import lean, order
from tfload.pipeline.budget import Budget
from tfload.pipeline.options import Options
from tfload.resources.memory import KIB, MIB

# With oneDNN, TensorFlow keeps the memory of large tensors, and the next pass may not get the same place.
_WINDOWS_HELD = 2
_SWAP_BYTES = 512 * KIB
# The rows coming in, as blocks and joined, and those going out.
_SWAPS_HELD = 3
# glibc returns a block above 32 MiB to the system when it is freed. It keeps a smaller one for the thread
# that made it, and each epoch has new threads. Pages that are never touched cost nothing.
_RETURNED_BYTES = 33 * MIB
# What Dataset.shuffle spends on each example besides its values, in bytes a tensor.
_POOL_OVERHEAD = 256


@dataclasses.dataclass(frozen=True)
class Window:
    """One buffer of rows, served in random order while later rows take the places that come free."""

    rows: int
    swap_rows: int

    def shuffled(self, blocks: tf.data.Dataset, key: tf.Tensor) -> tf.data.Dataset:
        """One pass of `blocks`, tuples of uint8 matrices with at least `rows` rows in all, in a new order.

        Call it inside a Dataset function, so that each pass has a buffer of its own.
        """
        widths = [spec.shape[1] for spec in blocks.element_spec]
        shapes = [[max(self.rows, _RETURNED_BYTES // width + 1), width] for width in widths]
        stores = [tf.raw_ops.Empty(shape=shape, dtype=tf.uint8) for shape in shapes]

        def take(places: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return tuple(tf.raw_ops.Gather(params=store, indices=places) for store in stores)

        def swap(new: Sequence[tf.Tensor], number: tf.Tensor, places: tf.Tensor) -> tuple[tf.Tensor, ...]:
            places = tf.cast(places[: tf.shape(new[0])[0]], tf.int32)
            full = tf.cast(number * self.swap_rows >= self.rows, tf.int32)
            old = take(places[: full * self.swap_rows])
            with tf.control_dependencies(old):
                pairs = zip(stores, new, strict=True)
                written = [tf.raw_ops.InplaceUpdate(x=store, i=places, v=rows) for store, rows in pairs]
            with tf.control_dependencies(written):
                return tuple(map(tf.identity, old))

        rounds = lean.flat_map(order.counting(), lambda turn: order.shuffled(self.rows, order.subkey(key, turn)))
        places = lean.rebatch(order.in_order(self.rows).concatenate(rounds), self.swap_rows)
        swaps = tf.data.Dataset.zip(lean.rebatch(blocks, self.swap_rows), order.counting(), places)
        rest = lean.rebatch(order.shuffled(self.rows, order.subkey(key, -1)), self.swap_rows)
        return lean.apply(swaps, swap).concatenate(lean.apply(rest, take))


def plan_window(count: int, row_bytes: int, options: Options, budget: Budget) -> Window:
    """It holds all `count` rows, or else whole swaps, so that no swap names a place twice."""
    swap_rows = budget.affordable(min(_SWAP_BYTES // row_bytes, order.WINDOW // 4), 16 * _WINDOWS_HELD * row_bytes)
    most = budget.affordable(2**31 - 1, _WINDOWS_HELD * row_bytes, _SWAPS_HELD * swap_rows * row_bytes)
    # A batch at least: the last one that Keras asks for then comes after the checksum at the stream's end.
    rows = min(count, max(most // swap_rows, -(-options.step_size // swap_rows)) * swap_rows)
    budget.reserve((_WINDOWS_HELD * rows + _SWAPS_HELD * swap_rows) * row_bytes, "the shuffle window")
    return Window(rows, swap_rows)


def plan_pool(wanted: int, example_bytes: int, tensors: int, budget: Budget) -> int:
    """How many of `wanted` single examples a Dataset.shuffle may hold."""
    each = example_bytes + tensors * _POOL_OVERHEAD
    size = budget.affordable(wanted, each)
    budget.reserve(size * each, "the shuffle pool")
    return size
