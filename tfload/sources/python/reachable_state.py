"""The state that a source can reach: its attributes, its closure, and the globals that its code names."""

import collections
import dataclasses
import dis
import functools
import io
import itertools
import logging
import os
import random
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

import tfload

_MOST_OBJECTS, _MOST_ITEMS, _SUMMED_BYTES = 10_000, 256, 2**22
_PLAIN = (str, bytes, int, float, bool, complex, type(None), np.ndarray, np.generic, logging.Logger, io.IOBase)
_CODE = (types.ModuleType, type, types.FunctionType, classmethod, staticmethod, property, functools.cached_property)
_RANDOM = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_LIVE = {"Layer", "Variable", "BaseSession", "Function", "ConcreteFunction", "DatasetV2", "Generator", "Graph"}
GLOBAL_RANDOM = {"numpy": np.random.rand.__self__, "python": random.random.__self__}  # type: ignore[attr-defined]


@dataclasses.dataclass
class ReachableState:
    """What was found, mostly by the expression that leads to it, such as "source.rng"."""

    randoms: dict[str, Any] = dataclasses.field(default_factory=dict)
    flows: dict[str, Any] = dataclasses.field(default_factory=dict)
    containers: dict[str, Any] = dataclasses.field(default_factory=dict)
    iterators: list[str] = dataclasses.field(default_factory=list)
    models: list[str] = dataclasses.field(default_factory=list)
    # The object, module or cell that holds a number, its attribute, and its value at the time.
    numbers: dict[str, tuple[Any, str, Any]] = dataclasses.field(default_factory=dict)
    # The same for each array and list, without the value.
    tables: dict[str, tuple[Any, str]] = dataclasses.field(default_factory=dict)
    # Data in the user's modules and classes, which importing them again would not bring back.
    settings: dict[tuple[Any, str], Any] = dataclasses.field(default_factory=dict)
    definitions: list[Any] = dataclasses.field(default_factory=list)
    _firsts: dict[str, Any] = dataclasses.field(default_factory=dict)

    def moved(self) -> list[str]:
        """The numbers that have changed since they were found."""
        return [path for path, number in self.numbers.items() if _has_moved(*number)]

    def glimpse(self) -> dict[str, Any]:
        """Enough of each table to show later whether it was shuffled."""
        return {path: _glimpse(getattr(holder, key, None)) for path, (holder, key) in self.tables.items()}

    def totals(self) -> dict[str, int]:
        """A sum for the start of each array, which an edit changes and a shuffle does not."""
        arrays = {path: getattr(holder, key, None) for path, (holder, key) in self.tables.items()}
        for path, container in self.containers.items():
            first = next(iter(container.values() if isinstance(container, dict) else container), None)
            # Shuffling a list of arrays puts another one first.
            if isinstance(first, np.ndarray) and path not in self._firsts:
                self._firsts[path] = first
        values = {**arrays, **self._firsts}
        return {path: _total(value) for path, value in values.items() if isinstance(value, np.ndarray)}

    def rewind(self) -> None:
        """Put a source that keeps its own place back to where it was."""
        # Classes before their objects, which may only seem to have moved.
        for number in sorted(self.numbers.values(), key=lambda number: not isinstance(number[0], type)):
            if _has_moved(*number):
                setattr(*number)


def _glimpse(table: Any) -> Any:
    if isinstance(table, np.ndarray):
        return np.asarray(table).flat[:: table.size // _MOST_ITEMS | 1].tobytes()
    return list(map(id, table[:_MOST_ITEMS])) if isinstance(table, list) else None


def _total(array: Any) -> int:
    if array.dtype.hasobject or not array.flags.writeable or not array.nbytes:
        return 0
    start = np.asarray(array).flat[: _SUMMED_BYTES // array.itemsize + 1]
    return int(start.view(np.uint8).sum(dtype=np.uint64))


def _has_moved(holder: Any, key: str, old: Any) -> bool:
    now = getattr(holder, key, None)
    return now is not old and not (isinstance(now, int | float | np.number) and now == old)


def reach(source: Any) -> ReachableState:
    state = ReachableState()
    seen = {id(root): root for root in (source, *GLOBAL_RANDOM.values())}
    queue = collections.deque([("source", source)])
    while queue:
        path, value = queue.popleft()
        if is_live(value):
            state.models.append(path)
            continue
        if isinstance(value, _RANDOM):
            if not isinstance(value, random.SystemRandom):
                state.randoms[path] = value
            continue
        if is_flow(value):
            state.flows[path] = value
        elif isinstance(value, Iterator) and value is not source and not path.endswith(".index_generator"):
            state.iterators.append(path)
        for name, holder, key, child in _children(path, value, state):
            # tfload itself keeps a flow's count.
            if holder is not None and isinstance(child, int | float | np.number) and key != "total_batches_seen":
                state.numbers[name] = holder, key, child
            if holder is not None and isinstance(child, np.ndarray | list):
                state.tables[name] = holder, key
            if isinstance(holder, types.ModuleType | type) and not isinstance(child, _CODE):
                state.settings[holder, key] = child
            if not isinstance(child, _PLAIN) and id(child) not in seen and len(seen) < _MOST_OBJECTS:
                seen[id(child)] = child
                queue.append((name, child))
    return state


def is_flow(value: Any) -> bool:
    """An ImageDataGenerator's iterator, from any edition of Keras."""
    return {"index_array", "total_batches_seen", "index_generator"} <= _attributes(value).keys()


def is_live(value: Any) -> bool:
    """A model, variable or other object whose state is in this process's TensorFlow."""
    return any(
        kind.__name__ in _LIVE and str(kind.__module__).partition(".")[0] in ("tensorflow", "keras", "tf_keras")
        for kind in type(value).__mro__
    )


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), os.path.dirname(tfload.__file__)]
    return (*(os.path.join(folder, "") for folder in folders), "<frozen")


