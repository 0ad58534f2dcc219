"""A checksum of a source's state, to tell whether reading it, or the program, has changed it.

The state is whatever pickle reaches from the source, and the globals that the user's own code in it names.
"""

import collections
import contextlib
import dataclasses
import dis
import functools
import gc
import io
import mmap
import os
import pickle
import random
import site
import socket
import sys
import sysconfig
import threading
import time
import types
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

import tfload
from tfload.runtime.memory import KIB, MIB
from tfload.sources.python.elements.arrays import Array
from tfload.sources.python.state import keras_flows, seeding

LOCKS = (type(threading.Lock()), type(threading.RLock()))
# Pickling this much takes about a quarter of a second.
_MOST_BYTES = 16 * MIB
_LARGE_ARRAY_BYTES, _SAMPLED_BYTES = 256 * KIB, 8 * MIB
_TENSORFLOW = {"tensorflow", "keras", "tf_keras"}
_TENSORFLOW_STATE = {
    *("Layer", "Variable", "Tensor", "Function", "ConcreteFunction", "DatasetV2", "IteratorBase", "Generator"),
    *("BaseSession", "Graph"),
}
_WRAPPERS = (types.MethodType, types.CellType, classmethod, staticmethod, property, functools.cached_property)


@dataclasses.dataclass
class Snapshot:
    # None if the state is too large to check. Of a large array, only the first and the last page count.
    checksum: int | None = 0
    seconds: float = 0.0
    large_arrays: list[Array] = dataclasses.field(default_factory=list)
    generators: list[Any] = dataclasses.field(default_factory=list)
    flows: list[Any] = dataclasses.field(default_factory=list)
    has_iterators: bool = False
    # Whether the user's code in it, or a flow, is seen to seed anything, NumPy, and Python or PyTorch.
    seeds: bool = False
    seeds_numpy: bool = False
    seeds_others: bool = False
    # The types of objects whose state cannot be seen. Some of them do not survive a fork, and some take threads badly.
    opaque: set[type] = dataclasses.field(default_factory=set)
    unforkable: set[type] = dataclasses.field(default_factory=set)

    @functools.cached_property
    def sampled_checksum(self) -> int | None:
        """With the large arrays, or a sample of each if they are too many megabytes."""
        checksum = self.checksum
        if checksum is None:
            return None
        for array in self.large_arrays:
            if len(array) * len(self.large_arrays) > _SAMPLED_BYTES:
                runs = array[: len(array) // 64 * 64].reshape(-1, 64)
                array = runs[:: len(array) * len(self.large_arrays) * 32 // _SAMPLED_BYTES | 1].copy()
            checksum = zlib.crc32(array.data, checksum)
        return checksum

    def holds(self, package: str) -> bool:
        return any(_package(kind) == package for kind in self.opaque)

    @property
    def unsafe_in_threads(self) -> set[type]:
        return {kind for kind in self.opaque if _package(kind) != "h5py" and not _is_tensorflows(kind)}


def take(state: Any, by_address: bool = True) -> Snapshot:
    """Unless `by_address`, a large array that is replaced by an equal one is no change."""
    start, pickler = time.thread_time(), _StatePickler(_Checksum(), by_address)
    snapshot = pickler.snapshot
    try:
        pickler.dump((state, [*os.environ.values()]))
        snapshot.checksum = pickler.output.checksum
    except (_TooLarge, RuntimeError, pickle.PicklingError):  # Also if it is too deep, or a thread changes a dict.
        snapshot.checksum = None
    snapshot.seconds = time.thread_time() - start
    return snapshot


def checksum(state: Any) -> int | None:
    return take(state).sampled_checksum


def named_globals(function: Any) -> dict[str, Any]:
    """Those that one of the user's functions names."""
    if not isinstance(function, types.FunctionType) or not is_users_file(function.__code__.co_filename):
        return {}
    return _globals(function.__code__, function.__globals__)


class _TooLarge(Exception):
    pass


class _Checksum:
    """A file that keeps only the checksum of what is written."""

    def __init__(self) -> None:
        self.checksum = self._size = 0

    def write(self, data: Any) -> None:
        self.count(len(data))
        self.checksum = zlib.crc32(data, self.checksum)

    def count(self, size: int) -> None:
        self._size += size
        if self._size > _MOST_BYTES:
            raise _TooLarge


class _StatePickler(pickle.Pickler):
    def __init__(self, output: _Checksum, by_address: bool) -> None:
        super().__init__(output, 4)
        self.output, self.snapshot, self._by_address = output, Snapshot(), by_address
        self._large_addresses: set[int] = set()

    def reducer_override(self, value: Any) -> Any:
        """Pickle calls this for all but numbers, text and the built-in containers. Nobody loads the result."""
        if value is object:
            return NotImplemented
        self.output.count(64)
        return object, (), self._contents(value)

    def _contents(self, value: Any) -> Any:
        kind: Any = type(value)
        snapshot = self.snapshot
        if callable(value) or kind is types.GeneratorType:
            self._note_seeding(value)
        if issubclass(kind, np.ndarray):
            return self._array(value)
        if (torch := sys.modules.get("torch")) and issubclass(kind, getattr(torch, "Tensor", ())):
            # Pickle would copy all of its storage.
            with contextlib.suppress(Exception):
                return self._array(value.detach().numpy())
            snapshot.unforkable.add(kind)
            return id(value)
        if issubclass(kind, seeding.GENERATOR_TYPES):
            snapshot.generators.append(value)
            return None
        if issubclass(kind, _CODE_TYPES):
            snapshot.has_iterators |= kind is types.GeneratorType
            return _of_code(value)
        if issubclass(kind, LOCKS):
            return None
        snapshot.has_iterators |= hasattr(kind, "__next__") or hasattr(kind, "next")
        if _is_tensorflows(kind) or issubclass(kind, socket.socket | threading.Thread) or _is_stream(value):
            snapshot.unforkable.add(kind)
        elif keras_flows.is_flow(value):
            snapshot.flows.append(value)
            snapshot.seeds_numpy |= value.seed is not None
            return kind, keras_flows.without_count(value)
        else:
            # The user's `__getstate__` may leave out an open file or a cache, and a library's may refuse.
            if not (_is_in_python(kind) and _is_users_module(sys.modules.get(kind.__module__))):
                with contextlib.suppress(Exception):
                    return _reduced(value)
            if _is_in_python(kind):
                # The dict is made on first use.
                return hasattr(value, "__dict__"), gc.get_referents(value)
        snapshot.opaque.add(kind)
        return id(value)

    def _note_seeding(self, function: Any) -> None:
        torch = sys.modules.get("torch")
        torch_seeders = [getattr(torch, name, None) for name in ("manual_seed", "set_rng_state")]
        if type(function) in (types.FunctionType, types.GeneratorType):
            code = getattr(function, "gi_code", None) or function.__code__
            self.snapshot.seeds |= is_users_file(code.co_filename) and "seed" in _names(code)[0]
        self.snapshot.seeds_numpy |= function is np.random.seed or function is np.random.set_state
        self.snapshot.seeds_others |= any(
            function is seeder for seeder in (random.seed, random.setstate, *torch_seeders)
        )

    def _array(self, array: Array) -> Any:
        if array.dtype.hasobject:
            return array.tolist()
        if array.nbytes < _LARGE_ARRAY_BYTES:
            self.output.count(array.nbytes // 8)
            return array.shape, array.dtype.str, zlib.crc32(array.tobytes())
        layout = self._by_address and array.ctypes.data, array.shape, array.strides, array.dtype.str
        root = array
        owner: Any = array
        # A sliding window has another kind of object between itself and its array.
        while (owner := getattr(owner, "base", None)) is not None:
            root = owner if isinstance(owner, np.ndarray) else root
        if isinstance(root, np.memmap) and root.mode == "r":
            return layout
        if not root.flags.forc or root.dtype.hasobject:
            self.snapshot.opaque.add(type(root))
            return layout
        if root.ctypes.data in self._large_addresses:
            return layout
        self._large_addresses.add(root.ctypes.data)
        data = np.asarray(root).reshape(-1, order="A").view(np.uint8)
        self.snapshot.large_arrays.append(data)
        self.output.count(KIB)
        return layout, zlib.crc32(data[: mmap.PAGESIZE].data), zlib.crc32(data[-mmap.PAGESIZE :].data)


_CACHED_FUNCTION = type(functools.cache(len))
_CODE_TYPES = (
    *(type, types.FunctionType, types.ModuleType, types.GeneratorType, types.CodeType, types.FrameType),
    *(types.MemberDescriptorType, types.GetSetDescriptorType, _CACHED_FUNCTION, *_WRAPPERS),
)


def _of_code(value: Any) -> Any:
    """The state in a function, a class, a module or a running generator. Of a library's, only closures count."""
    if isinstance(value, _WRAPPERS):
        return gc.get_referents(value)
    if isinstance(value, _CACHED_FUNCTION):
        return value.__wrapped__
    if isinstance(value, types.FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__, vars(value)
        is_users = is_users_file(value.__code__.co_filename)
        return id(value), value.__closure__, is_users and (defaults, _globals(value.__code__, value.__globals__))
    if isinstance(value, types.GeneratorType) and (frame := value.gi_frame):
        parts = [*gc.get_referents(value), *gc.get_referents(frame)]
        parts = [part for part in parts if part is not frame.f_globals and part is not frame.f_builtins]
        return frame.f_lasti, parts, is_users_file(frame.f_code.co_filename) and _globals(frame.f_code, frame.f_globals)
    if isinstance(value, type) and _is_users_module(sys.modules.get(value.__module__)):
        return value.__bases__, _members(value)
    if isinstance(value, types.ModuleType) and _is_users_module(value):
        return _members(value)
    return id(value)


def _members(owner: Any) -> dict[str, Any]:
    """Without Python's own bookkeeping, and without `__init__`, which has run."""
    members = {name: value for name, value in vars(owner).items() if name not in ("__init__", "_abc_impl")}
    return {name: value for name, value in members.items() if not name.startswith("__") or callable(value)}


def _globals(code: types.CodeType, namespace: dict[str, Any]) -> dict[str, Any]:
    """The globals that `code` names, and the modules that it imports. Of a module, only what it names too."""
    names, global_names = _names(code)

    def narrowed(value: Any, depth: int = 0) -> Any:
        if not isinstance(value, types.ModuleType) or value is sys:
            return value
        members = vars(value) if depth < 3 else {}
        return {name: narrowed(members[name], depth + 1) for name in names if name in members}

    imported = {name: sys.modules[name] for name in names if name in sys.modules and name not in global_names}
    named = {name: namespace[name] for name in global_names if name in namespace}
    modules = {name: module for name, module in imported.items() if _is_users_module(module)}
    return {name: narrowed(value) for name, value in (modules | named).items()}


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> tuple[list[str], list[str]]:
    """All that `code` and the functions in it use, and those of them that are globals."""
    # Text too, for getattr.
    names = {*code.co_names, *(text for text in code.co_consts if isinstance(text, str) and text.isidentifier())}
    global_names = {step.argval for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names.update(_names(inner)[0])
            global_names.update(_names(inner)[1])
    return sorted(names), sorted(global_names)


def _reduced(value: Any) -> Any:
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return reduced
    # The last parts may be iterators over its items.
    return reduced[:3], [list(part) for part in reduced[3:5] if isinstance(part, Iterator)]


def _is_stream(value: Any) -> bool:
    """A file that a worker cannot have a position of its own in."""
    if not isinstance(value, io.IOBase) or isinstance(value, io.BytesIO | io.StringIO) or value.closed:
        return False
    return value.writable() or not value.seekable()


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


@functools.lru_cache(4096)
def _is_tensorflows(kind: type) -> bool:
    return any(base.__name__ in _TENSORFLOW_STATE and _package(base) in _TENSORFLOW for base in kind.__mro__)


@functools.lru_cache(4096)
def _is_in_python(kind: type) -> bool:
    """Whether it has no base that keeps state out of the garbage collector's sight."""
    bases = [base for base in kind.__mro__ if base not in (object, dict, list, tuple, set, collections.deque)]
    # A class in C, or one of its bases, has a `__new__` in C.
    is_in_c = any(isinstance(vars(base).get("__new__"), types.BuiltinFunctionType) for base in bases)
    return not is_in_c and bool(kind.__dictoffset__ or hasattr(kind, "__slots__"))


def _is_users_module(module: Any) -> bool:
    if module is None or module is sys.modules.get("__main__"):
        return True
    path = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(path, str) and path.endswith(".py") and is_users_file(path)


@functools.lru_cache(4096)
def is_users_file(path: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), os.path.dirname(tfload.__file__)]
    prefixes = (*(os.path.join(folder, "") for folder in folders), "<frozen")
    return not path.startswith(prefixes) and "site-packages" not in path
