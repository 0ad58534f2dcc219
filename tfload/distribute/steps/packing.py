"""Many steps in one call. Their batches travel joined, a vector for each tensor, and so do their results."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.runtime import tf_internals

Arrays = list[np.ndarray[Any, Any]]
# From a step's number, to whether it has a batch and a function that gives the batch's tensors.
Source = Callable[[tf.Tensor], tuple[Any, Callable[[], Sequence[tf.Tensor]]]]
_TEXT_BYTES = 64


def tensors(value: Any) -> list[Any]:
    """The dense tensors of a batch, or their specs."""
    return [part for part in tf.nest.flatten(value, expand_composites=True) if part is not None]


def rebuilt(spec: Any, flat: Sequence[Any]) -> Any:
    """The inverse of `tensors`."""
    parts = iter(flat)
    places = tf.nest.flatten(spec, expand_composites=True)
    return tf.nest.pack_sequence_as(spec, [None if one is None else next(parts) for one in places], True)


def cleaned(batch: Any) -> Any:
    """With tensors for arrays, and None for the empty Optional that stands for it in Keras's pipelines."""

    def clean(part: Any) -> Any:
        if part is None or isinstance(part, tf.experimental.Optional | tf.OptionalSpec):
            return None
        return part if tf.is_tensor(part) or isinstance(part, tf.TypeSpec) else tf.convert_to_tensor(part)

    return tf.nest.map_structure(clean, batch)


def spec_of(batch: Any) -> Any:
    return tf.nest.map_structure(lambda part: None if part is None else tf.type_spec_from_value(part), batch)


def array(tensor: tf.Tensor) -> Any:
    """Without a copy."""
    return np.asarray(tensor, object if tensor.dtype is tf.string else None)


def arrays(batch: Any) -> Arrays:
    return list(map(array, tensors(batch)))


def size(flat: Arrays) -> int:
    return sum(
        sum(map(len, part.flat)) + _TEXT_BYTES * part.size if part.dtype == object else part.nbytes for part in flat
    )


def pack(batches: Sequence[Arrays]) -> Arrays:
    """For each tensor, all values and then a row for each shape."""
    packed = []
    for column in zip(*batches, strict=True):
        packed += [np.concatenate([part.ravel() for part in column]), np.array([part.shape for part in column], "i8")]
    return packed


def packed_specs(spec: Any) -> list[tf.TensorSpec]:
    pairs = (
        (tf.TensorSpec([None], one.dtype), tf.TensorSpec([None, one.shape.rank], tf.int64)) for one in tensors(spec)
    )
    return list(itertools.chain(*pairs))


def unpack(count: int, packed: Arrays) -> list[Arrays]:
    """The inverse of `pack`."""
    batches: list[Arrays] = [[] for _ in range(count)]
    for values, shapes in zip(packed[::2], packed[1::2], strict=True):
        start = 0
        for batch, shape in zip(batches, shapes.tolist(), strict=False):
            batch.append(values[start : (start := start + math.prod(shape))].reshape(shape))
    return batches


def unpacking(packed: Sequence[tf.Tensor]) -> tuple[tf.Tensor, Source]:
    """How many batches there are, and their source."""
    sizes = [tf.reduce_prod(shapes, 1) for shapes in packed[1::2]]
    columns = list(
        zip(packed[::2], packed[1::2], (tf.cumsum(one, exclusive=True) for one in sizes), sizes, strict=True)
    )

    def batch(step: tf.Tensor) -> list[tf.Tensor]:
        return [
            tf.reshape(tf.slice(values, [starts[step]], [lengths[step]]), shapes[step])
            for values, shapes, starts, lengths in columns
        ]

    return tf.shape(packed[1])[0], lambda step: (True, lambda: batch(step))


def traced(step: Callable[[Any], Any], spec: Any, jit_compile: bool = False) -> tuple[Any, Any]:
    """`step` as a concrete function of flat tensors, and the spec of its result."""
    results = []

    def flat(*given: tf.Tensor) -> list[tf.Tensor]:
        result = cleaned(step(rebuilt(spec, given)))
        results.append(spec_of(result))
        return tensors(result)

    function = tf.function(tf.autograph.experimental.do_not_convert(flat), jit_compile=jit_compile or None)
    return function.get_concrete_function(*tensors(spec)), results[-1]


