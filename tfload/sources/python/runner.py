"""Reads a pass in this process or in workers. With workers="auto" it may move from one to the other."""

import dataclasses
import itertools
import time
import weakref
from collections.abc import Generator, Iterator

from tfload.engine.budget import Budget
from tfload.errors import WorkerError, log, warn
from tfload.runtime.memory import format_bytes, memory_left
from tfload.sources.python.elements.blocks import Block, are_close
from tfload.sources.python.leak_monitor import LeakMonitor
from tfload.sources.python.reading import Job, SourceReader, Task
from tfload.sources.python.sampling import Sample
from tfload.sources.python.sources import Access
from tfload.sources.python.workers import placement, process
from tfload.sources.python.workers.placement import WaitTimer
from tfload.sources.python.workers.snapshot import Unsendable
from tfload.sources.python.workers.worker_pool import Sizes, WorkerPool

# Those with workers="auto" that are in the middle of a pass. They divide the CPUs between them.
_reading: "weakref.WeakSet[Runner]" = weakref.WeakSet()


class Runner:
    def __init__(self, job: Job, workers: int | None, sample: Sample, block_bytes: int) -> None:
        """`workers` is None for "auto"."""
        self._name, self._kind, self._block_bytes = job.source.name, job.source.kind, block_bytes
        self._is_automatic, self._workers = (
            workers is None,
            placement.automatic_workers() if workers is None else workers,
        )
        self._cursor, self._sample_growth = sample.cursor, sample.grown
        # Speed alone does not justify hiding from the user what reading does to the source, or to its randomness.
        self._may_hurry = sample.repeatable and not sample.changed
        self._is_unverified = self._kind is Access.INDEXED and sample.repeatable
        self._here, self._there = WaitTimer(), WaitTimer()
        self._idle: list[WorkerPool] = []
        if self._workers and (reason := placement.obstacle(job, sample, not self._is_automatic)):
            self._stay(reason)
        if self.in_workers:
            self._cursor = None
        if not sample.repeatable and (self.in_workers or (self._kind is Access.SHARDED and not sample.stateful)):
            warn(
                f"{self._name} gives other values each time that it is read, from state that tfload cannot seed. "
                "Runs will not repeat, and if that state is copied, workers repeat one another. Draw from `random`, "
                "`np.random`, or a NumPy Generator that the source has as an attribute. If reading uses up its "
                "input, the first elements are lost: pass workers=0."
            )
        if self._kind is Access.REPEATABLE and self._workers > 1:
            if self.in_workers:
                warn(
                    f"{self._name} runs in 1 worker and not {self._workers}, since copies of a generator would repeat "
                    "one another. To use more, pass shards=, or restart=True if it is endless and random."
                )
            self._workers = 1

    @property
    def in_workers(self) -> bool:
        """Whether it is settled that all passes are read by workers."""
        return bool(self._workers) and not self._is_automatic

    def fit_into(self, budget: Budget) -> None:
        """Takes what is left of the budget."""
        self._total, self._size = budget.total, budget.left
        least = placement.least_bytes(self._block_bytes)
        if self.in_workers:
            budget.reserve(least, "one worker's batches and growth", "pass workers=0")
        elif self._workers and self._size < least:
            self._stay(f"memory_budget leaves only {format_bytes(max(self._size, 0))} for workers")
        self._watch = LeakMonitor(budget.total, bool(self._workers), process.running)
        if self.in_workers and self._size >= least and (fit := self._sizes().workers) < self._workers:
            warn(
                f"{self._name} runs in {fit} workers and not {self._workers}, since each needs {format_bytes(least)} "
                f"of the budget. {budget.raised_to(budget.total * (self._workers + 1) // fit)} to use them all."
            )

    def blocks(self, job: Job, tasks: Iterator[Task]) -> Generator[Block, None, None]:
        # Another iterator may be in the middle of a pass with the usual pool.
        pool = self._idle.pop() if self._idle else WorkerPool()
        if self._is_automatic and self._workers:
            _reading.add(self)
        try:
            # A plain generator cannot move in the middle of a pass, so it has to wait for its worker.
            waits = self._kind is Access.REPEATABLE or self._there.blocks
            has_moved = self.in_workers or (self.wants_workers() and (waits or self._is_ready(pool, job)))
            if not has_moved:
                reader, moved = SourceReader(job), list[bool]()
                yield from self._watch.watched(self._timed(self._local(reader, tasks, pool, moved), self._here), reader)
                has_moved = bool(moved)
            if has_moved:
                yield from self._remote(pool, job, tasks)
        except GeneratorExit:
            raise
        except BaseException:
            pool.dismiss()
            raise
        finally:
            _reading.discard(self)
            pool.end()
            if self._idle or not self._workers:
                pool.dismiss()
            else:
                self._idle.append(pool)

    def _local(
        self, reader: SourceReader, tasks: Iterator[Task], pool: WorkerPool, moved: list[bool]
    ) -> Iterator[Block]:
        for task in tasks:
            cursor = None
            if self._cursor is not None and self._cursor.number == task.number:
                cursor, self._cursor = self._cursor, None
            yield from reader.blocks(task, cursor)
            if self.wants_workers() and reader.reach.moved():
                self._may_hurry = False
            if self.wants_workers() and self._is_ready(pool, reader.job):
                moved.append(True)
                return

    def _remote(self, pool: WorkerPool, job: Job, tasks: Iterator[Task]) -> Iterator[Block]:
        if (first := next(tasks, None)) is None:
            return
        # Until a worker has given a block, the pass can still be read here.
        dealt: list[Task] | None = [first]

        def dealing() -> Iterator[Task]:
            yield first
            for task in tasks:
                if dealt is not None:
                    dealt.append(task)
                yield task

        def read() -> Iterator[Block]:
            self._begin(pool, job)
            yield from pool.blocks(dealing())

        try:
            for block in self._timed(read(), self._there):
                if self._is_unverified:
                    self._verify(job, first, block)
                dealt = None
                yield block
        except Unsendable as reason:
            if dealt is None:
                raise WorkerError(f"{self._name}: {reason}. To run it in this process, pass workers=0.") from None
            pool.dismiss()
            self._stay(str(reason))
            yield from self.blocks(job, itertools.chain(dealt, tasks))

    def _verify(self, job: Job, task: Task, block: Block) -> None:
        """A worker lacks what the program did to libraries, such as a patch or a setting. One element may show it."""
        self._is_unverified = False
        (local,) = SourceReader(job).blocks(dataclasses.replace(task, indices=task.indices[:1]))
        if local.rows and not block.skipped and not are_close(local, block.cut(0, 1)):
            reason = f"index {task.indices[0]} has other values in a worker than in this process"
            if self._is_automatic:
                raise Unsendable(reason)
            warn(
                f"{self._name}: {reason}. If that is not intended, it depends on something that workers lack, such "
                "as a library setting or a patch. Make that setting in the source, or pass workers=0."
            )

    def wants_workers(self, is_guess: bool = False) -> bool:
        if not self._workers or self._grows:
            return bool(self._workers)
        is_slow = self._here.is_worth_workers(is_guess)
        return self._may_hurry and is_slow and not self._there.is_slower_than(self._here)

    @property
    def _grows(self) -> bool:
        return self._watch.blamed > self._total // 8

    def _is_ready(self, pool: WorkerPool, job: Job) -> bool:
        """Reading goes on here while the workers start, unless it leaks."""
        try:
            self._begin(pool, job)
            return self._grows or pool.is_ready()
        except Unsendable as reason:
            pool.dismiss()
            self._stay(str(reason))
            return False

    def _begin(self, pool: WorkerPool, job: Job) -> None:
        if not pool.has_begun:
            most = memory_left() // 2
            if not self.in_workers and not self._grows:
                most = min(most, self._total)
            pool.begin(job, self._sizes(), most)

    def _stay(self, reason: str) -> None:
        self._workers = 0
        report = log.info if self._is_automatic else warn
        report(f"{self._name} runs in this process and not in workers: {reason}.")

    def _sizes(self) -> Sizes:
        # What the source has leaked here is in the workers' copy of it too.
        spent = 2 * (self._sample_growth + self._watch.blamed)
        # Of pipelines that start together, one is always the first to be sure.
        concurrent = [runner for runner in list(_reading) if runner is not self and self._is_automatic]
        competing = sum(runner.wants_workers(is_guess=True) for runner in concurrent)
        workers = max(1, self._workers // (1 + competing))
        return placement.divide(self._size, workers, self._block_bytes, self._kind, spent)

    def _timed(self, blocks: Iterator[Block], timing: WaitTimer) -> Iterator[Block]:
        start = time.perf_counter()
        for block in blocks:
            # The first block pays for imports and caches.
            timing.seconds += (time.perf_counter() - start) * bool(timing.blocks)
            timing.elements, timing.blocks = timing.elements + block.taken, timing.blocks + 1
            yield block
            start = time.perf_counter()
