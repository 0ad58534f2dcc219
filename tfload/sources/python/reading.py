"""Runs the source's code. The same reader works in the main process and in a worker."""

import contextlib
import dataclasses
import functools
import itertools
import operator
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from tfload.errors import DataError, Error
from tfload.sources.python import leftovers
from tfload.sources.python.elements.blocks import Block, Collector, Failure
from tfload.sources.python.elements.signature import Tree
from tfload.sources.python.keras_flows import Counts
from tfload.sources.python.reachable_state import reach
from tfload.sources.python.seeding import Keys, Randomness, RngScope
from tfload.sources.python.sources import Access, PythonSource

_FIRST = operator.itemgetter(0)
_QUICK_SECONDS = 0.002


@dataclasses.dataclass(frozen=True)
class Job:
    """One pass over a source."""

    source: PythonSource
    # None leaves all random state alone.
    keys: Keys | None
    reseed_owned: bool
    tree: Tree = None
    rows: int = 1
    # A quick generator is read in larger blocks, up to this.
    most_rows: int = 1
    # Whether a sequence is expected to draw random numbers.
    draws: bool = True
    pad: bool = False
    skip: bool = False
    # Of a generator's elements, keep number `index` of each `count`.
    share: tuple[int, int] = (0, 1)
    counts: Counts = dataclasses.field(default_factory=Counts)


@dataclasses.dataclass(frozen=True)
class Task:
    """Some indices, a shard, a whole pass of a plain generator, or one block of a restartable one."""

    # The position in the pass of the first index. For a generator, the number that seeds it and selects its shard.
    number: int = 0
    indices: Sequence[int] = ()
    # For a generator whose worker died: how many elements had arrived, and their checksums.
    delivered: int = 0
    digest: Sequence[int] = ()

    def after(self, block: Block, digest: Sequence[int]) -> "Task | None":
        """What is left of it."""
        if block.taken < len(self.indices):
            return Task(self.number + block.taken, self.indices[block.taken :])
        return None if block.is_last else Task(self.number, (), self.delivered + block.taken, digest)


class Cursor:
    """A generator that is being read, with its own random state."""

    def __init__(self, source: PythonSource, number: int, rng_scope: contextlib.AbstractContextManager[None]) -> None:
        self.rng_scope, self.position = rng_scope, 0
        # Elements that were read to infer the signature, and are still due.
        self.held: leftovers.Held = leftovers.Held()
        self._source, self.number = source, number
        self.iterator: Iterator[Any] | None = None

    def fresh(self) -> Iterator[Any]:
        if self.iterator is None:
            self.iterator = self._source.open(self.number)
            self.held = leftovers.find(self._source.value if self._source.kind is Access.ONE_SHOT else self.iterator)
        return self.iterator

    def elements(self) -> Iterator[Any]:
        fresh = self.fresh()
        if not self.held:
            return fresh
        return itertools.chain((self.held.popleft() for _ in range(len(self.held))), fresh)

    def place(self, index: int) -> str:
        return self._source.place(self.number, index)


class SourceReader:
    def __init__(self, job: Job, in_worker: bool = False) -> None:
        self.job, self._in_worker = job, in_worker
        self.reach = reach(job.source.value)
        owned = self.reach.randoms if job.reseed_owned else {}
        self._randomness = None if job.keys is None else Randomness(job.keys, owned)
        self._draws = job.draws
        self.cursor: Cursor | None = None
        # A worker uses these to look at its memory between elements, and to show where it is.
        self.pace: Callable[[Iterator[Any]], Iterator[Any]] = lambda elements: elements
        self.progress: Any = [0]

    def blocks(self, task: Task, cursor: Cursor | None = None) -> Generator[Block, None, None]:
        job = self.job
        if job.source.kind is Access.INDEXED:
            yield self._indexed_block(task)
        elif job.source.kind is Access.RESTARTABLE:
            self.cursor = self.cursor or self.open(task)
            if (block := self._next_block(self.cursor, job.rows)).taken < job.rows:
                raise DataError(
                    f"{job.source.name} ended after {self.cursor.position:,} elements, but restart=True is for "
                    "endless random generators. Drop restart=True, or split the data with shards=."
                )
            yield block
        else:
            self.cursor = cursor or self.open(task)
            rows, replayed = job.rows, task.delivered
            while self.cursor is not None:
                start, wanted = time.perf_counter(), min(rows, replayed or rows)
                block = self._next_block(self.cursor, wanted)
                block.is_last, replayed = block.taken < wanted, max(0, replayed - wanted)
                if block.is_last:
                    self.cursor = None
                elif time.perf_counter() - start < _QUICK_SECONDS and 2 * rows <= job.most_rows:
                    rows *= 2
                yield block

    @property
    def roots(self) -> Any:
        """All that leads to the source's state, the variables of its running generator included."""
        return [self.job.source.value, self.cursor and self.cursor.iterator]

    @functools.cached_property
    def collector(self) -> Collector:
        return Collector(self.job.tree, self.job.pad, self.job.skip)

    def rng_scope(self, number: int | None) -> contextlib.AbstractContextManager[None]:
        if self._randomness is not None and not self._in_worker:
            return RngScope(self._randomness, number)
        if self._randomness is not None and number is not None:
            self._randomness.seed(number)
        return contextlib.nullcontext()

    def open(self, task: Task) -> Cursor:
        return Cursor(self.job.source, task.number, self.rng_scope(task.number))

    def items(self, task: Task) -> Iterator[Any]:
        source = self.job.source.value
        for position, index in enumerate(task.indices, task.number):
            self.progress[0] = index
            if self._draws:
                self.randomness.seed(index)
                self.job.counts.place(self.reach.flows, position)
            try:
                element = source[index]
            except Exception as error:
                element = Failure(raised(self.place(index), error))
            yield element

    def place(self, index: int) -> str:
        return self.job.source.place(0, index)

    @property
    def randomness(self) -> Randomness:
        assert self._randomness is not None
        return self._randomness

    def _indexed_block(self, task: Task) -> Block:
        def collect() -> Block:
            elements, rows = self.pace(self.items(task)), len(task.indices)
            return self.collector.collect(elements, rows, lambda at: self.place(task.indices[at]), not self._in_worker)

        with self.rng_scope(None):
            if not self._draws:
                # Seeding costs far more than a small example does. If it was needed after all, read again.
                self.randomness.seed(task.indices[0])
                block = collect()
                if self.randomness.is_unused(task.indices[0]):
                    return block
                self._draws = True
            return collect()

    def _next_block(self, cursor: Cursor, rows: int) -> Block:
        job, start = self.job, cursor.position
        first, stride = job.share
        self.progress[0] = start
        # zip stops before it counts when the source fails, which gives the index at the speed of C.
        counter = itertools.count(start)
        try:
            with cursor.rng_scope:
                elements = self.pace(map(_FIRST, zip(cursor.elements(), counter, strict=False)))
                if stride > 1:
                    first = (first - start) % stride
                    elements = itertools.islice(elements, first, None, stride)
                block = self.collector.collect(
                    elements, rows, lambda at: cursor.place(start + first + at * stride), not self._in_worker
                )
        except Error:
            raise
        except Exception as error:
            raise DataError(raised(cursor.place(next(counter)), error)) from error
        cursor.position = next(counter)
        return block


def raised(place: str, error: BaseException) -> str:
    """The source's exception with its own traceback, less the frames that are ours."""
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_globals.get("__name__", "").startswith("tfload."):
        trace = trace.tb_next
    lines = traceback.format_exception(type(error), error, trace)
    return f"{place}: the source raised {type(error).__name__}.\n{''.join(lines).rstrip()}"
