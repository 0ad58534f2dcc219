"""The program that a worker process runs. See `process.Process` for the messages."""

import collections
import faulthandler
import os
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

from tfload.errors import Error, MemoryBudgetError, WorkerError
from tfload.runtime.memory import MIB, format_bytes
from tfload.sources.python import leaks
from tfload.sources.python.reading import SourceReader, Task, raised
from tfload.sources.python.sources import Access
from tfload.sources.python.workers import snapshot, watchdog
from tfload.sources.python.workers.arena import INDEX, Sender
from tfload.sources.python.workers.channel import Channel
from tfload.sources.python.workers.growth_limit import GrowthLimit
from tfload.sources.python.workers.replay import resumed

# Between two looks at the memory: the time in which a quarter of the allowance could be filled, within limits.
_FASTEST_GROWTH, _LEAST_INTERVAL, _MOST_INTERVAL = 4e9, 0.002, 0.05
_TRACED_SECONDS = 1.0
_CHANGE_INTERVAL = 0.5


class _Cancelled(BaseException):
    """The main process has dropped this pass."""


def main(parent: int, messages: int, files: int, pipe: int, memory: int) -> None:
    faulthandler.enable()
    for file in (messages, files, pipe, memory):
        os.set_inheritable(file, False)
    worker = _Worker(Channel(socket.socket(fileno=messages)), socket.socket(fileno=files), memory)
    watchdog.tie(pipe, parent, worker.arena, worker.ceiling)
    try:
        worker.serve()
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    watchdog.end()


