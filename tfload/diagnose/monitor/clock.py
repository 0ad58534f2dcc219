"""Adds up the time spent taking batches, in Python or inside a graph."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfload.runtime import tf_internals
from tfload.runtime.named_table import NamedTable

_NESTS = (tuple, dict, list)
# In the table, one for each field of Totals.
_KEYS = (0, 1, 2)


class Totals(NamedTuple):
    wait: float = 0.0
    examples: float = 0.0
    batches: float = 0.0


class Clock:
    """Counts in Python attributes, and inside graphs in a lookup table. `read` gives the sum of both."""

    def __init__(self) -> None:
        # Python code adds to these itself, since a call would cost as much as the rest of a step's bookkeeping.
        self.wait, self.examples, self.batches = 0.0, 0, 0
        # A table, unlike a variable, needs no initialiser and is in no checkpoint.
        self._table = NamedTable(tf.float64, tf.int32)
        self.read_graph: Callable[[], Any] | None = None

    def read(self) -> Totals:
        wait, examples, batches = map(float, self.read_graph()) if self.read_graph else Totals()
        return Totals(self.wait + wait, self.examples + examples, self.batches + batches)

    def graph_totals(self) -> tf.Tensor:
        with tf.device("CPU:0"):
            return self._table.read(_KEYS)

    def graph_add(self, start: tf.Tensor, after: list[Any], examples: Any, batches: Any) -> tf.Tensor:
        """Count the time from `start` until the tensors in `after` are ready."""
        with tf.device("CPU:0"):
            with tf.control_dependencies(after):
                wait = tf.timestamp() - start
            added = tf.stack([wait, tf.cast(examples, tf.float64), tf.cast(batches, tf.float64)])
            return self._table.write(_KEYS, self._table.read(_KEYS) + added)


def examples_in(batch: Any) -> Any:
    """The first dimension of the first array in it. A tensor, in a graph that leaves that dimension open."""
    while isinstance(batch, _NESTS) and batch:
        first = next(iter(batch.values())) if isinstance(batch, dict) else batch[0]
        if isinstance(batch, list) and not isinstance(first, dict) and not getattr(first, "ndim", 0):
            return len(batch)
        batch = first
    if type(batch) is tf_internals.EagerTensor:
        return tf_internals.first_dimension(batch)
    if isinstance(batch, tf.distribute.DistributedValues):
        return sum(map(examples_in, batch.values))
    if not (shape := getattr(batch, "shape", None)) or not len(shape):
        return 1
    if shape[0] is not None:
        return shape[0]
    return batch.nrows(tf.int32) if isinstance(batch, tf.RaggedTensor) else tf.shape(batch)[0]
