"""Python code inside a pipeline, for what TensorFlow's ops cannot read."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import Error
from tfload.runtime import dataset_ops, shutdown


@contextlib.contextmanager
def naming_errors() -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise RuntimeError(f"tfload.{type(error).__name__}: {error}") from None


def call(
    function: Callable[..., Any], arguments: Sequence[tf.Tensor], *specs: tf.TensorSpec, rarely: bool = False
) -> tuple[tf.Tensor, ...]:
    """`function` gets NumPy values, and returns one for each spec. One that runs `rarely` is not running at exit."""
    if not rarely:
        shutdown.protect_exit()
    results = tf.numpy_function(naming_errors()(function), arguments, [spec.dtype for spec in specs])
    return tuple(
        tf.ensure_shape(result, spec.shape) for result, spec in zip(tf.nest.flatten(results), specs, strict=True)
    )


def stream(
    start: Callable[..., Generator[Any, None, None]], arguments: Sequence[tf.Tensor], *specs: tf.TensorSpec
) -> tf.data.Dataset:
    """The tuples that `start(*arguments)` yields, with the arguments as Python's numbers or bytes."""
    running: dict[int, Generator[Any, None, None]] = {}
    numbers, handle = itertools.count(), tf.TensorSpec([], tf.int64)

    def begin(*values: Any) -> Any:
        running[number := next(numbers)] = start(*(np.asarray(value, object).item() for value in values))
        return np.int64(number)

    def end(number: Any) -> Any:
        running.pop(int(number)).close()
        return np.int64(0)

    def read(number: tf.Tensor) -> tf.data.Dataset:
        def fetch(same: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return call(lambda one: next(running[int(one)]), [same], *specs)

        return dataset_ops.until_end(tf.data.Dataset.from_tensors(number).repeat(), fetch)

    opened = dataset_ops.bracketed(
        lambda: call(begin, arguments, handle)[0], lambda number: call(end, [number], handle)[0]
    )
    return dataset_ops.flat_map(opened, read)