def loop(step: Any, count: tf.Tensor, source: Source) -> list[tf.Tensor]:
    """Run a `traced` step up to `count` times. Gives how often it ran, and then its packed results."""
    specs, outputs = step.structured_input_signature[0], step.structured_outputs

    def run(number: tf.Tensor, batch: Sequence[tf.Tensor], stores: list[Any]) -> list[Any]:
        results = step(*(tf.ensure_shape(part, spec.shape) for part, spec in zip(batch, specs, strict=True)))
        rows = itertools.chain(*((tf.reshape(one, [-1]), tf.shape(one, tf.int64)[tf.newaxis]) for one in results))
        return [store.write(number, row) for store, row in zip(stores, rows, strict=True)]

    def body(number: tf.Tensor, _: tf.Tensor, stores: list[Any]) -> Any:
        found, batch = source(number)
        if found is True:
            return number + 1, found, run(number, batch(), stores)
        stores = tf.cond(found, lambda: run(number, batch(), stores), lambda: stores)
        return number + tf.cast(found, tf.int32), found, stores

    kinds = itertools.chain(*((one.dtype, tf.int64) for one in outputs))
    empty = [tf.TensorArray(kind, 0, dynamic_size=True, infer_shape=False) for kind in kinds]
    done, _, stores = tf.while_loop(lambda number, found, _: found & (number < count), body, (0, True, empty), None, 1)

    def joined(store: Any) -> tf.Tensor:
        return tf.cond(done > 0, store.concat, lambda: tf.zeros([0], store.dtype))

    return [done, *map(joined, stores)]


class StepResult(list[Any]):
    """A step's flat arrays, and how they nest. `better` replaces those of its logs that have the same names."""

    def __init__(self, spec: Any, flat: Arrays, better: dict[str, Any] | None = None) -> None:
        super().__init__(flat)
        self._spec, self._better = spec, better

    def logs(self) -> Any:
        values = [part if part.ndim else part.item() for part in self]
        if isinstance(self._spec, dict) and all(type(one) is tf.TensorSpec for one in self._spec.values()):
            by_name = dict(zip(sorted(self._spec), values, strict=True))
            logs = {name: by_name[name] for name in self._spec}
        else:
            logs = rebuilt(self._spec, values)
        return {name: self._better.get(name, value) for name, value in logs.items()} if self._better else logs

    def outputs(self) -> Any:
        parts = zip(self, tensors(self._spec), strict=True)
        return rebuilt(self._spec, [tf.constant(part, spec.dtype) for part, spec in parts])


class TraceCache:
    """What has been traced for the shapes seen so far. As in Keras, a size stays fixed until it is seen to vary."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make
        self._made: list[tuple[Any, Any]] = []

    def cargo(self, batches: Any) -> Iterator[tuple[Any, Arrays]]:
        """For each batch, its trace and its arrays."""
        flat = tf_internals.flat_elements(batches)
        if flat is None:
            yield from ((self._find(spec_of(batch)), arrays(batch)) for batch in map(cleaned, batches))
            return
        # Nesting a batch would take longer than a small model's step.
        last = made = None
        for parts in flat:
            found = list(map(array, parts))
            if (shapes := [part.shape for part in found]) != last:
                last, made = shapes, self._find(spec_of(rebuilt(batches.element_spec, parts)))
            yield made, found

    def _find(self, wanted: Any) -> Any:
        widest = wanted
        for spec, made in self._made:
            common = _common(spec, wanted)
            if common == spec:
                return made
            widest = widest if common is None else common
        self._made.append((widest, self._make(widest)))
        return self._made[-1][1]


def _common(first: Any, second: Any) -> Any:
    def common(one: Any, other: Any) -> Any:
        if one is None and other is None:
            return None
        spec = one.most_specific_common_supertype([other])
        if spec.shape.rank is None:
            raise ValueError
        return spec

    try:
        return tf.nest.map_structure(common, first, second)
    except (AttributeError, TypeError, ValueError):
        return None
