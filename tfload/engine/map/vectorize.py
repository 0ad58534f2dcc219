"""Run an op that was built for one example on a block of them.

Only ops that give the very same bits either way are listed: no random draw, no sum, no transcendental function.
A block can still fail where its rows would not, as when their lengths differ, so callers retry row by row.
"""

from collections.abc import Collection, Mapping, Sequence

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime import graph_copy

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
    if op.type == "Transpose":
        # TensorFlow's conversion does not take axes that count from the end.
        axes = tf.get_static_value(op.inputs[1])
        if axes is None or (axes < 0).any():
            return False
    if op.type in _AS_THEY_ARE | _FIRST_INPUT:
        return not any(varying[1:])
    if op.type == "GatherV2":
        # With both varying, an index out of range would reach into the next example.
        plain = not op.get_attr("batch_dims") and tf.get_static_value(op.inputs[2]) == 0
        return bool(plain) and sum(varying) == 1
    if op.type in ("ConcatV2", "Split"):
        axis = -1 if op.type == "ConcatV2" else 0
        return not varying[axis]
    return op.type in _ANY_INPUT


def varying_ops(part: Subgraph, arguments: Collection[str]) -> set[tf.Operation]:
    """The ops whose results may differ from example to example, or that must run for each.

    `arguments` names the inputs that belong to an example.
    """
    sources = {tensor.op for tensor in part.inputs if tensor.name in arguments}
    constants = set(part.sources) - sources
    pinned = subgraph.TF1_CONTROL_FLOW | subgraph.PYTHON_OPS | {"ReadFile", "MatchingFiles"}

    def is_start(op: tf.Operation) -> bool:
        return op in sources or (op not in constants and (op.op_def.is_stateful or op.type in pinned))

    return part.downstream(is_start)


def supported_ops(part: Subgraph, varying: Collection[tf.Operation]) -> set[tf.Operation]:
    """The start of the varying ops, with their sources, as far as it can run on blocks."""
    supported = {op for op in part.sources if op in varying}
    for op in part.ops:
        if op not in varying or any(parent in varying and parent not in supported for parent in subgraph.parents(op)):
            continue
        # Only a function's own waits for its lookups can be dropped.
        if any(earlier.type not in ("NoOp", "LookupTableFindV2") for earlier in op.control_inputs):
            continue
        varies = [tensor.op in varying for tensor in op.inputs]
        if op.type == "NoOp" or supports(op, varies) or _is_lookup(op, varies):
            supported.add(op)
    return supported


def on_block(
    part: Subgraph, varying: Collection[tf.Operation], blocks: Mapping[str, tf.Tensor], fixed: Mapping[str, tf.Tensor]
) -> list[tf.Tensor]:
    """Compute the outputs for a block of examples. `fixed` has the `fixed_tensors`, and all are by name."""
    values = {**blocks, **fixed}
    for op in part.ops:
        if op in varying and op.outputs:
            inputs = [values[tensor.name] for tensor in op.inputs]
            results = apply(op, inputs, [tensor.op in varying for tensor in op.inputs])
            values.update(zip((tensor.name for tensor in op.outputs), results, strict=True))
    rows = tf.shape(next(iter(blocks.values())))[:1]
    outputs = []
    for tensor in part.outputs:
        value = values[tensor.name]
        if tensor.op not in varying:
            value = tf.broadcast_to(value, tf.concat([rows, tf.shape(value)], 0))
        outputs.append(value)
    return outputs


def fixed_tensors(part: Subgraph, varying: Collection[tf.Operation]) -> list[tf.Tensor]:
    """What the varying ops and the outputs need that is the same for every example."""
    used = [tensor for op in part.ops if op in varying for tensor in op.inputs]
    return [tensor for tensor in (*used, *part.outputs) if tensor.op not in varying]


def _is_lookup(op: tf.Operation, varying: Sequence[bool]) -> bool:
    return bool(
        op.type == "LookupTableFindV2" and list(varying) == [False, True, False] and op.inputs[2].shape.rank == 0
    )


def apply(op: tf.Operation, inputs: Sequence[tf.Tensor], varying: Sequence[bool]) -> list[tf.Tensor]:
    """Compute the op's outputs for a block, in the current graph. The `varying` inputs have one more dimension."""

    def one_example(rows: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        arguments = list(inputs)
        for place, row in zip(places, rows, strict=True):
            arguments[place] = row
        return list(graph_copy.copy_op(op, arguments).outputs)

    if op.type == "EnsureShape":
        return [tf.ensure_shape(inputs[0], [None, *op.outputs[0].shape])]
    if op.type in _AS_THEY_ARE or (op.type in ("GatherV2", "LookupTableFindV2") and varying[1]):
        return list(graph_copy.copy_op(op, inputs).outputs)
    places = [place for place, varies in enumerate(varying) if varies]
    return tf.vectorized_map(one_example, [inputs[place] for place in places], fallback_to_while_loop=False)
