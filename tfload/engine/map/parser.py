"""A user's `parse`, traced once as a function of flat, dense tensors."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import element_bytes
from tfload.engine.map import random_ops, vectorize
from tfload.engine.options import Options
from tfload.errors import OptionError
from tfload.runtime import dataset_ops, graph_copy, tf_internals

_plain = tf.autograph.experimental.do_not_convert
Shapes = tuple[tuple[int, ...] | None, ...]


class Parser:
    def __init__(self, parse: Callable[..., Any], specs: Sequence[tf.TensorSpec]) -> None:
        self.element_spec: Any = None
        self._refusal: OptionError | None = None

        def traced(*tensors: tf.Tensor) -> list[tf.Tensor]:
            return _plain(self._flattened)(parse(*tensors))

        self._function = tf.function(traced).get_concrete_function(*specs)
        if self._refusal:
            raise self._refusal
        self.specs = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in self._function.outputs)
        ops = self._function.graph.get_operations()
        self.calls_python = any(op.type in tf_internals.PYTHON_OPS for op in ops)
        made = [tf.TensorSpec(tensor.shape, tensor.dtype) for op in ops if op.type != "Const" for tensor in op.outputs]
        self.largest_bytes = max(element_bytes(spec, otherwise=0) for spec in made)
        self._is_inline = not any(map(vectorize.calls_function, ops)) and self.largest_bytes <= dataset_ops.SPREAD_BYTES
        self.is_dense = all(isinstance(spec, tf.TensorSpec) for spec in tf.nest.flatten(self.element_spec))
        self.on_block = vectorize.function(self._function) if self.is_static else None
        self.takes_keys = False
        # The same, but that it also fails for a result of the wrong shape.
        self._checked: Any = None

    @property
    def is_static(self) -> bool:
        return self.is_dense and all(spec.shape.is_fully_defined() for spec in self.specs)

    def take_keys_if_it_draws(self, options: Options) -> None:
        """After that, it takes a key from `draws` as its last argument."""
        if random_ops.needs_keys(self._function, options):
            self._function, self.takes_keys, self.on_block = random_ops.keyed(self._function, options), True, None

    def has_declared_shapes(self, result: Sequence[Any]) -> bool:
        return all(
            spec.shape.is_compatible_with(np.shape(value)) for spec, value in zip(self.specs, result, strict=True)
        )

    def dense_shapes(self, result: Sequence[Any]) -> Shapes:
        """Those of a flat result, with None for the parts of a sparse or ragged tensor."""
        is_dense = [
            isinstance(spec, tf.TensorSpec)
            for spec in tf.nest.flatten(self.element_spec)
            for _ in tf.nest.flatten(spec, expand_composites=True)
        ]
        return tuple(np.shape(value) if dense else None for value, dense in zip(result, is_dense, strict=True))

    def require_shapes(self, shapes: Shapes) -> None:
        """An example whose result has other shapes than these fails."""
        self.specs = tuple(
            spec if shape is None else tf.TensorSpec(shape, spec.dtype)
            for spec, shape in zip(self.specs, shapes, strict=True)
        )

    def each(self, examples: tf.data.Dataset) -> tf.data.Dataset:
        if self._checked is None:
            self._checked = graph_copy.with_shapes_checked(self._function, [spec.shape for spec in self.specs])
        return dataset_ops.UserFunction.traced(self._checked, self._is_inline).map(examples)

    def _flattened(self, result: Any) -> list[tf.Tensor]:
        try:
            result = _as_tensors(tuple(result) if isinstance(result, list) else result)
        except OptionError as refusal:  # AutoGraph would make another kind of error of it.
            self._refusal = refusal
            return []
        self.element_spec = tf.nest.map_structure(tf.type_spec_from_value, result)
        return tf.nest.flatten(result, expand_composites=True)

    def packed(self, flat: tf.data.Dataset) -> tf.data.Dataset:
        """Flat results, or blocks of dense ones, nested as `parse` returned them."""
        if self.is_dense:
            return dataset_ops.restructured(flat, tf.nest.pack_sequence_as(self.element_spec, flat.element_spec))
        return flat.map(_plain(lambda *parts: tf.nest.pack_sequence_as(self.element_spec, parts, True)))

    def fault(self, example: Sequence[Any]) -> str:
        """Why an example fails, or nothing if it does not. It needs eager mode."""
        try:
            result = self._function(*example)
        except tf.errors.OpError as error:
            return essence(error)
        except (TypeError, ValueError, RuntimeError):  # It uses the tables or variables of a session.
            return ""
        for value, spec, declared in zip(result, self.specs, self._function.outputs, strict=True):
            if not declared.shape.is_compatible_with(value.shape):
                return f"parse declares the shape {declared.shape}, and gives {value.shape}"
            if not spec.shape.is_compatible_with(value.shape):
                return (
                    f"parse gives the shape {value.shape}, and {spec.shape} for other records. "
                    "A batch needs one shape, or pad=True"
                )
        return ""

    def result(self, example: Sequence[Any]) -> list[Any] | None:
        """The flat result for an example as NumPy values, if that can be had."""
        keys = [np.int64(0)] if self.takes_keys else []
        try:
            return [value.numpy() for value in self._function(*map(tf.constant, [*example, *keys]))]
        except (tf.errors.OpError, AttributeError):
            return None


def result_bytes(values: Sequence[Any]) -> int:
    texts = [
        text
        for value in values
        for text in ([value] if isinstance(value, bytes) else value.flat if value.dtype == object else ())
    ]
    return sum(getattr(value, "nbytes", 0) for value in values) + sum(len(text) + 32 for text in texts)


def _as_tensors(result: Any, place: str = "") -> Any:
    if isinstance(result, Mapping) and result:
        return {key: _as_tensors(part, f"{place}[{key!r}]") for key, part in result.items()}
    if isinstance(result, tuple) and result:
        parts = [_as_tensors(part, f"{place}[{number}]") for number, part in enumerate(result)]
        return type(result)(*parts) if hasattr(result, "_fields") else tuple(parts)
    if isinstance(result, tf.SparseTensor | tf.RaggedTensor):
        return result
    if result is None:
        raise OptionError(
            f"parse returned None{place and f' at {place}'}. Return the example: tensors, alone or in tuples and dicts."
        )
    if isinstance(result, tf.data.Dataset | tf.TensorArray | tf.experimental.ExtensionType):
        raise OptionError(f"parse returned a {type(result).__name__}{place and f' at {place}'}. Return tensors.")
    return tf.convert_to_tensor(result)


def essence(error: tf.errors.OpError) -> str:
    """The message without the stack traces that TensorFlow puts around it."""
    lines = error.message.partition("Original stack trace")[0].splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith(("Node: ", "    File ", "  File "))]
    text = " ".join(line.strip() for line in lines[max(frames, default=-1) + 1 :] if line.strip())
    return re.sub(r" ?(\[\[\{\{node .*|\[Op:__inference.*)", "", text)
