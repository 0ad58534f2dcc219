"""`compile`, with what old Keras did for losses and metrics."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import backend, losses, package
from tfload.runtime.keras import tf_keras_internals

keras = package.current()
Function = Callable[[Any, Any], Any]
OLD_FUNCTIONS: dict[str, Function] = {**losses.BY_NAME, "precision": backend.precision, "recall": backend.recall}
OLD_FUNCTIONS |= dict.fromkeys(("fmeasure", "fscore", "f1score", "fbeta_score"), backend.fmeasure)


def compile(
    model: Any,
    optimizer: Any,
    loss: Any = None,
    metrics: Any = None,
    *more: Any,
    names_as_given: bool = False,
    **keywords: Any,
) -> None:
    """`model.compile`, in which "accuracy" follows the loss, and a function gets its targets as floats in columns.

    "accuracy" is logged as "acc", and "mae" by its full name. With `names_as_given` they are not, as from Keras 2.3 on.
    """
    keywords.update(zip(("loss_weights", "sample_weight_mode"), more, strict=False))
    if not isinstance(model, keras.Model):
        model.compile(optimizer, loss, *[metrics] * (metrics is not None), **keywords)
        return
    names = list(getattr(model, "output_names", None) or [""])
    output_losses = _for_each_output(loss, names)
    if isinstance(metrics, dict) or (metrics and isinstance(metrics[0], list)):
        wanted = _for_each_output(metrics, names)
    else:
        wanted = [metrics] * len(names)
    output_metrics = [
        [_metric(metric, output_loss, names_as_given) for metric in tf.nest.flatten(requested or [])]
        for requested, output_loss in zip(wanted, output_losses, strict=True)
    ]
    adapted = list(map(_loss, output_losses))
    if len(names) == 1:
        model.compile(optimizer, adapted[0], metrics=output_metrics[0], **keywords)
    else:
        model.compile(optimizer, adapted, metrics=output_metrics, **keywords)
    if package.is_tf_keras():
        model.loss = loss  # This is what a saved model names.


def _for_each_output(setting: Any, names: list[str]) -> list[Any]:
    if isinstance(setting, dict):
        return [setting.get(name) for name in names] if names != [""] else list(setting.values())
    return list(setting) if isinstance(setting, list | tuple) and setting else [setting] * len(names)


def _loss(loss: Any) -> Any:
    if isinstance(loss, str):
        loss = losses.BY_NAME.get(loss, loss)
    if not isinstance(loss, str) and not inspect.isroutine(loss):
        return loss
    if not tf.executing_eagerly():
        return _WeightedLoss(keras.losses.get(loss))
    return loss if isinstance(loss, str) else _given_columns(loss)


class _WeightedLoss:
    """The mean is over the examples whose weight is not zero."""

    def __init__(self, function: Function) -> None:
        self.fn = function  # tf-keras looks for this name.

    def __call__(self, targets: Any, predictions: Any, sample_weight: Any = None) -> Any:
        values, mask = self.fn(targets, predictions), tf_keras_internals.mask_of(predictions)
        if mask is not None:
            mask = tf.cast(mask, values.dtype)
            values *= mask / tf.reduce_mean(mask)
        # With no weights, tf-keras passes the mask for them.
        if sample_weight is None or (mask is not None and sample_weight.op.type == "Cast"):
            return tf.reduce_mean(values)
        weights = tf.cast(sample_weight, values.dtype)
        values = tf.reduce_mean(values, list(range(weights.shape.rank, values.shape.rank)))
        return tf.reduce_mean(values * weights) / tf.reduce_mean(tf.cast(tf.not_equal(weights, 0), values.dtype))


def _metric(metric: Any, loss: Any, names_as_given: bool) -> Any:
    function: Function
    if metric in ("acc", "accuracy"):
        function = functools.partial(_accuracy, getattr(loss, "__name__", loss))
    elif isinstance(metric, str):
        function = _function_named(metric)
    elif inspect.isroutine(metric):
        function = metric
    else:
        return metric
    name = metric if isinstance(metric, str) and names_as_given else getattr(function, "__name__", "acc")

    def for_each_example(targets: Any, predictions: Any) -> Any:
        """One value for a whole batch counts as often as the batch has examples."""
        values = tf.convert_to_tensor(_given_columns(function)(targets, predictions))
        return values if values.shape.rank else tf.fill(tf.shape(predictions)[:1], values)

    for_each_example.__name__ = name
    return for_each_example if package.is_tf_keras() else keras.metrics.MeanMetricWrapper(for_each_example, name=name)


def _function_named(name: str) -> Function:
    if name in OLD_FUNCTIONS:
        return OLD_FUNCTIONS[name]
    # Keras 3's `metrics.get` gives objects, and its `losses.get` the functions behind the short names.
    is_short = hasattr(keras.losses, name.upper())
    return keras.losses.get(name) if is_short else getattr(keras.metrics, name, None) or keras.metrics.get(name)


def _accuracy(loss: Any, targets: Any, predictions: Any) -> Any:
    if predictions.shape[-1] == 1 or loss == "binary_crossentropy":
        return tf.reduce_mean(tf.cast(tf.equal(targets, tf.round(predictions)), predictions.dtype), -1)
    chosen = tf.argmax(predictions, -1)
    if loss == "sparse_categorical_crossentropy":
        labels = tf.reshape(tf.cast(targets, chosen.dtype), tf.shape(chosen))
    else:
        labels = tf.argmax(targets, -1)
    return tf.cast(tf.equal(labels, chosen), predictions.dtype)


def _given_columns(function: Function) -> Function:
    @functools.wraps(function)
    def adapted(targets: Any, predictions: Any) -> Any:
        targets = tf.cast(targets, predictions.dtype)
        if targets.shape.rank == 1 and predictions.shape.rank > 1:
            targets = targets[:, None]
        return function(targets, predictions)

    return adapted
