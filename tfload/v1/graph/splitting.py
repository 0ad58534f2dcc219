"""Part a per-example graph into what runs once, what runs on whole blocks, and what runs for each example."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfload.engine.budget import element_bytes
from tfload.engine.map import vectorize
from tfload.runtime import dataset_ops
from tfload.runtime.memory import KIB
from tfload.v1.graph import subgraph
from tfload.v1.graph.subgraph import Cut
from tfload.v1.lowering.stream import Stream

_LARGE_BYTES = 64 * KIB
_HEAVY_BYTES = 4 * KIB
_Values = Mapping[str, tf.Tensor]


def _varying(part: Cut, given: _Values) -> set[tf.Operation]:
    """The ops whose results may differ from example to example, or that must not be moved."""
    sources = {tensor.op for tensor in part.inputs if tensor.name not in given}
    moves = subgraph.CONTROL_FLOW | subgraph.PYTHON | {"ReadFile", "MatchingFiles"}
    return part.after(
        lambda op: op in sources or (op not in part.sources and (op.op_def.is_stateful or op.type in moves))
    )


def hoisted(part: Cut, once: set[tf.Operation], large: Callable[[tf.Tensor], tf.Tensor]) -> tuple[Cut, _Values]:
    """Compute here, in the current graph, all that follows from large constants and `once` ops alone."""
    heavy = {op for op in part.ops if is_large_constant(op)}
    starts = heavy | {op for op in part.ops if op in once and not op.control_inputs}
    if not starts:
        return part, {}
    takes = set(part.sources)
    fixed = part.after(starts.__contains__) - _varying(
        subgraph.cut(part.outputs, (takes | starts).__contains__),
        {tensor.name: tensor for op in starts for tensor in op.outputs},
    )
    rest = subgraph.cut(part.outputs, (takes | fixed).__contains__)
    needed = [tensor for tensor in rest.inputs if tensor.op in fixed]
    early = subgraph.cut(needed, heavy.__contains__)
    values = subgraph.copy(early, {tensor.name: large(tensor) for tensor in early.inputs})
    return rest, {tensor.name: value for tensor, value in zip(needed, values, strict=True)}


def is_large_constant(op: tf.Operation) -> bool:
    if op.type != "Const" or op.control_inputs:
        return False
    (value,) = op.outputs
    return bool(value.shape.num_elements() * (64 if value.dtype == tf.string else value.dtype.size) > _LARGE_BYTES)


def vectorisable(part: Cut, given: _Values, static_outputs: bool) -> tuple[Cut | None, Cut | None]:
    """The front of the graph that can run on blocks, and the rest. Either may be None."""
    varying = _varying(part, given)
    front = {op for op in part.sources if op in varying}
    takes = set(front)
    for op in part.ops:
        ready = not op.control_inputs and all(
            parent in front or parent not in varying for parent in subgraph.parents(op)
        )
        if op in varying and ready and vectorize.supports(op, [tensor.op in varying for tensor in op.inputs]):
            front.add(op)
    if static_outputs and varying <= front:
        return part, None
    # Rows can only share a block if their shapes are the same.
    while True:
        rest = subgraph.cut(part.outputs, front.union(part.sources).__contains__)
        crossing = [tensor for tensor in rest.inputs if tensor.op in front]
        loose = {tensor.op for tensor in crossing if tensor.op not in takes and not tensor.shape.is_fully_defined()}
        if not loose:
            break
        front -= part.after(loose.__contains__)
    if all(tensor.op in takes for tensor in crossing):
        return None, part
    return subgraph.cut(crossing, subgraph.is_given), rest


def on_block(part: Cut, blocks: _Values, given: _Values) -> list[tf.Tensor]:
    """The outputs of a vectorisable graph for a block of examples."""
    varying = _varying(part, given)
    ops = [op for op in part.ops if op in varying]
    used = [*(tensor for op in ops for tensor in op.inputs), *part.outputs]
    fixed = [tensor for tensor in used if tensor.op not in varying]
    values = dict(blocks)
    if fixed:
        copies = subgraph.copy(subgraph.cut(fixed, subgraph.is_given), given)
        values.update({tensor.name: copy for tensor, copy in zip(fixed, copies, strict=True)})
    for op in ops:
        inputs = [values[tensor.name] for tensor in op.inputs]
        results = vectorize.apply(op, inputs, [tensor.op in varying for tensor in op.inputs])
        values.update({tensor.name: result for tensor, result in zip(op.outputs, results, strict=True)})
    rows = tf.shape(next(iter(blocks.values())))[:1]
    return [
        value if tensor.op in varying else tf.broadcast_to(value, tf.concat([rows, tf.shape(value)], 0))
        for tensor in part.outputs
        for value in [values[tensor.name]]
    ]


def largest_bytes(part: Cut, otherwise: int) -> int:
    """The size of the largest tensor that the graph makes for one example."""
    made = [tensor for op in part.ops if op.type != "Const" for tensor in op.outputs]
    return max((element_bytes(tf.TensorSpec(t.shape, t.dtype), otherwise=otherwise) for t in made), default=0)


def is_heavy(part: Cut, source: Stream) -> bool:
    """Whether an example takes longer to compute than to hand to another thread."""
    slow = part.has(subgraph.PYTHON | {"ReadFile", "DecodeJpeg", "DecodePng", "DecodeImage"}) or len(part.ops) > 60
    return slow or (not source.is_count and max(source.example_bytes, largest_bytes(part, 0)) > _HEAVY_BYTES)


def is_straight(part: Cut) -> bool:
    """Whether the ops should run one after another on the calling thread."""
    large = largest_bytes(part, 0) > dataset_ops.SPREAD_BYTES
    return not (large or part.functions or part.has(subgraph.CONTROL_FLOW | subgraph.VARIABLES))
