"""Copy a traced function's ops into the current graph, with some of them replaced."""

import graphlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from tfload.runtime.dataset_ops import spec_of

# From an op and its new inputs to its new outputs, or None to copy it as it is.
Replace = Callable[[tf.Operation, Sequence[tf.Tensor]], Any]
LOOPS = ("While", "StatelessWhile")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")


def is_control_flow(op: tf.Operation) -> bool:
    return op.type in (*LOOPS, *_BRANCHES, "PartitionedCall", "StatefulPartitionedCall")


def is_stateful(node: Any) -> bool:
    """Whether TensorFlow has registered this NodeDef's type as stateful."""
    return tf.compat.v1.get_default_graph().op_def_for_type(node.op).is_stateful


def called_names(node: Any) -> list[str]:
    """The names of the functions in a NodeDef's attributes."""
    values = [node.attr[name] for name in sorted(node.attr)]
    return [function.name for value in values for function in (value.func, *value.list.func) if function.name]


def called_functions(op: tf.Operation) -> Iterator[Any]:
    """The FunctionDef of every function that the op calls, directly or not."""
    if op.type == "Const":  # Its definition can be huge.
        return
    pending, seen = called_names(op.node_def), set()
    while pending:
        name = pending.pop()
        if name not in seen and (function := _function(op.graph, name)):
            seen.add(name)
            yield function.cached_definition
            for node in function.cached_definition.node_def:
                pending += [node.op, *called_names(node)]


def nodes_of(ops: Iterable[tf.Operation]) -> Iterator[Any]:
    """The NodeDef of every op but the constants, and of those in the functions that they call."""
    for op in ops:
        if op.type != "Const":
            yield op.node_def
        for function in called_functions(op):
            yield from function.node_def


def _function(graph: Any, name: str) -> Any:
    while (function := graph._get_function(name)) is None and getattr(graph, "outer_graph", None):
        graph = graph.outer_graph
    return function


def called_graph(op: tf.Operation, name: str, shapes: Sequence[tf.TensorShape]) -> Any:
    """The graph of a function that the op calls, for arguments of these shapes."""
    with op.graph.as_default():
        return function_def_to_graph(_function(op.graph, name).cached_definition, input_shapes=shapes)


def arguments_of(function: Any) -> list[tf.Tensor]:
    """The placeholders in a concrete function's graph for its arguments, without those for what it captures."""
    return function.graph.inputs[: len(function.graph.inputs) - len(function.captured_inputs)]


def captures_of(function: Any) -> dict[str, tf.Tensor]:
    """What a concrete function captures, by the names of the placeholders in its graph."""
    placeholders = function.graph.inputs[len(arguments_of(function)) :]
    return {inner.name: outer for inner, outer in zip(placeholders, function.captured_inputs, strict=True)}


def trace_copy(original: Any, function: Callable[..., Sequence[tf.Tensor]], specs: Iterable[tf.TensorSpec]) -> Any:
    """Trace `function`, which copies ops of the concrete function `original`."""
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    # It owns the Python functions that the copy calls.
    concrete.tfload_original = original
    return concrete


def with_shapes_checked(function: Any, shapes: Sequence[tf.TensorShape]) -> Any:
    """The same concrete function, but it fails unless its results have these shapes.

    `set_shape` checks nothing, so the copy forgets it, and all its static shapes are proven.
    """

    def checked(*arguments: tf.Tensor) -> list[tf.Tensor]:
        inputs = [*arguments, *map(tf.identity, function.captured_inputs)]
        results = copy(function.graph, inputs, keeps_shapes=False)
        return list(map(tf.ensure_shape, results, shapes))

    return trace_copy(function, checked, map(spec_of, arguments_of(function)))


def copy(
    graph: Any, inputs: Sequence[tf.Tensor], replace: Replace | None = None, keeps_shapes: bool = True
) -> list[tf.Tensor]:
    """Compute the outputs of a function's graph from other inputs."""
    values = {inner.name: value for inner, value in zip(graph.inputs, inputs, strict=True)}
    placeholders = {inner.op for inner in graph.inputs}
    ops = [op for op in graph.get_operations() if op not in placeholders]
    values = copy_ops(ops, values, replace, keeps_shapes)
    return [values[tensor.name] for tensor in graph.outputs]


