"""A look at the first elements: for the signature, and for state that copies of the source would repeat."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfload.errors import DataError, OptionError, warn
from tfload.runtime.memory_usage import anonymous_bytes
from tfload.sources.python import keras_flows, leftovers
from tfload.sources.python.elements.blocks import Failure
from tfload.sources.python.elements.signature import tuple_like
from tfload.sources.python.reachable_state import ReachableState
from tfload.sources.python.reading import Cursor, Job, SourceReader, Task, raised
from tfload.sources.python.sources import Access

# How many elements to look at, if they are examples, ready batches of a generator, or those of a sequence.
_EXAMPLES, _BATCHES, _INDEXED_BATCHES = 32, 8, 4
_MOST_TRIES = 256


@dataclasses.dataclass
class Sample:
    elements: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The generator that gave them, if the first pass has to go on with it.
    cursor: Cursor | None = None
    # What reading changed in the source, if anything.
    changed: str | None = None
    # Why copies of the source would give the wrong elements, if they would.
    stateful: str | None = None
    repeatable: bool = True
    # Whether a sequence drew random numbers.
    draws: bool = True
    # Whether it draws on an iterator that outlives a pass, so that reading ahead would lose elements.
    borrows: bool = True
    flow_stride: int = 0
    # What the source kept of this look.
    grown: int = 0

    @property
    def element_bytes(self) -> int:
        return max(map(_size, self.elements.values()), default=0)


class _Before:
    """What a source's state was like before it was read."""

    def __init__(self, state: ReachableState) -> None:
        self._found, self._lengths = state, self._present_lengths(state)
        self._tables, self._totals = state.glimpse(), state.totals()

    @staticmethod
    def _present_lengths(state: ReachableState) -> dict[str, int]:
        return {path: len(container) for path, container in state.containers.items()}

    def resized(self, shrunk: bool = False) -> list[str]:
        now, before = self._present_lengths(self._found), self._lengths
        return [path for path in now if now[path] < before[path] or (not shrunk and now[path] > before[path])]

    def shuffled(self) -> list[str]:
        return [path for path, now in self._found.glimpse().items() if now != self._tables[path]]

    def edited(self) -> list[str]:
        return [path for path, now in self._found.totals().items() if now != self._totals.get(path, now)]


def sample(job: Job, first: Task, ready: bool, most_bytes: int, may_move: bool) -> Sample:
    """`may_move` says that workers may read the source, so that it matters whether it can be read again."""
    before = anonymous_bytes()
    if job.source.kind is Access.INDEXED:
        result = _of_sequence(job, _INDEXED_BATCHES if ready else _EXAMPLES, most_bytes)
    else:
        result = _of_generator(job, first, _BATCHES if ready else _EXAMPLES, most_bytes, may_move)
    result.grown = max(0, anonymous_bytes() - before - sum(map(_size, result.elements.values())))
    return result


def _of_generator(job: Job, first: Task, count: int, most_bytes: int, may_move: bool) -> Sample:
    reader, kind = SourceReader(job), job.source.kind
    before, cursor = _Before(reader.reach), reader.open(first)
    result = Sample(_read(cursor, count, most_bytes))

    def gives_the_same(task: Task) -> bool:
        again = _read(reader.open(task), len(result.elements), most_bytes)
        return _same(list(again.values()), list(result.elements.values()))

    result.borrows = bool(reader.reach.iterators) or kind is Access.ONE_SHOT
    result.changed = next(iter(reader.reach.moved() or before.resized()), None)
    if kind is Access.RESTARTABLE:
        reader.reach.rewind()  # As a copy in another worker would be.
        if result.elements and gives_the_same(Task(first.number + 1)):
            raise OptionError(
                f"{job.source.name} starts with the same {len(result.elements)} elements whatever the seed, so "
                "restart=True would repeat them. Take the fixed seed out of it, or drop restart=True and pass shards=."
            )
    elif kind is Access.SHARDED and may_move:
        result.repeatable = gives_the_same(first)
        _find_state(result, job, reader.reach, before, "shard")
    else:
        result.cursor = cursor
        if kind is Access.ONE_SHOT:
            leftovers.keep(job.source.value, cursor.held)
        if moved := reader.reach.moved() or before.resized(shrunk=True):
            result.stateful = f"reading it changes `{moved[0]}`"
        elif kind is Access.REPEATABLE and may_move and before.edited():
            # A worker starts again, which does no harm if the array is only a buffer.
            result.cursor, result.repeatable = None, gives_the_same(first)
            _find_state(result, job, reader.reach, before, "epoch")
    return result


