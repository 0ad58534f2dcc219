"""What a program's own layers could rely on in old Keras. For tf-keras."""

import functools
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


class _Interfaces:
    """keras.legacy.interfaces. Its decorators let a method take Keras 1's arguments, which migrate renames."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("legacy_"):
            raise AttributeError(name)
        return lambda function: function


interfaces = _Interfaces()
