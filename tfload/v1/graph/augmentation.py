"""TF1's usual augmentation on blocks: random crops and flips, brightness, contrast and standardisation.

The random ops still run once for each example, and their results come in as columns. Sums are taken in another order
than for one example, so the last bits may differ. That is why only a graph with random ops runs this way.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.map import subgraph, vectorize
from tfload.engine.map.subgraph import Subgraph
from tfload.runtime import graph_copy

_DRAWS = {"RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal"}
# Noise for each pixel is no cheaper on a block.
_MOST_DRAWN = 64
_REDUCTIONS = {"Mean": tf.reduce_mean, "Sum": tf.reduce_sum, "Max": tf.reduce_max, "Min": tf.reduce_min}
_ELEMENTWISE = {"Sqrt", "Rsqrt", "Round", "Rint"}


class _Unsupported(Exception):
    pass


def draws_of(part: Subgraph) -> list[tf.Operation]:
    """The small random ops that run for every example, whatever it is."""

    def is_draw(op: tf.Operation) -> bool:
        if op.type not in _DRAWS or op.control_inputs or (op.outputs[0].shape.num_elements() or 2**31) > _MOST_DRAWN:
            return False
        return all(tensor.op.type == "Const" and not tensor.op.control_inputs for tensor in op.inputs)

    return list(filter(is_draw, part.ops))


def keeps_every_bit(part: Subgraph) -> bool:
    return not part.has(_CONVERTERS.keys() - {"Slice"})


def can_run_on_blocks(part: Subgraph, columns: Mapping[str, tf.TensorSpec], constants: Mapping[str, Any]) -> bool:
    with tf.Graph().as_default():
        blocks = {name: tf.compat.v1.placeholder(spec.dtype, [None, *spec.shape]) for name, spec in columns.items()}
        fixed = {name: tf.compat.v1.placeholder(value.dtype, value.shape) for name, value in constants.items()}
        try:
            on_block(part, blocks, fixed)
        except _Unsupported:
            return False
    return True


def on_block(part: Subgraph, blocks: Mapping[str, tf.Tensor], constants: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """The outputs for a block of examples. Both sides of a `tf.cond` are computed, and each row takes its own."""
    run = _BlockRun({**blocks, **constants}, set(blocks), tf.shape(next(iter(blocks.values())))[0])
    return run.outputs(part)


class _BlockRun:
    def __init__(self, values: dict[str, tf.Tensor], varying: set[str], rows: tf.Tensor) -> None:
        self._values, self._varying, self._rows = values, varying, rows
        # For a tensor inside a TF1 `cond`: the condition, and the value that this side has it at.
        self._sides: dict[str, tuple[str, bool]] = {}

    def outputs(self, part: Subgraph) -> list[tf.Tensor]:
        for op in part.ops:
            self._run(op)
        return list(map(self._block, part.outputs))

    def _block(self, tensor: tf.Tensor) -> tf.Tensor:
        if tensor.name not in self._values:
            raise _Unsupported
        value = self._values[tensor.name]
        if tensor.name in self._varying:
            return value
        return tf.broadcast_to(value, tf.concat([[self._rows], tf.shape(value)], 0))

    def _run(self, op: tf.Operation) -> None:
        if op.type == "NoOp" or (op.type == "Assert" and tf.get_static_value(op.inputs[0])):
            return
        if op.op_def.is_stateful or any(tensor.name not in self._values for tensor in op.inputs):
            raise _Unsupported
        inputs = [self._values[tensor.name] for tensor in op.inputs]
        varies = [tensor.name in self._varying for tensor in op.inputs]
        results: Sequence[tf.Tensor]
        if op.type == "Switch":
            results = inputs[:1] * 2
        elif op.type == "Merge":
            results = [self._merged(op)]
        elif op.type == "StatelessIf":
            results = self._chosen(op)
        elif op.type in subgraph.TF1_CONTROL_FLOW or op.type == "ReadFile" or graph_copy.called_names(op.node_def):
            raise _Unsupported
        elif not any(varies):
            results = graph_copy.copy_op(op, inputs).outputs
        elif vectorize.supports(op, varies):
            results = vectorize.apply(op, inputs, varies)
        elif op.type in _CONVERTERS and all(tensor.shape.is_fully_defined() for tensor in (*op.inputs, *op.outputs)):
            results = [_CONVERTERS[op.type](op, *map(self._block, op.inputs))]
        else:
            raise _Unsupported
        is_varying = varies[0] if op.type == "Switch" else any(varies) or op.type == "Merge"
        for tensor, result in zip(op.outputs, results, strict=False):
            self._values[tensor.name] = result
            if is_varying or op.type == "StatelessIf":
                self._varying.add(tensor.name)
        self._note_side(op)

    def _note_side(self, op: tf.Operation) -> None:
        earlier = [*op.inputs, *(tensor for parent in op.control_inputs for tensor in parent.outputs)]
        sides = {self._sides[tensor.name] for tensor in earlier if tensor.name in self._sides}
        if op.type == "Switch":
            if sides:  # One `cond` inside another.
                raise _Unsupported
            self._sides |= {tensor.name: (_origin(op.inputs[1]), bool(tensor.value_index)) for tensor in op.outputs}
        elif op.type != "Merge" and sides:
            if len(sides) > 1:
                raise _Unsupported
            self._sides |= dict.fromkeys((tensor.name for tensor in op.outputs), sides.pop())

    def _merged(self, op: tf.Operation) -> tf.Tensor:
        by_side = {self._sides.get(tensor.name): tensor for tensor in op.inputs}
        condition = (next(iter(by_side)) or ("", False))[0]
        if by_side.keys() != {(condition, True), (condition, False)} or not op.outputs[0].shape.is_fully_defined():
            raise _Unsupported
        sides = (self._block(by_side[condition, side]) for side in (True, False))
        return tf.compat.v1.where(self._block(op.graph.get_tensor_by_name(condition)), *sides)

    def _chosen(self, op: tf.Operation) -> list[tf.Tensor]:
        condition, *arguments = op.inputs
        is_plain = condition.dtype == tf.bool and condition.shape.rank == 0
        if not is_plain or not all(tensor.shape.is_fully_defined() for tensor in op.outputs):
            raise _Unsupported
        sides = []
        for name in ("then_branch", "else_branch"):
            graph = graph_copy.called_graph(op, op.get_attr(name).name, [tensor.shape for tensor in arguments])
            pairs = list(zip(graph.inputs, arguments, strict=True))
            values = {inner.name: self._values[outer.name] for inner, outer in pairs}
            varying = {inner.name for inner, outer in pairs if outer.name in self._varying}
            sides.append(_BlockRun(values, varying, self._rows).outputs(subgraph.cut(graph.outputs)))
        return [tf.compat.v1.where(self._block(condition), *pair) for pair in zip(*sides, strict=True)]


def _origin(condition: tf.Tensor) -> str:
    while condition.op.type == "Identity":
        condition = condition.op.inputs[0]
    return condition.name


def _constant(tensor: tf.Tensor) -> Any:
    if (value := tf.get_static_value(tensor)) is None:
        raise _Unsupported
    return value


def _slice(op: tf.Operation, images: tf.Tensor, starts: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
    """A start that is out of range fails here too."""
    for axis, (size, whole) in enumerate(zip(_constant(op.inputs[2]), op.inputs[0].shape.as_list(), strict=True)):
        if size < 1:
            raise _Unsupported
        if size < whole:
            places = starts[:, axis, tf.newaxis] + tf.range(size, dtype=starts.dtype)
            images = tf.gather(images, places, axis=axis + 1, batch_dims=1)
            continue
        with tf.control_dependencies([tf.gather([0], starts[:, axis])]):
            images = tf.identity(images)
    return images


def _contrast(op: tf.Operation, images: tf.Tensor, factors: tf.Tensor) -> tf.Tensor:
    if op.inputs[0].shape.rank != 3 or images.dtype != tf.float32:
        raise _Unsupported
    height, width, channels = op.inputs[0].shape.as_list()
    # With the few channels innermost, sums and broadcasts are many times slower.
    lines = tf.reshape(images, [-1, height, width * channels])
    means = tf.reduce_mean(tf.reshape(tf.reduce_mean(lines, 1), [-1, width, channels]), 1)
    means = tf.tile(means, [1, width])[:, tf.newaxis]
    return tf.reshape((lines - means) * tf.reshape(factors, [-1, 1, 1]) + means, [-1, height, width, channels])


def _reduction(op: tf.Operation, values: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
    axes = [1 + axis % op.inputs[0].shape.rank for axis in _constant(op.inputs[1]).ravel().tolist()]
    return _REDUCTIONS[op.type](values, axes, op.get_attr("keep_dims"))


def _elementwise(op: tf.Operation, values: tf.Tensor) -> tf.Tensor:
    return graph_copy.copy_op(op, [values]).outputs[0]


# From an op and blocks of all its inputs to a block of its result.
_CONVERTERS: dict[str, Callable[..., tf.Tensor]] = {
    "Slice": _slice,
    "AdjustContrastv2": _contrast,
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
}
