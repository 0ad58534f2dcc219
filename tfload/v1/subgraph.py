"""Cut the per-example computation out of the user's graph, and copy it into a Dataset function."""

from collections.abc import Sequence

import tensorflow as tf

from tfload.errors import ConversionError, caller
from tfload.v1 import plan
from tfload.v1.fallback import NotConvertible

_FED = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault"}
_PYTHON = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def ancestors(outputs: Sequence[tf.Tensor]) -> plan.PerExample:
    graph = outputs[0].graph
    sources = {read.outputs[0].op: read for read in plan.reads(graph)}
    seen: set[tf.Operation] = set()
    pending = [tensor.op for tensor in outputs]
    while pending:
        op = pending.pop()
        if op not in seen:
            seen.add(op)
            if op not in sources:
                pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    reads = tuple(read for op, read in sources.items() if op in seen)
    for read in reads:
        if read.batched_at is not None:
            raise ConversionError(
                f"{caller()}: the reader at {read.place} already feeds the batch call at {read.batched_at}. "
                "Two batch calls would have to split its records, and tfload.v1 cannot do that. Give each its "
                "own producer and reader, or use tf.compat.v1.train's batch functions for both."
            )
    ops = tuple(op for op in graph.get_operations() if op in seen and op not in sources)
    return plan.PerExample(reads, ops, tuple(outputs))


def require_portable(example: plan.PerExample) -> None:
    """Raise NotConvertible unless a copy of the ops, given the same records, does what they do."""
    if not example.reads:
        raise NotConvertible("its input does not come from a tfload.v1 reader")
    if any(read.queued for read in example.reads):
        raise NotConvertible("its reader also feeds a real queue")
    for op in example.ops:
        if op.type in _FED:
            raise NotConvertible(f"its input depends on the placeholder {op.name!r}")
        # A loop's TensorArray is made anew for each example; any other resource is shared with the session.
        shared = any(tensor.dtype == tf.resource or tensor.dtype != tensor.dtype.base_dtype for tensor in op.outputs)
        if shared and op.op_def.is_stateful and not op.type.startswith("TensorArray"):
            raise NotConvertible(f"its input depends on the {op.type} op {op.name!r}, which the session owns")


def order_matters(example: plan.PerExample, threads: int) -> bool:
    """Whether running examples side by side could change a result.

    Random ops that share a seed stay paired only if they draw in the same order, and Python code that had
    one thread may rely on that. A function call can hide either.
    """
    for op in example.ops:
        attributes = op.node_def.attr
        seeded = any(attributes[name].i for name in ("seed", "seed2") if name in attributes)
        calls = op.op_def.is_stateful and any(
            value.HasField("func") or value.list.func for value in attributes.values()
        )
        if seeded or calls or (op.type in _PYTHON and threads == 1):
            return True
    return False


def copy(example: plan.PerExample, records: Sequence[Sequence[tf.Tensor]]) -> list[tf.Tensor]:
    """The outputs, computed in the current graph from one (key, value) for each read."""
    graph = example.outputs[0].graph
    definition = tf.compat.v1.GraphDef(versions=graph.graph_def_versions)
    definition.node.extend(op.node_def for op in example.ops)
    if any(value.HasField("func") or value.list.func for node in definition.node for value in node.attr.values()):
        definition.library.CopyFrom(graph.as_graph_def().library)
    inputs = {}
    for read, record in zip(example.reads, records, strict=True):
        # Importing needs a node of this name to map from.
        source = definition.node.add(name=read.outputs[0].op.name, op="IdentityN")
        source.attr["T"].list.type.extend(tensor.dtype.as_datatype_enum for tensor in read.outputs)
        for number, tensor in enumerate(read.outputs):
            stand_in = definition.node.add(name=f"{source.name}/tfload_{number}", op="Placeholder")
            stand_in.attr["dtype"].type = tensor.dtype.as_datatype_enum
            source.input.append(stand_in.name)
            inputs[f"{stand_in.name}:0"] = record[number]
    for node in definition.node:
        node.device = ""
        node.attr.pop("_class", None)
    names = [tensor.name for tensor in example.outputs]
    return tf.graph_util.import_graph_def(definition, inputs, names, name="example")
