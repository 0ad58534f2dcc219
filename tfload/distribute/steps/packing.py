"""Run many steps in one call. Their batches travel joined, in one vector for each tensor, and so do their results."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.runtime import tf_internals

Arrays = list[np.ndarray[Any, Any]]
# From a step's number, to whether it has a batch and a function that gives the batch's tensors.
BatchSource = Callable[[tf.Tensor], tuple[Any, Callable[[], Sequence[tf.Tensor]]]]
_TEXT_BYTES = 64


def tensors(value: Any) -> list[Any]:
    """The dense tensors of a batch, or their specs."""
    return [part for part in tf.nest.flatten(value, expand_composites=True) if part is not None]


def unflatten(spec: Any, flat: Sequence[Any]) -> Any:
    """The inverse of `tensors`."""
    parts = iter(flat)
    leaves = [None if leaf is None else next(parts) for leaf in tf.nest.flatten(spec, expand_composites=True)]
    return tf.nest.pack_sequence_as(spec, leaves, expand_composites=True)


def as_tensors(batch: Any) -> Any:
    """Convert a batch's arrays to tensors, and the empty Optional of Keras's pipelines to the None it stands for."""

    def clean(part: Any) -> Any:
        if part is None or isinstance(part, tf.experimental.Optional | tf.OptionalSpec):
            return None
        return part if tf.is_tensor(part) or isinstance(part, tf.TypeSpec) else tf.convert_to_tensor(part)

    return tf.nest.map_structure(clean, batch)


def spec_of(batch: Any) -> Any:
    return tf.nest.map_structure(lambda part: None if part is None else tf.type_spec_from_value(part), batch)


def array(tensor: tf.Tensor) -> Any:
    """A NumPy view of an eager tensor, without a copy."""
    return np.asarray(tensor, object if tensor.dtype is tf.string else None)


def arrays(batch: Any) -> Arrays:
    return list(map(array, tensors(batch)))


def byte_size(flat: Arrays) -> int:
    size = 0
    for part in flat:
        if part.dtype == object:
            size += sum(map(len, part.flat)) + _TEXT_BYTES * part.size
        else:
            size += part.nbytes
    return size


def pack(batches: Sequence[Arrays]) -> Arrays:
    """Join batches. Each tensor becomes two arrays: the values of all batches, and a row for each one's shape."""
    packed = []
    for column in zip(*batches, strict=True):
        packed += [np.concatenate([part.ravel() for part in column]), np.array([part.shape for part in column], "i8")]
    return packed


def packed_specs(spec: Any) -> list[tf.TensorSpec]:
    specs = []
    for leaf in tensors(spec):
        specs += [tf.TensorSpec([None], leaf.dtype), tf.TensorSpec([None, leaf.shape.rank], tf.int64)]
    return specs


def unpack(count: int, packed: Arrays) -> list[Arrays]:
    """The inverse of `pack`."""
    batches: list[Arrays] = [[] for _ in range(count)]
    for values, shapes in zip(packed[::2], packed[1::2], strict=True):
        start = 0
        for batch, shape in zip(batches, shapes.tolist(), strict=False):
            stop = start + math.prod(shape)
            batch.append(values[start:stop].reshape(shape))
            start = stop
    return batches


def unpack_in_graph(packed: Sequence[tf.Tensor]) -> tuple[tf.Tensor, BatchSource]:
    """`unpack` for tensors. Returns the number of batches, and a source of them for `run_steps`."""
    columns = []
    for values, shapes in zip(packed[::2], packed[1::2], strict=True):
        lengths = tf.reduce_prod(shapes, 1)
        columns.append((values, shapes, tf.cumsum(lengths, exclusive=True), lengths))

    def batch(step: tf.Tensor) -> list[tf.Tensor]:
        return [
            tf.reshape(tf.slice(values, [starts[step]], [lengths[step]]), shapes[step])
            for values, shapes, starts, lengths in columns
        ]

    return tf.shape(packed[1])[0], lambda step: (True, lambda: batch(step))


def trace_step(step: Callable[[Any], Any], spec: Any, jit_compile: bool = False) -> tuple[Any, Any]:
    """`step` as a concrete function of flat tensors, and the spec of its result."""
    results = []

    def flat(*parts: tf.Tensor) -> list[tf.Tensor]:
        result = as_tensors(step(unflatten(spec, parts)))
        results.append(spec_of(result))
        return tensors(result)

    function = tf.function(tf.autograph.experimental.do_not_convert(flat), jit_compile=jit_compile or None)
    return function.get_concrete_function(*tensors(spec)), results[-1]


