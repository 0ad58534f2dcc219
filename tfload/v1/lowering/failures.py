"""Say which file a failing example came from.

A Dataset cannot catch an error and add to it. So an element is tried with errors dropped, and if nothing comes
of it, Python runs it again to learn the message. That costs nothing until something fails.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.error_handling import Attempt, Block
from tfload.engine.map.parser import essence
from tfload.v1.graph import subgraph


@dataclasses.dataclass(frozen=True)
class Guard:
    """An attempt gets a Dataset of one block, which has the first `columns`. The other inputs are `given`."""

    part: subgraph.Cut
    columns: Sequence[str]
    given: Mapping[str, tf.Tensor]
    # The column that says where an example came from, and the shapes that outputs should have.
    origin: str | None
    shapes: Mapping[str, tf.TensorShape]

    def first_success(self, block: Block, *ways: Attempt) -> tf.data.Dataset:
        """The one element of the first attempt that works."""
        return error_handling.first_success(block, self._explain, *ways)

    def one_for_each_row(self, block: Block, attempt: Attempt) -> tf.data.Dataset:
        """The attempt's elements, up to the first that fails."""
        return error_handling.one_for_each_row(block, self._explain, attempt)

    def _explain(self, *block: tf.Tensor) -> Block:
        origin = self.columns.index(self.origin) if self.origin in self.columns else None
        diagnose = _diagnosis(self.part, [*self.columns, *self.given], origin, self.shapes, len(self.columns))
        return error_handling.unless(
            tf.reshape(tf.numpy_function(diagnose, [*block, *self.given.values()], tf.string), []), block
        )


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
                    fault = essence(error)
                except tf.errors.OpError:
                    return b""
                if fault:
                    return _placed(session, places, feed, fault)
        return b""

    return diagnose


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
