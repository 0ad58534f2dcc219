"""Raise and catch errors inside a Dataset, which has no `try`, and can raise only `tf.errors.OpError`.

A stage runs on a block with its errors dropped. If too little comes of it, `explain` gets the block, and raises
what is wrong. That costs nothing until something fails.
"""

import functools
import re
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfload.engine.map.skip_counter import SkipCounter
from tfload.errors import DataError, Error
from tfload.runtime import dataset_ops, py_dataset

# Tensors whose first dimension counts rows.
Block = tuple[tf.Tensor, ...]
# From a Dataset of one block to its results.
Stage = Callable[[tf.data.Dataset], tf.data.Dataset]
# From a block that has failed to the reason, as a string tensor. That is empty if none is found.
Explain = Callable[..., tf.Tensor]


def require(condition: tf.Tensor, kind: type[Error], *text: str | bytes | tf.Tensor) -> tf.Operation:
    """An op that fails unless `condition` holds, with the class name and then the text."""
    parts = [f"tfload.{kind.__name__}: ", *text]
    if any(map(tf.is_tensor, text)):
        return tf.raw_ops.Assert(condition=condition, data=[tf.strings.join(parts)])
    return tf.raw_ops.Assert(condition=condition, data=[b"".join(map(tf.compat.as_bytes, parts))])


def require_count(
    count: int | tf.Tensor, pieces: tf.data.Dataset, verify: Callable[[tf.Tensor, tf.Tensor], tf.Operation]
) -> tf.data.Dataset:
    """`pieces`, which are `count` strings, none empty. `verify(is_sound, number)` fails for one too few or too many.

    TensorFlow's readers report a damaged file by ending early or by OutOfRangeError, and Keras takes both
    for the end of the epoch. So their errors are dropped, and the gap is raised where the piece was due.
    """
    numbers = tf.data.Dataset.range(count + 1)
    pieces = pieces.concatenate(tf.data.Dataset.from_tensors(b""))
    end = tf.data.Dataset.from_tensors((tf.constant(-1, tf.int64), b""))
    # `numbers` advances on an error too, so a reader that fails for ever cannot hang ignore_errors.
    arrivals = tf.data.Dataset.zip(numbers, pieces).ignore_errors().concatenate(end)

    def check(due: tf.Tensor, arrival: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        number, piece = arrival
        is_sound = tf.equal(due, number) & tf.equal(tf.equal(piece, ""), tf.equal(due, count))
        with tf.control_dependencies([verify(is_sound, due)]):
            return tf.identity(piece)

    checked = dataset_ops.apply(tf.data.Dataset.zip(numbers, arrivals), check)
    return dataset_ops.keep(checked, lambda piece: tf.not_equal(piece, ""))


def require_file(path: tf.Tensor) -> tf.data.Dataset:
    """A Dataset of `path` alone, or TensorFlow's own error if the file cannot be opened."""
    nothing = dataset_ops.fixed_pieces(path, 0, 1, footer=0, buffer_bytes=1).take(1).skip(1)
    return nothing.concatenate(tf.data.Dataset.from_tensors(path))


def try_block(block: Block, stage: Stage) -> tf.data.Dataset:
    """Run `stage` on one block, for one result. If it raises, return an empty Dataset."""
    # The counter is used up by an error too, so the stage does not go on with the rest of its rows.
    tried = tf.data.Dataset.zip(tf.data.Dataset.range(1), stage(tf.data.Dataset.from_tensors(block))).ignore_errors()
    return dataset_ops.apply(tried, lambda _, result: result)


def try_rows(block: Block, stage: Stage) -> tf.data.Dataset:
    """Run `stage` on one block, for a result a row. Return (row, result) for each row that does not fail."""
    rows = tf.data.Dataset.range(tf.shape(block[0], tf.int64)[0])
    return tf.data.Dataset.zip(rows, stage(tf.data.Dataset.from_tensors(block))).ignore_errors()


def first_success(block: Block, explain: Explain, stages: Sequence[Stage]) -> tf.data.Dataset:
    """Return the one result of the first stage that works on the block, or else raise."""
    tries = [try_block(block, stage) for stage in stages]
    # With no explanation, the error comes as TensorFlow raises it.
    tries.append(stages[-1](_raising(block, explain)))
    return functools.reduce(tf.data.Dataset.concatenate, tries).take(1)


def until_failure(block: Block, explain: Explain, stage: Stage) -> tf.data.Dataset:
    """Return the stage's result for each row of the block, and raise at the first row that fails."""
    rows = tf.shape(block[0], tf.int64)[0]
    arrivals = tf.data.Dataset.zip(tf.data.Dataset.range(rows), try_rows(block, stage))
    in_turn = dataset_ops.keep(arrivals, lambda due, arrival: tf.equal(due, arrival[0]))
    results = dataset_ops.apply(in_turn, lambda _, arrival: arrival[1])
    retried = dataset_ops.keep(stage(_raising(block, explain)), lambda *_: tf.constant(False))
    text = "an example failed in the per-example graph, and did not fail when it was tried again."
    unexplained = stage(_raising(block, lambda *_: tf.constant(text)))
    return results.concatenate(retried).concatenate(unexplained).take(rows)


def _raising(block: Block, explain: Explain) -> tf.data.Dataset:
    """A Dataset of the block, or a DataError if `explain` gives a reason."""

    def check(*columns: tf.Tensor) -> Block:
        reason = tf.reshape(explain(*columns), [])
        with tf.control_dependencies([require(tf.equal(reason, ""), DataError, reason)]):
            return tuple(map(tf.identity, columns))

    return dataset_ops.apply(tf.data.Dataset.from_tensors(block), check)


def followed_by(dataset: tf.data.Dataset, effect: Callable[[], tf.Tensor]) -> tf.data.Dataset:
    """The same elements. After the last, `effect` runs."""
    return dataset.concatenate(dataset_ops.flat_map(dataset_ops.evaluate(effect), lambda _: dataset.take(0)))


def reporting_skips(dataset: tf.data.Dataset, skipped: SkipCounter) -> tf.data.Dataset:
    return followed_by(dataset, lambda: py_dataset.run(skipped.report))


def bare_message(error: tf.errors.OpError) -> str:
    """The message without the stack traces that TensorFlow puts around it."""
    lines = error.message.partition("Original stack trace")[0].splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith(("Node: ", "    File ", "  File "))]
    text = " ".join(line.strip() for line in lines[max(frames, default=-1) + 1 :] if line.strip())
    return re.sub(r" ?(\[\[\{\{node .*|\[Op:__inference.*)", "", text)