def run_steps(step: Any, count: tf.Tensor, source: BatchSource) -> list[tf.Tensor]:
    """Run the function from `trace_step` up to `count` times. Returns how often it ran, then its packed results."""
    specs, outputs = step.structured_input_signature[0], step.structured_outputs

    def run(number: tf.Tensor, batch: Sequence[tf.Tensor], stores: list[Any]) -> list[Any]:
        results = step(*(tf.ensure_shape(part, spec.shape) for part, spec in zip(batch, specs, strict=True)))
        rows = []
        for result in results:
            rows += [tf.reshape(result, [-1]), tf.shape(result, tf.int64)[tf.newaxis]]
        return [store.write(number, row) for store, row in zip(stores, rows, strict=True)]

    def body(number: tf.Tensor, _: tf.Tensor, stores: list[Any]) -> Any:
        has_batch, batch = source(number)
        if has_batch is True:
            return number + 1, has_batch, run(number, batch(), stores)
        stores = tf.cond(has_batch, lambda: run(number, batch(), stores), lambda: stores)
        return number + tf.cast(has_batch, tf.int32), has_batch, stores

    dtypes = [dtype for output in outputs for dtype in (output.dtype, tf.int64)]
    empty = [tf.TensorArray(dtype, 0, dynamic_size=True, infer_shape=False) for dtype in dtypes]

    def goes_on(number: tf.Tensor, has_batch: tf.Tensor, _: list[Any]) -> tf.Tensor:
        return has_batch & (number < count)

    done, _, stores = tf.while_loop(goes_on, body, (0, True, empty), parallel_iterations=1)

    def joined(store: Any) -> tf.Tensor:
        return tf.cond(done > 0, store.concat, lambda: tf.zeros([0], store.dtype))

    return [done, *map(joined, stores)]


class StepResult(list[Any]):
    """A step's flat arrays, and how they nest. `overrides` replace those of its logs that have the same names."""

    def __init__(self, spec: Any, flat: Arrays, overrides: dict[str, Any] | None = None) -> None:
        super().__init__(flat)
        self._spec, self._overrides = spec, overrides

    def logs(self) -> Any:
        values = [part if part.ndim else part.item() for part in self]
        if isinstance(self._spec, dict) and all(type(spec) is tf.TensorSpec for spec in self._spec.values()):
            by_name = dict(zip(sorted(self._spec), values, strict=True))
            logs = {name: by_name[name] for name in self._spec}
        else:
            logs = unflatten(self._spec, values)
        if not self._overrides:
            return logs
        return {name: self._overrides.get(name, value) for name, value in logs.items()}

    def outputs(self) -> Any:
        parts = zip(self, tensors(self._spec), strict=True)
        return unflatten(self._spec, [tf.constant(part, spec.dtype) for part, spec in parts])


class TraceCache:
    """What has been traced for the shapes seen so far. As in Keras, a size stays fixed until it is seen to vary."""

    def __init__(self, trace: Callable[[Any], Any]) -> None:
        self._trace = trace
        self._traces: list[tuple[Any, Any]] = []

    def steps(self, batches: Any) -> Iterator[tuple[Any, Arrays]]:
        """For each batch, its trace and its arrays."""
        flat = tf_internals.flat_elements(batches)
        if flat is None:
            yield from ((self._find(spec_of(batch)), arrays(batch)) for batch in map(as_tensors, batches))
            return
        # Nesting a batch would take longer than a small model's step.
        last_shapes = trace = None
        for parts in flat:
            batch_arrays = list(map(array, parts))
            if (shapes := [part.shape for part in batch_arrays]) != last_shapes:
                last_shapes, trace = shapes, self._find(spec_of(unflatten(batches.element_spec, parts)))
            yield trace, batch_arrays

    def _find(self, wanted: Any) -> Any:
        widest = wanted
        for spec, trace in self._traces:
            common = _common(spec, wanted)
            if common == spec:
                return trace
            if common is not None:
                widest = common
        self._traces.append((widest, self._trace(widest)))
        return self._traces[-1][1]


def _common(first: Any, second: Any) -> Any:
    """The narrowest spec that fits both, or None if they differ in structure, dtype or rank."""

    def common(left: Any, right: Any) -> Any:
        if left is None and right is None:
            return None
        spec = left.most_specific_common_supertype([right])
        if spec.shape.rank is None:
            raise ValueError
        return spec

    try:
        return tf.nest.map_structure(common, first, second)
    except (AttributeError, TypeError, ValueError):
        return None
