"""Errors during iteration, where a Dataset can raise only `tf.errors.OpError`."""

from collections.abc import Callable

import tensorflow as tf

from tfload.errors import Error
from tfload.runtime import dataset_ops


def require(condition: tf.Tensor, kind: type[Error], *text: str | bytes | tf.Tensor) -> tf.Operation:
    """An op that fails unless `condition` holds, with the class name and then the text."""
    parts = [f"tfload.{kind.__name__}: ", *text]
    message = tf.strings.join(parts) if any(map(tf.is_tensor, text)) else b"".join(map(tf.compat.as_bytes, parts))
    return tf.raw_ops.Assert(condition=condition, data=[message])


def exactly(
    count: int | tf.Tensor,
    pieces: tf.data.Dataset,
    verify: Callable[[tf.Tensor, tf.Tensor], tf.Operation],
) -> tf.data.Dataset:
    """The first `count` strings of `pieces`, where `verify(arrived, number)` fails for a missing one.

    TensorFlow's readers report a damaged file by ending early or by OutOfRangeError, and Keras takes both
    for the end of the epoch. So their errors are dropped, and the gap is raised where the piece was due.
    """
    numbers = tf.data.Dataset.range(count)
    end = tf.data.Dataset.from_tensors((tf.constant(-1, tf.int64), b""))
    # `numbers` advances on an error too, so a reader that fails for ever cannot hang ignore_errors.
    arrivals = tf.data.Dataset.zip(numbers, pieces).ignore_errors().concatenate(end)

    def check(due: tf.Tensor, arrival: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        with tf.control_dependencies([verify(tf.equal(due, arrival[0]), due)]):
            return tf.identity(arrival[1])

    return dataset_ops.apply(tf.data.Dataset.zip(numbers, arrivals), check)


def opened(path: tf.Tensor) -> tf.data.Dataset:
    """`path` once, or TensorFlow's own error for a file that is missing or cannot be opened."""
    nothing = dataset_ops.fixed_pieces(path, 0, 1, footer=0, buffer_bytes=1).take(1).skip(1)
    return nothing.concatenate(tf.data.Dataset.from_tensors(path))
