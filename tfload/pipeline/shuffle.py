"""Shuffles for data that can only be read from front to back, with buffers sized in bytes."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.pipeline import lean, order
from tfload.pipeline.budget import Budget
from tfload.pipeline.chunks import Chunking
from tfload.pipeline.options import Options

# One window is being served while the next exists twice: as blocks, and joined.
_WINDOWS_HELD = 3
_INDEX_BYTES = 8
# What Dataset.shuffle spends on each example besides its values, in bytes a tensor.
_POOL_OVERHEAD = 256


def plan_window(count: int, row_bytes: int, budget: Budget) -> int:
    """Rows in a shuffle window. The windows of a pass are equal, so the last one mixes as well as the rest."""
    held = _WINDOWS_HELD * (row_bytes + _INDEX_BYTES)
    windows = -(-count // budget.affordable(count, held))
    rows = -(-count // windows)
    budget.reserve(rows * held, "the shuffle window", "pass shuffle=False")
    return rows


def shuffled_chunks(
    blocks: Callable[[tf.Tensor], tf.data.Dataset],
    window_rows: int,
    decode: Callable[..., Any],
    chunking: Chunking,
    options: Options,
) -> tf.data.Dataset:
    """Join each pass's `blocks(key)`, tuples of row tensors, into windows, and serve each in random order."""

    def epoch(key: tf.Tensor) -> tf.data.Dataset:
        windows = lean.rebatch(blocks(order.subkey(key, -1)), window_rows)
        return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(key).repeat(), order.counting(), windows)

    def serve(key: tf.Tensor, number: tf.Tensor, window: tuple[tf.Tensor, ...]) -> tf.data.Dataset:
        indices = order.permuted(tf.range(tf.shape(window[0], tf.int64)[0]), order.subkey(key, number))
        return chunking.fetch(
            tf.data.Dataset.from_tensors(indices),
            lambda index: decode(*(tf.gather(rows, index) for rows in window)),
        )

    return lean.flat_map(order.each_epoch(options, epoch).prefetch(1), serve)


def plan_pool(wanted: int, example_bytes: int, tensors: int, budget: Budget) -> int:
    """How many of `wanted` single examples a Dataset.shuffle may hold."""
    each = example_bytes + tensors * _POOL_OVERHEAD
    size = budget.affordable(wanted, each)
    budget.reserve(size * each, "the shuffle pool")
    return size
