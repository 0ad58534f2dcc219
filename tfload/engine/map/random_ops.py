"""Random ops in `parse` and `transform`: other draws in each epoch, and the same ones in each run with a seed.

tf.data starts a seeded op afresh for each iterator, and its threads draw in no fixed order. So the user's function
is copied with stateless ops in place of those. Each element brings a key, made of the seed, the epoch and its place.
"""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.dataset import epochs
from tfload.engine.options import Options
from tfload.runtime import dataset_ops, graph_copy, tf_internals

KEY = tf.TensorSpec([], tf.int64)
# The state of Keras's SeedGenerator, and of tf.random.Generator.
_GENERATORS = ("seed_generator_state", "StateVar")
_ODD_NUMBER = 0x5851F42D


def _shuffle(op: tf.Operation, seed: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    if value.shape.rank == 0:
        return value
    return tf.random.experimental.stateless_shuffle(value, seed)


def _gamma(op: tf.Operation, seed: tf.Tensor, shape: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    whole = tf.concat([shape, tf.shape(alpha, shape.dtype)], 0)
    return tf.random.stateless_gamma(whole, seed, alpha, dtype=alpha.dtype)


def _poisson(op: tf.Operation, seed: tf.Tensor, shape: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
    whole = tf.concat([shape, tf.shape(rate, shape.dtype)], 0)
    return tf.random.stateless_poisson(whole, seed, rate, op.outputs[0].dtype)


def _box(op: tf.Operation, seed: tf.Tensor, size: tf.Tensor, boxes: tf.Tensor, covered: tf.Tensor) -> Any:
    names = ("aspect_ratio_range", "area_range", "max_attempts", "use_image_if_no_bounding_boxes")
    settings = {name: op.get_attr(name) for name in names}
    return tf.raw_ops.StatelessSampleDistortedBoundingBox(
        image_size=size, bounding_boxes=boxes, min_object_covered=covered, seed=seed, **settings
    )


def _of_shape(stateless: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return lambda op, seed, shape: stateless(shape=shape, seed=seed, dtype=op.outputs[0].dtype)


# From the stateful op, a seed and the op's inputs, to its outputs.
_STATELESS: dict[str, Callable[..., Any]] = {
    "RandomUniform": _of_shape(tf.raw_ops.StatelessRandomUniform),
    "RandomStandardNormal": _of_shape(tf.raw_ops.StatelessRandomNormal),
    "TruncatedNormal": _of_shape(tf.raw_ops.StatelessTruncatedNormal),
    "RandomUniformInt": lambda op, seed, shape, least, stop: tf.raw_ops.StatelessRandomUniformInt(
        shape=shape, seed=seed, minval=least, maxval=stop
    ),
    "Multinomial": lambda op, seed, logits, count: tf.random.stateless_categorical(
        logits, count, seed, op.outputs[0].dtype
    ),
    "RandomShuffle": _shuffle,
    "RandomGamma": _gamma,
    "RandomPoissonV2": _poisson,
    "SampleDistortedBoundingBoxV2": _box,
}


def needs_keys(function: Any, options: Options) -> bool:
    """Whether a concrete function draws with a seed of any kind. With none, TensorFlow's own draws are right."""
    if any(map(is_generator, function.graph.variables)):
        return True
    draws = [node for node in graph_copy.nodes_of(function.graph.get_operations()) if _draws(node)]
    return any(options.epochs.seeds is not None or any(_seeds(node)) for node in draws)


def is_random(function: Any) -> bool:
    nodes = graph_copy.nodes_of(function.graph.get_operations())
    return any(map(is_generator, function.graph.variables)) or any(map(_draws, nodes))


def first_key(options: Options, stage: str) -> tf.data.Dataset:
    """One element: the key of an iterator's first element. Those that follow count on from it."""
    if options.unrepeatable:
        return epochs.random_key()
    seeds = _hashed(np.int64, options.seed, options.shard, options.worker_slice, stage).tolist()
    key = epochs.seeded_key(seeds, options.epochs.number(stage, options.first_epoch))
    # It has 32 bits, and so leaves the others to count the elements.
    return dataset_ops.apply(key, lambda number: tf.bitwise.left_shift(number, 32))


def keys(options: Options, stage: str, skipped: int) -> tf.data.Dataset:
    """One key for each element of an iterator, which starts after `skipped` of them."""
    counts = tf.data.Dataset.range(min(skipped, 2**62), 2**63 - 1)
    endless = dataset_ops.flat_map(
        first_key(options, stage), lambda first: dataset_ops.apply(counts, lambda count: first + count)
    )
    # Whatever is zipped with them then keeps its length.
    return endless.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))


def with_keys(blocks: tf.data.Dataset, options: Options, skipped: int) -> tf.data.Dataset:
    """Add a column with the key of each row for `parse`. The first row comes after `skipped` others."""

    def add_keys(key: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        rows = tf.size(block[0], tf.int64)
        return key + rows, (*block, key + tf.range(rows))

    first = first_key(options, epochs.PARSE)
    return dataset_ops.flat_map(first, lambda key: dataset_ops.scan(blocks, key + skipped, add_keys))


def keyed(function: Any, options: Options) -> Any:
    """A concrete function of flat tensors that takes one more, the key, on which all its draws depend."""
    generators = {id(variable.handle): variable for variable in function.graph.variables if is_generator(variable)}
    used = (id(tensor) for tensor in function.captured_inputs)
    options.epochs.generators |= {key: generators[key] for key in used if key in generators}

    def with_key(*arguments: tf.Tensor) -> list[tf.Tensor]:
        *inputs, key = arguments
        for tensor in function.captured_inputs:
            if id(tensor) in generators:
                # A state of its own for each element, as threads that share one repeat each other's draws.
                tensor = _own_state(generators[id(tensor)], key)
            inputs.append(tf.identity(tensor))
        # The global seed counts too, since TensorFlow does not give it to every op.
        seeds = options.epochs.seeds if options.seed is None else options.seed
        unseeded = None
        if seeds is not None:
            unseeded = zip(itertools.repeat(seeds), itertools.count())
        return _Rewriter(unseeded).copy(function.graph, inputs, tf.bitcast(key, tf.int32))

    return graph_copy.trace_copy(
        function, with_key, [*map(dataset_ops.spec_of, graph_copy.arguments_of(function)), KEY]
    )


def _own_state(variable: tf.Variable, key: tf.Tensor) -> tf.Tensor:
    steps = tf.random.stateless_uniform(variable.shape, tf.bitcast(key, tf.int32), 0, 2**30, tf.int64)
    return tf_internals.new_variable(tf.cast(tf.cast(variable, tf.int64) + steps, variable.dtype))


class _Rewriter:
    def __init__(self, unseeded: Iterator[object] | None) -> None:
        """`unseeded` names the ops that have no seed of their own. Without it they stay as they are."""
        self._unseeded = unseeded

    def copy(self, graph: Any, inputs: Sequence[tf.Tensor], key: tf.Tensor) -> list[tf.Tensor]:
        return graph_copy.copy(graph, inputs, lambda op, values: self._replaced(op, values, key))

    def _replaced(self, op: tf.Operation, values: Sequence[tf.Tensor], key: tf.Tensor) -> Any:
        if graph_copy.is_control_flow(op) and any(map(_draws, graph_copy.nodes_of([op]))):
            # Each turn of a loop has a key of its own, which no turn of a loop around it has.
            if op.type in graph_copy.LOOPS:
                key = tf.bitwise.bitwise_xor(key, _hashed(np.int32, "loop"))
            return graph_copy.with_argument(op, values, key, self.copy, lambda key: key * _ODD_NUMBER + 1)
        if not _draws(op.node_def):
            return None
        identity: object = _seeds(op.node_def)
        if identity == (0, 0):
            if self._unseeded is None:
                return None
            identity = next(self._unseeded)
        if op.type not in _STATELESS:
            # It has no stateless form, as with the candidate samplers. So its draws are new, but never repeated.
            return graph_copy.copy_op(op, values, without=("seed", "seed2"))
        # Ops that share a seed draw alike, which keeps an image and its mask paired.
        return _STATELESS[op.type](op, tf.bitwise.bitwise_xor(key, _hashed(np.int32, identity)), *values)


def _draws(node: Any) -> bool:
    return "seed2" in node.attr


def _seeds(node: Any) -> tuple[int, int]:
    return node.attr["seed"].i, node.attr["seed2"].i


def is_generator(variable: tf.Variable) -> bool:
    return any(name in variable.name for name in _GENERATORS)


def _hashed(dtype: type[np.integer[Any]], *values: object) -> Any:
    """Two numbers that are the same in every process."""
    return np.frombuffer(hashlib.sha256(repr(values).encode()).digest(), dtype, 2)
