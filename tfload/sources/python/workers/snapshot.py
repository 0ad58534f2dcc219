"""A source as it is at the start of a pass, in a form that workers load. They all share one copy of its arrays."""

import dataclasses
import functools
import io
import marshal
import mmap
import os
import pickle
import sys
import threading
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from tfload.runtime.memory import format_bytes
from tfload.runtime.memory_file import nameless_file
from tfload.sources.python.reachable_state import GLOBAL_RANDOM, is_flow, is_live, reach
from tfload.sources.python.reading import Job
from tfload.sources.python.sources import Access
from tfload.sources.python.workers.arena import aligned
from tfload.sources.python.workers.views import Views

_SHARED_FROM_BYTES = 4096
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
_CACHED = type(functools.cache(len))


class Unsendable(Exception):
    """Why a source cannot run in another process."""


@dataclasses.dataclass(frozen=True)
class Snapshot:
    file: int
    # The pickle, and then each of its buffers.
    places: list[tuple[int, int]]


def check(job: Job) -> None:
    with open(os.devnull, "wb") as nowhere:
        _dump(job, nowhere)


def take(job: Job, most_bytes: int) -> Snapshot:
    """The caller closes the file."""
    with open(nameless_file("tfload"), "wb") as file:
        buffers = _dump(job, file)
        places = [(0, file.truncate())]
        if (size := file.tell() + sum(map(len, buffers))) > most_bytes:
            raise Unsendable(f"a copy of its data would take {format_bytes(size)}")
        for buffer in buffers:
            start = file.seek(aligned(file.tell()))
            places.append((start, start + file.write(buffer)))
        file.flush()
        return Snapshot(os.dup(file.fileno()), places)


def load(snapshot: Snapshot) -> Job:
    # A private mapping: a page is copied only if the source writes to it.
    view = memoryview(mmap.mmap(snapshot.file, 0, access=mmap.ACCESS_COPY))
    first, *buffers = (view[start:stop] for start, stop in snapshot.places)
    job, settings, definitions = pickle.loads(first, buffers=buffers)
    for (module, *path), value in settings:
        # A module that loading did not import is one whose functions came by value, with their globals.
        holder: Any = sys.modules.get(module)
        for name in path[:-1]:
            holder = getattr(holder, name, None)
        if holder is not None:
            setattr(holder, path[-1], value)
    # The source's own process pool finds functions by name.
    vars(sys.modules["__main__"]).update({definition.__qualname__: definition for definition in definitions})
    return job


def _dump(job: Job, file: Any) -> list[memoryview]:
    state = reach(job.source.value)
    if state.models:
        raise Unsendable(f"`{state.models[0]}` is part of this process's TensorFlow")
    # A worker imports the user's modules afresh, so it lacks whatever the program has put into them since.
    settings = [
        ((*_address(holder), name), value)
        for (holder, name), value in state.settings.items()
        if _address(holder)[0] != "__main__" and not isinstance(value, _LOCKS)
    ]
    definitions = [definition for definition in state.definitions if definition.__module__ == "__main__"]
    buffers: list[memoryview] = []

    def in_band(buffer: pickle.PickleBuffer) -> bool:
        if len(buffer.raw()) >= _SHARED_FROM_BYTES:
            buffers.append(buffer.raw())
        return len(buffer.raw()) < _SHARED_FROM_BYTES

    def dump(views: Views) -> None:
        buffers.clear()
        file.seek(0)
        pickler = _Pickler(file, 5, in_band)
        pickler.indexed = job.source.value if job.source.kind is Access.INDEXED else None
        pickler.views = views
        pickler.dump((job, settings, definitions))

    try:
        dump(views := Views())
        if views.link():
            dump(views)
    except Unsendable:
        raise
    except Exception as error:
        raise Unsendable(f"it cannot be pickled ({type(error).__name__}: {error})") from None
    return buffers


def _address(holder: Any) -> tuple[str, ...]:
    is_module = isinstance(holder, types.ModuleType)
    return (holder.__name__,) if is_module else (holder.__module__, *holder.__qualname__.split("."))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    indexed: Any
    views: Views

    def reducer_override(self, value: Any) -> Any:
        for name, generator in GLOBAL_RANDOM.items():
            if value is generator:
                return _global_random, (name,)
        if isinstance(value, types.CodeType):
            # cloudpickle would drop the file's name, which tracebacks and the search for leaks need.
            return marshal.loads, (marshal.dumps(value),)
        if isinstance(value, np.ndarray):
            return self.views.reduce(value)
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            return self._definition(value)
        if isinstance(value, _CACHED) and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            # Pickle would give only its name, which a worker does not have.
            return _cached, (value.__wrapped__, value.cache_parameters())
        if any(value is getattr(sys, name) for name in ("stdout", "stderr")):
            return getattr, (sys, "stdout" if value is sys.stdout else "stderr")
        if is_live(value):
            raise Unsendable(f"it holds a {type(value).__name__}, which is part of this process's TensorFlow")
        if self.indexed is not None and is_flow(value):
            # These two serve only `next(flow)`.
            return _blank, (type(value),), {**vars(value), "lock": None, "index_generator": None}
        if isinstance(value, Iterator) and value is not self.indexed and not isinstance(value, io.BytesIO):
            raise Unsendable(f"it holds an open {type(value).__name__}, which each copy would read from the same place")
        return NotImplemented

    def _definition(self, value: Any) -> Any:
        home = value.__name__ if isinstance(value, types.ModuleType) else str(value.__module__)
        if home.partition(".")[0] in ("keras", "tf_keras") and value.__name__ in ("PyDataset", "Sequence"):
            return getattr, (sys.modules[__name__], _Sequence.__name__)
        if getattr(getattr(sys.modules.get(home), "__spec__", None), "_initializing", False):
            raise Unsendable(f"its module {home} is still being imported, and a worker would run that again")
        return super().reducer_override(value)


class _Sequence:
    """Stands for Keras's base class, which does nothing in a worker and would cost it an import of TensorFlow."""

    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    @property
    def num_batches(self: Any) -> int:
        return len(self)

    def on_epoch_begin(self) -> None:
        pass

    def on_epoch_end(self) -> None:
        pass


def _global_random(name: str) -> Any:
    return GLOBAL_RANDOM[name]


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _blank(kind: type) -> Any:
    return object.__new__(kind)
