"""Changes that last for one block."""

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
    """Of one object. Keras does not see them, so it neither tracks nor saves them."""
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
                if (owner, name) not in _switches:
                    _switches[owner, name] = _Dispatcher(owner, name)
                _switches[owner, name].cases += (case,)
            stack.callback(_withdraw, owner, name, case)
        yield


class _Dispatcher:
    """Stands in for one attribute, for as long as any block replaces it."""

    def __init__(self, owner: Any, name: str) -> None:
        self.cases: tuple[_Case, ...] = ()
        self.before = vars(owner).get(name, _ABSENT)
        stock = inspect.getattr_static(owner, name)
        if isinstance(stock, property) and stock.fget:
            setattr(owner, name, stock.getter(self._choosing(stock.fget)))
        else:
            setattr(owner, name, self._choosing(stock))

    def _choosing(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def choose(*given: Any, **named: Any) -> Any:
            for applies, replacement in reversed(self.cases):
                if applies():
                    return replacement(stock, *given, **named)
            return stock(*given, **named)

        return choose


_switches: dict[tuple[Any, str], _Dispatcher] = {}
_lock = threading.Lock()


def _withdraw(owner: Any, name: str, case: _Case) -> None:
    with _lock:
        switch = _switches[owner, name]
        switch.cases = tuple(other for other in switch.cases if other is not case)
        if switch.cases:
            return
        del _switches[owner, name]
        if switch.before is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, switch.before)


@contextlib.contextmanager
def variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
