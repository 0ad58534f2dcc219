"""Drop-ins for the producers."""

import functools
import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, caller
from tfload.files.paths import is_url
from tfload.v1 import fallback, plan


class FileQueue:
    """Stands in for a producer's queue, and adds no op to the graph.

    Anything but one of our readers that touches it, such as a reader of TensorFlow's own, gets the real queue.
    """

    def __init__(self, producer: plan.Producer, original: Callable[[], Any]) -> None:
        self.producer = producer
        self.read_at: str | None = None
        self.real: Any = None
        self._original = original
        self._graph = tf.compat.v1.get_default_graph()

    def require_unread(self) -> None:
        if self.read_at is not None:
            raise ConversionError(
                f"{caller()}: this file queue already feeds the reader at {self.read_at}. Two consumers "
                "would have to split its files, and tfload.v1 cannot do that. Give each its own producer, "
                "or use tf.compat.v1.train.string_input_producer for this one."
            )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(tf.queue.QueueBase, name):
            raise AttributeError(name)
        if self.real is None:
            self.require_unread()
            with self._graph.as_default():
                fallback.announce("string_input_producer", "it is used by something other than a tfload.v1 reader")
                self.real = self._original()
        return getattr(self.real, name)


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> Any:
    """tf.train.string_input_producer. `num_epochs` needs no initialiser.

    >>> files = string_input_producer(["a.dat", "b.dat"], num_epochs=2)
    """
    plan.require_graph_mode("string_input_producer")
    arguments = (string_tensor, num_epochs, shuffle, seed, capacity, shared_name, name, cancel_op)
    original = functools.partial(tf.compat.v1.train.string_input_producer, *arguments)
    try:
        names = _constant_names(string_tensor)
        if shared_name is not None or cancel_op is not None:
            raise fallback.NotConvertible("it has a shared_name or a cancel_op")
        if num_epochs is not None and (tf.is_tensor(num_epochs) or num_epochs != int(num_epochs) or num_epochs < 1):
            raise fallback.NotConvertible("num_epochs is not a positive whole number")
    except fallback.NotConvertible as reason:
        queue = original()
        fallback.announce("string_input_producer", reason)
        return queue
    epochs = None if num_epochs is None else int(num_epochs)
    return FileQueue(plan.Producer(names, epochs, bool(shuffle), tf.compat.v1.get_seed(seed)), original)


def _constant_names(string_tensor: Any) -> tuple[bytes, ...]:
    tensor = tf.convert_to_tensor(string_tensor, tf.string)
    names = tf.get_static_value(tensor)
    if names is None or tensor.shape.rank != 1 or not len(names):
        raise fallback.NotConvertible("its file names are not known until the graph runs")
    if any(is_url(os.fsdecode(name)) for name in names):
        raise fallback.NotConvertible("its files are not local")
    return tuple(names)
