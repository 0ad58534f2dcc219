"""Built-ins and standard functions that are gone, or that give something else now."""

import builtins
import collections
import importlib
import inspect
import itertools
import numbers
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

_ArgSpec = collections.namedtuple("_ArgSpec", "args varargs keywords defaults")


def filter(function: Callable[[Any], Any] | None, items: Iterable[Any]) -> Any:
    """A string for a string, a tuple for a tuple, and otherwise a list."""
    kept = builtins.filter(function, items)
    if isinstance(items, str):
        return "".join(kept)
    return tuple(kept) if isinstance(items, tuple) else list(kept)


def map(function: Callable[..., Any] | None, *columns: Iterable[Any]) -> list[Any]:
    """Shorter columns are filled with None. Without a function, this gives the rows."""
    if function is None:
        return list(columns[0] if len(columns) == 1 else itertools.zip_longest(*columns))
    return list(itertools.starmap(function, itertools.zip_longest(*columns)))


def stable_order(items: Any) -> Any:
    """A set's items in an order that is the same in each process. Any other value is returned as it is.

    >>> stable_order({"dog", "cat"})
    ['cat', 'dog']
    """
    if not isinstance(items, set | frozenset):
        return items
    if all(isinstance(item, numbers.Number) for item in items):
        return list(items)  # Their hashes are what they were.
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


def apply(function: Callable[..., Any], args: Iterable[Any] = (), kwargs: dict[str, Any] | None = None) -> Any:
    return function(*args, **kwargs or {})


def execfile(path: str, globals: dict[str, Any] | None = None, locals: Any = None) -> None:
    if globals is None:
        caller = sys._getframe(1)
        globals, locals = caller.f_globals, caller.f_locals
    exec(compile(Path(path).read_bytes(), path, "exec"), globals, locals)


def getargspec(function: Callable[..., Any]) -> Any:
    return _ArgSpec(*inspect.getfullargspec(function)[:4])


def gcd(a: Any, b: Any) -> Any:
    """That of `fractions`. Unlike `math.gcd`, it has the sign of `b`, and takes floats."""
    while b:
        a, b = b, a % b
    return a


def resource_filename(module_name: str, resource: str) -> str:
    """pkg_resources's, which setuptools no longer brings: a file beside a module."""
    return str(Path(importlib.import_module(module_name).__file__ or "").parent / resource)
