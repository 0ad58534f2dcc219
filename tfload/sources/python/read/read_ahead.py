"""The blocks of one pass, read when they are asked for, or ahead of that by a thread."""

import atexit
import collections
import dataclasses
import threading
import time
import weakref
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

from tfload.runtime.process import fork
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read import read_lock
from tfload.sources.python.state import seeding, threads

# A step that takes less to read gains nothing from a thread.
_WORTH_A_THREAD_SECONDS = 0.0006
# The averages forget what lies more than a few of these back.
_RECENT_SECONDS = 2.0


@dataclasses.dataclass
class ReadTiming:
    """How long a source takes, how long its consumer waits, and how far it is read ahead. It outlasts the passes."""

    step_size: int
    most_steps: int = 0
    most_bytes: int = 0
    # The source draws from these, so a thread would upset a program that draws from them between batches.
    shared_generators: Sequence[Any] = ()
    # Recent reading in this process.
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    elements: float = 0.0
    # The consumer's recent time.
    waited: float = 0.0
    elapsed: float = 0.0
    is_waiting: bool = False
    is_in_workers: bool = False
    # For the time being, read only while the consumer waits.
    holds_back: bool = False
    _takes: int = 0
    _left_as: bytes | None = None
    _is_sharing_safe: bool = False

    @property
    def element_seconds(self) -> float:
        return self.seconds / (self.elements or 1)

    @property
    def is_slow(self) -> bool:
        return self.element_seconds * self.step_size > _WORTH_A_THREAD_SECONDS

    @property
    def is_quick(self) -> bool:
        """By a margin, so that a thread is not stopped and started all the time."""
        return not self.is_in_workers and 1.5 * self.element_seconds * self.step_size < _WORTH_A_THREAD_SECONDS

    def add_reading(self, seconds: float, cpu_seconds: float, elements: int) -> None:
        kept = _RECENT_SECONDS / (_RECENT_SECONDS + seconds)
        if self.elements > 1000 * self.step_size:
            kept /= 2
        self.seconds, self.cpu_seconds = self.seconds * kept + seconds, self.cpu_seconds * kept + cpu_seconds
        self.elements = self.elements * kept + elements

    def add_step(self, waited: float, elapsed: float) -> None:
        kept = _RECENT_SECONDS / (_RECENT_SECONDS + 4 * elapsed)
        self.waited, self.elapsed = self.waited * kept + waited, self.elapsed * kept + min(elapsed, waited + 0.1)

    def wants_a_thread(self) -> bool:
        """Asked before each step that is read on demand."""
        self._takes += 1
        if not self.most_steps or not self.is_slow or read_lock.is_inside_a_source():
            return False
        # Keras draws seeds as it builds the model, which it has done by the third step.
        if self._left_as is not None and self._takes > 2:
            self._is_sharing_safe = self._left_as == seeding.fingerprint(*self.shared_generators)
        return self._is_sharing_safe or not self.shared_generators

    def end_step_on_demand(self) -> None:
        is_in_doubt = self.shared_generators and self.is_slow and not self._is_sharing_safe
        self._left_as = seeding.fingerprint(*self.shared_generators) if is_in_doubt else None


def timed(items: Iterable[Any]) -> Iterator[tuple[Any, float, float]]:
    """Each item, with the seconds and the CPU seconds that it took to come."""
    start, cpu_start = time.perf_counter(), time.thread_time()
    for item in items:
        yield item, time.perf_counter() - start, time.thread_time() - cpu_start
        start, cpu_start = time.perf_counter(), time.thread_time()