def is_users_file(path: str) -> bool:
    return not path.startswith(_library_folders()) and "site-packages" not in path


def _is_users_module(name: Any) -> bool:
    if name == "__main__" or name not in sys.modules:
        return True
    path = vars(sys.modules[name]).get("__file__")
    return path is not None and is_users_file(path)


def _attributes(value: Any) -> dict[str, Any]:
    # Not through getattr, which would run a proxy's __getattr__.
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _defaults(kind: type) -> dict[str, Any]:
    """A class's numbers, which `self.count += 1` turns into an object's own."""
    spaces = [vars(base) for base in reversed(kind.__mro__) if _is_users_module(base.__module__)]
    return {key: value for space in spaces for key, value in space.items() if type(value) in (int, float)}


def _children(path: str, value: Any, state: ReachableState) -> Iterator[tuple[str, Any, str, Any]]:
    """Each thing that `value` refers to: its path, what holds it under which attribute, if anything, and itself."""
    if isinstance(value, types.ModuleType):
        return
    if isinstance(value, types.FunctionType):
        yield from _named_by(value, state)
    elif isinstance(value, type):
        if _is_users_module(value.__module__):
            state.definitions.append(value)
            yield from ((base.__name__, None, "", base) for base in value.__bases__)
            for key, child in list(vars(value).items()):
                if isinstance(child, _CODE):
                    yield f"{value.__name__}.{key}", None, key, child
                elif not key.startswith(("__", "_abc_")) and not hasattr(type(child), "__get__"):
                    holder = None if type(value).__name__ == "EnumType" else value
                    yield f"{value.__name__}.{key}", holder, key, child
    else:
        if isinstance(value, dict | list | set | tuple | collections.deque):
            state.containers[path] = value
            items = value.items() if isinstance(value, dict) else enumerate(() if isinstance(value, set) else value)
            for number, (at, child) in enumerate(list(itertools.islice(items, _MOST_ITEMS))):
                if not isinstance(child, _PLAIN):
                    yield f"{path}[{at if isinstance(at, str | int) else number!r}]", None, "", child
        elif isinstance(value, types.GeneratorType) and value.gi_frame is not None:
            frame = value.gi_frame
            yield from ((key, None, "", child) for key, child in dict(frame.f_locals).items())
            yield from _globals(frame.f_code, frame.f_globals)
        elif isinstance(value, (types.MethodType, types.BuiltinMethodType, functools.partial, *_CODE)):
            for key in ("__self__", "__func__", "func", "args", "keywords", "fget"):
                yield path, None, "", getattr(value, key, None)
        yield type(value).__name__, None, "", type(value)
        attributes = {**_defaults(type(value)), **_attributes(value)}
        yield from ((f"{path}.{key}", value, key, child) for key, child in attributes.items())
        for kind in type(value).__mro__:
            for key, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    yield f"{path}.{key}", value, key, getattr(value, key, None)


def _named_by(function: types.FunctionType, state: ReachableState) -> Iterator[tuple[str, Any, str, Any]]:
    for key, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield key, cell, "cell_contents", cell.cell_contents
        except ValueError:
            continue
    if is_users_file(function.__code__.co_filename):
        state.definitions.append(function)
        yield f"{function.__name__}.__defaults__", None, "", function.__defaults__
        yield f"{function.__name__}.__kwdefaults__", None, "", function.__kwdefaults__
        yield from _globals(function.__code__, function.__globals__)


def _globals(code: types.CodeType, namespace: dict[str, Any]) -> Iterator[tuple[str, Any, str, Any]]:
    """The globals that `code` names, and what it may take from those that are the user's own modules."""
    if not is_users_file(code.co_filename):
        return
    globals_, attributes = _names(code)
    home = sys.modules.get(namespace.get("__name__", ""))
    spaces = [("", home if home is not None and vars(home) is namespace else None, namespace)]
    for prefix, module, space in spaces:
        for key in sorted(name for name in (attributes if prefix else globals_) if name in space):
            child = space[key]
            if not isinstance(child, types.ModuleType):
                yield prefix + key, module, key, child
            elif _is_users_module(vars(child).get("__name__")) and all(child is not known for _, known, _ in spaces):
                spaces.append((f"{prefix}{key}.", child, vars(child)))


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> tuple[set[str], set[str]]:
    """The globals, and all names, of a function and of those inside it."""
    globals_ = {
        instruction.argval for instruction in dis.get_instructions(code) if instruction.opname.endswith("_GLOBAL")
    }
    names = {name for name in code.co_names if not name.startswith("__")}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            globals_, names = globals_ | _names(inner)[0], names | _names(inner)[1]
    return globals_ & names, names
