"""Say which file a failing example came from.

A Dataset cannot catch an error and add to it. So an element is tried with errors dropped, and if nothing comes
of it, Python runs it again to learn the message. That costs nothing until something fails.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import DataError
from tfload.pipeline import checks, lean
from tfload.v1 import subgraph

Attempt = Callable[[tf.data.Dataset], tf.data.Dataset]
_Block = tuple[tf.Tensor, ...]


@dataclasses.dataclass(frozen=True)
class Guard:
    """An attempt gets a Dataset of one block, which has the first `columns`. The other inputs are `given`."""

    part: subgraph.Cut
    columns: Sequence[str]
    given: Mapping[str, tf.Tensor]
    # The column that says where an example came from, and the shapes that outputs should have.
    origin: str | None
    shapes: Mapping[str, tf.TensorShape]

    def first_success(self, block: _Block, *attempts: Attempt) -> tf.data.Dataset:
        """The one element of the first attempt that works."""
        alone, once = tf.data.Dataset.from_tensors(block), tf.data.Dataset.range(1)
        # `once` is used up by an error too, so an attempt does not go on with the rest of its rows.
        tried = [tf.data.Dataset.zip(once, attempt(alone)).ignore_errors() for attempt in attempts]
        # With no diagnosis, the error comes as TensorFlow raises it.
        last = tf.data.Dataset.zip(once, attempts[-1](lean.apply(alone, self._explain)))
        return lean.apply(functools.reduce(tf.data.Dataset.concatenate, [*tried, last]).take(1), lambda _, made: made)

    def one_for_each_row(self, block: _Block, attempt: Attempt) -> tf.data.Dataset:
        """The attempt's elements, up to the first that fails."""
        alone, rows = tf.data.Dataset.from_tensors(block), tf.shape(block[0], tf.int64)[0]
        numbers = tf.data.Dataset.range(rows)
        arrivals = tf.data.Dataset.zip(numbers, tf.data.Dataset.zip(numbers, attempt(alone)).ignore_errors())
        good = lean.apply(lean.keep(arrivals, lambda due, arrival: tf.equal(due, arrival[0])), lambda _, pair: pair[1])
        again = lean.keep(attempt(lean.apply(alone, self._explain)), lambda *_: tf.constant(False))
        text = "an example failed in the per-example graph, and did not fail when it was tried again."
        return (
            good.concatenate(again)
            .concatenate(attempt(lean.apply(alone, lambda *same: _unless(text, same))))
            .take(rows)
        )

    def _explain(self, *block: tf.Tensor) -> _Block:
        origin = self.columns.index(self.origin) if self.origin in self.columns else None
        diagnose = _diagnosis(self.part, [*self.columns, *self.given], origin, self.shapes, len(self.columns))
        return _unless(tf.reshape(tf.numpy_function(diagnose, [*block, *self.given.values()], tf.string), []), block)


def _unless(message: tf.Tensor | str, block: _Block) -> _Block:
    with tf.control_dependencies([checks.require(tf.equal(message, ""), DataError, message)]):
        return tuple(map(tf.identity, block))


def _diagnosis(
    part: subgraph.Cut, columns: Sequence[str], origin: int | None, shapes: Mapping[str, tf.TensorShape], width: int
) -> Callable[..., bytes]:
    """`columns` names the inputs: `width` parts of a block, then those given once. Outputs should have `shapes`."""

    def diagnose(*values: Any) -> bytes:
        block, given = values[:width], [np.asarray(value, getattr(value, "dtype", object)) for value in values[width:]]
        # Only the session has its variables and tables.
        blind = part.after(lambda op: op.type in subgraph.VARIABLES | subgraph.TABLES)
        outputs = [tensor for tensor in part.outputs if tensor.op not in blind]
        files = [op.inputs[0] for op in part.ops if op.type == "ReadFile" and op not in blind]
        if not outputs:
            return b""
        whole = subgraph.cut([*files, *outputs], part.sources.__contains__)
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            holders = [tf.compat.v1.placeholder(tf.as_dtype(rows.dtype), rows.shape[1:]) for rows in block]
            holders += [tf.constant(value) for value in given]
            copies = subgraph.copy(whole, dict(zip(columns, holders, strict=True)))
            places = copies[: len(files)] or ([] if origin is None else [holders[origin]])
            results = copies[len(files) :]
            for example in zip(*block, strict=True):
                feed = dict(zip(holders, example, strict=False))
                try:
                    fault = _misfit(outputs, session.run(results, feed), shapes)
                except tf.errors.InvalidArgumentError as error:
                    fault = _essence(error)
                except tf.errors.OpError:
                    return b""
                if fault:
                    return _placed(session, places, feed, fault)
        return b""

    return diagnose


def _essence(error: tf.errors.OpError) -> str:
    """The message without the stack traces that a session puts around it."""
    lines = error.message.partition("Original stack trace")[0].splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith(("Node: ", "    File ", "  File "))]
    return " ".join(line.strip() for line in lines[max(frames, default=-1) + 1 :] if line.strip())


def _misfit(tensors: Sequence[tf.Tensor], values: Sequence[Any], shapes: Mapping[str, tf.TensorShape]) -> str:
    for tensor, value in zip(tensors, values, strict=True):
        found = getattr(value, "shape", ())
        if tensor.name in shapes and not shapes[tensor.name].is_compatible_with(found):
            number, expected = list(shapes).index(tensor.name), shapes[tensor.name].as_list()
            return f"Shape mismatch in tensor {number}: expected {expected}, got {list(found)}"
    return ""


def _placed(session: Any, places: Sequence[tf.Tensor], feed: Mapping[tf.Tensor, Any], fault: str) -> bytes:
    names = []
    for place in places:
        try:
            name = session.run(place, feed)
        except tf.errors.OpError:
            continue
        names.append(name if isinstance(name, bytes) else name.item())
    return b", ".join(names) + b": " + fault.encode() if names else b""
