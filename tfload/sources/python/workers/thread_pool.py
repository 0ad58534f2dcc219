"""Deals tasks to threads in turn, and hands on their blocks in the order of the tasks."""

import collections
import contextlib
import dataclasses
import itertools
import queue
import threading
from collections.abc import Callable, Generator

from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read.reading import Job, Schedule, SourceReader, Task
from tfload.sources.python.read.replay import resumed
from tfload.sources.python.state import threads
from tfload.sources.python.state.keras_flows import FlowCounts
from tfload.sources.python.workers.objections import Objection

# Tasks that each thread has in hand, and blocks that it may be ahead.
_DEPTH = 3
_PATIENCE = 5.0


class _WorkerThread:
    def __init__(self, job: Job) -> None:
        self._reader, self._is_cancelled = SourceReader(job), False
        self.tasks: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self.results: queue.Queue[Block | BaseException] = queue.Queue(_DEPTH)
        self.thread = threads.start_thread("tfload worker", self._run)

    def _run(self) -> None:
        try:
            while (task := self.tasks.get()) and not self._is_cancelled:
                for block in resumed(self._reader, task):
                    self.results.put(block)
                    if self._is_cancelled:
                        return
        except BaseException as error:
            self.results.put(error)

    def cancel(self) -> None:
        self._is_cancelled = True
        self.tasks.put(None)
        while not self.results.empty():
            self.results.get()


def blocks(job: Job, count: int, schedule: Schedule, may_deal: Callable[[], bool]) -> Generator[Block, None, None]:
    """`may_deal` is asked before each block. If it raises an Objection, `schedule` gets its tasks back."""
    # Threads read together and share the random generators, so they cannot each have them seeded.
    job = dataclasses.replace(
        job, is_seeded_here=False, reseeds=False, counts=FlowCounts(), lock=contextlib.nullcontext
    )
    lanes = [_WorkerThread(job) for _ in range(count)]
    turns, pending = itertools.cycle(lanes), collections.deque[tuple[Task, _WorkerThread]]()

    def deal() -> None:
        while schedule.left and len(pending) < count * _DEPTH:
            pending.append((task := schedule.take(job.rows), lane := next(turns)))
            lane.tasks.put(task)

    try:
        deal()
        while pending:
            task, lane = pending[0]
            if isinstance(result := lane.results.get(), BaseException):
                raise result
            goes_on = may_deal()
            pending.popleft()
            if rest := schedule.rest_of(task, result):
                pending.appendleft((rest, lane))
            if goes_on:
                deal()
            yield result
    except Objection:
        schedule.go_back_to(pending[0][0])
        raise
    finally:
        for lane in lanes:
            lane.cancel()
        for lane in lanes:
            if lane.thread is not threading.current_thread():
                lane.thread.join(_PATIENCE)
