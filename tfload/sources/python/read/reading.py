"""Runs the source's code. The same reader works in the main process and in a worker."""

import contextlib
import contextvars
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from tfload.sources.images.flows.lowering import FlowLowering
from tfload.sources.python.elements.blocks import Block, Collector, Failure, raised
from tfload.sources.python.elements.signature import Tree
from tfload.sources.python.read import backlog
from tfload.sources.python.read.read_lock import Lock, ReadLock, numpy_undisturbed
from tfload.sources.python.sources import Access, PythonSource
from tfload.sources.python.state.keras_flows import FlowCounts, gives_new_arrays
from tfload.sources.python.state.seeding import Keys, Randomness, RngScope

QUICK_SECONDS = 0.002


@dataclasses.dataclass(frozen=True)
class Job:
    """One pass over a source."""

    source: PythonSource
    keys: Keys
    flows: FlowLowering
    # Whether reading in the main process is seeded, as it always is in a worker.
    is_seeded_here: bool = True
    # Whether the source itself seeds NumPy.
    reseeds: bool = False
    # Those that are seeded beside the global ones.
    generators: Sequence[Any] = ()
    # This many of a sequence's indices in a row share a seed, since seeding costs far more than a small example.
    group: int = 1
    tree: Tree = None
    rows: int = 1
    # A quick source is read in larger blocks, up to this.
    most_rows: int = 1
    pad: bool = False
    skip: bool = False
    # Of a generator's elements, keep number `index` of each `count`.
    share: tuple[int, int] = (0, 1)
    # How many calls of an iterator's `next` may run at once.
    calls: int = 1
    counts: FlowCounts = dataclasses.field(default_factory=FlowCounts)
    lock: Lock = dataclasses.field(default_factory=ReadLock)

    def of_epoch(self, epoch: int) -> "Job":
        return dataclasses.replace(self, keys=self.keys.of(epoch))


@dataclasses.dataclass(frozen=True)
class Task:
    """Some indices, a shard, a whole pass of a plain generator, or one block of a restartable one."""

    # Where it starts in the order of the pass.
    position: int = 0
    # The indices. For a generator, the one number that seeds it and selects its shard.
    numbers: Sequence[int] = (0,)
    # For a generator whose worker is gone: how many elements had arrived, and their checksums.
    delivered: int = 0
    digest: Sequence[int] = ()