def copy_ops(
    ops: Iterable[tf.Operation],
    inputs: Mapping[str, tf.Tensor],
    replace: Replace | None = None,
    keeps_shapes: bool = True,
) -> dict[str, tf.Tensor]:
    """Return `inputs`, and the copy of each op's outputs, by the names of the originals.

    Call it inside a tf.function, which keeps stateful ops in their order.
    """
    values = dict(inputs)
    parents = {op: [*(tensor.op for tensor in op.inputs), *op.control_inputs] for op in ops}
    # For each op, what has to be done before an op that waited for it.
    copies: dict[tf.Operation, list[Any]] = {}
    for op in graphlib.TopologicalSorter(parents).static_order():
        if op not in parents:
            continue
        arguments = [values[tensor.name] for tensor in op.inputs]
        with tf.control_dependencies([done for earlier in op.control_inputs for done in copies.get(earlier, ())]):
            result = replace and replace(op, arguments)
            if result is None:
                result = copy_op(op, arguments)
        copies[op] = tf.nest.flatten(result)
        outputs = result.outputs if isinstance(result, tf.Operation) else copies[op]
        for old, new in zip(op.outputs, outputs, strict=False):
            if keeps_shapes:
                new.set_shape(old.shape)
            values.setdefault(old.name, new)
    return values


def copy_op(op: tf.Operation, inputs: Sequence[tf.Tensor], without: Collection[str] = ()) -> tf.Operation:
    """Make the same op on other inputs, `without` some of its attributes."""
    graph = tf.compat.v1.get_default_graph()
    node = op.node_def
    for name in called_names(node):
        graph._add_function_recursive(_function(op.graph, name))
    return graph.create_op(op.type, list(inputs), [tensor.dtype for tensor in op.outputs], attrs=_attrs(node, without))


def _attrs(node: Any, without: Collection[str] = ()) -> dict[str, Any]:
    left_out = ("_class", "_output_shapes", "_read_only_resource_inputs", *without)
    return {name: value for name, value in node.attr.items() if name not in left_out}


def with_argument(
    op: tf.Operation,
    inputs: Sequence[tf.Tensor],
    argument: tf.Tensor,
    copy_function: Callable[[Any, Sequence[tf.Tensor], tf.Tensor], list[tf.Tensor]],
    next_turn: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Operation:
    """Copy a call, branch or loop, whose functions then take one more argument, and come from `copy_function`."""
    attrs, types = _attrs(op.node_def), [tensor.dtype for tensor in op.outputs]
    specs = list(map(spec_of, inputs))
    if op.type in _BRANCHES:
        del specs[0]  # It chooses the function, and does not go to it.
    if op.type in LOOPS:
        specs = list(map(spec_of, op.outputs))
        types.append(argument.dtype)
        attrs["T"].list.type.append(argument.dtype.as_datatype_enum)
        attrs["output_shapes"].list.shape.append(argument.shape.as_proto())
    else:
        attrs["Tin"].list.type.append(argument.dtype.as_datatype_enum)

    def retrace(name: str, is_body: bool) -> str:
        definition = _function(op.graph, name).cached_definition
        old = called_graph(op, name, [spec.shape for spec in specs])

        def function(*arguments: tf.Tensor) -> list[tf.Tensor]:
            outputs = copy_function(old, arguments[:-1], arguments[-1])
            if is_body:
                outputs.append(next_turn(arguments[-1]))
            return outputs

        is_compiled = definition.attr["_XlaMustCompile"].b if "_XlaMustCompile" in definition.attr else None
        traced = tf.function(function, autograph=False, jit_compile=is_compiled)
        concrete = traced.get_concrete_function(*specs, spec_of(argument))
        concrete.add_to_graph()
        return concrete.name

    # A map of protobuf has no fixed order.
    for name, value in sorted(attrs.items()):
        for called in (value.func, *value.list.func):
            if called.name:
                called.name = retrace(called.name, name == "body")
    return tf.compat.v1.get_default_graph().create_op(op.type, [*inputs, argument], types, attrs=attrs)
