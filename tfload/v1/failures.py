"""Say which file a failing example came from.

A Dataset cannot catch an error and add to it. So an element is tried with errors dropped, and if nothing comes
of it, Python runs it again to learn the message. That costs nothing until something fails.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import DataError
from tfload.pipeline import checks, lean
from tfload.v1 import subgraph

Attempt = Callable[[tf.data.Dataset], tf.data.Dataset]
Diagnosis = Callable[..., bytes]


def first_success(block: tuple[tf.Tensor, ...], attempts: Sequence[Attempt], diagnose: Diagnosis) -> tf.data.Dataset:
    """The one element of the first attempt that works. Each is given a Dataset of `block` alone."""

    def explain(*block: tf.Tensor) -> tuple[tf.Tensor, ...]:
        message = tf.reshape(tf.numpy_function(diagnose, block, tf.string), [])
        with tf.control_dependencies([checks.require(tf.equal(message, ""), DataError, message)]):
            return tuple(map(tf.identity, block))

    given, once = tf.data.Dataset.from_tensors(block), tf.data.Dataset.range(1)
    # `once` is used up by an error too, so an attempt does not go on with the rest of its rows.
    tried = [tf.data.Dataset.zip(once, attempt(given)).ignore_errors() for attempt in attempts]
    # With no diagnosis, the error comes as TensorFlow raises it.
    last = tf.data.Dataset.zip(once, attempts[-1](lean.apply(given, explain)))
    return functools.reduce(tf.data.Dataset.concatenate, [*tried, last]).take(1)


def diagnosis(
    part: subgraph.Cut, columns: Sequence[str], origin: int | None, shapes: Mapping[str, tf.TensorShape]
) -> Diagnosis:
    """`columns` names the tensor that each part of a block stands for. Outputs should have these `shapes`."""
    takes = set(part.sources)

    def diagnose(*block: Any) -> bytes:
        # Only the session has its variables and tables.
        blind = part.after(lambda op: op.type in subgraph.VARIABLES | subgraph.TABLES)
        outputs = [tensor for tensor in part.outputs if tensor.op not in blind]
        files = [op.inputs[0] for op in part.ops if op.type == "ReadFile" and op not in blind]
        if not outputs:
            return b""
        whole = subgraph.cut([*files, *outputs], lambda op: op in takes and op.outputs[0].name in columns)
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            holders = [tf.compat.v1.placeholder(tf.as_dtype(rows.dtype), rows.shape[1:]) for rows in block]
            copies = subgraph.copy(whole, dict(zip(columns, holders, strict=True)))
            places = copies[: len(files)] or ([] if origin is None else [holders[origin]])
            results = copies[len(files) :]
            for example in zip(*block, strict=True):
                feed = dict(zip(holders, example, strict=True))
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
            return f"Shape mismatch in {tensor.name}: expected {shapes[tensor.name].as_list()}, got {list(found)}"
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
