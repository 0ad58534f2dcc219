"""A base for iterators that wrap another and can be passed to a tf.function. That takes TypeSpec's private methods."""

import functools
from typing import Any

import tensorflow as tf


class IteratorWrapper(tf.data.Iterator):  # type: ignore[misc]
    """Inside a tf.function, it is rebuilt around the traced `inner` with the same `state`.

    Wrappers of one class and `state` share a trace, so that each epoch's new iterator needs no new one.
    """

    def __init__(self, inner: Any, state: Any) -> None:
        self.inner, self.state = inner, state

    @property
    def element_spec(self) -> Any:
        return self.inner.element_spec

    def __iter__(self) -> "IteratorWrapper":
        return self

    @functools.cached_property
    def _type_spec(self) -> "_WrapperSpec":
        return _WrapperSpec(type(self), tf.type_spec_from_value(self.inner), self.state)


class _WrapperSpec(tf.TypeSpec):  # type: ignore[misc]
    value_type = IteratorWrapper

    def __init__(self, wrapper_class: type[IteratorWrapper], inner_spec: Any, state: Any) -> None:
        self._class, self._inner_spec, self._state = wrapper_class, inner_spec, state

    def _serialize(self) -> tuple[Any, ...]:
        return self._class, self._inner_spec, self._state

    @property
    def _component_specs(self) -> Any:
        return self._inner_spec

    def _to_components(self, value: IteratorWrapper) -> Any:
        return value.inner

    def _from_components(self, inner: Any) -> IteratorWrapper:
        return self._class(inner, self._state)

    def __eq__(self, spec: object) -> bool:
        return isinstance(spec, _WrapperSpec) and self._serialize() == spec._serialize()

    def __hash__(self) -> int:
        return id(self._state)

    def is_subtype_of(self, spec: object) -> bool:
        return self == spec

    def most_specific_common_supertype(self, specs: list[object]) -> "_WrapperSpec | None":
        return self if all(self == spec for spec in specs) else None
