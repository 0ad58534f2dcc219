"""The options that all loaders share, checked at the call."""

import dataclasses
import difflib
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict

from tfload.errors import OptionError


class SharedButShuffle(TypedDict, total=False):
    batch_size: int | None
    drop_remainder: bool
    repeat: int | None
    seed: int | None
    transform: Callable[..., Any] | None
    shard: tuple[int, int] | None
    start_step: int
    pad: bool
    on_error: str
    memory_budget: int | str | None


class Shared(SharedButShuffle, total=False):
    """`Options` as keyword arguments, for editors and type checkers."""

    shuffle: bool | Literal["files"]


def whole_number(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
        raise OptionError(f"{name}={value!r} is not valid. Give a whole number, {least} or more.")
    return int(value)


def check_function(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise OptionError(f"{name}={value!r} is not valid. Give a function.")


class Part(NamedTuple):
    """Of each batch of `whole` examples, the rows from `start` to `stop`: one worker's, in synchronous training."""

    start: int
    stop: int
    whole: int

    @classmethod
    def of(cls, index: int, count: int, whole: int) -> "Part":
        # Rounded up, so that a short batch goes to the first workers.
        return cls(-(-whole * index // count), -(-whole * (index + 1) // count), whole)


@dataclasses.dataclass(frozen=True)
class Options:
    batch_size: int | None = 32
    drop_remainder: bool = False
    repeat: int | None = 1
    shuffle: bool = False
    seed: int | None = None
    transform: Callable[..., Any] | None = None
    shard: tuple[int, int] | None = None
    start_step: int = 0
    pad: bool = False
    on_error: str = "raise"
    memory_budget: int | str | None = None
    # Not for users. With it, `batch_size` is the part's.
    part: Part | None = None
    # Users write shuffle="files".
    shuffle_files: bool = False
    # Not for users. Each iterator has orders of its own, whatever seeds are set.
    unrepeatable: bool = False
    # Not for users. The Dataset's count of its epochs, and the number of those that were over before `start_step`.
    epochs: Any = None
    first_epoch: int = 0
    # Not for users. Only the number of examples is wanted.
    only_counts: bool = False

    @classmethod
    def for_files(cls, keywords: Mapping[str, Any]) -> "Options":
        shuffle = keywords.get("shuffle")
        if not isinstance(shuffle, str):
            return cls.from_keywords(keywords)
        if shuffle != "files":
            raise OptionError(f'shuffle={shuffle!r} is not valid. Give True, False or "files".')
        return dataclasses.replace(cls.from_keywords({**keywords, "shuffle": False}), shuffle_files=True)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Options":
        known = list(Shared.__annotations__)
        for name in keywords:
            if name not in known:
                close = difflib.get_close_matches(name, known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"The shared options are {', '.join(known)}."
                raise OptionError(f"There is no option {name!r}. {hint}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        # Stored as plain ints: a NumPy int32 would overflow in the byte arithmetic.
        for name, least in (("batch_size", 1), ("repeat", 1), ("seed", 0), ("start_step", 0)):
            if getattr(self, name) is not None or name == "start_step":
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        for name in ("drop_remainder", "shuffle", "pad"):
            if getattr(self, name) not in (True, False):
                raise OptionError(f"{name}={getattr(self, name)!r} is not valid. Give True or False.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        check_function("transform", self.transform)
        if self.on_error not in ("raise", "skip"):
            raise OptionError(f'on_error={self.on_error!r} is not valid. Give "raise" or "skip".')
        if self.shard is not None:
            if not isinstance(self.shard, tuple | list) or len(self.shard) != 2:
                raise OptionError(f"shard={self.shard!r} is not valid. Give (index, count), such as (0, 4).")
            index = whole_number("shard index", self.shard[0], 0)
            count = whole_number("shard count", self.shard[1], 1)
            if index >= count:
                raise OptionError(f"shard={self.shard!r} is not valid. The index runs from 0 to {count - 1}.")
            object.__setattr__(self, "shard", (index, count))

    @property
    def step_size(self) -> int:
        """Examples in one element of the result."""
        return self.batch_size or 1

    def share(self, total: int) -> range:
        """The numbers of this shard's examples. Strided, so each shard of a sorted file sees every label."""
        index, count = self.shard or (0, 1)
        return range(index, total, count)

    def steps(self, total: int) -> int | None:
        """Elements in the result, given the examples in the data. None when endless."""
        count = len(self.share(total))
        if self.repeat is None:
            return None if count else 0
        start, _, whole = self.part or (0, 0, self.step_size)
        full, rest = divmod(count * self.repeat, whole)
        return max(0, full + (rest > start and not self.drop_remainder) - self.start_step)
