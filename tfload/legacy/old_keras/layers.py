"""What layers could rely on in old Keras. For tf-keras."""

import functools
import warnings
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package

keras = package.current()


def layer(kind: Any) -> Any:
    """A decorator for a program's own layer class.

    Its methods get shapes as tuples, its output has the shape that it declares, and it may assign its lists of weights.
    """
    own = vars(kind)
    if "get_output_shape_for" in own and "compute_output_shape" not in own:
        kind.compute_output_shape = own["get_output_shape_for"]
    if "build" in own:
        kind.build = _given_tuples(own["build"])
    if "compute_output_shape" in own:
        kind.compute_output_shape = _given_tuples(own["compute_output_shape"], _as_shapes)
        kind.__call__ = _with_declared_shape(_method(kind, "__call__"))
    kind.add_weight = _with_shape_first(_method(kind, "add_weight"))
    for name in ("trainable_weights", "non_trainable_weights"):
        if name not in own:
            getter, setter = functools.partial(_inherited, kind, name), functools.partial(_set_weights, f"_{name}")
            setattr(kind, name, property(getter, setter))
    return kind


def _inherited(kind: Any, name: str, self: Any) -> Any:
    """Looked up at each use, since tf-keras swaps a layer's base class when it makes one in graph mode."""
    return getattr(super(kind, self), name)


def _method(kind: Any, name: str) -> Any:
    def inherited(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _inherited(kind, name, self)(*arguments, **keywords)

    return vars(kind).get(name, inherited)


def _set_weights(name: str, self: Any, weights: Any) -> None:
    vars(self)[name] = list(weights)
    other = "_trainable_weights" if name != "_trainable_weights" else "_non_trainable_weights"
    vars(self)[other] = [weight for weight in vars(self)[other] if not any(weight is given for given in weights)]


def _given_tuples(method: Any, result: Any = lambda value: value) -> Any:
    @functools.wraps(method)
    def adapted(self: Any, input_shape: Any = None) -> Any:
        return result(method(self, _as_tuples(input_shape)))

    return adapted


def _as_tuples(shapes: Any) -> Any:
    if isinstance(shapes, tf.TensorShape):
        return tuple(shapes.as_list()) if shapes.rank is not None else None
    if isinstance(shapes, list | tuple) and any(isinstance(shape, tf.TensorShape) for shape in shapes):
        return list(map(_as_tuples, shapes))
    return shapes


def _as_shapes(shapes: Any) -> Any:
    if isinstance(shapes, list | tuple) and any(isinstance(shape, list | tuple | tf.TensorShape) for shape in shapes):
        return list(map(_as_shapes, shapes))
    if isinstance(shapes, list | tuple):
        return tf.TensorShape([int(size) if isinstance(size, float) else size for size in shapes])
    return tf.TensorShape(shapes)


def _with_declared_shape(call: Any) -> Any:
    """Old Keras believed the layer. Today's believes TensorFlow, which loses sizes in a reshape by a tensor."""

    @functools.wraps(call)
    def adapted(self: Any, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
        outputs = call(self, inputs, *arguments, **keywords)
        tensors = tf.nest.flatten(outputs)
        if not all(map(tf.is_tensor, [*tensors, *tf.nest.flatten(inputs)])) or all(map(_has_sizes, tensors)):
            return outputs
        declared = self.compute_output_shape(tf.nest.map_structure(lambda tensor: tensor.shape, inputs))
        for tensor, shape in zip(tensors, tf.nest.flatten(declared), strict=False):
            if shape.rank and tensor.shape.is_compatible_with(sizes := [None, *shape.as_list()[1:]]):
                tensor.set_shape(sizes)
        return outputs

    return adapted


def _has_sizes(tensor: Any) -> bool:
    return tensor.shape.rank is not None and None not in tensor.shape.as_list()[1:]


def _with_shape_first(add_weight: Any) -> Any:
    @functools.wraps(add_weight)
    def adapted(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if arguments and isinstance(arguments[0], tuple | list):
            keywords["shape"], *rest = arguments
            keywords.update(zip(("initializer", "name"), rest, strict=False))
            arguments = ()
        return add_weight(self, *arguments, **keywords)

    return adapted


@layer
class Lambda(keras.layers.Lambda):  # type: ignore[name-defined, misc]
    """Its output has the `output_shape` that it is given."""

    def compute_output_shape(self, input_shape: Any) -> Any:
        if callable(self._output_shape):
            return self._output_shape(input_shape)
        return None if self._output_shape is None else (None, *self._output_shape)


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

    def __init__(self, axis: Any = None, epsilon: float = 1e-3, center: bool = True, scale: bool = True, **others: Any):
        self._options = {name: others.pop(name) for name in list(others) if name.startswith(("beta_", "gamma_"))}
        super().__init__(**others)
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


class _Interfaces:
    """keras.legacy.interfaces. Its decorators let a method take Keras 1's arguments, which migrate renames."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("legacy_"):
            raise AttributeError(name)
        return lambda function: function


interfaces = _Interfaces()


def pop_layer(model: Any) -> Any:
    """`model.layers.pop()`. Today `layers` is a copy. It was one for a Sequential too."""
    if not isinstance(model, keras.Model) or isinstance(model, keras.Sequential):
        return model.layers.pop()
    last = model.layers[-1]
    vars(model)["_self_tracked_trackables"] = [kept for kept in model._self_tracked_trackables if kept is not last]
    return last


def _at_node(what: str, layer: Any, node_index: int) -> Any:
    """A model's first node was the model itself. Now it has one only for each time that it is called."""
    if isinstance(layer, keras.Model):
        calls = len(layer.inbound_nodes)
        if node_index in (0, -1 - calls):
            tensors = getattr(layer, what.removesuffix("_shape") + "s")
            values = [keras.backend.int_shape(one) for one in tensors] if what.endswith("_shape") else tensors
            return values if len(values) > 1 else values[0]
        node_index -= node_index > 0
    return getattr(layer, f"get_{what}_at")(node_index)


get_input_at, get_input_shape_at, get_output_at, get_output_shape_at = (
    functools.partial(_at_node, what) for what in ("input", "input_shape", "output", "output_shape")
)


def multi_gpu_model(model: Any, *_: Any, **__: Any) -> Any:
    """The model itself, on one device."""
    warnings.warn("multi_gpu_model is gone, so this trains on one device. See tfload.strategy().", stacklevel=2)
    return model
