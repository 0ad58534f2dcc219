"""Watches a source that runs in this process, where memory also grows for reasons that are not its fault."""

import collections
import contextlib
import time
from collections.abc import Generator, Iterator

from tfload.errors import MemoryBudgetError, warn
from tfload.runtime import memory
from tfload.runtime.memory import MIB, format_bytes
from tfload.runtime.process import fork
from tfload.runtime.process.memory_usage import Gauge
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read import leaks
from tfload.sources.python.read.read_ahead import ReadTiming
from tfload.sources.python.sources import PythonSource

_INTERVAL = 0.02
_TRACED_BLOCKS, _TRACED_SECONDS = 32, 0.5


class LeakMonitor:
    def __init__(self, budget: int, early: bool, timing: ReadTiming, first_elements: int) -> None:
        """`early` looks for growth well before the budget is spent, while it is still worth moving to workers."""
        self._budget, self._gauge, self._timing = budget, Gauge(fork.running), timing
        self._next_trace = budget // 6 if early else budget
        self._base: int | None = None
        self._elements = self._grown = self._traced_at = self._safe_growth = 0
        self._due = self._start = 0.0
        self._warned = self._is_short = False
        # What the source keeps of each element, as far as is known, and those that came before the first look.
        self._element_bytes, self._first_elements = 0, first_elements

    @property
    def blamed(self) -> int:
        """How much of the growth is the source's."""
        return min(self._grown, self._element_bytes * self._elements) + self._element_bytes * self._first_elements

    def watched(self, blocks: Generator[Block, None, None], source: PythonSource) -> Generator[Block, None, None]:
        with contextlib.closing(blocks):
            for block in blocks:
                self._elements += block.taken
                yield block
                if time.monotonic() >= self._due and self._is_suspect():
                    # Stop reading ahead, until the consumer waits and so allocates nothing.
                    self._timing.holds_back = True
                if self._timing.holds_back and self._timing.is_waiting:
                    self._timing.holds_back = False
                    yield from self._traced(blocks, source)

    def _is_suspect(self) -> bool:
        used, self._due = self._gauge.read(), time.monotonic() + _INTERVAL
        if self._base is None:
            self._first_elements += self._elements
            self._base, self._start, self._elements = used, time.monotonic(), 0
        step, self._grown = max(0, used - self._base - self._grown), used - self._base
        if self._grown < self._traced_at + MIB:
            return False
        self._is_short = False
        # Asking the system takes a millisecond or two, so it waits for a new peak.
        if self._grown > max(self._traced_at + 16 * MIB, self._safe_growth + MIB):
            self._is_short = memory.is_running_out(step)
            if not self._is_short:
                self._safe_growth = self._grown
        return self._is_short or (not self._warned and self._grown > self._next_trace)

    def _traced(self, blocks: Iterator[Block], source: PythonSource) -> Iterator[Block]:
        """Reads a few blocks in one go, so that nothing else runs and all growth is the source's."""
        held: collections.deque[Block] = collections.deque()
        trace, stop, size = leaks.Trace(self._gauge), time.monotonic() + _TRACED_SECONDS, 0
        failure = None
        try:
            for block in blocks:
                held.append(block)
                if len(held) == 1 and not block.error:
                    trace.mark()
                    continue
                size += block.size
                spent = max(size, self._gauge.read() - (self._base or 0) - self._grown)
                if (
                    block.error
                    or len(held) > _TRACED_BLOCKS
                    or spent > min(self._budget // 16, 32 * MIB)
                    or time.monotonic() > stop
                ):
                    break
            finding = trace.finish(size) if len(held) > 1 else None
        except Exception as error:
            finding, failure = None, error
        finally:
            trace.stop()
        self._elements += sum(block.taken for block in held)
        if finding is not None:
            self._judge(source, finding, sum(block.taken for block in held) - held[0].taken)
        while held:
            yield held.popleft()
        if failure is not None:
            raise failure

    def _judge(self, source: PythonSource, finding: leaks.Leak, elements: int) -> None:
        grown = self._grown
        self._traced_at, self._next_trace = grown, grown + max(self._budget // 7, grown // 4)
        self._element_bytes = finding.size // max(elements, 1)
        blamed = min(grown, self._element_bytes * self._elements)
        is_fatal = self._is_short and blamed > grown // 4
        text = leaks.diagnosis(source, blamed, self._elements, time.monotonic() - self._start, finding)
        if not self._warned and (is_fatal or (grown > self._budget and blamed > self._budget // 2)):
            self._warned = True
            warn(f"{text} memory_budget is {format_bytes(self._budget)}. {leaks.remedy(source, False)}")
        if is_fatal:
            left = format_bytes(memory.memory_left())
            raise MemoryBudgetError(f"{text} Only {left} of memory is left. {leaks.remedy(source, False)}")
