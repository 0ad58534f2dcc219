"""A user's `parse`, traced once as a function of flat, dense tensors."""

import collections
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import STRING_BYTES, element_bytes
from tfload.engine.error_handling import Block, bare_message
from tfload.engine.map import random_ops, subgraph, vectorize
from tfload.engine.options import Options
from tfload.errors import OptionError
from tfload.runtime import dataset_ops, graph_copy
from tfload.runtime.dataset_ops import MapFunction, ProfileName

# How much larger than its record a result of unknown size is taken to be, where it cannot be tried.
_GROWTH = 16


class RowFunction:
    """A concrete function of one row, whose flat results have to fit `specs`."""

    def __init__(self, concrete: Any, specs: Sequence[tf.TensorSpec] | None = None, optimizes: bool = True) -> None:
        """If it `optimizes`, TensorFlow does that again on each thread of each iterator, at some 17 ms."""
        self.concrete, self.graph, self._optimizes = concrete, subgraph.of_function(concrete), optimizes
        self.specs = tuple(specs or map(dataset_ops.spec_of, concrete.outputs))
        self._arguments = [tensor.name for tensor in graph_copy.arguments_of(concrete)]
        self._varying = vectorize.varying_ops(self.graph, self._arguments)

    @functools.cached_property
    def is_vectorizable(self) -> bool:
        is_static = all(tensor.shape.is_fully_defined() for tensor in self.concrete.outputs)
        if not is_static or any(map(graph_copy.called_names, self.graph.nodes)):
            return False
        return self._varying <= vectorize.supported_ops(self.graph, self._varying)

    @functools.cached_property
    def checked(self) -> Any:
        """The concrete function, but it also fails for a result of the wrong shape."""
        return graph_copy.with_shapes_checked(self.concrete, [spec.shape for spec in self.specs])

    def map_rows(self, rows: tf.data.Dataset) -> tf.data.Dataset:
        if not self._optimizes and self.graph.can_be_inline:
            return dataset_ops.apply(rows, self._copy)
        return MapFunction(self.checked, self.specs, ProfileName.EXAMPLE, self.graph.can_be_inline).map(rows)

    def _copy(self, *row: tf.Tensor) -> Block:
        return tuple(graph_copy.copy(self.concrete.graph, [*row, *map(tf.identity, self.concrete.captured_inputs)]))

    def on_block(self, *block: tf.Tensor) -> Block:
        captures = {name: tf.identity(tensor) for name, tensor in graph_copy.captures_of(self.concrete).items()}
        fixed = graph_copy.copy_ops([op for op in self.graph.ops if op not in self._varying], captures)
        results = vectorize.on_block(self.graph, self._varying, dict(zip(self._arguments, block, strict=True)), fixed)
        shapes = [spec.shape for spec in dataset_ops.block_specs(self.specs)]
        return dataset_ops.copied(*map(tf.ensure_shape, results, shapes))

    def fault(self, row: Sequence[Any]) -> str:
        """Say why a row fails, or nothing if it does not. It needs eager mode."""
        try:
            result = self.concrete(*row)
        except tf.errors.OpError as error:
            return bare_message(error)
        except (TypeError, ValueError, RuntimeError):  # It uses the tables or variables of a session.
            return ""
        for value, spec, declared in zip(result, self.specs, self.concrete.outputs, strict=True):
            if not declared.shape.is_compatible_with(value.shape):
                return f"parse declares the shape {declared.shape}, and gives {value.shape}"
            if not spec.shape.is_compatible_with(value.shape):
                return (
                    f"parse gives the shape {value.shape}, and {spec.shape} for other records. "
                    "A batch needs one shape, or pad=True"
                )
        return ""


