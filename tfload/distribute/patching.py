"""Replace attributes, methods and environment variables for the length of a `with` block."""

import contextlib
import functools
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

_ABSENT = object()
# Whether a call is one to replace, and what to call in its place.
_Case = tuple[Callable[[], bool], Callable[..., Any]]


@contextlib.contextmanager
def attributes(instance: Any, **values: Any) -> Iterator[None]:
    """Set attributes of one object. Keras does not notice them, so it neither tracks nor saves them."""
    before = {name: vars(instance).get(name, _ABSENT) for name in values}
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _ABSENT:
                object.__delattr__(instance, name)
            else:
                object.__setattr__(instance, name, value)


@contextlib.contextmanager
def calls(applies: Callable[[], bool], owner: Any, **replacements: Callable[..., Any]) -> Iterator[None]:
    """Replace methods or properties of a class, or functions of a module, in the calls for which `applies` is true.

    All threads share the owner, so every other call goes to the original, and blocks may end in any order.
    A replacement is given the original, and then the call's arguments.
    """
    with contextlib.ExitStack() as stack:
        for name, replacement in replacements.items():
            case = applies, replacement
            with _lock:
                if (owner, name) not in _dispatchers:
                    _dispatchers[owner, name] = _Dispatcher(owner, name)
                _dispatchers[owner, name].cases += (case,)
            stack.callback(_withdraw, owner, name, case)
        yield


class _Dispatcher:
    """Stands in for one attribute while any block replaces it, and picks the replacement for each call."""

    def __init__(self, owner: Any, name: str) -> None:
        self.cases: tuple[_Case, ...] = ()
        self.before = vars(owner).get(name, _ABSENT)
        original = inspect.getattr_static(owner, name)
        if isinstance(original, property) and original.fget:
            setattr(owner, name, original.getter(self._choosing(original.fget)))
        else:
            setattr(owner, name, self._choosing(original))

    def _choosing(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def choose(*args: Any, **kwargs: Any) -> Any:
            for applies, replacement in reversed(self.cases):
                if applies():
                    return replacement(original, *args, **kwargs)
            return original(*args, **kwargs)

        return choose


_dispatchers: dict[tuple[Any, str], _Dispatcher] = {}
_lock = threading.Lock()


def _withdraw(owner: Any, name: str, case: _Case) -> None:
    with _lock:
        dispatcher = _dispatchers[owner, name]
        dispatcher.cases = tuple(remaining for remaining in dispatcher.cases if remaining is not case)
        if dispatcher.cases:
            return
        del _dispatchers[owner, name]
        if dispatcher.before is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, dispatcher.before)


@contextlib.contextmanager
def environment_variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
