"""The losses of Keras 1 and 2 that now compute something else.

Today's cross-entropies reach past the last activation for its input, whichever activation it is. Today's hinges turn
targets of 0 into -1.
"""

from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import backend


def binary_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> Any:
    return tf.reduce_mean(backend.binary_crossentropy(y_true, y_pred, from_logits), -1)


def categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> Any:
    return backend.categorical_crossentropy(y_true, y_pred, from_logits)


def sparse_categorical_crossentropy(y_true: Any, y_pred: Any, from_logits: bool = False) -> Any:
    return backend.sparse_categorical_crossentropy(y_true, y_pred, from_logits)


def hinge(y_true: Any, y_pred: Any) -> Any:
    return tf.reduce_mean(tf.maximum(1 - y_true * y_pred, 0), -1)


def squared_hinge(y_true: Any, y_pred: Any) -> Any:
    return tf.reduce_mean(tf.square(tf.maximum(1 - y_true * y_pred, 0)), -1)


def cosine_proximity(y_true: Any, y_pred: Any) -> Any:
    return -tf.reduce_sum(tf.math.l2_normalize(y_true, -1) * tf.math.l2_normalize(y_pred, -1), -1)


_ALL = (binary_crossentropy, categorical_crossentropy, sparse_categorical_crossentropy, hinge, squared_hinge)
BY_NAME: dict[str, Any] = {loss.__name__: loss for loss in (*_ALL, cosine_proximity)} | {"cosine": cosine_proximity}
