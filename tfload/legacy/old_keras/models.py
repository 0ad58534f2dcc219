"""What a model had or took in old Keras, as functions."""

import functools
import warnings
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package
from tfload.runtime.keras import tf_keras_internals

keras = package.current()


def pop_layer(model: Any) -> Any:
    """`model.layers.pop()`. Today `layers` is a copy. It was one for a Sequential too."""
    if not isinstance(model, keras.Model) or isinstance(model, keras.Sequential):
        return model.layers.pop()
    last = model.layers[-1]
    tf_keras_internals.remove_layer(model, last)
    return last


def _at_node(attribute: str, layer: Any, node_index: int) -> Any:
    """A model's first node was the model itself. Now it has one only for each time that it is called."""
    if isinstance(layer, keras.Model):
        calls = len(layer.inbound_nodes)
        if node_index in (0, -1 - calls):
            values = getattr(layer, attribute.removesuffix("_shape") + "s")
            if attribute.endswith("_shape"):
                values = [keras.backend.int_shape(tensor) for tensor in values]
            return values if len(values) > 1 else values[0]
        node_index -= node_index > 0
    return getattr(layer, f"get_{attribute}_at")(node_index)


get_input_at, get_input_shape_at, get_output_at, get_output_shape_at = (
    functools.partial(_at_node, attribute) for attribute in ("input", "input_shape", "output", "output_shape")
)


def add_loss(model: Any, losses: Any, inputs: Any = None) -> None:
    """`model.add_loss`, for tensors that any ops have made. tf-keras would try to turn those into layers."""
    if not isinstance(model, keras.Model) or callable(losses):
        model.add_loss(losses, *[inputs] * (inputs is not None))
        return
    for loss in tf.nest.flatten(losses):
        tf_keras_internals.add_loss(model, tf.reduce_mean(loss))


def add_metric(model: Any, name: str, tensor: Any) -> None:
    """What appending to a compiled model's `metrics_names` and `metrics_tensors` did."""
    tf_keras_internals.add_metric(model, name, tensor)
    model.train_function = model.test_function = None


def multi_gpu_model(model: Any, *_: Any, **__: Any) -> Any:
    """The model itself, on one device."""
    warnings.warn("multi_gpu_model is gone, so this trains on one device. See tfload.strategy().", stacklevel=2)
    return model


def predict_classes(model: Any, *arguments: Any, **keywords: Any) -> Any:
    """The likeliest class, or for one output, whether it is above 0.5. A model with its own method keeps to that."""
    if hasattr(model, "predict_classes"):
        return model.predict_classes(*arguments, **keywords)
    scores = predict_proba(model, *arguments, **keywords)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")


def predict_proba(model: Any, *arguments: Any, **keywords: Any) -> Any:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(*arguments, **keywords)
    if len(arguments) < 3:
        keywords.setdefault("verbose", 0)
    return model.predict(*arguments, **keywords)


def class_weight(weights: Any) -> Any:
    """What old Keras made of `class_weight`. It ignored all but dicts, which could be given by name or in a list."""
    if isinstance(weights, dict) and len(weights) == 1 and isinstance(next(iter(weights)), str):
        return weights if package.is_tf_keras() else class_weight(*weights.values())
    if isinstance(weights, list | tuple) and any(isinstance(entry, dict) for entry in weights):
        return weights[0] if len(weights) == 1 else weights
    return weights if isinstance(weights, dict) else None
