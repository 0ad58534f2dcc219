"""Say which file a failing example came from, by running its block again in a session of our own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.error_handling import Explain, bare_message
from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime import py_dataset
from tfload.runtime.dataset_ops import STRING
from tfload.v1.graph import copying


def explainer(
    part: Subgraph,
    columns: Sequence[str],
    constants: Mapping[str, tf.Tensor],
    origin: str | None,
    shapes: Mapping[str, tf.TensorShape],
) -> Explain:
    """`columns` names the inputs that a block has, and `origin` the one that says where an example came from.

    The outputs should have `shapes`.
    """
    names = [*columns, *constants]

    def diagnose(*values: Any) -> bytes:
        block = values[: len(columns)]
        fixed = [np.asarray(value, getattr(value, "dtype", object)) for value in values[len(columns) :]]
        # Only the session has its variables and tables.
        blind = part.downstream(lambda op: op.type in copying.VARIABLES | copying.TABLES)
        outputs = [tensor for tensor in part.outputs if tensor.op not in blind]
        files = [op.inputs[0] for op in part.ops if op.type == "ReadFile" and op not in blind]
        if not outputs:
            return b""
        whole = subgraph.cut([*files, *outputs], part.sources.__contains__)
        config = tf.compat.v1.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
        with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
            placeholders = [tf.compat.v1.placeholder(tf.as_dtype(rows.dtype), rows.shape[1:]) for rows in block]
            placeholders += [tf.constant(value) for value in fixed]
            copies = copying.copy(whole, dict(zip(names, placeholders, strict=True)))
            places, results = copies[: len(files)], copies[len(files) :]
            if origin in columns and not places:
                places = [placeholders[columns.index(origin)]]
            for example in zip(*block, strict=True):
                feed = dict(zip(placeholders, example, strict=False))
                try:
                    fault = _misfit(outputs, session.run(results, feed), shapes)
                except tf.errors.InvalidArgumentError as error:
                    fault = bare_message(error)
                except tf.errors.OpError:
                    return b""
                if fault:
                    return _placed(session, places, feed, fault)
        return b""

    return lambda *block: py_dataset.call(diagnose, [*block, *constants.values()], STRING, runs_ahead=False)[0]


def _misfit(tensors: Sequence[tf.Tensor], values: Sequence[Any], shapes: Mapping[str, tf.TensorShape]) -> str:
    for tensor, value in zip(tensors, values, strict=True):
        shape = getattr(value, "shape", ())
        if tensor.name in shapes and not shapes[tensor.name].is_compatible_with(shape):
            number, expected = list(shapes).index(tensor.name), shapes[tensor.name].as_list()
            return f"Shape mismatch in tensor {number}: expected {expected}, got {list(shape)}"
    return ""


def _placed(session: Any, places: Sequence[tf.Tensor], feed: Mapping[tf.Tensor, Any], fault: str) -> bytes:
    names = []
    for place in places:
        try:
            name = session.run(place, feed)
        except tf.errors.OpError:
            continue
        names.append(name if isinstance(name, bytes) else name.item())
    if not names:
        return b""
    return b", ".join(names) + b": " + fault.encode()
