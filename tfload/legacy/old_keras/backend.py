"""Functions of old Keras's backend and metrics that are gone, or now compute something else."""

from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package

keras = package.current()
NAME = "tensorflow"
_FORMATS = {"th": "channels_first", "tf": "channels_last"}


def data_format(dim_ordering: str) -> str:
    """Today's name for "th", "tf" or "default"."""
    return keras.backend.image_data_format() if dim_ordering == "default" else _FORMATS.get(dim_ordering, dim_ordering)


def image_dim_ordering() -> str:
    return "th" if keras.backend.image_data_format() == "channels_first" else "tf"


def set_image_dim_ordering(dim_ordering: str) -> None:
    keras.backend.set_image_data_format(data_format(dim_ordering))


@keras.utils.register_keras_serializable("tfload")  # type: ignore[untyped-decorator]
def hard_sigmoid(x: Any) -> Any:
    """With the slope 1/5. Keras 3's has 1/6."""
    return tf.clip_by_value(0.2 * x + 0.5, 0.0, 1.0)


def batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    """All dimensions but the last two are the batch's. Since Keras 2.2.5 only the first is."""
    x_rank, y_rank = x.shape.rank, y.shape.rank
    if axes is None:
        axes = (x_rank - 1, y_rank - 2 if y_rank > 2 else 1)
    x_axis, y_axis = (axes, axes) if isinstance(axes, int) else axes
    rank, added = max(x_rank, y_rank), abs(x_rank - y_rank)
    x, y = (tensor[(..., *[None] * (rank - tensor.shape.rank))] for tensor in (x, y))
    if rank == 2:
        return tf.reduce_sum(x * y, x_axis)[:, None]
    product = tf.matmul(x, y, adjoint_a=x_axis != rank - 1, adjoint_b=y_axis == rank - 1)
    if added:
        first = x_rank + y_rank - 3 if x_rank > y_rank else x_rank - 1
        product = tf.squeeze(product, list(range(first, first + added)))
    return product if product.shape.rank > 1 else product[:, None]


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    if not from_logits:
        output = _clipped(output)
        output = tf.math.log(output / (1 - output))
    return tf.nn.sigmoid_cross_entropy_with_logits(labels=tf.cast(target, output.dtype), logits=output)


def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    if from_logits:
        return tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(target), output)
    shares = _clipped(output / tf.reduce_sum(output, axis, keepdims=True))
    return -tf.reduce_sum(tf.cast(target, shares.dtype) * tf.math.log(shares), axis)


def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Any:
    logits = output if from_logits else tf.math.log(_clipped(output))
    if axis != -1:
        logits = tf.experimental.numpy.moveaxis(logits, axis, -1)
    labels = tf.reshape(tf.cast(target, tf.int64), tf.shape(logits)[:-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)


def _clipped(shares: Any) -> Any:
    return tf.clip_by_value(shares, keras.backend.epsilon(), 1 - keras.backend.epsilon())


def precision(y_true: Any, y_pred: Any) -> Any:
    """Of one batch, as are `recall` and `fmeasure`."""
    return _count(y_true * y_pred) / (_count(y_pred) + keras.backend.epsilon())


def recall(y_true: Any, y_pred: Any) -> Any:
    return _count(y_true * y_pred) / (_count(y_true) + keras.backend.epsilon())


def fmeasure(y_true: Any, y_pred: Any) -> Any:
    batch_precision, batch_recall = precision(y_true, y_pred), recall(y_true, y_pred)
    return 2 * batch_precision * batch_recall / (batch_precision + batch_recall + keras.backend.epsilon())


def _count(values: Any) -> Any:
    return tf.reduce_sum(tf.round(tf.clip_by_value(values, 0.0, 1.0)))
