"""Finds the line at which a source's memory grows, by tracing a few elements, and says what to do about it."""

import collections
import dataclasses
import linecache
import os
import re
import tracemalloc

import tfload
from tfload.runtime.memory import format_bytes
from tfload.runtime.process.memory_usage import Gauge
from tfload.sources.python.sources import Access, PythonSource
from tfload.sources.python.state.snapshot import is_users_file

_FRAMES = 32
_OURS = (os.path.dirname(tfload.__file__) + os.sep, "<tfload")
_CALLERS_OF_SOURCES = ("reading.py", "blocks.py", "sources.py", "backlog.py", "worker.py")
_KEEPS = r"\.(append|extend|add|insert|update|setdefault)\(|\w\[[^:]*\] *=[^=]"
_NOISE_BYTES = 2**20
_OUTWEIGHED = 200
_Lines = collections.Counter[tuple[str, int]]


@dataclasses.dataclass(frozen=True)
class Leak:
    # What the source kept between `mark` and `finish`.
    size: int
    place: str


class Trace:
    """Tracing slows every allocation, so it runs only once memory has grown, and only for a moment."""

    def __init__(self, gauge: Gauge) -> None:
        self._gauge = gauge
        self._is_ours = not tracemalloc.is_tracing()
        if self._is_ours:
            tracemalloc.start(_FRAMES)
        self._lines = _Lines()

    def mark(self) -> None:
        """Call it after one traced element, so that the element in hand is on both sides of the comparison."""
        self._lines, _ = _lines()
        self._before = self._gauge.read(exact=True) - tracemalloc.get_tracemalloc_memory()
        self._descendants = self._gauge.descendants

    def finish(self, in_hand: int = 0) -> Leak:
        """`in_hand` is the size of the elements that the caller has kept since `mark`."""
        grown = self._gauge.read(exact=True) - tracemalloc.get_tracemalloc_memory() - self._before - 2 * in_hand
        lines, largest = _lines()
        lines -= self._lines
        self.stop()
        elsewhere, traced = self._gauge.descendants - self._descendants, lines.total()
        if elsewhere > max(traced, _NOISE_BYTES):
            return Leak(elsewhere, "The memory is in the processes that the source has started.")
        if grown > max(4 * traced, _NOISE_BYTES):
            return Leak(grown, "The memory belongs to no Python object, so a C library that it calls keeps it.")
        if not lines:
            return Leak(0, "It did not grow while it was traced, so it may simply need this much.")
        # A large array that is replaced at each element, and its forerunner, can outweigh a leak of small ones.
        lasting = lines - largest - largest
        if lasting.total() > traced // _OUTWEIGHED:
            lines = lasting
        (file, number), _ = lines.most_common(1)[0]
        return Leak(traced, f"The memory is allocated at {_quoted(file, number)}{_holder(file, number)}.")

    def stop(self) -> None:
        if self._is_ours:
            self._is_ours = False
            tracemalloc.stop()


def _holder(file: str, number: int) -> str:
    """The first line from there on that puts what was allocated into a container."""
    lines = linecache.getlines(file)[number - 1 : number + 20] or [""]
    if re.search(_KEEPS, lines[0]):
        return ", and kept there"
    if assigned := re.match(r"\s*(\w+) *=", lines[0]):
        for at, line in enumerate(lines, number):
            if re.search(rf"({_KEEPS}).*\b{assigned[1]}\b", line):
                return f", and kept at {_quoted(file, at)}"
    return ""


def _lines() -> tuple[_Lines, _Lines]:
    """Live bytes, and the largest block, by the innermost line of the user's code. tfload's own are left out."""
    lines, largest, snapshot = _Lines(), _Lines(), tracemalloc.take_snapshot()
    large_blocks = [block for block in snapshot.traces if block.size > _NOISE_BYTES]
    large = {block.traceback: block.size for block in sorted(large_blocks, key=lambda block: block.size)}
    for group in snapshot.statistics("traceback"):
        frames: list[tracemalloc.Frame] = []
        for frame in reversed(group.traceback):
            if frame.filename.startswith(_OURS):
                if not frame.filename.endswith(_CALLERS_OF_SOURCES):
                    frames = []
                break
            frames.append(frame)
        if frames:
            chosen = next((frame for frame in frames if is_users_file(frame.filename)), frames[-1])
            line = chosen.filename, chosen.lineno
            lines[line] += group.size
            largest[line] = max(largest[line], large.get(group.traceback, 0))
    return lines, largest


def _quoted(file: str, number: int) -> str:
    text = linecache.getline(file, number).strip()
    return f"{file}:{number}" + (f" (`{text}`)" if text else "")


def diagnosis(source: PythonSource, grown: int, elements: int, seconds: float, finding: Leak) -> str:
    return (
        f"{source.name} has grown by {format_bytes(grown)} in {elements:,} elements: "
        f"{format_bytes(grown // max(elements, 1))} an element, {format_bytes(int(grown / max(seconds, 1e-3)))} a "
        f"second. {finding.place}"
    )


def remedy(source: PythonSource, in_worker: bool) -> str:
    workers = "" if in_worker else " with workers=1 or more"
    if source.kind is Access.ONE_SHOT:
        workers += ", and the function that makes the generator in place of the generator"
    if source.kind in (Access.ONE_SHOT, Access.REPEATABLE):
        way = f"pass shards= (or restart=True, if it is endless and random){workers}"
    elif in_worker:
        way = "make the shards smaller"
    else:
        way = "run it in workers (workers=1 or more)"
    return f"Mend that line; or {way}, so that a worker that has grown can be replaced; or raise memory_budget."
