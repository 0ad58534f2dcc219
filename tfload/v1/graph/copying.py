"""Copy part of a TF1 graph into another graph. That goes through a GraphDef, since TF1's loops have cycles."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfload.engine.map import subgraph
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime import graph_copy, tf_internals

VARIABLES = {"VariableV2", "Variable", "VarHandleOp"}
TABLES = {"HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"}
_SPARSE_MAPS = {"AddSparseToTensorsMap", "AddManySparseToTensorsMap", "TakeManySparseFromTensorsMap"}


def copy(part: Subgraph, values: Mapping[str, tf.Tensor], scope: str = "") -> list[tf.Tensor]:
    """The outputs, computed in the current graph from `values`, which stand for the inputs of those names.

    A copy of a variable or table is the session's own one, found by name. `scope` makes it another.
    """
    tensors = {tensor.name: tf.identity(values[tensor.name]) for tensor in part.inputs}
    if not part.ops:
        return [tensors[tensor.name] for tensor in part.outputs]
    inputs = {name: (f"tfload_input_{number}", tensor) for number, (name, tensor) in enumerate(tensors.items())}
    computed = [tensor.name for tensor in part.outputs if tensor.name not in tensors]
    mapping = {f"{placeholder}:0": tensor for placeholder, tensor in inputs.values()}
    copies = tf.graph_util.import_graph_def(_definition(part, inputs, scope), mapping, computed, name="example")
    tensors.update(zip(computed, copies, strict=True))
    return [tf.identity(tensors[tensor.name]) for tensor in part.outputs]


def optimised(part: Subgraph, likes: Mapping[str, Any]) -> tuple[Subgraph, dict[str, str]]:
    """The part as a session would run it, in a graph of its own, and the new name of each input in `likes`.

    tf.data folds no constants. A session does, and so changes the last bit of a result such as x / 255.
    The new graph knows nothing of set_shape, so its static shapes are proven.
    """
    inputs = {name: (f"tfload_given_{number}", like) for number, (name, like) in enumerate(likes.items())}
    definition = _definition(part, inputs, "")
    results = [part.outputs[0].graph.unique_name("tfload_result") for _ in part.outputs]
    for name, tensor in zip(results, part.outputs, strict=True):
        result = definition.node.add(name=name, op="Identity", input=[_edge(tensor, inputs)])
        result.attr["T"].type = tensor.dtype.base_dtype.as_datatype_enum
    definition = tf_internals.optimised(definition, [*results, *(name for name, _ in inputs.values())])
    # Two versions of a function cannot share its name.
    del definition.library.function[:]
    definition.library.function.extend(_functions(part))
    if not part.has({*subgraph.TF1_CONTROL_FLOW, "Assert"}):
        # A folded constant still waits for what it was folded from, which would make it look as if it varied.
        pure = {op.name for op in part.ops if not op.op_def.is_stateful and op.outputs}
        pure.update(name for name, _ in inputs.values())
        for node in definition.node:
            if node.op == "Const":
                node.input[:] = [name for name in node.input if name[1:] not in pure]
    with tf.Graph().as_default():
        outputs = tf.graph_util.import_graph_def(definition, return_elements=[f"{name}:0" for name in results], name="")
    renamed = {name: f"{new}:0" for name, (new, _) in inputs.items()}
    return subgraph.cut(outputs), renamed


def _functions(part: Subgraph) -> list[Any]:
    by_name = {function.signature.name: function for op in part.ops for function in graph_copy.called_functions(op)}
    return list(by_name.values())


def _edge(tensor: tf.Tensor, inputs: Mapping[str, tuple[str, Any]]) -> str:
    # As TensorFlow spells it. Its optimiser compares these as text, and crashes on a ":0".
    if tensor.name in inputs:
        return inputs[tensor.name][0]
    return tensor.name.removesuffix(":0")


def _definition(part: Subgraph, inputs: Mapping[str, tuple[str, Any]], scope: str) -> Any:
    """`inputs` gives each input the name of a placeholder, and something with its dtype and shape."""
    definition = tf.compat.v1.GraphDef(versions=part.outputs[0].graph.graph_def_versions)
    definition.library.function.extend(_functions(part))
    for name, like in inputs.values():
        node = definition.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = like.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(like.shape.as_proto())
    inside = set(part.ops)
    for op in part.ops:
        node = definition.node.add(name=op.name, op=op.type)
        node.input.extend(_edge(tensor, inputs) for tensor in op.inputs)
        node.input.extend(f"^{earlier.name}" for earlier in op.control_inputs if earlier in inside)
        for name, value in op.node_def.attr.items():
            if name not in ("_class", "_output_shapes"):
                node.attr[name].CopyFrom(value)
        if op.type in VARIABLES | TABLES | _SPARSE_MAPS:
            node.attr["shared_name"].s = scope.encode() + (op.get_attr("shared_name") or op.name.encode())
    return definition
