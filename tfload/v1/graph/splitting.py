"""Split a per-example graph into what runs once, what runs on whole blocks, and what runs for each example."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfload.engine.map import subgraph, vectorize
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime.memory import KIB
from tfload.v1.graph import copying

_LARGE_BYTES = 64 * KIB
# Tensors by the names of the inputs that they stand for.
Values = Mapping[str, tf.Tensor]


def _varying(part: Subgraph, constants: Values) -> set[tf.Operation]:
    return vectorize.varying_ops(part, [tensor.name for tensor in part.inputs if tensor.name not in constants])


def hoist(part: Subgraph, once: set[tf.Operation], large: Callable[[tf.Tensor], tf.Tensor]) -> tuple[Subgraph, Values]:
    """Compute here, in the current graph, all that follows from large constants and `once` ops alone."""
    heavy = {op for op in part.ops if is_large_constant(op)}
    starts = heavy | {op for op in part.ops if op in once and not op.control_inputs}
    if not starts:
        return part, {}
    takes = set(part.sources)
    after_starts = subgraph.cut(part.outputs, (takes | starts).__contains__)
    varying = _varying(after_starts, {tensor.name: tensor for op in starts for tensor in op.outputs})
    fixed = part.downstream(starts.__contains__) - varying
    rest = subgraph.cut(part.outputs, (takes | fixed).__contains__)
    needed = [tensor for tensor in rest.inputs if tensor.op in fixed]
    early = subgraph.cut(needed, heavy.__contains__)
    values = copying.copy(early, {tensor.name: large(tensor) for tensor in early.inputs})
    return rest, {tensor.name: value for tensor, value in zip(needed, values, strict=True)}


def is_large_constant(op: tf.Operation) -> bool:
    if op.type != "Const" or op.control_inputs:
        return False
    (value,) = op.outputs
    item_bytes = 64 if value.dtype == tf.string else value.dtype.size
    return bool(value.shape.num_elements() * item_bytes > _LARGE_BYTES)


def split_vectorizable(part: Subgraph, constants: Values, is_static: bool) -> tuple[Subgraph | None, Subgraph | None]:
    """Return the front of the graph that can run on blocks, and the rest. Either may be None."""
    varying = _varying(part, constants)
    front, takes = vectorize.supported_ops(part, varying), varying.intersection(part.sources)
    if is_static and varying <= front:
        return part, None
    # Rows can only share a block if their shapes are the same.
    while True:
        rest = subgraph.cut(part.outputs, front.union(part.sources).__contains__)
        crossing = [tensor for tensor in rest.inputs if tensor.op in front]
        loose = {tensor.op for tensor in crossing if tensor.op not in takes and not tensor.shape.is_fully_defined()}
        if not loose:
            break
        front -= part.downstream(loose.__contains__)
    if all(tensor.op in takes for tensor in crossing):
        return None, part
    return subgraph.cut(crossing), rest


def on_block(part: Subgraph, blocks: Values, constants: Values) -> list[tf.Tensor]:
    """Compute the outputs of a vectorizable graph for a block of examples."""
    varying, fixed = _varying(part, constants), {}
    if tensors := vectorize.fixed_tensors(part, varying):
        copies = copying.copy(subgraph.cut(tensors), constants)
        fixed = {tensor.name: copy for tensor, copy in zip(tensors, copies, strict=True)}
    return vectorize.on_block(part, varying, blocks, fixed)
