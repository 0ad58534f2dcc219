"""Copy a traced function's ops into the current graph, with some of them replaced."""

import graphlib
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

# From an op and its new inputs to its new outputs, or None to copy it as it is.
Replace = Callable[[tf.Operation, Sequence[tf.Tensor]], Any]
LOOPS = ("While", "StatelessWhile")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")


def is_control_flow(op: tf.Operation) -> bool:
    return op.type in (*LOOPS, *_BRANCHES, "PartitionedCall", "StatefulPartitionedCall")


def all_nodes(graph: tf.Graph) -> Iterator[Any]:
    """The definition of every op but the constants, which can be huge. Those inside control flow too."""
    for op in graph.get_operations():
        if op.type != "Const":
            yield op.node_def
        if is_control_flow(op):
            yield from called_nodes(op)


def called_nodes(op: tf.Operation) -> Iterator[Any]:
    pending, seen = _called(op.node_def), set()
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            for node in _function(op.graph, name).cached_definition.node_def:
                yield node
                pending += _called(node)


def _function(graph: Any, name: str) -> Any:
    return graph._get_function(name) or _function(graph.outer_graph, name)


def _called(node: Any) -> list[str]:
    return [called.name for value in node.attr.values() for called in (value.func, *value.list.func) if called.name]


def traced_again(function: Any, make: Callable[..., list[tf.Tensor]], *more: tf.TensorSpec) -> Any:
    """`make` as a concrete function, of the arguments of another and then `more`."""
    arguments = function.graph.inputs[: len(function.graph.inputs) - len(function.captured_inputs)]
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in arguments]
    concrete = tf.function(make, autograph=False).get_concrete_function(*specs, *more)
    # It owns the Python functions that the copy calls.
    concrete.tfload_original = function
    return concrete


def with_shapes_checked(function: Any, shapes: Sequence[tf.TensorShape]) -> Any:
    """The same concrete function, but it fails unless its results have these shapes. `set_shape` checks nothing."""

    def checked(*arguments: tf.Tensor) -> list[tf.Tensor]:
        inputs = [*arguments, *map(tf.identity, function.captured_inputs)]
        results = copy(function.graph, inputs, lambda *_: None, keeps_shapes=False)
        return list(map(tf.ensure_shape, results, shapes))

    return traced_again(function, checked)


def copy(graph: Any, inputs: Sequence[tf.Tensor], replace: Replace, keeps_shapes: bool = True) -> list[tf.Tensor]:
    """The outputs of a function's graph. Call it inside a tf.function, which keeps stateful ops in their order."""
    values = {inner.name: value for inner, value in zip(graph.inputs, inputs, strict=True)}
    # For each op, what has to be done before an op that waited for it.
    done: dict[tf.Operation, list[Any]] = {inner.op: [values[inner.name]] for inner in graph.inputs}
    needs = {op: [*(tensor.op for tensor in op.inputs), *op.control_inputs] for op in graph.get_operations()}
    for op in graphlib.TopologicalSorter(needs).static_order():
        if op in done:
            continue
        given = [values[tensor.name] for tensor in op.inputs]
        with tf.control_dependencies([before for other in op.control_inputs for before in done[other]]):
            made = replace(op, given)
            made = again(op, given) if made is None else made
        done[op] = tf.nest.flatten(made)
        outputs = made.outputs if isinstance(made, tf.Operation) else done[op]
        for old, new in zip(op.outputs, outputs, strict=False):
            if keeps_shapes:
                new.set_shape(old.shape)
            values[old.name] = new
    return [values[tensor.name] for tensor in graph.outputs]


def again(op: tf.Operation, inputs: Sequence[tf.Tensor], without: Collection[str] = ()) -> tf.Operation:
    """The same op on other inputs."""
    graph = tf.compat.v1.get_default_graph()
    for name in _called(op.node_def):
        graph._add_function_recursive(_function(op.graph, name))
    return graph.create_op(op.type, list(inputs), [tensor.dtype for tensor in op.outputs], attrs=_attrs(op, without))


def _attrs(op: tf.Operation, without: Collection[str] = ()) -> dict[str, Any]:
    left_out = ("_class", "_output_shapes", "_read_only_resource_inputs", *without)
    return {name: value for name, value in op.node_def.attr.items() if name not in left_out}


def with_argument(
    op: tf.Operation,
    inputs: Sequence[tf.Tensor],
    argument: tf.Tensor,
    copy_function: Callable[[Any, Sequence[tf.Tensor], tf.Tensor], list[tf.Tensor]],
    next_turn: Callable[[tf.Tensor], tf.Tensor],
) -> tf.Operation:
    """A call, branch or loop whose functions take one more argument, and are made anew by `copy_function`."""
    attrs, types = _attrs(op), [tensor.dtype for tensor in op.outputs]
    # A branch's first input chooses the function, and does not go to it.
    passed = [*inputs[1:], argument] if op.type in _BRANCHES else [*inputs, argument]
    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in passed]
    if op.type in LOOPS:
        specs[:-1] = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in op.outputs]
        types.append(argument.dtype)
        attrs["T"].list.type.append(argument.dtype.as_datatype_enum)
        attrs["output_shapes"].list.shape.append(argument.shape.as_proto())
    else:
        attrs["Tin"].list.type.append(argument.dtype.as_datatype_enum)

    def remade(name: str, is_body: bool) -> str:
        definition = _function(op.graph, name).cached_definition
        with op.graph.as_default():
            old = function_def_to_graph(definition, input_shapes=[spec.shape for spec in specs[:-1]])

        def function(*given: tf.Tensor) -> list[tf.Tensor]:
            outputs = copy_function(old, given[:-1], given[-1])
            return [*outputs, next_turn(given[-1])] if is_body else outputs

        compiled = definition.attr["_XlaMustCompile"].b if "_XlaMustCompile" in definition.attr else None
        concrete = tf.function(function, autograph=False, jit_compile=compiled).get_concrete_function(*specs)
        concrete.add_to_graph()
        return concrete.name

    # A map of protobuf has no fixed order.
    for name, value in sorted(attrs.items()):
        for called in (value.func, *value.list.func):
            if called.name:
                called.name = remade(called.name, name == "body")
    return tf.compat.v1.get_default_graph().create_op(op.type, [*inputs, argument], types, attrs=attrs)
