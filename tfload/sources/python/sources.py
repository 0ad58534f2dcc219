"""The kinds of source, which differ in where reading can stop and start again."""

import dataclasses
import enum
import functools
import inspect
import numbers
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from tfload.engine.options import whole_number
from tfload.errors import OptionError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


@dataclasses.dataclass(frozen=True)
class PythonOptions:
    """Those of `from_generator` that the file loaders lack."""

    workers: Any
    thread_safe: bool
    keep_position: bool
    signature: Any
    shards: Any = None
    restart: bool = False
    by_index: bool = False

    def __post_init__(self) -> None:
        for name in ("restart", "thread_safe", "keep_position"):
            if getattr(self, name) not in (True, False):
                raise OptionError(f"{name}={getattr(self, name)!r} is not valid. Give True or False.")
        if self.workers != "auto" and not isinstance(self.workers, numbers.Integral):
            raise OptionError(f'workers={self.workers!r} is not valid. Give a whole number, or "auto".')

    @property
    def worker_count(self) -> int | None:
        # Keras ran a source in the main process for any number below one.
        return None if self.workers == "auto" else max(0, int(self.workers))


class Access(enum.Enum):
    INDEXED = "at any index"
    SHARDED = "between shards"
    RESTARTABLE = "anywhere, with a new seed"
    REPEATABLE = "between epochs"
    ONE_SHOT = "nowhere"


@dataclasses.dataclass(frozen=True)
class PythonSource:
    value: Any
    kind: Access
    name: str
    shards: Sequence[Any] = ()

    @property
    def state(self) -> Any:
        """All that its elements are made from."""
        return self.value, self.shards

    @property
    def is_container(self) -> bool:
        """Reading it runs none of the user's code."""
        return type(self.value) in (list, range, np.ndarray, np.memmap)

    def length(self) -> int | None:
        """Elements in a pass, if the source says."""
        if self.kind is Access.INDEXED and not isinstance(self.value, Sized):
            return None if self.value.num_batches is None else int(self.value.num_batches)
        if self.kind in (Access.INDEXED, Access.REPEATABLE) and isinstance(self.value, Sized):
            return len(self.value)
        if self.kind is Access.ONE_SHOT and is_indexed(self.value) and _overrides_next(self.value):
            return len(self.value)
        return None

    def place(self, number: int, index: int) -> str:
        """For messages. `number` is the shard's, if there are shards."""
        shard = f"shard {_BRIEF.repr(self.shards[number])}, " if self.kind is Access.SHARDED else ""
        return f"{self.name}, {shard}index {index}"

    def open(self, number: int) -> Iterator[Any]:
        if self.kind is Access.SHARDED:
            elements = self.value(self.shards[number])
        else:
            elements = self.value if _is_iterable(self.value) else self.value()
        if not _is_iterable(elements) or isinstance(elements, str | bytes | Mapping):
            raise TypeError(f"It returned a {type(elements).__name__}, and should yield its elements.")
        if _is_cursor(elements) and (_next_name(elements) == "next" or not isinstance(elements, Iterable)):
            return _Calling(getattr(elements, _next_name(elements)))
        return iter(elements)


def is_indexed(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "__getitem__") and (hasattr(kind, "__len__") or hasattr(kind, "num_batches"))


def classify(value: Any, shards: Any, restart: bool, by_index: bool) -> PythonSource:
    """`by_index` says that the caller takes it for a sequence, even if it is an iterator too."""
    name, sharded = _name(value), shards is not None
    if isinstance(value, str | bytes | Mapping | tuple):
        raise OptionError(
            f"The source is a {type(value).__name__}. Give a generator or a sequence of elements; "
            "arrays such as (x, y) go to Keras as they are."
        )
    if sharded and restart:
        raise OptionError(f"{name}: shards and restart=True exclude each other. Drop one.")
    if sharded or restart:
        if not callable(value) and not (restart and isinstance(value, Iterable) and not _is_cursor(value)):
            option, example = ("shards", "lambda shard: read(shard)") if sharded else ("restart=True", "lambda: read()")
            raise OptionError(f"{name}: {option} needs a function that makes the generator, such as `{example}`.")
        if sharded:
            return PythonSource(value, Access.SHARDED, name, _shard_list(shards))
        return PythonSource(value, Access.RESTARTABLE, name)
    # Old Keras called `next` on whatever was no Sequence, and before 2.0.9 on a flow too.
    uses_next = _is_cursor(value) and (_overrides_next(value) or not (by_index or hasattr(value, "on_epoch_end")))
    if is_indexed(value) and not uses_next:
        if not isinstance(value, Sized) and not _states_batches(value):
            raise OptionError(f"{name} has no length. Give it a `__len__`, or a `num_batches` of None if endless.")
        return PythonSource(value, Access.INDEXED, name)
    if _is_cursor(value):
        return PythonSource(value, Access.ONE_SHOT, name)
    if isinstance(value, Iterable) or callable(value):
        return PythonSource(value, Access.REPEATABLE, name)
    raise OptionError(
        f"The source is a {type(value).__name__}, which cannot be read. Give a generator function, an iterator, "
        "or an object with `__len__` and `__getitem__`."
    )


def _shard_list(shards: Any) -> list[Any]:
    if isinstance(shards, numbers.Number):
        return list(range(whole_number("shards", shards, 1)))
    if isinstance(shards, str | bytes | set | frozenset) or not isinstance(shards, Iterable):
        raise OptionError(f"shards={shards!r} is not valid. Give a number, or a list such as one of file names.")
    if not (listed := list(shards)):
        raise OptionError("shards is empty. Give a number, or a list such as one of file names.")
    if any(map(_is_cursor, listed)):
        raise OptionError(
            "shards holds an open file or an iterator, which can be read only once. "
            "Give file names or the like, and open them in the source."
        )
    return listed


def _states_batches(value: Any) -> bool:
    try:
        return value.num_batches is None or value.num_batches >= 0
    except NotImplementedError:
        return False


def _is_cursor(value: Any) -> bool:
    return hasattr(value, "__next__") or callable(getattr(value, "next", None))


def _is_iterable(value: Any) -> bool:
    return isinstance(value, Iterable) or _is_cursor(value)


def _depth(value: Any, name: str) -> int:
    """How far up the class that defines `name` is from the value's own."""
    classes = type(value).__mro__
    return next((depth for depth, kind in enumerate(classes) if name in vars(kind)), len(classes))


def _next_name(cursor: Any) -> str:
    """Python 2's `next` if there is no `__next__`, or if it overrides a base class's."""
    if not hasattr(cursor, "__next__") or _depth(cursor, "next") < _depth(cursor, "__next__"):
        return "next"
    return "__next__"


def _overrides_next(value: Any) -> bool:
    """Whether a subclass changes what `next` gives, and leaves `__getitem__` as it was."""
    depth = _depth(value, _next_name(value))
    bases = type(value).__mro__[depth + 1 :]
    return depth < _depth(value, "__getitem__") and any(vars(base).keys() & {"next", "__next__"} for base in bases)


class _Calling(Iterator[Any]):
    def __init__(self, step: Callable[[], Any]) -> None:
        self._step = step

    def __next__(self) -> Any:
        return self._step()


def _name(value: Any) -> str:
    while isinstance(value, functools.partial):
        value = value.func
    return value.__name__ if inspect.isroutine(value) or inspect.isgenerator(value) else type(value).__name__
