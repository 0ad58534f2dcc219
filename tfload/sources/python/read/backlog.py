"""Elements that were taken from an iterator ahead of time and not used. Whichever Dataset reads it next gets them."""

import collections
import concurrent.futures
import contextlib
import gc
import io
import itertools
import numbers
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfload.sources.python.elements.blocks import Failure, frozen, raised
from tfload.sources.python.state import threads
from tfload.sources.python.state.snapshot import LOCKS

# Stands for the iterator's end, since some start again when they are asked past it.
END = Failure("the end")
# Stands for an element that was read ahead, and passed over as another shard's.
OTHER_SHARD = Failure(
    "an earlier Dataset with another shard= has taken this element from the iterator. Make a new one."
)
_PATIENCE = 5.0
_Position = dict[tuple[str, ...], Any]


class Backlog:
    def __init__(self) -> None:
        self.held: collections.deque[Any] = collections.deque()
        # The number of the next element, by which shard= deals them.
        self.position = 0
        # Makes the Dataset that is reading the iterator stop, and put back what it has read ahead.
        self.release: Callable[[], None] | None = None
        self._calls: collections.deque[concurrent.futures.Future[Any]] = collections.deque()
        # Where it was when it was first seen, and when reading last began and stopped.
        self._first: _Position = {}
        self._resumed: _Position = {}
        self._parked: _Position | None = None
        # The attributes that reading has been seen to change.
        self._moving: set[tuple[str, ...]] = set()

    def before(self, fresh: Iterator[Any], owner: Any, calls: int) -> Iterator[Any]:
        """The held elements, and then those of `fresh`, which is `owner` as an iterator."""
        if calls > 1:
            fresh = self._in_threads(fresh, own_locks(owner), calls)
        if not self.held:
            return fresh
        if self.held[-1] is END:
            return itertools.takewhile(lambda element: element is not END, self._popped())
        return itertools.chain(self._popped(), fresh)

    def put_back(self, elements: Iterable[Any]) -> None:
        self.held.extendleft(reversed(list(elements)))

    def note_position(self, owner: Any) -> _Position:
        position = _position(owner)
        self._moving |= {path for path, value in position.items() if self._resumed.get(path) != value}
        return position

    def park(self, fresh: Iterator[Any], owner: Any) -> None:
        """Nobody reads it for now, so the program may rewind it, as with a `reset` method."""
        concurrent.futures.wait(self._calls, _PATIENCE)
        while self._calls and self._calls[0].done():
            self._hold(self._calls.popleft().result, owner)
        position, first = self.note_position(owner), self._first
        if self.held and any(position.get(path) == first.get(path) for path in self._moving):
            # It has come round to its start, where rewinding it would not show.
            self._hold(lambda: frozen(next(fresh)), owner)
        self._parked = self.note_position(owner)

    def resume(self, owner: Any) -> None:
        self._resumed = position = _position(owner)
        if self._parked is not None:
            telling = self._moving | {path for path in position if path[-1:] == ("iterator",)}
            if any(position.get(path) != self._parked.get(path) for path in telling):
                self.held.clear()
                self.position = 0
        self._parked = None
        self._first = self._first or position

    def _hold(self, read: Callable[[], Any], owner: Any) -> None:
        if self.held and isinstance(self.held[-1], Failure):
            return
        try:
            self.held.append(read())
        except StopIteration:
            self.held.append(END)
        except Exception as error:
            self.held.append(Failure(raised(type(owner).__name__, error), is_final=True))

    def _popped(self) -> Iterator[Any]:
        while self.held:
            yield self.held.popleft()

    def _in_threads(self, fresh: Iterator[Any], locks: list[Any], calls: int) -> Iterator[Any]:
        while True:
            while len(self._calls) < calls:
                self._calls.append(_call_next(fresh, locks))
            try:
                yield self._calls.popleft().result()
            except StopIteration:
                self._calls.clear()
                return


def with_other_shards(elements: list[Any], count: int) -> list[Any]:
    """One shard's elements, at their distances in the iterator."""
    return [part for element in elements for part in (*[OTHER_SHARD] * (count - 1), element)][count - 1 :]


def own_locks(iterator: Any) -> list[Any]:
    return [value for value in getattr(iterator, "__dict__", {}).values() if isinstance(value, LOCKS)]


def _call_next(iterator: Iterator[Any], locks: list[Any]) -> "concurrent.futures.Future[Any]":
    """Start `next` in a thread, and return once it has been through the iterator's lock, which keeps the order."""
    result: concurrent.futures.Future[Any] = concurrent.futures.Future()
    has_had_its_turn = threading.Event()

    def watch(_: object, event: str, function: Any) -> None:
        is_release = event == "c_return" and function.__name__ in ("release", "__exit__")
        if is_release and any(function.__self__ is lock for lock in locks):
            sys.setprofile(None)
            has_had_its_turn.set()

    def call() -> None:
        sys.setprofile(watch)
        try:
            result.set_result(frozen(next(iterator)))
        except BaseException as error:
            result.set_exception(error)
        has_had_its_turn.set()

    threads.start_thread("tfload next", call)
    has_had_its_turn.wait()
    return result


def has_position(iterator: Any) -> bool:
    return bool(_position(iterator))


def _position(value: Any, path: tuple[str, ...] = ()) -> _Position:
    """The numbers in an iterator and in the objects that it holds, where its files are, and which iterators it has."""
    if isinstance(value, numbers.Real):
        return {path: repr(value)}
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):
            return {(*path, "iterator"): (id(value), value.tell())}
        return {(*path, "iterator"): id(value)}
    position: _Position = {}
    if path and isinstance(value, Iterator):
        position[(*path, "iterator")] = id(value)
    if not path or (len(path) < 2 and not callable(value)):
        for name, member in list(getattr(value, "__dict__", {}).items()):
            position |= _position(member, (*path, name))
    return position


# By id, with a weak reference where the iterator takes one. zip and its kin do not.
_backlogs: dict[int, tuple[Any, Backlog]] = {}


def of(iterator: Any) -> Backlog:
    key = id(iterator)
    if key not in _backlogs:
        try:
            _backlogs[key] = weakref.ref(iterator, lambda _: _backlogs.pop(key, None)), Backlog()
        except TypeError:
            _backlogs[key] = iterator, Backlog()
            if _forget not in gc.callbacks:
                gc.callbacks.append(_forget)
    return _backlogs[key][1]


def _forget(*_: object) -> None:
    for key, entry in list(_backlogs.items()):
        # The two references are the entry's and the argument's.
        if not isinstance(entry[0], weakref.ref) and sys.getrefcount(entry[0]) <= 2:
            _backlogs.pop(key, None)
