"""What a worker process does.

It gets "task"s, and answers with "block"s, an "objection" or "failed". Each block is acknowledged as "received". One
that outgrows its share within a shard says "overdrawn", and waits to be told that it is "alone". One whose generator
has changed the source says "changed".
"""

import collections
import mmap
import socket
import time
from collections.abc import Iterator
from typing import Any

from tfload.errors import Error, MemoryBudgetError, WorkerError
from tfload.runtime.memory import MIB, format_bytes
from tfload.sources.python.elements.blocks import raised
from tfload.sources.python.read import leaks
from tfload.sources.python.read.reading import Job, SourceReader, Task
from tfload.sources.python.read.replay import resumed
from tfload.sources.python.sources import Access
from tfload.sources.python.workers.arena import Sender
from tfload.sources.python.workers.channel import Channel
from tfload.sources.python.workers.checks import Checker, Checks
from tfload.sources.python.workers.growth_limit import GrowthLimit

# Between two looks at the memory: the time in which a quarter of the allowance could be filled, within limits.
_FASTEST_GROWTH, _LEAST_INTERVAL, _MOST_INTERVAL = 4e9, 0.002, 0.05
_TRACED_SECONDS = 1.0


class Worker:
    def __init__(
        self, connection: socket.socket, memory: mmap.mmap, job: Job, checks: Checks, limit: int, is_alone: bool
    ) -> None:
        self._channel, self._job, self._is_alone = Channel(connection), job, is_alone
        self._arena = Sender(memory, lambda: self._listen(wait=True))
        self._checker = Checker(checks, job)
        self._reader = SourceReader(job, in_worker=True)
        self._reader.watched, self._reader.progress = self._watched, self._arena.progress
        self._reader.collector.empties = self._arena.empties
        self._growth = GrowthLimit(limit)
        # Such a task cannot end early, and the next may be larger than any so far.
        self._has_long_tasks = job.source.kind in (Access.SHARDED, Access.REPEATABLE)
        self._tasks: collections.deque[Task] = collections.deque()
        self._trace: leaks.Trace | None = None
        self._traced_from: tuple[int, float] | None = None
        self._must_retire = False
        self._due, self._elements = 0.0, 0

    def serve(self) -> None:
        """Until the main process ends it."""
        goes_on = True
        while True:
            while not (self._tasks and goes_on):
                self._listen(wait=True)
            try:
                goes_on = self._run(self._tasks.popleft())
            except (Error, SystemExit) as error:
                failure = error if isinstance(error, Error) else WorkerError(raised(self._job.source.name, error))
                self._channel.send("failed", failure)
                goes_on = False

    def _listen(self, wait: bool = False) -> None:
        """Take in what has arrived, and with `wait` at least one message."""
        while (message := self._channel.receive(60 * wait)) is not None or wait:
            if message is None:
                continue
            wait = False
            if message[0] == "received":
                self._arena.received(*message[1:])
            elif message[0] == "alone":
                self._growth.limit, self._is_alone, self._must_retire = message[1], True, True
            else:
                self._tasks.append(message[1])

    def _run(self, task: Task) -> bool:
        """False if this worker is to take no further task."""
        retiring = None
        for block in resumed(self._reader, task):
            if reason := self._checker.objection_to(block):
                self._channel.send("objection", reason)
                return False
            parcel = self._arena.pack(block)
            if block.is_last:
                self._stop_tracing()
                if self._checker.has_changed_too_late():
                    self._channel.send("changed")
                margin = self._growth.limit // 2 if self._has_long_tasks else 0
                if self._growth.is_spent(margin) or self._must_retire:
                    retiring = self._growth.largest_unit
            self._channel.send("block", parcel, retiring)
        return retiring is None

    def _watched(self, elements: Iterator[Any]) -> Iterator[Any]:
        """Looks at the memory and the messages between elements. A sequence's block may end after any group."""
        growth, clock, progress = self._growth, time.monotonic, self._arena.progress
        is_indexed, group = self._job.source.kind is Access.INDEXED, self._job.group
        for count, element in enumerate(elements, 1):
            self._elements += 1
            progress[0] += not is_indexed
            if not count % group and clock() >= self._due:
                self._listen()
                if is_indexed and growth.is_spent():
                    self._must_retire = True
                    yield element
                    return
                if self._has_long_tasks and (growth.measure() > growth.limit or self._trace):
                    self._overdrawn()
                seconds = (growth.limit // 4 - growth.grown) / _FASTEST_GROWTH
                self._due = clock() + min(_MOST_INTERVAL, max(_LEAST_INTERVAL, seconds))
            yield element

    def _overdrawn(self) -> None:
        """Far from a safe point. First get the other workers' share, and then find the leak."""
        growth, source = self._growth, self._job.source
        if not self._is_alone:
            self._channel.send("overdrawn")
            while not self._is_alone:
                self._listen(wait=True)
        elif self._trace is None:
            self._trace, self._traced_from = leaks.Trace(growth.gauge), None
        elif self._traced_from is None:
            self._trace.mark()
            self._traced_from = growth.grown, time.monotonic()
        elif (
            growth.grown > self._traced_from[0] + max(growth.limit // 32, 2 * MIB)
            or time.monotonic() > self._traced_from[1] + _TRACED_SECONDS
        ):
            seconds = time.monotonic() - growth.start
            text = leaks.diagnosis(source, growth.grown, self._elements, seconds, self._trace.finish())
            raise MemoryBudgetError(
                f"{text} memory_budget leaves it {format_bytes(growth.limit)}, and its worker can be replaced only "
                f"{source.kind.value}. {leaks.remedy(source, True)}"
            )

    def _stop_tracing(self) -> None:
        if self._trace is not None:
            self._trace.stop()
            self._trace = None
