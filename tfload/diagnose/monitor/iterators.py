"""An iterator that times another. Keras takes its batches in Python or in a tf.function, depending on its version."""

from time import perf_counter
from typing import Any

import tensorflow as tf

from tfload.diagnose.monitor.clock import Clock, examples_in
from tfload.runtime import tf_internals
from tfload.runtime.iterator_wrapper import IteratorWrapper


class TimedIterator(IteratorWrapper):
    def __init__(self, inner: Any, clock: Clock) -> None:
        super().__init__(inner, clock)
        self._clock = clock
        self._is_eager = tf.executing_eagerly()

    def __next__(self) -> Any:
        return self._take(self.inner.__next__)

    def get_next(self) -> Any:
        return self._take(self.inner.get_next)

    def get_next_as_optional(self) -> Any:
        if self._is_eager:
            start = perf_counter()
            optional = self.inner.get_next_as_optional()
            self._clock.wait += perf_counter() - start
            return _CountedOptional(optional, self._clock)
        start = _now()
        with tf.control_dependencies([start]):
            optional = self.inner.get_next_as_optional()
        has_batch = optional.has_value()
        examples = tf.cond(has_batch, lambda: examples_in(optional.get_value()), lambda: 0)
        return _after(self._add(start, [has_batch], examples, has_batch), optional)

    def _take(self, take: Any) -> Any:
        if self._is_eager:
            start = perf_counter()
            batch = take()
            self._clock.wait += perf_counter() - start
            return _counted(batch, self._clock)
        start = _now()
        with tf.control_dependencies([start]):
            batch = take()
        tensors = [part for part in tf.nest.flatten(batch, expand_composites=True) if part is not None]
        return _after(self._add(start, tensors, examples_in(batch), 1), batch)

    def _add(self, *arguments: Any) -> tf.Tensor:
        self._clock.read_graph = self._clock.graph_totals
        return self._clock.graph_add(*arguments)


class _CountedOptional:
    def __init__(self, optional: Any, clock: Clock) -> None:
        self._optional, self._clock, self.has_value = optional, clock, optional.has_value

    def get_value(self) -> Any:
        return _counted(self._optional.get_value(), self._clock)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._optional, name)


def _counted(batch: Any, clock: Clock) -> Any:
    clock.examples += examples_in(batch)
    clock.batches += 1
    return batch


def _now() -> tf.Tensor:
    with tf.device("CPU:0"):
        return tf.timestamp()


def _after(totals: tf.Tensor, value: Any) -> Any:
    """Make `value` wait for `totals`. Otherwise a single thread could run the whole model before it reads the time."""

    def delayed(part: Any) -> Any:
        return tf.identity(part) if isinstance(part, tf.Tensor) else part

    with tf.control_dependencies([totals]):
        return tf.nest.map_structure(delayed, value, expand_composites=True)


def buffer_fill(iterator: Any) -> dict[str, float]:
    """How full the last buffer of the pipeline is, from 0 to 1. Only TensorFlow's autotuner keeps count."""
    dataset = tf_internals.dataset_of(iterator)
    if dataset is None or dataset.options().autotune.enabled is False:
        return {}
    try:
        model = tf.data.experimental.get_model_proto(iterator)
    except (AttributeError, tf.errors.OpError):
        # An older TensorFlow, or tf.data's debug mode.
        return {}
    node = model.nodes.get(model.output)
    while node is not None:
        for parameter in node.parameters:
            if parameter.name == "buffer_size":
                return {"prefetch": min(1.0, max(0, node.buffered_elements) / max(1.0, parameter.state_value))}
        node = model.nodes.get(node.inputs[0]) if node.inputs else None
    return {}