def _is_spent(reader: SourceReader, allowance: GrowthLimit) -> bool:
    # The next shard or pass may be larger than any so far.
    is_long = reader.job.source.kind in (Access.SHARDED, Access.REPEATABLE)
    return allowance.is_spent(allowance.limit // 2 if is_long else 0)


class _Worker:
    def __init__(self, channel: Channel, files: socket.socket, memory: int) -> None:
        self._channel, self._files = channel, files
        self.arena = Sender(memory, lambda: self._listen(wait=True))
        self._inbox: collections.deque[Any] = collections.deque()
        self._reader: SourceReader | None = None
        self._allowance: GrowthLimit | None = None
        self._trace: leaks.Trace | None = None
        self._traced_from: tuple[int, float] | None = None
        self._environment = dict(os.environ)
        self._is_alone = self._must_retire = False
        self._due, self._change_due, self._elements = 0.0, 0.0, 0

    def ceiling(self) -> int | None:
        return None if self._allowance is None else self._allowance.base + self._allowance.limit

    def serve(self) -> None:
        while True:
            try:
                while not self._inbox:
                    self._listen(wait=True)
                verb, *details = self._inbox.popleft()
                if verb == "load":
                    self._load(*details)
                elif self._reader is not None and self._allowance is not None:
                    self._run(self._reader, self._allowance, *details)
            except _Cancelled:
                self._stop_tracing()

    def _listen(self, wait: bool = False) -> None:
        """Take in what has arrived, and with `wait` at least one message."""
        while (message := self._channel.receive(60 * wait)) is not None or wait:
            if message is None:
                continue
            wait = False
            if message[0] == "received":
                self.arena.received(*message[1:])
            elif message[0] == "alone" and self._allowance is not None:
                self._allowance.limit, self._is_alone, self._must_retire = message[1], True, True
            elif message[0] == "stop":
                self._inbox.clear()
                self._reader = None
                raise _Cancelled
            elif message[0] == "load":
                file = socket.recv_fds(self._files, 1, 1)[1][0]
                self._inbox.append((*message, open(file, "rb")))  # noqa: SIM115  It is closed if the load is dropped.
            else:
                self._inbox.append(message)

    def _load(self, number: int, places: Any, setting: Any, limit: int, is_alone: bool, file: Any) -> None:
        self._reader, self._change_due = None, 0.0
        self.arena.abandon()
        folder, sys.path[:], sys.argv[:], environment = setting
        # Only the differences, since the source's imports may have set variables of their own.
        for name in self._environment.keys() - environment.keys():
            os.environ.pop(name, None)
        os.environ.update(environment.items() - self._environment.items())
        self._environment = environment
        try:
            with file:
                os.chdir(folder)
                self._reader = SourceReader(snapshot.load(snapshot.Snapshot(file.fileno(), places)), in_worker=True)
        except (Exception, SystemExit) as error:
            self._channel.send("loaded", number, f"{type(error).__name__}: {error}")
            return
        self._reader.pace, self._reader.progress = self._paced, self.arena.numbers
        self._reader.collector.empties = self.arena.empties
        self._allowance = self._allowance or GrowthLimit()
        self._allowance.limit, self._is_alone = limit, is_alone
        self._channel.send("loaded", number, None)
        if self._allowance.has_started and _is_spent(self._reader, self._allowance):
            self._channel.send("spent")
            self._reader = None

    def _run(self, reader: SourceReader, allowance: GrowthLimit, task: Task) -> None:
        try:
            for block, digest in resumed(reader, task):
                parcel, retiring = self.arena.pack(block), None
                if block.is_last:
                    self._stop_tracing()
                    self._look_for_change(reader)
                    if _is_spent(reader, allowance) or self._must_retire:
                        retiring, self._reader = allowance.largest_unit, None
                self._channel.send("block", parcel, digest, retiring)
        except (Error, SystemExit) as error:
            failure = error if isinstance(error, Error) else WorkerError(raised(reader.job.source.name, error))
            self._channel.send("failed", failure)
            self._reader = None

    def _look_for_change(self, reader: SourceReader) -> None:
        if (now := time.monotonic()) >= self._change_due:
            self._change_due = now + _CHANGE_INTERVAL
            if moved := reader.reach.moved():
                self._channel.send("changed", moved[0])

    def _paced(self, elements: Iterator[Any]) -> Iterator[Any]:
        """Looks at the memory and the messages between elements. A sequence's block may end early."""
        reader, allowance, clock = self._reader, self._allowance, time.monotonic
        assert reader is not None and allowance is not None
        kind, progress = reader.job.source.kind, self.arena.numbers
        step = int(kind is not Access.INDEXED)
        for element in elements:
            self._elements += 1
            progress[INDEX] += step
            if clock() >= self._due:
                self._listen()
                if kind is Access.INDEXED and allowance.is_spent():
                    self._must_retire = True
                    yield element
                    return
                if kind in (Access.SHARDED, Access.REPEATABLE) and (
                    allowance.measure() > allowance.limit or self._trace
                ):
                    self._overdrawn(reader, allowance)
                seconds = (allowance.limit // 4 - allowance.grown) / _FASTEST_GROWTH
                self._due = clock() + min(_MOST_INTERVAL, max(_LEAST_INTERVAL, seconds))
            yield element

    def _overdrawn(self, reader: SourceReader, allowance: GrowthLimit) -> None:
        """Far from a safe point. First get the other workers' share, and then find the leak."""
        if not self._is_alone:
            self._channel.send("overdrawn")
            while not self._is_alone:
                self._listen(wait=True)
        elif self._trace is None:
            self._trace, self._traced_from = leaks.Trace(reader.roots, allowance.gauge), None
        elif self._traced_from is None:
            self._trace.mark()
            self._traced_from = allowance.grown, time.monotonic()
        elif (
            allowance.grown > self._traced_from[0] + max(allowance.limit // 32, 2 * MIB)
            or time.monotonic() > self._traced_from[1] + _TRACED_SECONDS
        ):
            source, seconds = reader.job.source, time.monotonic() - allowance.start
            text = leaks.diagnosis(source, allowance.grown, self._elements, seconds, self._trace.finish())
            raise MemoryBudgetError(
                f"{text} memory_budget leaves it {format_bytes(allowance.limit)}, and its worker can be replaced only "
                f"{source.kind.value}. {leaks.remedy(source, True)}"
            )

    def _stop_tracing(self) -> None:
        if self._trace is not None:
            self._trace.stop()
            self._trace = None
