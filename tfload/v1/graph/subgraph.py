"""Cut the per-example computation out of the user's graph, and copy it into another."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfload.runtime import tf_internals
from tfload.v1.graph import plan

VARIABLES = {"VariableV2", "Variable", "VarHandleOp"}
TABLES = {"HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"}
_SPARSE_MAPS = {"AddSparseToTensorsMap", "AddManySparseToTensorsMap", "TakeManySparseFromTensorsMap"}
PYTHON = tf_internals.PYTHON_OPS
CONTROL_FLOW = {"Switch", "RefSwitch", "Merge", "Enter", "RefEnter", "Exit", "NextIteration", "LoopCond"}


@dataclasses.dataclass(frozen=True)
class Cut:
    """The ops that compute `outputs` from `inputs`, in the order in which they were made."""

    inputs: tuple[tf.Tensor, ...]
    ops: tuple[tf.Operation, ...]
    outputs: tuple[tf.Tensor, ...]

    @property
    def sources(self) -> list[tf.Operation]:
        return list(dict.fromkeys(tensor.op for tensor in self.inputs))

    @functools.cached_property
    def functions(self) -> list[Any]:
        """The definitions of the functions that the ops call, directly or not."""
        pending = [name for op in self.ops if op.type != "Const" for name in called(op.node_def)]
        graph = self.ops[0].graph if pending else None
        library = {f.signature.name: f for f in graph.as_graph_def().library.function} if graph else {}
        found = {}
        while pending:
            if (name := pending.pop()) in library and name not in found:
                found[name] = library[name]
                pending += [callee for node in library[name].node_def for callee in (node.op, *called(node))]
        return list(found.values())

    @functools.cached_property
    def nodes(self) -> list[Any]:
        """The definition of every op but the constants, which can be huge. Those inside functions too."""
        return [
            *(op.node_def for op in self.ops if op.type != "Const"),
            *(node for f in self.functions for node in f.node_def),
        ]

    def has(self, types: Iterable[str]) -> bool:
        return not {node.op for node in self.nodes}.isdisjoint(types)

    @functools.cached_property
    def seeds(self) -> list[plan.Seeds]:
        """Those of each random op that has some."""
        random = [node.attr for node in self.nodes if "seed2" in node.attr]
        return [seeds for attr in random if (seeds := plan.seeds_or_none(attr["seed"].i, attr["seed2"].i))]

    def after(self, is_start: Callable[[tf.Operation], bool]) -> set[tf.Operation]:
        """The ops that `is_start` picks, among sources too, and all that depend on them."""
        found = set(filter(is_start, self.sources))
        for op in self.ops:
            if is_start(op) or not found.isdisjoint(parents(op)):
                found.add(op)
        return found


def parents(op: tf.Operation) -> list[tf.Operation]:
    return [*(tensor.op for tensor in op.inputs), *op.control_inputs]


def called(node: Any) -> list[str]:
    return [f.name for value in node.attr.values() for f in (value.func, *value.list.func) if f.name]


def cut(outputs: Sequence[tf.Tensor], is_source: Callable[[tf.Operation], object]) -> Cut:
    """Walk back from `outputs` to the ops that `is_source` picks."""
    inputs: dict[str, tf.Tensor] = {}
    seen: set[tf.Operation] = set()
    pending: list[Any] = list(reversed(outputs))
    while pending:
        item = pending.pop()
        op = item if isinstance(item, tf.Operation) else item.op
        if is_source(op):
            # To wait for a source is to need its result.
            tensor = op.outputs[0] if item is op else item
            inputs[tensor.name] = tensor
        elif op not in seen:
            seen.add(op)
            pending += [*op.inputs, *op.control_inputs]
    ops = tuple(op for op in outputs[0].graph.get_operations() if op in seen)
    return Cut(tuple(inputs.values()), ops, tuple(outputs))


def copy(part: Cut, values: Mapping[str, tf.Tensor], scope: str = "") -> list[tf.Tensor]:
    """The outputs, computed in the current graph from `values`, which stand for the inputs of those names.

    A copy of a variable or table is the session's own one, found by name. `scope` makes it another.
    """
    given = {tensor.name: tf.identity(values[tensor.name]) for tensor in part.inputs}
    if not part.ops:
        return [given[tensor.name] for tensor in part.outputs]
    stand_ins = {name: f"tfload_input_{number}" for number, name in enumerate(given)}
    definition = _definition(part, {name: (stand_ins[name], tensor) for name, tensor in given.items()}, scope)
    made = [tensor.name for tensor in part.outputs if tensor.name not in given]
    mapping = {f"{stand_ins[name]}:0": tensor for name, tensor in given.items()}
    given.update(zip(made, tf.graph_util.import_graph_def(definition, mapping, made, name="example"), strict=True))
    return [tf.identity(given[tensor.name]) for tensor in part.outputs]


def optimised(part: Cut, likes: Mapping[str, Any]) -> tuple[Cut, dict[str, str]]:
    """The part as a session would run it, in a graph of its own, and the new name of each input in `likes`.

    tf.data folds no constants. A session does, and so changes the last bit of a result such as x / 255.
    The new graph knows nothing of set_shape, so its static shapes are proven.
    """
    inputs = {name: (f"tfload_given_{number}", like) for number, (name, like) in enumerate(likes.items())}
    definition = _definition(part, inputs, "")
    results = [f"tfload_result_{number}" for number in range(len(part.outputs))]
    for name, tensor in zip(results, part.outputs, strict=True):
        source = _edge(tensor, inputs)
        definition.node.add(name=name, op="Identity", input=[source]).attr[
            "T"
        ].type = tensor.dtype.base_dtype.as_datatype_enum
    definition = tf_internals.optimised(definition, [*results, *(name for name, _ in inputs.values())])
    # Two versions of a function cannot share its name.
    del definition.library.function[:]
    definition.library.function.extend(part.functions)
    if not part.has({*CONTROL_FLOW, "Assert"}):
        # A folded constant still waits for what it was folded from, which would make it look as if it varied.
        pure = {op.name for op in part.ops if not op.op_def.is_stateful and op.outputs} | {
            n for n, _ in inputs.values()
        }
        for node in definition.node:
            if node.op == "Const":
                node.input[:] = [name for name in node.input if name[1:] not in pure]
    with tf.Graph().as_default():
        outputs = tf.graph_util.import_graph_def(definition, return_elements=[f"{name}:0" for name in results], name="")
    renamed = {name: f"{new}:0" for name, (new, _) in inputs.items()}
    return cut(outputs, is_given), renamed


def is_given(op: tf.Operation) -> bool:
    """Whether it is an input of an `optimised` graph."""
    return bool(op.type == "Placeholder")


def _edge(tensor: tf.Tensor, inputs: Mapping[str, tuple[str, Any]]) -> str:
    # As TensorFlow spells it. Its optimiser compares these as text, and crashes on a ":0".
    return inputs[tensor.name][0] if tensor.name in inputs else tensor.name.removesuffix(":0")


def _definition(part: Cut, inputs: Mapping[str, tuple[str, Any]], scope: str) -> Any:
    """`inputs` gives each input the name of a placeholder, and something with its dtype and shape."""
    definition = tf.compat.v1.GraphDef(versions=part.outputs[0].graph.graph_def_versions)
    definition.library.function.extend(part.functions)
    for name, like in inputs.values():
        node = definition.node.add(name=name, op="Placeholder")
        node.attr["dtype"].type = like.dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(like.shape.as_proto())
    inside = set(part.ops)
    for op in part.ops:
        node = definition.node.add(name=op.name, op=op.type)
        node.input.extend(_edge(tensor, inputs) for tensor in op.inputs)
        node.input.extend(f"^{other.name}" for other in op.control_inputs if other in inside)
        for name, value in op.node_def.attr.items():
            if name not in ("_class", "_output_shapes"):
                node.attr[name].CopyFrom(value)
        if op.type in VARIABLES | TABLES | _SPARSE_MAPS:
            node.attr["shared_name"].s = scope.encode() + (op.get_attr("shared_name") or op.name.encode())
    return definition
