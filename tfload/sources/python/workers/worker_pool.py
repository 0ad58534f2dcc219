"""Deals tasks to workers in turn, and hands on their blocks in the order of the tasks."""

import collections
import dataclasses
import itertools
import os
import time
from collections.abc import Generator, Iterator
from typing import Any

from tfload.errors import MemoryBudgetError, WorkerError, log, warn
from tfload.runtime.memory import format_bytes
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.reading import Job, Task
from tfload.sources.python.workers import snapshot
from tfload.sources.python.workers.arena import INDEX, OUT_OF_MEMORY
from tfload.sources.python.workers.process import WorkerProcess

STALL_SECONDS = 60.0
_POLL_SECONDS = 0.2


@dataclasses.dataclass(frozen=True)
class Sizes:
    workers: int
    arena_bytes: int
    # Tasks that each worker has in hand.
    depth: int
    # For all workers together.
    growth_bytes: int
    # What each worker fewer adds to that.
    spared_bytes: int

    def share(self, count: int) -> int:
        """What each of `count` workers may grow by."""
        return (self.growth_bytes + (self.workers - count) * self.spared_bytes) // count


@dataclasses.dataclass
class _Assignment:
    task: Task
    lane: int = 0
    has_failed: bool = False


class WorkerPool:
    """Serves one pass at a time, between `begin` and `end`. Its processes last from pass to pass."""

    def __init__(self) -> None:
        self._count = 0
        self._workers: dict[int, WorkerProcess] = {}
        self._loaded: set[int] = set()
        self._pending: collections.deque[_Assignment] = collections.deque()
        self._snapshot: snapshot.Snapshot | None = None
        self._has_warned = self._has_changed = False

    @property
    def has_begun(self) -> bool:
        return self._snapshot is not None

    def begin(self, job: Job, sizes: Sizes, most_bytes: int) -> None:
        if not self._count:
            self._sizes, self._count = sizes, sizes.workers
            log.info(
                f"{job.source.name}: {sizes.workers} workers may grow by {format_bytes(sizes.growth_bytes)} in all."
            )
        self._snapshot = snapshot.take(job, most_bytes)
        self._source, self._name = job.source, job.source.name
        self._lanes = itertools.cycle(range(self._count))

    def end(self) -> None:
        for lane in self._loaded:
            self._workers[lane].channel.send("stop")
        self._loaded.clear()
        self._pending.clear()
        if self._snapshot is not None:
            os.close(self._snapshot.file)
            self._snapshot = None

    def dismiss(self, *spared: int) -> None:
        for lane in self._workers.keys() - spared:
            self._dismiss(lane)

    def is_ready(self) -> bool:
        """Starts the workers, without waiting for them."""
        workers = [self._worker(lane) for lane in range(self._count)]
        try:
            return all(worker.is_loaded or worker.receive(0) for worker in workers)
        except EOFError:
            raise snapshot.Unsendable("a worker died while it loaded it") from None

    def blocks(self, tasks: Iterator[Task]) -> Generator[Block, None, None]:
        self._deal(tasks)
        while self._pending:
            head = self._pending[0]
            worker = self._workers[head.lane]
            try:
                verb, *details = self._await(worker, head.task)
            except EOFError:
                self._redo(worker, head)
                continue
            if verb == "failed":
                raise details[0]
            if verb == "changed":
                self._report_change(details[0])
                continue
            if verb == "spent":
                self._retire(head.lane, 0)
                continue
            if verb == "overdrawn":
                # It retires after this shard, and the others' tasks are then dealt again.
                self.dismiss(head.lane)
                worker.channel.send("alone", self._sizes.share(1))
                continue
            parcel, digest, retiring = details
            block, *receipt = worker.arena.unpack(parcel)
            worker.channel.send("received", *receipt, flush=False)
            if (rest := head.task.after(block, digest)) is None:
                self._pending.popleft()
            else:
                head.task = rest
            if retiring is not None:
                self._retire(head.lane, retiring)
            if block.is_last:
                self._deal(tasks)
            worker.channel.flush()
            yield block

    def _deal(self, tasks: Iterator[Task]) -> None:
        for task in itertools.islice(tasks, max(0, self._count * self._sizes.depth - len(self._pending))):
            self._pending.append(_Assignment(task, next(self._lanes)))
            self._worker(self._pending[-1].lane).channel.send("task", task)

    def _worker(self, lane: int) -> WorkerProcess:
        assert self._snapshot is not None
        if lane not in self._loaded:
            if lane not in self._workers or self._workers[lane].is_dead:
                self._workers[lane] = WorkerProcess(self._sizes.arena_bytes)
            self._workers[lane].load(self._snapshot, self._sizes.share(self._count), self._count == 1)
            self._loaded.add(lane)
        return self._workers[lane]

    def _dismiss(self, lane: int) -> None:
        self._loaded.discard(lane)
        worker = self._workers.pop(lane)
        worker.end()
        worker.arena.shrink()

    def _start_missing_workers(self) -> None:
        """Starts a worker for each lane that has tasks and none."""
        empty = {assignment.lane for assignment in self._pending} - self._workers.keys()
        for assignment in self._pending:
            if assignment.lane in empty:
                self._worker(assignment.lane).channel.send("task", assignment.task)

    def _retire(self, lane: int, unit_bytes: int) -> None:
        log.debug(f"{self._name}: a worker that has grown is replaced.")
        self._dismiss(lane)
        share = self._sizes.share
        if unit_bytes > share(self._count):
            count = max((fewer for fewer in range(1, self._count) if share(fewer) >= unit_bytes * 5 // 4), default=1)
            if count < self._count or not self._has_warned:
                self._has_warned = True
                warn(
                    f"{self._name} grows by {format_bytes(unit_bytes)} before a worker can be replaced, and "
                    f"memory_budget leaves each {format_bytes(share(self._count))}, so {count} of "
                    f"{self._sizes.workers} will run, and be replaced often. Raise memory_budget, or use smaller "
                    "shards or batches."
                )
            self.dismiss()
            self._count, self._lanes = count, itertools.cycle(range(count))
            for assignment in self._pending:
                assignment.lane = next(self._lanes)
        self._start_missing_workers()

    def _report_change(self, path: str) -> None:
        if not self._has_changed:
            self._has_changed = True
            warn(
                f"{self._name}: reading changes `{path}`, but only in a worker's copy, which starts afresh in each "
                "epoch and each new worker. If the elements or the program depend on it, pass workers=0."
            )

    def _await(self, worker: WorkerProcess, task: Task) -> Any:
        start, patience = time.monotonic(), STALL_SECONDS
        while (message := worker.receive(_POLL_SECONDS)) is None:
            if (waited := time.monotonic() - start) > patience:
                patience *= 4
                warn(
                    f"{self._place(worker, task)}: its worker has given nothing for {waited:.0f} s, and is at "
                    f"{worker.arena.line}. If that line waits for this process, pass workers=0."
                )
        return message

    def _redo(self, worker: WorkerProcess, head: _Assignment) -> None:
        place, cause = self._place(worker, head.task), worker.cause_of_death()
        if used := worker.arena.numbers[OUT_OF_MEMORY]:
            raise MemoryBudgetError(
                f"{place}: a worker grew to {format_bytes(used)} within one element, at {worker.arena.line}, and was "
                "ended before the machine's memory ran out. Mend that line, or make the elements smaller."
            )
        if head.has_failed:
            raise WorkerError(
                f"{place}: a worker {cause}, and so did the one before it. The source may crash there, or the "
                "system may be out of memory. To debug it, pass workers=0."
            )
        head.has_failed = True
        warn(f"{place}: a worker {cause}. Its work is redone once.")
        self._dismiss(head.lane)
        self._start_missing_workers()

    def _place(self, worker: WorkerProcess, task: Task) -> str:
        if not worker.is_loaded:
            return f"{self._name}, while it was loaded"
        return self._source.place(task.number, worker.arena.numbers[INDEX])
