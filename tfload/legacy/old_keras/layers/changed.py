"""Layers and a regularizer that are gone, or have changed. For tf-keras."""

import functools
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package
from tfload.runtime.keras import tf_keras_internals

keras = package.current()


@keras.utils.register_keras_serializable("tfload")
class BatchStatistics(keras.layers.BatchNormalization):  # type: ignore[name-defined, misc]
    """Keras 1's BatchNormalization(mode=2), which uses each batch's own statistics outside training too."""

    def call(self, inputs: Any, training: Any = None) -> Any:
        return super().call(inputs, training=True)


@keras.utils.register_keras_serializable("tfload")
class BatchSum(keras.regularizers.Regularizer):  # type: ignore[name-defined, misc]
    """An activity regularizer whose penalty is summed over the batch. Today's Keras divides it by the batch's size."""

    def __init__(self, regularizer: Any) -> None:
        self.regularizer = keras.regularizers.get(regularizer)

    def __call__(self, activity: Any) -> Any:
        penalty = self.regularizer(activity) if self.regularizer else tf.zeros([], activity.dtype)
        return penalty * tf.cast(tf.shape(activity)[0], activity.dtype)

    def get_config(self) -> dict[str, Any]:
        return {"regularizer": self.regularizer and keras.regularizers.serialize(self.regularizer)}


@keras.utils.register_keras_serializable("tfload")
class InstanceNormalization(keras.layers.Layer):  # type: ignore[name-defined, misc]
    """That of the keras-contrib package: each example by its own statistics, over all but `axis`."""

    def __init__(
        self, axis: Any = None, epsilon: float = 1e-3, center: bool = True, scale: bool = True, **keywords: Any
    ):
        self._options = {name: keywords.pop(name) for name in list(keywords) if name.startswith(("beta_", "gamma_"))}
        super().__init__(**keywords)
        self.axis, self.epsilon, self.center, self.scale = axis, epsilon, center, scale

    def build(self, input_shape: Any) -> None:
        shape = (1 if self.axis is None else int(input_shape[self.axis]),)
        self.gamma = self._weight("gamma", shape, "ones") if self.scale else tf.ones(shape)
        self.beta = self._weight("beta", shape, "zeros") if self.center else tf.zeros(shape)

    def _weight(self, name: str, shape: tuple[int], initializer: str) -> Any:
        options = {key.partition("_")[2]: value for key, value in self._options.items() if key.startswith(name)}
        return self.add_weight(name, shape, **{"initializer": initializer, **options})

    def call(self, inputs: Any) -> Any:
        rank = inputs.shape.rank
        kept = None if self.axis is None else self.axis % rank
        mean, variance = tf.nn.moments(inputs, [axis for axis in range(1, rank) if axis != kept], keepdims=True)
        shape = [-1 if axis == kept else 1 for axis in range(rank)]
        normal = (inputs - mean) / (tf.sqrt(variance) + self.epsilon)
        return normal * tf.reshape(self.gamma, shape) + tf.reshape(self.beta, shape)

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("axis", "epsilon", "center", "scale")}
        return {**super().get_config(), **own, **self._options}


class Bidirectional(keras.layers.Bidirectional):  # type: ignore[name-defined, misc]
    """A masked step repeats the last output. Today's gives zeros."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.forward_layer.zero_output_for_mask = self.backward_layer.zero_output_for_mask = False


class TimeDistributed(keras.layers.TimeDistributed):  # type: ignore[name-defined, misc]
    """A mask inside the wrapped layer stays there if it does not fit the output. Up to Keras 2.1, every one did."""

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        output_mask = super().compute_mask(inputs, mask)
        if not tf.is_tensor(output_mask) or not tf.is_tensor(inputs):
            return output_mask
        output_shape = self.compute_output_shape(inputs.shape)
        is_too_deep = isinstance(output_shape, tf.TensorShape) and output_mask.shape.rank >= output_shape.rank
        return mask if is_too_deep else output_mask


@keras.utils.register_keras_serializable("tfload")
class CornerUpSampling2D(keras.layers.UpSampling2D):  # type: ignore[name-defined, misc]
    """Bilinear interpolation as it was, from each pixel's corner. Today's is from its centre."""

    def call(self, inputs: Any) -> Any:
        if self.interpolation != "bilinear":
            return super().call(inputs)
        is_first = self.data_format == "channels_first"
        images = tf.transpose(inputs, [0, 2, 3, 1]) if is_first else inputs
        larger = tf.compat.v1.image.resize_bilinear(images, tf.shape(images)[1:3] * self.size)
        larger = tf.transpose(larger, [0, 3, 1, 2]) if is_first else larger
        return tf.ensure_shape(larger, self.compute_output_shape(inputs.shape))


@functools.cache
def on_any_device(layer_class: Any) -> Any:
    """A convolution or pooling class that takes channels first on a CPU too, where TensorFlow's own ops do not."""
    return type(
        layer_class.__name__, (layer_class,), {"call": tf_keras_internals.with_channels_last_on_cpu(layer_class.call)}
    )
