"""Elements that were taken from an iterator to infer its signature, and that its Dataset did not use.

Migrated code wraps one iterator many times, and each Dataset has to get what the last one left.
"""

import collections
import gc
import inspect
import sys
import weakref
from typing import Any

Held = collections.deque[Any]
_FORWARD_ONLY = {"next", "send", "throw", "close"}

_of_generators: "weakref.WeakKeyDictionary[Any, Held]" = weakref.WeakKeyDictionary()
# By id, since zip and its kin take no weak reference.
_of_others: dict[int, tuple[Any, Held]] = {}


def find(iterator: Any) -> Held:
    if inspect.isgenerator(iterator):
        return _of_generators.setdefault(iterator, collections.deque())
    return _of_others.get(id(iterator), (None, collections.deque()))[1]


def keep(iterator: Any, held: Held) -> None:
    if not inspect.isgenerator(iterator) and _cannot_go_back(type(iterator)):
        _of_others[id(iterator)] = iterator, held
        if _forget not in gc.callbacks:
            gc.callbacks.append(_forget)


def _cannot_go_back(kind: type) -> bool:
    """One that has a `reset` or the like, or whose `__iter__` does something, may start again before its next use."""
    if kind.__module__ in ("builtins", "itertools"):
        return True
    start = getattr(getattr(kind, "__iter__", None), "__code__", None)
    return not (start and start.co_names) and {name for name in dir(kind) if name[0] != "_"} <= _FORWARD_ONLY


def _forget(*_: object) -> None:
    for key, entry in list(_of_others.items()):
        # The two references are the entry's and the argument's.
        if not entry[1] or sys.getrefcount(entry[0]) <= 2:
            _of_others.pop(key, None)