class ReadAhead:
    def __init__(self, blocks: Generator[Block, None, None], timing: ReadTiming) -> None:
        self._blocks, self._timing = blocks, timing
        self._ready: collections.deque[Block] = collections.deque()
        self._rows = self._wanted = self._row_bytes = 0
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._must_stop = self._must_close = self.has_ended = False
        self.error: BaseException | None = None
        self._last_take = time.perf_counter()
        _open.add(self)

    def take(self, rows: int) -> list[Block]:
        """Blocks of `rows` in all, or fewer at the end."""
        start, timing = time.perf_counter(), self._timing
        with self._changed:
            self._must_stop = False
            if self._thread is None and not self.has_ended and timing.wants_a_thread():
                self._thread = threads.start_thread("tfload read-ahead", self._work)
            self._fill(rows)
            if self._rows < rows and self.error is not None:
                raise self.error
            parts = self._pop(rows)
            if self._thread is None:
                timing.end_step_on_demand()
            else:
                self._changed.notify_all()
        now = time.perf_counter()
        timing.add_step(now - start, now - self._last_take)
        self._last_take = now
        return parts

    def peek(self, rows: int) -> list[Block]:
        """At least what `take` would give."""
        with self._changed:
            self._fill(rows)
            return list(self._ready)

    def drain(self) -> list[Block]:
        with self._changed:
            return self._pop(self._rows)

    def pause(self, patience: float | None = None) -> bool:
        """Stop reading until the next `take`. False if a read is still going on after `patience` seconds."""
        self._must_stop = True
        # The garbage collector may bring us here while the reading thread waits for it, or on that thread itself.
        if self._thread is threading.current_thread() or not self._changed.acquire(timeout=patience or -1):
            return False
        try:
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._thread is None, patience)
        finally:
            self._changed.release()

    @property
    def patience(self) -> float:
        """Long enough for a read to end, unless it waits for something that will not come."""
        return 1.0 + 4 * self._timing.element_seconds * self._timing.step_size

    def close(self) -> None:
        self._must_close = True
        if self.pause(self.patience):
            self._blocks.close()
        self._ready.clear()

    def _fill(self, rows: int) -> None:
        self._wanted = rows
        try:
            while self._rows < rows and not self.has_ended:
                self._timing.is_waiting = True
                if self._thread is None:
                    self._add(self._read())
                else:
                    self._changed.notify_all()
                    self._changed.wait()
        finally:
            self._wanted, self._timing.is_waiting = 0, False

    def _pop(self, rows: int) -> list[Block]:
        parts = []
        while rows and self._ready:
            block = self._ready.popleft()
            if block.rows > rows:
                self._ready.appendleft(block.cut(rows, block.rows))
                block = block.cut(0, rows)
            parts.append(block)
            rows, self._rows = rows - block.rows, self._rows - block.rows
        return parts

    def _read(self) -> Block | BaseException:
        try:
            return next(self._blocks)
        except BaseException as end:
            return end

    def _add(self, result: Block | BaseException) -> None:
        if isinstance(result, BaseException):
            self.has_ended = True
            if not isinstance(result, StopIteration):
                self.error = result
        elif result.rows:
            self._ready.append(result)
            self._rows += result.rows

    def _has_room(self) -> bool:
        timing = self._timing
        steps = timing.most_steps
        if timing.is_in_workers:
            # Workers have their own read-ahead.
            steps = min(steps, 2)
        elif timing.holds_back:
            steps = 0
        is_full = self._rows >= steps * timing.step_size or self._rows * self._row_bytes >= timing.most_bytes
        return self._rows < self._wanted or not is_full

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._must_stop or self.has_ended or self._has_room())
                if self._must_stop or self.has_ended or self._timing.is_quick:
                    if self._must_close:
                        self._blocks.close()
                    self._thread = None
                    self._changed.notify_all()
                    return
            result = self._read()
            if isinstance(result, Block) and result.rows:
                self._row_bytes = result.size // result.rows
            with self._changed:
                self._add(result)
                self._timing.is_waiting &= self._rows < self._wanted
                self._changed.notify_all()
            del result


_open: "weakref.WeakSet[ReadAhead]" = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """Python would end a thread in the middle of a library's C++, which aborts the program, and close the generators
    when their modules are gone.
    """
    fork.is_program_ending.set()
    for reader in list(_open):
        reader.close()
