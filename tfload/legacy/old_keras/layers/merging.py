"""Keras 1's Merge, made of today's layers so that a saved model needs no stand-in. For tf-keras."""

from typing import Any

from tfload.legacy.old_keras import package
from tfload.legacy.old_keras.layers.own_layers import Lambda
from tfload.runtime.keras import tf_keras_internals

keras = package.current()
_LAYERS = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum"}


def Merge(
    layers: Any = None,
    mode: Any = "sum",
    concat_axis: int = -1,
    dot_axes: Any = -1,
    output_shape: Any = None,
    arguments: Any = None,
    name: str | None = None,
) -> Any:
    """A layer for a list of tensors. With `layers`, which are models, it begins a `tfload.legacy.Sequential`."""
    if callable(mode):
        layer = Lambda(mode, output_shape, arguments=arguments, name=name)
    elif mode == "concat":
        layer = keras.layers.Concatenate(concat_axis, name=name)
    elif mode == "dot":
        layer = keras.layers.Dot(dot_axes, name=name)
    elif mode == "cos":
        layer = keras.layers.Lambda(_cosine, arguments={"axes": dot_axes}, name=name)
    elif mode in _LAYERS:
        layer = getattr(keras.layers, _LAYERS[mode])(name=name)
    else:
        raise ValueError(f"mode={mode!r} is not valid. Give a function, or concat, dot, cos, {', '.join(_LAYERS)}.")
    # Past Keras's own __setattr__, which would take the models for parts of the layer.
    object.__setattr__(layer, "branches", layers)
    return layer


def _cosine(tensors: Any, axes: Any) -> Any:
    import tensorflow.compat.v1 as tf  # A saved Lambda keeps no globals.

    return tf.keras.layers.Dot(axes, normalize=True)(tensors)[:, None]


def merge(inputs: Any, *arguments: Any, **keywords: Any) -> Any:
    return Merge(None, *arguments, **keywords)(list(inputs))


class Model(keras.Sequential):  # type: ignore[name-defined, misc]
    """A Sequential that can begin with a Merge of models. It is saved as a functional model, and so has that name."""

    def add(self, layer: Any) -> None:
        branches = getattr(layer, "branches", None)
        if not branches:
            super().add(layer)
            return
        inputs = {id(tensor): tensor for branch in branches for tensor in branch.inputs}
        output = layer([branch.outputs[0] for branch in branches])
        tf_keras_internals.start_sequential(self, list(inputs.values()), output)

    def get_config(self) -> Any:
        return keras.Model(self.inputs, self.outputs, name=self.name).get_config()


Sequential = Model
