"""Sparse and ragged batches, which travel as the plain arrays that they consist of."""

import sys
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Sparse(NamedTuple):
    indices: Any
    values: Any
    dense_shape: Any


class Ragged(NamedTuple):
    values: Any
    row_splits: tuple[Any, ...]


def decomposed(value: Any) -> Any:
    """The parts of a SciPy matrix, a SparseTensor or a RaggedTensor. Any other value as it is."""
    if isinstance(value, tf.SparseTensor | tf.compat.v1.SparseTensorValue):
        return Sparse(*map(np.asarray, (value.indices, value.values, value.dense_shape)))
    if isinstance(value, tf.RaggedTensor):
        return Ragged(np.asarray(value.flat_values), tuple(map(np.asarray, value.nested_row_splits)))
    if (scipy_sparse := sys.modules.get("scipy.sparse")) and scipy_sparse.issparse(value):
        # TensorFlow wants each place once, and in order.
        matrix = value.tocsr(copy=True)
        matrix.sum_duplicates()
        indices = np.column_stack([np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices])
        return Sparse(indices.astype(np.int64), matrix.data, np.array(matrix.shape, np.int64))
    return value
