"""Deals tasks to forked workers in turn, and hands on their blocks in the order of the tasks."""

import collections
import dataclasses
import itertools
import socket
from collections.abc import Callable, Generator

from tfload.errors import log, warn
from tfload.runtime.memory import format_bytes
from tfload.runtime.process.fork import Fork
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read.reading import Job, Schedule, Task
from tfload.sources.python.workers.arena import Receiver
from tfload.sources.python.workers.channel import Channel
from tfload.sources.python.workers.checks import Checks
from tfload.sources.python.workers.objections import Objection, Reason, await_message
from tfload.sources.python.workers.sizes import Sizes
from tfload.sources.python.workers.worker import Worker

# Tasks that each worker has in hand.
DEPTH = 4


@dataclasses.dataclass
class _Assignment:
    task: Task
    lane: int = 0
    has_failed: bool = False


@dataclasses.dataclass
class _WorkerProcess:
    process: Fork
    channel: Channel
    arena: Receiver


class ProcessPool:
    """Copies of the source as it is now. They serve one call of `blocks`."""

    def __init__(self, job: Job, checks: Checks, sizes: Sizes, rows: int, patience: float) -> None:
        """A task has up to `rows` elements, and a worker that is silent for `patience` seconds has stalled."""
        self._job, self._checks, self._sizes, self._rows, self._patience = job, checks, sizes, rows, patience
        self.count, self._turns = sizes.workers, itertools.cycle(range(sizes.workers))
        self._lanes: dict[int, _WorkerProcess] = {}
        self._pending: collections.deque[_Assignment] = collections.deque()
        self.has_changed_source = self._has_warned = False

    def blocks(self, schedule: Schedule, may_deal: Callable[[], bool]) -> Generator[Block, None, None]:
        """`may_deal` is asked between tasks. If it or a worker raises an Objection, `schedule` gets its tasks back."""
        try:
            self._deal(schedule)
            while self._pending:
                if (block := self._receive(schedule)) is None:
                    continue
                yield block
                if block.is_last and may_deal():
                    self._deal(schedule)
        except Objection:
            if self._pending:
                schedule.go_back_to(self._pending[0].task)
            raise
        finally:
            self._dismiss(*self._lanes)

    def _receive(self, schedule: Schedule) -> Block | None:
        head = self._pending[0]
        lane = self._lanes[head.lane]
        try:
            verb, *details = await_message(lane.process, lane.channel, self._patience)
        except Objection as objection:
            if objection.reason is not Reason.DIES:
                raise
            self._redo(head, objection.detail)
            return None
        self.has_changed_source |= verb == "changed"
        if verb == "overdrawn":
            # It retires after this shard, and the others' tasks are then dealt again.
            self._dismiss(*self._lanes.keys() - {head.lane})
            lane.channel.send("alone", self._sizes.share(1))
        if verb != "block":
            return None
        parcel, retiring = details
        block: Block
        block, *receipt = lane.arena.unpack(parcel)
        lane.channel.send("received", *receipt)
        if (rest := schedule.rest_of(head.task, block)) is None:
            self._pending.popleft()
        else:
            head.task = rest
        if retiring is not None:
            self._retire(head.lane, retiring)
        return block

    def _deal(self, schedule: Schedule) -> None:
        while schedule.left and len(self._pending) < self.count * DEPTH:
            # Shorter towards the end, so that all workers finish together.
            rows = max(1, min(self._rows, schedule.left // (2 * self.count)))
            self._pending.append(assignment := _Assignment(schedule.take(rows), next(self._turns)))
            if assignment.lane in self._lanes:
                self._lanes[assignment.lane].channel.send("task", assignment.task)
            else:
                self._start(assignment.lane)

    def _start(self, number: int) -> None:
        arena, checks = Receiver(self._sizes.arena_bytes), self._checks.for_a_new_worker()
        limit = self._sizes.share(self.count)

        def main(connection: socket.socket) -> None:
            Worker(connection, arena.memory, self._job, checks, limit, self.count == 1).serve()

        # So that no other source is in the middle of a read.
        with self._job.lock():
            process = Fork(main)
        self._lanes[number] = lane = _WorkerProcess(process, Channel(process.connection), arena)
        for assignment in self._pending:
            if assignment.lane == number:
                lane.channel.send("task", assignment.task)

    def _start_missing(self) -> None:
        for assignment in self._pending:
            if assignment.lane not in self._lanes:
                self._start(assignment.lane)

    def _dismiss(self, *numbers: int) -> None:
        lanes = [self._lanes.pop(number) for number in numbers]
        for lane in lanes:
            lane.process.kill()
        for lane in lanes:
            lane.process.close()
            lane.arena.shrink()

    def _retire(self, lane: int, unit_bytes: int) -> None:
        name, share = self._job.source.name, self._sizes.share
        log.debug(f"{name}: a worker that has grown is replaced.")
        self._dismiss(lane)
        if unit_bytes > share(self.count):
            count = max((fewer for fewer in range(1, self.count) if share(fewer) >= unit_bytes * 5 // 4), default=1)
            if count < self.count or not self._has_warned:
                self._has_warned = True
                warn(
                    f"{name} grows by {format_bytes(unit_bytes)} before a worker can be replaced, and "
                    f"memory_budget leaves each {format_bytes(share(self.count))}, so {count} of "
                    f"{self._sizes.workers} will run, and be replaced often. Raise memory_budget, or use smaller "
                    "shards or batches."
                )
            self._dismiss(*self._lanes)
            self.count, self._turns = count, itertools.cycle(range(count))
            for assignment in self._pending:
                assignment.lane = next(self._turns)
        self._start_missing()

    def _redo(self, head: _Assignment, cause: str) -> None:
        place = self._job.source.place(head.task.numbers[0], self._lanes[head.lane].arena.progress[0])
        if head.has_failed:
            raise Objection(Reason.DIES, f"{place}: a worker {cause}, and so did the one before it")
        head.has_failed = True
        warn(f"{place}: a worker {cause}. Its work is redone once.")
        self._dismiss(head.lane)
        self._start_missing()
