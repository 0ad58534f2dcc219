"""The options that all loaders share, checked at the call."""

import dataclasses
import difflib
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict

from tfload.errors import OptionError

# The drop-ins have TF1's signatures, so for them `cache=False` cannot be an argument.
CACHE_VARIABLE = "TFLOAD_CACHE"


class SharedButShuffle(TypedDict, total=False):
    batch_size: int | None
    drop_remainder: bool
    repeat: int | None
    seed: int | None
    transform: Callable[..., Any] | None
    shard: tuple[int, int] | None
    split: tuple[float, float] | None
    cache: bool | str | os.PathLike[str]
    start_step: int
    pad: bool
    bucket: bool | Sequence[int]
    balance: bool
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


class WorkerSlice(NamedTuple):
    """Of each batch of `whole` examples, the rows from `start` to `stop`: one worker's, in synchronous training."""

    start: int
    stop: int
    whole: int

    @classmethod
    def of(cls, index: int, count: int, whole: int) -> "WorkerSlice":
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
    split: tuple[float, float] | None = None
    # False, "auto", or the absolute path of a folder.
    cache: Any = "auto"
    start_step: int = 0
    pad: bool = False
    # False, True, or rising lengths.
    bucket: Any = False
    balance: bool = False
    on_error: str = "raise"
    memory_budget: int | str | None = None
    # Not for users. With it, `batch_size` is the slice's.
    worker_slice: WorkerSlice | None = None
    # Users write shuffle="files".
    shuffle_files: bool = False
    # Not for users. Each iterator has orders of its own, whatever seeds are set.
    unrepeatable: bool = False
    # Not for users. The Dataset's count of its epochs, and the number of those that were over before `start_step`.
    epochs: Any = None
    first_epoch: int = 0
    # Not for users. With a `seed`, it stands for TensorFlow's, where processes that may differ in that need one order.
    global_seed: int | None = None
    # Not for users. The graph is for another process, so it must not call our Python.
    is_portable: bool = False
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
                hint = f"The shared options are {', '.join(known)}."
                if matches := difflib.get_close_matches(name, known, 1):
                    hint = f"Did you mean {matches[0]}?"
                raise OptionError(f"There is no option {name!r}. {hint}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        # Stored as plain ints: a NumPy int32 would overflow in the byte arithmetic.
        for name, least in (("batch_size", 1), ("repeat", 1), ("seed", 0), ("start_step", 0)):
            if getattr(self, name) is not None or name == "start_step":
                object.__setattr__(self, name, whole_number(name, getattr(self, name), least))
        for name in ("drop_remainder", "shuffle", "pad", "balance"):
            if getattr(self, name) not in (True, False):
                raise OptionError(f"{name}={getattr(self, name)!r} is not valid. Give True or False.")
            object.__setattr__(self, name, bool(getattr(self, name)))
        check_function("transform", self.transform)
        if self.on_error not in ("raise", "skip"):
            raise OptionError(f'on_error={self.on_error!r} is not valid. Give "raise" or "skip".')
        object.__setattr__(self, "shard", _checked_shard(self.shard))
        object.__setattr__(self, "split", _checked_split(self.split))
        object.__setattr__(self, "bucket", _checked_bucket(self.bucket, self.batch_size))
        object.__setattr__(self, "pad", self.pad or bool(self.bucket))
        object.__setattr__(self, "shuffle", self.shuffle or self.balance)
        object.__setattr__(self, "cache", _checked_cache(self.cache))

    @property
    def step_size(self) -> int:
        """Examples in one element of the result."""
        return self.batch_size or 1

    @property
    def skips_errors(self) -> bool:
        return self.on_error == "skip"

    @property
    def cache_folder(self) -> str | None:
        if self.cache in (False, "auto"):
            return None
        return self.cache

    def steps(self, examples: int) -> int | None:
        """Elements in the result, given the examples of one pass. None when endless or unknown."""
        if not examples:
            return 0
        # How many batches the buckets leave short depends on the lengths.
        if self.repeat is None or isinstance(self.bucket, tuple):
            return None
        start, _, whole = self.worker_slice or (0, 0, self.step_size)
        full, rest = divmod(examples * self.repeat, whole)
        return max(0, full + (rest > start and not self.drop_remainder) - self.start_step)


def _checked_shard(shard: object) -> tuple[int, int] | None:
    if shard is None:
        return None
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise OptionError(f"shard={shard!r} is not valid. Give (index, count), such as (0, 4).")
    index, count = whole_number("shard index", shard[0], 0), whole_number("shard count", shard[1], 1)
    if index >= count:
        raise OptionError(f"shard={shard!r} is not valid. The index runs from 0 to {count - 1}.")
    return index, count


def _checked_split(split: object) -> tuple[float, float] | None:
    if split is None:
        return None
    if isinstance(split, tuple | list) and len(split) == 2 and all(isinstance(end, numbers.Real) for end in split):
        # 0.7 + 0.2 + 0.1 is not quite 1.
        start, stop = (round(float(end), 6) for end in split)
        if 0 <= start < stop <= 1:
            return start, stop
    raise OptionError(
        f"split={split!r} is not valid. Give (start, stop) as rising fractions, such as (0, 0.8) and (0.8, 1)."
    )


def _checked_bucket(bucket: object, batch_size: int | None) -> bool | tuple[int, ...]:
    if bucket is False or bucket is None:
        return False
    if batch_size is None:
        raise OptionError("bucket= makes batches of single examples, so it needs a batch_size.")
    if bucket is True:
        return True
    if isinstance(bucket, Iterable) and not isinstance(bucket, str):
        lengths = tuple(whole_number("A length in bucket", length, 1) for length in bucket)
        if lengths and list(lengths) == sorted(set(lengths)):
            return lengths
    raise OptionError(f"bucket={bucket!r} is not valid. Give True, or rising lengths such as [20, 50, 100].")


def _checked_cache(cache: object) -> bool | str:
    if cache is False or cache is None:
        return False
    if cache is True or cache == "auto":
        setting = os.environ.get(CACHE_VARIABLE) or "auto"
        if setting.lower() not in ("auto", "off"):
            raise OptionError(f'{CACHE_VARIABLE}={setting!r} is not valid. Give "auto" or "off".')
        return setting.lower() == "auto" and "auto"
    if not isinstance(cache, str | os.PathLike) or not os.fspath(cache) or "://" in os.fsdecode(cache):
        raise OptionError(f'cache={cache!r} is not valid. Give "auto", False, or a folder on a disk.')
    return os.path.abspath(os.path.expanduser(os.fsdecode(cache)))