class Schedule:
    """The tasks of a pass, which are cut from its order as they are needed."""

    def __init__(self, job: Job, order: Any, position: int = 0) -> None:
        self.order, self._position = order, position
        self._is_indexed, self._group = job.source.kind is Access.INDEXED, job.group
        self._begun: Task | None = None
        self._returned_until = 0

    @property
    def left(self) -> int:
        return max(0, len(self.order) - self._position)

    @property
    def is_at_returned_task(self) -> bool:
        return self._position < self._returned_until

    def take(self, rows: int) -> Task:
        task = self.peek(rows)
        self._position, self._begun = task.position + len(task.numbers), None
        return task

    def peek(self, rows: int) -> Task:
        count = -(-rows // self._group) * self._group if self._is_indexed else 1
        numbers = self.order[self._position : self._position + count]
        return self._begun or Task(self._position, numbers if isinstance(numbers, range) else numbers.tolist())

    def rest_of(self, task: Task, block: Block) -> Task | None:
        if self._is_indexed and block.taken < len(task.numbers) and block.error is None:
            return Task(task.position + block.taken, task.numbers[block.taken :])
        if block.is_last:
            return None
        return Task(task.position, task.numbers, task.delivered + block.taken, block.digest)

    def go_back_to(self, task: Task) -> None:
        self._position = task.position
        self._begun = task if task.delivered else None
        self._returned_until = task.position + len(task.numbers)


class Cursor:
    """A generator that is being read, with its own random state."""

    def __init__(self, job: Job, number: int, rng_scope: contextlib.AbstractContextManager[None]) -> None:
        self.number, self.rng_scope, self.position = number, rng_scope, 0
        self._source = job.source
        self._iterator: Iterator[Any] | None = None
        self.backlog = backlog.Backlog()
        # What came after its last element, once that has been read.
        self.ending: Failure | None = None
        # It may go on in another thread, in the middle of a `with` that has set a context variable.
        self.context = contextvars.copy_context()
        self.context.run(job.flows.enter)

    def fresh(self) -> Iterator[Any]:
        if self._iterator is None:
            self._iterator = self._source.open(self.number)
            owner = self._source.value if self._source.kind is Access.ONE_SHOT else self._iterator
            self.backlog = backlog.of(owner)
            self.backlog.resume(owner)
        return self._iterator

    def elements(self, calls: int) -> Iterator[Any]:
        fresh = self.fresh()
        return self.backlog.before(fresh, self._source.value, calls)

    def place(self, index: int) -> str:
        return self._source.place(self.number, index)


class SourceReader:
    def __init__(self, job: Job, in_worker: bool = False) -> None:
        self.job, self._in_worker = job, in_worker
        self.randomness = Randomness(job.keys, job.generators)
        self._is_seeded = in_worker or job.is_seeded_here
        self._endless: Cursor | None = None
        # A worker uses these to look at its memory between elements, and to show where it is.
        self.watched: Callable[[Iterator[Any]], Iterator[Any]] = iter
        self.progress: Any = [0]

    def blocks(self, task: Task, cursor: Cursor | None = None) -> Generator[Block, None, None]:
        job = self.job
        if job.source.kind is Access.INDEXED:
            must_copy = not (self._in_worker or gives_new_arrays(job.source.value))
            with self.running_source(self.rng_scope(None)):
                block = self.collect(self.items(task), task, must_copy)
            yield block
        elif job.source.kind is Access.RESTARTABLE:
            self._endless = self._endless or self.open(task.numbers[0])
            if (block := self._next_block(self._endless, job.rows)).taken < job.rows and not block.error:
                block.error = (
                    f"{job.source.name} ended after {self._endless.position:,} elements, but restart=True is for "
                    "endless random generators. Drop restart=True, or split the data with shards=."
                )
            yield block
        else:
            cursor = cursor or self.open(task.numbers[0])
            rows, replayed, is_last = job.rows, task.delivered, False
            while not is_last:
                start, wanted = time.perf_counter(), min(rows, replayed or rows)
                block = self._next_block(cursor, wanted)
                block.is_last = is_last = block.taken < wanted
                if is_last:
                    cursor.ending = Failure(block.error, is_final=True) if block.error else backlog.END
                replayed = max(0, replayed - wanted)
                if time.perf_counter() - start < QUICK_SECONDS and 2 * rows <= job.most_rows:
                    rows *= 2
                yield block

    @functools.cached_property
    def collector(self) -> Collector:
        return Collector(self.job.tree, self.job.pad, self.job.skip)

    def collect(self, items: Iterator[Any], task: Task, copy: bool = True) -> Block:
        """A sequence's elements for `task`."""

        def place(row: int) -> str:
            return self.job.source.place(0, task.numbers[row])

        return self.collector.collect(self.watched(items), len(task.numbers), place, copy)

    def rng_scope(self, number: int | None) -> contextlib.AbstractContextManager[None]:
        if self._in_worker and number is not None:
            self.randomness.seed(number)
        if self._in_worker or not self._is_seeded:
            return contextlib.nullcontext()
        return RngScope(self.randomness, number)

    @contextlib.contextmanager
    def running_source(self, rng_scope: contextlib.AbstractContextManager[None]) -> Iterator[None]:
        """Around each call of the source's code. A worker has the process to itself."""
        if self._in_worker:
            yield
            return
        numpy_guard = numpy_undisturbed() if self.job.reseeds else contextlib.nullcontext()
        with self.job.lock(), numpy_guard, rng_scope, self.job.flows.reading():
            yield

    def open(self, number: int) -> Cursor:
        return Cursor(self.job, number, self.rng_scope(number))

    def items(self, task: Task) -> Iterator[Any]:
        job, get, in_worker = self.job, self.job.source.value.__getitem__, self._in_worker
        for start in range(0, len(task.numbers), job.group):
            if self._is_seeded:
                self.randomness.seed(task.numbers[start])
            job.counts.place(task.position + start)
            for index in task.numbers[start : start + job.group]:
                if in_worker:
                    self.progress[0] = index
                try:
                    yield get(index)
                except Exception as error:
                    yield Failure(raised(job.source.place(0, index), error))

    def _next_block(self, cursor: Cursor, rows: int) -> Block:
        job, start = self.job, cursor.position
        first, stride = job.share
        first = (first - start) % stride
        self.progress[0] = start

        def place(row: int) -> str:
            return cursor.place(start + first + row * stride)

        # Opened inside the collector, which reports what the source raises.
        elements = self.watched(itertools.chain.from_iterable(map(cursor.elements, [job.calls])))
        if stride > 1:
            elements = _every(elements, first, stride)
        with self.running_source(cursor.rng_scope):
            block = cursor.context.run(self.collector.collect, elements, rows, place, not self._in_worker)
        if block.taken:
            cursor.position += first + (block.taken - 1) * stride + 1
        return block


def _every(elements: Iterator[Any], first: int, stride: int) -> Iterator[Any]:
    for number, element in enumerate(elements):
        if number % stride == first or (isinstance(element, Failure) and element is not backlog.OTHER_SHARD):
            yield element
