"""The kinds of source, which differ in where reading can stop and start again."""

import dataclasses
import enum
import functools
import inspect
import numbers
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

from tfload.engine.options import whole_number
from tfload.errors import OptionError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 200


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

    def length(self) -> int | None:
        """Elements in a pass, if the source says."""
        if self.kind is Access.INDEXED and not isinstance(self.value, Sized):
            return None if self.value.num_batches is None else int(self.value.num_batches)
        if self.kind in (Access.INDEXED, Access.REPEATABLE) and isinstance(self.value, Sized):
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
        if hasattr(elements, "__next__") or not hasattr(elements, "next"):
            return iter(elements) if isinstance(elements, Iterable) else _calling(elements.__next__)
        return _calling(elements.next)


def is_indexed(value: Any) -> bool:
    kind = type(value)
    return hasattr(kind, "__getitem__") and (hasattr(kind, "__len__") or hasattr(kind, "num_batches"))


def classify(value: Any, shards: Any, restart: bool) -> PythonSource:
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
    if is_indexed(value):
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


def _calling(step: Any) -> Iterator[Any]:
    while True:
        try:
            yield step()
        except StopIteration:
            return


def _name(value: Any) -> str:
    while isinstance(value, functools.partial):
        value = value.func
    return value.__name__ if inspect.isroutine(value) or inspect.isgenerator(value) else type(value).__name__