class Parser:
    """`parse` as a RowFunction, with the structure of its results, and an estimate of their size."""

    def __init__(self, parse: Callable[..., Any], specs: Sequence[tf.TensorSpec], options: Options) -> None:
        self.element_spec: Any = None
        self._refusal: OptionError | None = None
        concrete = tf.function(lambda *row: dataset_ops.plain(self._flatten)(parse(*row))).get_concrete_function(*specs)
        if self._refusal:
            raise self._refusal
        # It then takes a key from `random_ops` as its last argument.
        self.takes_keys = random_ops.needs_keys(concrete, options)
        if self.takes_keys:
            concrete = random_ops.keyed(concrete, options)
        self.function = RowFunction(concrete)
        self.is_dense = all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(self.element_spec))

    @property
    def is_static(self) -> bool:
        return self.is_dense and all(spec.shape.is_fully_defined() for spec in self.function.specs)

    def _flatten(self, result: Any) -> list[tf.Tensor]:
        if isinstance(result, list):
            result = tuple(result)
        try:
            result = _as_tensors(result)
        except OptionError as refusal:  # AutoGraph would make another kind of error of it.
            self._refusal = refusal
            return []
        self.element_spec = tf.nest.map_structure(tf.type_spec_from_value, result)
        return tf.nest.flatten(result, expand_composites=True)

    def measure(self, samples: Iterable[Sequence[Any]], row_bytes: int, options: Options) -> int:
        """Estimate the bytes of the result for a row of `row_bytes`.

        Where that is not static, `parse` runs on the samples. Unless its results are padded or stay single, the
        samples also settle their shapes.
        """
        sizes, largest_sample = [], 1
        shapes: collections.Counter[Any] = collections.Counter()
        if not self.is_static and tf.executing_eagerly():
            for row in samples:
                if result := self._try(row):
                    sizes.append(_bytes_of(result))
                    largest_sample = max(largest_sample, _bytes_of([value.numpy() for value in row]))
                    shapes.update(self._dense_shapes(result))
        if shapes and options.step_size > 1 and not options.pad:
            self._require_usual_shapes(shapes, options)
        specs = self.function.specs
        static_bytes = element_bytes(specs, otherwise=0)
        if self.is_static:
            # Its strings are mostly parts of the record.
            strings = sum(spec.shape.num_elements() for spec in specs if spec.dtype == tf.string)
            return max(1, static_bytes + strings * STRING_BYTES + row_bytes * bool(strings), *sizes)
        if not sizes:
            return static_bytes + _GROWTH * row_bytes
        if self.function.graph.has({"ReadFile"}):
            # The samples have the largest file, whose size the row does not show.
            return max(1, *sizes)
        return max(1, *sizes, max(sizes) * row_bytes // largest_sample)

    def _try(self, row: Sequence[Any]) -> list[Any] | None:
        keys = [tf.constant(0, tf.int64)] * self.takes_keys
        try:
            return [value.numpy() for value in self.function.concrete(*row, *keys)]
        except tf.errors.OpError:
            return None

    def _dense_shapes(self, result: Sequence[Any]) -> list[tuple[tuple[int, ...] | None, ...]]:
        """The shapes of a flat result, with None for parts of sparse or ragged tensors. Nothing if they are wrong."""
        shapes: list[tuple[int, ...] | None] = list(map(np.shape, result))
        if not all(
            spec.shape.is_compatible_with(shape) for spec, shape in zip(self.function.specs, shapes, strict=True)
        ):
            return []
        is_dense = [
            isinstance(spec, tf.TensorSpec)
            for spec in tf.nest.flatten(self.element_spec)
            for _ in tf.nest.flatten(spec, expand_composites=True)
        ]
        return [tuple(shape if dense else None for shape, dense in zip(shapes, is_dense, strict=True))]

    def _require_usual_shapes(self, shapes: collections.Counter[Any], options: Options) -> None:
        (usual, count), *others = shapes.most_common(2)
        if options.skips_errors and 2 * count <= shapes.total():
            raise OptionError(
                f"parse gives results of different shapes, such as {usual} and {others[0][0]}, and none is the "
                'usual one that on_error="skip" could keep. Give them one shape in parse, or pass pad=True.'
            )
        specs = list(self.function.specs)
        for place, shape in enumerate(usual):
            if shape is not None:
                specs[place] = tf.TensorSpec(shape, specs[place].dtype)
        self.function = RowFunction(self.function.concrete, specs)


def _bytes_of(values: Sequence[Any]) -> int:
    total = 0
    for value in values:
        array = np.asarray(value, getattr(value, "dtype", object))
        total += array.nbytes
        if array.dtype == object:
            total += sum(len(text) + STRING_BYTES for text in array.flat)
    return total


def _as_tensors(result: Any, place: str = "") -> Any:
    if isinstance(result, Mapping) and result:
        return {key: _as_tensors(part, f"{place}[{key!r}]") for key, part in result.items()}
    if isinstance(result, tuple) and result:
        parts = [_as_tensors(part, f"{place}[{number}]") for number, part in enumerate(result)]
        if hasattr(result, "_fields"):
            return type(result)(*parts)
        return tuple(parts)
    if isinstance(result, tf.SparseTensor | tf.RaggedTensor):
        return result
    at = place and f" at {place}"
    if result is None:
        raise OptionError(f"parse returned None{at}. Return the example: tensors, alone or in tuples and dicts.")
    if isinstance(result, tf.data.Dataset | tf.TensorArray | tf.experimental.ExtensionType):
        raise OptionError(f"parse returned a {type(result).__name__}{at}. Return tensors.")
    return tf.convert_to_tensor(result)
