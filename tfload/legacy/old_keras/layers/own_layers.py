"""What a program's own layers could rely on in old Keras. For tf-keras."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from tfload.legacy.old_keras import package
from tfload.legacy.old_keras.layers.changed import BatchSum
from tfload.runtime.keras import tf_keras_internals

keras = package.current()
_WEIGHT_LISTS = ("trainable_weights", "non_trainable_weights")
_REGULARIZER = "_tfload_activity_regularizer"


def layer(layer_class: Any) -> Any:
    """A decorator for a program's own layer class.

    Its methods get shapes as tuples, and its output has the shape that it declares. It may change its name and its
    lists of weights, and a variable that it only keeps as an attribute is not a weight.
    """
    own = vars(layer_class)
    if "get_output_shape_for" in own and "compute_output_shape" not in own:
        layer_class.compute_output_shape = own["get_output_shape_for"]
    if "build" in own:
        layer_class.build = _given_tuples(own["build"])
    if "compute_output_shape" in own:
        layer_class.compute_output_shape = _given_tuples(own["compute_output_shape"], _as_shapes)
        layer_class.__call__ = _with_declared_shape(_method(layer_class, "__call__"))
    if "__init__" in own:
        layer_class.__init__ = _keeping_regularizer(own["__init__"])
    layer_class.add_weight = _with_shape_first(_method(layer_class, "add_weight"))
    layer_class.__setattr__ = _with_old_attributes(_method(layer_class, "__setattr__"))
    for name in _WEIGHT_LISTS:
        if name not in own:
            setattr(layer_class, name, property(functools.partial(_Weights.of, layer_class, name)))
    return layer_class


class _Weights(list[Any]):
    """One of a layer's lists of weights. To add to it changes the layer, where today's list is only a copy."""

    store: Callable[[list[Any]], None]

    @classmethod
    def of(cls, layer_class: Any, name: str, layer: Any) -> "_Weights":
        weights = cls(_inherited(layer_class, name, layer))
        weights.store = functools.partial(setattr, layer, name)
        return weights

    def append(self, weight: Any) -> None:
        self.extend([weight])

    def extend(self, weights: Iterable[Any]) -> None:
        super().extend(weights)
        self.store(self)


def _with_old_attributes(set_attribute: Any) -> Any:
    def adapted(self: Any, name: str, value: Any) -> None:
        if name in _WEIGHT_LISTS:
            tf_keras_internals.set_weight_list(self, value, trainable=name == "trainable_weights")
        elif name == "name":
            tf_keras_internals.set_name(self, value)
        elif name == "dtype":
            tf_keras_internals.set_dtype(self, value)
        elif name == "activity_regularizer":
            if value is not None and not isinstance(value, BatchSum):
                value = BatchSum(value)
            vars(self)[_REGULARIZER] = value
            set_attribute(self, name, value)
        elif not name.startswith("_") and _is_for_variables(name, value):
            object.__setattr__(self, name, value)  # Past Keras, which would make weights of them.
        else:
            set_attribute(self, name, value)

    return adapted


def _is_for_variables(name: str, value: Any) -> bool:
    return name == "states" or any(isinstance(part, tf.Variable) for part in _parts(value))


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else [value]


def _keeping_regularizer(initialize: Any) -> Any:
    """An activity regularizer was often set before the base class's `__init__`, which now clears it."""

    @functools.wraps(initialize)
    def adapted(self: Any, *arguments: Any, **keywords: Any) -> None:
        initialize(self, *arguments, **keywords)
        if vars(self).get(_REGULARIZER) is not None:
            self.activity_regularizer = vars(self)[_REGULARIZER]

    return adapted


def _inherited(layer_class: Any, name: str, self: Any) -> Any:
    """Looked up at each use, since tf-keras swaps a layer's base class when it makes one in graph mode."""
    return getattr(super(layer_class, self), name)


def _method(layer_class: Any, name: str) -> Any:
    def inherited(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return _inherited(layer_class, name, self)(*arguments, **keywords)

    return vars(layer_class).get(name, inherited)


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
class Lambda(tf_keras_internals.LambdaWithVariables, keras.layers.Lambda):  # type: ignore[name-defined, misc]
    """Its output has the `output_shape` that it is given, and its function may make variables."""

    def compute_output_shape(self, input_shape: Any) -> Any:
        shape = tf_keras_internals.lambda_output_shape(self)
        if callable(shape):
            return shape(input_shape)
        if shape is None:
            return super().compute_output_shape(input_shape)
        return (None, *shape)


class _Interfaces:
    """keras.legacy.interfaces. Its decorators let a method take Keras 1's arguments, which migrate renames."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("legacy_"):
            raise AttributeError(name)
        return lambda function: function


interfaces = _Interfaces()
