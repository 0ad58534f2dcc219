"""`balance=`: each class equally often, in a pass of the usual length."""

from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfload.engine.read import order
from tfload.errors import OptionError
from tfload.runtime import dataset_ops

# For each row: its class, its place in a sort, and the list of them with its copy in TensorFlow.
ROW_BYTES = 32


def classes_of(labels: Any) -> NDArray[Any]:
    """A number for the class of each row, from whole numbers, names or one-hot rows."""
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    elif values.ndim == 2 and values.dtype.kind in "biuf" and _is_one_hot(values):
        values = values.argmax(1)
    if values.ndim != 1 or (values.dtype.kind in "fc" and (values != np.round(values)).any()):
        raise OptionError(
            "balance=True needs one class for each example, as a whole number, a name or a one-hot row, and these "
            f"labels are {values.dtype} values of the shape {values.shape[1:]}. Drop it, or weigh the examples."
        )
    return np.unique(values, return_inverse=True)[1].astype(np.int32)


def _is_one_hot(rows: NDArray[Any]) -> bool:
    return bool(((rows == 1).sum(1) == 1).all() and ((rows != 0).sum(1) == 1).all())


class Balancer:
    """The classes take turns. Each gives its rows in a fixed mixing, from a place that is new in each pass.

    So a small class repeats all its rows equally often, and a large one gives other rows in each pass, none twice.
    """

    def __init__(self, classes: NDArray[Any]) -> None:
        mixed = np.random.default_rng(0).permutation(len(classes))
        rows = mixed[np.argsort(classes[mixed], kind="stable")]
        counts = np.unique(classes, return_counts=True)[1]
        self._classes = len(counts)
        with tf.device("CPU:0"):
            self._rows, self._counts = tf.constant(rows, tf.int64), tf.constant(counts, tf.int64)
            self._starts = tf.constant(np.cumsum(counts) - counts, tf.int64)

    def balanced(self, positions: tf.data.Dataset, key: tf.Tensor) -> tf.data.Dataset:
        """From the places of one pass to the places of the rows that they get."""
        turns = tf.random.stateless_uniform([self._classes + 1], order.subkey(key, -2), 0, 2**48, tf.int64)

        def rows(places: tf.Tensor) -> tf.Tensor:
            classes = (places + turns[-1]) % self._classes
            within = (places // self._classes + tf.gather(turns, classes)) % tf.gather(self._counts, classes)
            return tf.gather(self._rows, tf.gather(self._starts, classes) + within)

        return dataset_ops.apply(positions, rows)
