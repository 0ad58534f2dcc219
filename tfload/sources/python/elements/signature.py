"""What an element looks like: tuples and dicts of fields, each with a shape and a dtype."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tfload.sources.python.elements.arrays import STRING, Array, SignatureMismatch, as_array, converted, dtype_name
from tfload.sources.python.elements.composites import Ragged, Sparse, decomposed


@dataclasses.dataclass(frozen=True)
class ElementField:
    name: str
    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    # For the field that holds a sparse batch's shape, the sizes that it has to hold.
    sizes: tuple[int | None, ...] | None = None

    @functools.cached_property
    def fixed(self) -> bool:
        return None not in self.shape

    @property
    def is_dense(self) -> bool:
        """Whether each value takes the same number of bytes."""
        return self.fixed and self.dtype != STRING

    @functools.cached_property
    def least_shape(self) -> tuple[int, ...]:
        return tuple(size or 0 for size in self.shape)

    def opened(self, axes: int | None) -> "ElementField":
        """With its first `axes` sizes open, or all of them."""
        count = len(self.shape[:axes])
        return dataclasses.replace(self, shape=(None,) * count + self.shape[count:])

    def conform(self, value: Any, pad: bool) -> Array:
        try:
            array = as_array(value, pad)
            if array.shape == (0,) and len(self.shape) > 1:  # An empty list does not show its other dimensions.
                array = array.reshape(0, *self.least_shape[1:])
            if not fits(array.shape, self.shape):
                raise SignatureMismatch(f"has shape {array.shape}, where {self.shape} is expected")
            if self.sizes is not None and not fits(array.tolist(), self.sizes):
                raise SignatureMismatch(f"is {tuple(array.tolist())}, where {self.sizes} is expected")
            return converted(array, self.dtype)
        except SignatureMismatch as misfit:
            raise SignatureMismatch(f"{self.name} {misfit}") from None

    def __repr__(self) -> str:
        return f'tf.TensorSpec({self.shape}, "{dtype_name(self.dtype)}")'


def fits(shape: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(shape) == len(wanted) and all(size in (None, actual) for size, actual in zip(wanted, shape, strict=True))


# A field, or a tuple or dict of trees.
Tree = Any
ROOT = "element"


def fields(tree: Tree) -> Iterator[ElementField]:
    if isinstance(tree, ElementField):
        yield tree
    else:
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from fields(part)


def tuple_like(model: Any, parts: Sequence[Any]) -> tuple[Any, ...]:
    is_named = hasattr(model, "_fields") and len(model) == len(parts)
    return type(model)(*parts) if is_named else tuple(parts)


def mapped(tree: Tree, function: Callable[[ElementField], Any], composite: Callable[..., Any] = tuple_like) -> Any:
    """The same nesting around `function(field)`, which is called in the order of `fields`.

    A Sparse or a Ragged becomes `composite(itself, its mapped parts)`.
    """
    if isinstance(tree, ElementField):
        return function(tree)
    if isinstance(tree, dict):
        return {key: mapped(part, function, composite) for key, part in tree.items()}
    parts = [mapped(part, function, composite) for part in tree]
    return composite(tree, parts) if isinstance(tree, Sparse | Ragged) else tuple_like(tree, parts)


def is_absent(value: Any) -> bool:
    """Keras sources write "no sample weights" as None, [] or [None]."""
    return value is None or (isinstance(value, list) and all(item is None for item in value))


def flattener(tree: Tree, name: str = ROOT) -> Callable[[Any], Sequence[Any]]:
    """A function that lists an element's values in the order of `fields`, or raises SignatureMismatch."""
    if isinstance(tree, ElementField):
        return lambda value: (value,)
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    size = len(keys)

    def of_tuple(value: Any) -> Sequence[Any]:
        if type(value) is tuple and len(value) == size:
            return value
        if isinstance(value, tuple | list) and len(value) >= size and all(map(is_absent, value[size:])):
            return value[:size]
        raise SignatureMismatch(f"{name} is {described(value)}, where a tuple of {size} is expected")

    def of_dict(value: Any) -> Sequence[Any]:
        if (type(value) is dict or isinstance(value, Mapping)) and value.keys() == tree.keys():
            return [value[key] for key in keys]
        raise SignatureMismatch(f"{name} is {described(value)}, where a dict with the keys {keys} is expected")

    def of_composite(value: Any) -> Sequence[Any]:
        if not isinstance(parts := decomposed(value), type(tree)):
            raise SignatureMismatch(f"{name} is {described(value)}, where a {type(tree).__name__} batch is expected")
        return parts

    children = of_dict if isinstance(tree, dict) else of_tuple
    if isinstance(tree, Sparse | Ragged):
        children = of_composite
    if all(isinstance(tree[key], ElementField) for key in keys):
        return children
    parts = [flattener(tree[key], f"{name}[{key!r}]") for key in keys]
    return lambda value: [leaf for part, child in zip(parts, children(value), strict=True) for leaf in part(child)]


def described(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"a dict with the keys {list(value)}"
    if isinstance(value, tuple | list):
        return f"a {type(value).__name__} of {len(value)}"
    return "None" if value is None else f"a {type(value).__name__}"
