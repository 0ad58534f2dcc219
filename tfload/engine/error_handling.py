"""Catch a failure inside a Dataset, which has no `try`.

An attempt runs with its errors dropped. If too little comes of it, `explain` gets the block, and raises what is wrong.
"""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfload.engine import checks
from tfload.errors import DataError
from tfload.runtime import dataset_ops

# It gets a Dataset of one block.
Attempt = Callable[[tf.data.Dataset], tf.data.Dataset]
Block = tuple[tf.Tensor, ...]
Explain = Callable[..., Block]


def once(block: Block, attempt: Attempt) -> tf.data.Dataset:
    """The attempt's first element, or nothing."""
    # The counter is used up by an error too, so an attempt does not go on with the rest of its rows.
    tried = tf.data.Dataset.zip(tf.data.Dataset.range(1), attempt(tf.data.Dataset.from_tensors(block))).ignore_errors()
    return dataset_ops.apply(tried, lambda _, made: made)


def first_success(block: Block, explain: Explain, *attempts: Attempt) -> tf.data.Dataset:
    """The one element of the first attempt that works."""
    # With no diagnosis, the error comes as TensorFlow raises it.
    last = attempts[-1](dataset_ops.apply(tf.data.Dataset.from_tensors(block), explain))
    return functools.reduce(tf.data.Dataset.concatenate, [*(once(block, one) for one in attempts), last]).take(1)


def numbered(block: Block, attempt: Attempt) -> tf.data.Dataset:
    """(row, result) for each row of the block that does not fail."""
    numbers = tf.data.Dataset.range(tf.shape(block[0], tf.int64)[0])
    return tf.data.Dataset.zip(numbers, attempt(tf.data.Dataset.from_tensors(block))).ignore_errors()


def one_for_each_row(block: Block, explain: Explain, attempt: Attempt) -> tf.data.Dataset:
    """The attempt's elements, up to the first that fails."""
    alone, rows = tf.data.Dataset.from_tensors(block), tf.shape(block[0], tf.int64)[0]
    arrivals = tf.data.Dataset.zip(tf.data.Dataset.range(rows), numbered(block, attempt))
    good = dataset_ops.apply(
        dataset_ops.keep(arrivals, lambda due, arrival: tf.equal(due, arrival[0])), lambda _, pair: pair[1]
    )
    again = dataset_ops.keep(attempt(dataset_ops.apply(alone, explain)), lambda *_: tf.constant(False))
    text = "an example failed in the per-example graph, and did not fail when it was tried again."
    return (
        good.concatenate(again)
        .concatenate(attempt(dataset_ops.apply(alone, lambda *same: unless(text, same))))
        .take(rows)
    )


def unless(message: tf.Tensor | str, block: Block) -> Block:
    """The block, or a DataError if there is a message."""
    with tf.control_dependencies([checks.require(tf.equal(message, ""), DataError, message)]):
        return tuple(map(tf.identity, block))


def followed_by(
    dataset: tf.data.Dataset, effect: Callable[[], tf.Tensor], due: Callable[[], tf.Tensor] | None = None
) -> tf.data.Dataset:
    """After the last element, `effect` runs if it is `due`."""
    end = tf.data.Dataset.zip((tf.data.Dataset.range(1),))
    end = dataset_ops.apply(end if due is None else dataset_ops.keep(end, lambda _: due()), lambda _: effect())
    return dataset.concatenate(dataset_ops.flat_map(end, lambda _: dataset.take(0)))
