"""Keras 1's initializers, which were functions of a shape. The programs' own were too, and took a `name`."""

import inspect
from collections.abc import Callable
from typing import Any

from tfload.legacy.old_keras import package

keras = package.current()
_ALIASES = {"one": "ones", "zero": "zeros"}


def get(identifier: Any) -> Callable[..., Any]:
    """A function that makes a variable. It also serves as an initializer of today's."""
    if callable(identifier):
        return initializer(identifier)
    todays = keras.initializers.get(_ALIASES.get(identifier, identifier))

    def function(shape: Any, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
        return _variable(todays, shape, name, dtype)

    function.__name__ = identifier
    return function


def normal(shape: Any, scale: float = 0.05, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
    return _variable(keras.initializers.RandomNormal(stddev=scale), shape, name, dtype)


def uniform(shape: Any, scale: float = 0.05, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
    return _variable(keras.initializers.RandomUniform(-scale, scale), shape, name, dtype)


def identity(shape: Any, scale: float = 1, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
    return _variable(keras.initializers.Identity(scale), shape, name, dtype)


def orthogonal(shape: Any, scale: float = 1.1, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
    return _variable(keras.initializers.Orthogonal(scale), shape, name, dtype)


glorot_normal, glorot_uniform, he_normal, he_uniform, lecun_uniform, one, zero = map(
    get, ("glorot_normal", "glorot_uniform", "he_normal", "he_uniform", "lecun_uniform", "one", "zero")
)


def initializer(original: Any) -> Any:
    """A program's own function as an initializer of today's. Anything else is returned as it is."""
    if not inspect.isfunction(original):
        return original

    def function(shape: Any, name: str | None = None, dtype: Any = None, **_: Any) -> Any:
        value = original(tuple(map(int, shape)), name=name)
        return value if dtype is None else getattr(value, "initial_value", value)

    function.__name__ = original.__name__
    return function


def _variable(initialize: Any, shape: Any, name: str | None, dtype: Any) -> Any:
    """Only today's Keras passes a `dtype`, and it makes the variable itself."""
    value = initialize(tuple(map(int, shape)), dtype=dtype or keras.backend.floatx())
    return keras.backend.variable(value, name=name) if dtype is None else value
