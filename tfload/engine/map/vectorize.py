"""Run an op that was built for one example on a block of them.

Only ops that give the very same bits either way are listed: no random draw, no sum, no transcendental function.
A block can still fail where its rows would not, as when their lengths differ, so callers retry row by row.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

# These treat leading dimensions as a batch already. TensorFlow's own conversion of DecodeCSV forgets na_value.
_AS_THEY_ARE = {
    *("DecodeRaw", "DecodePaddedRaw", "DecodeCSV", "ParseExampleV2", "Cast", "Identity", "Snapshot", "StopGradient"),
    *("StringToNumber", "AsString", "StringStrip", "StringLength", "StringToHashBucketFast", "StaticRegexReplace"),
    *("Abs", "Neg", "Floor", "Ceil", "Square", "Sign", "LogicalNot", "Relu", "ZerosLike", "OnesLike", "IsNan"),
}
_ANY_INPUT = {
    *("Add", "AddV2", "Sub", "Mul", "RealDiv", "Div", "FloorDiv", "FloorMod", "Maximum", "Minimum"),
    *("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd", "LogicalOr"),
    *("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "SelectV2", "Pack", "AddN"),
}
_FIRST_INPUT = {
    *("Reshape", "Slice", "StridedSlice", "Transpose", "ExpandDims", "Squeeze", "Unpack", "SplitV"),
    *("ReverseV2", "OneHot", "EnsureShape", "Pad"),
}


def supports(op: tf.Operation, varying: Sequence[bool]) -> bool:
    """`varying` says which of the op's inputs differ from example to example."""
    if not any(varying) or any(tensor.shape.rank is None for tensor in (*op.inputs, *op.outputs)):
        return False
    if op.type == "ParseExampleV2":
        # Features of open length would be padded to the longest in the block.
        dense = not op.get_attr("num_sparse") and not op.get_attr("ragged_value_types")
        closed = dense and all(tf.TensorShape(shape).is_fully_defined() for shape in op.get_attr("dense_shapes"))
        if not closed or op.inputs[0].shape.rank:
            return False
    if op.type == "Squeeze" and not op.get_attr("squeeze_dims"):  # It would also squeeze a block of one row.
        return False
    if op.type in _AS_THEY_ARE | _FIRST_INPUT:
        return not any(varying[1:])
    if op.type == "GatherV2":
        # With both varying, an index out of range would reach into the next example.
        plain = not op.get_attr("batch_dims") and tf.get_static_value(op.inputs[2]) == 0
        return bool(plain) and sum(varying) == 1
    if op.type in ("ConcatV2", "Split"):
        return not varying[-1 if op.type == "ConcatV2" else 0]
    return op.type in _ANY_INPUT


def function(concrete: Any) -> Callable[[Sequence[tf.Tensor]], list[tf.Tensor]] | None:
    """A tf.function's graph as a function of blocks, if every op in it gives the same bits that way."""
    graph = concrete.graph
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
    ops = [op for op in graph.get_operations() if op.type not in ("Placeholder", "NoOp")]
    varying = {tensor.name for tensor in arguments}
    for op in ops:
        varies = [tensor.name in varying for tensor in op.inputs]
        if any(varies):
            if not supports(op, varies) and not _is_lookup(op, varies):
                return None
            varying.update(tensor.name for tensor in op.outputs)
        elif op.op_def.is_stateful or calls_function(op) or op.type in ("ReadFile", "PyFuncStateless"):
            return None

    def on_block(blocks: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        given = zip(graph.inputs, [*blocks, *concrete.captured_inputs], strict=True)
        values = {inner.name: tf.identity(value) for inner, value in given}
        for op in ops:
            inputs, varies = [values[one.name] for one in op.inputs], [one.name in varying for one in op.inputs]
            plain = not any(varies) or _is_lookup(op, varies)
            results = _again(op, inputs) if plain else apply(op, inputs, varies)
            values.update(zip((tensor.name for tensor in op.outputs), results, strict=True))
        rows, results = tf.shape(blocks[0])[:1], []
        for tensor in graph.outputs:
            value = values[tensor.name]
            value = value if tensor.name in varying else tf.broadcast_to(value, tf.concat([rows, tf.shape(value)], 0))
            results.append(tf.ensure_shape(value, [None, *tensor.shape]))
        return results

    return on_block


def calls_function(op: tf.Operation) -> bool:
    return any(value.HasField("func") or value.list.func for value in op.node_def.attr.values())


def _is_lookup(op: tf.Operation, varying: Sequence[bool]) -> bool:
    return bool(
        op.type == "LookupTableFindV2" and list(varying) == [False, True, False] and op.inputs[2].shape.rank == 0
    )


def _again(op: tf.Operation, values: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    types = [tensor.dtype for tensor in op.outputs]
    return list(tf.compat.v1.get_default_graph().create_op(op.type, list(values), types, attrs=attributes).outputs)


def apply(op: tf.Operation, inputs: Sequence[tf.Tensor], varying: Sequence[bool]) -> list[tf.Tensor]:
    """The op's outputs for a block, in the current graph. The `varying` inputs have one more dimension."""

    def one_example(rows: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        given = iter(rows)
        return _again(op, [next(given) if varies else value for value, varies in zip(inputs, varying, strict=True)])

    if op.type in _AS_THEY_ARE or (op.type == "GatherV2" and varying[1]):
        return _again(op, inputs)
    blocks = [value for value, varies in zip(inputs, varying, strict=True) if varies]
    return tf.vectorized_map(one_example, blocks, fallback_to_while_loop=False)