def _find_state(result: Sample, job: Job, state: ReachableState, before: _Before, unit: str) -> None:
    """Why reading the same index or shard again gave something else."""
    if result.repeatable:
        return
    lost, moved, edited = before.resized(shrunk=True) or state.iterators, state.moved(), before.edited()
    if cause := moved or lost or edited or before.shuffled():
        result.stateful = f"what it gives depends on `{cause[0]}`, and not on the {unit} alone"
        state.rewind()
    remedy = "signature= and workers=0" if job.source.kind is Access.INDEXED else "workers=0"
    if lost:
        warn(
            f"{job.source.name}: {result.stateful}, so the elements that were read to infer its signature are "
            f"not read again. To keep them, pass {remedy}."
        )
    elif edited and not moved:
        warn(
            f"{job.source.name} changes `{edited[0]}` in place, and was read ahead of time to infer its signature. "
            f"If that array is its data, the first elements get the change again. Change a copy, or pass {remedy}."
        )


def _read(cursor: Cursor, count: int, most_bytes: int) -> dict[str, Any]:
    try:
        with cursor.rng_scope:
            fresh, size = cursor.fresh(), sum(map(_size, cursor.held))
            while len(cursor.held) < count and (size < most_bytes or len(cursor.held) < 2):
                if not (taken := list(itertools.islice(fresh, 1))):
                    cursor.iterator = iter(())  # Some iterators start again when they are asked past their end.
                    break
                cursor.held.append(_frozen(taken[0]))
                size += _size(cursor.held[-1])
    except Exception as error:
        raise DataError(raised(cursor.place(len(cursor.held)), error)) from error
    return {cursor.place(index): element for index, element in enumerate(cursor.held)}


def _of_sequence(job: Job, count: int, most_bytes: int) -> Sample:
    assert job.keys is not None
    state = SourceReader(job).reach
    counts = keras_flows.prepare(state.flows, job.keys, 1)
    reader = SourceReader(dataclasses.replace(job, counts=counts))
    state, result = reader.reach, Sample(draws=False)
    before, length = _Before(state), job.source.length()
    length = count if length is None else length
    # The ends first, and then spread out, since sorted data is alike at its start.
    spread = [0, length - 1, *(length * part // (count - 1) for part in range(1, count - 1)), *range(_MOST_TRIES)]

    def fetch(index: int) -> Any:
        with reader.rng_scope(None):
            element = next(reader.items(Task(0, [index])))
            result.draws |= not reader.randomness.is_unused(index)
            return element if isinstance(element, Failure) else _frozen(element)

    failure, first = None, None
    for index in dict.fromkeys(index for index in spread if 0 <= index < length):
        if isinstance(element := fetch(index), Failure):
            failure = failure or element
            # A fault further on is raised in its turn, since the caller may never read that far.
            if index == 0 and not job.skip:
                break
            continue
        result.elements[reader.place(index)] = element
        first = first or (index, element)
        if len(result.elements) >= count or len(result.elements) * _size(element) >= max(most_bytes, 2):
            break
    if first is None:
        if failure:
            raise DataError(failure.text)
        return result
    result.repeatable = _same(fetch(first[0]), first[1])
    taken = [state.flows[path].total_batches_seen - start for path, start in counts.starts.items()]
    result.flow_stride = max([1, *taken])
    counts.place(state.flows, 0)
    result.changed = next(iter(state.moved() or before.resized()), None)
    _find_state(result, job, state, before, "index")
    if result.stateful:
        result.flow_stride = 0
    # A block may be read twice only if that changes nothing.
    result.draws |= bool(state.flows or result.changed) or not result.repeatable
    return result


def _frozen(value: Any) -> Any:
    """A copy that the source cannot change."""
    if isinstance(value, Mapping):
        return {key: _frozen(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [_frozen(part) for part in value]
        return parts if isinstance(value, list) else tuple_like(value, parts)
    if value is None or isinstance(value, str | bytes | int | float | np.generic):
        return value
    array = np.asarray(value)
    if array.dtype != object:
        return array.copy()
    return _frozen(array.tolist()) if array.ndim else value


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value]


def _size(element: Any) -> int:
    return sum(len(leaf) if isinstance(leaf, str | bytes) else getattr(leaf, "nbytes", 8) for leaf in _leaves(element))


def _same(first: Any, second: Any) -> bool:
    left, right = ([np.asarray(leaf) for leaf in _leaves(element)] for element in (first, second))
    return len(left) == len(right) and all(
        np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f") for a, b in zip(left, right, strict=True)
    )
