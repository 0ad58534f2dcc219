"""While a loader reads its source, each flow in that has its batches made by tfload, if they come out the same.

The flow still decides the order, the seeds and the epochs. So it may be anywhere in the source: zipped, wrapped, or
made by a generator.
"""

import collections
import contextlib
import contextvars
import os
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tfload.runtime.keras import keras_images
from tfload.runtime.keras.keras_images import MakeBatch
from tfload.sources.images.flows import batches, checks
from tfload.sources.images.flows.files import FlowFiles, WidePixels

# Each kind takes a trial and a compilation.
_MOST_KINDS = 12
# Less than this beside a batch is the loader's own work.
_LEAST_OTHER_SECONDS = 0.002
# Workers cannot be left again, so each of this many reads has to speak for them.
_MEASURED_READS = 6
_current: "contextvars.ContextVar[FlowLowering | None]" = contextvars.ContextVar("tfload flows", default=None)


class _Times(threading.local):
    """Of one read: in our code, and an estimate for Keras's."""

    ours = keras = 0.0


class FlowLowering:
    """One for each Dataset."""

    def __init__(self, cache: Any, budget_total: int) -> None:
        self._files, self._process = FlowFiles(cache, budget_total), os.getpid()
        # For `tfload.explain`: what happens to each kind of flow that has been seen.
        self.notes: list[str] = []
        # By kind of flow: why it runs as it is, or None.
        self._verdicts: dict[object, str | None] = {}
        self._trial_lock, self._times, self._working_bytes = threading.RLock(), _Times(), 0
        # For the last reads that had a lowered batch: the time of all else, and the estimate for Keras.
        self._recent: collections.deque[tuple[float, float]] = collections.deque(maxlen=_MEASURED_READS)

    @property
    def held_bytes(self) -> int:
        """Beside the batches that come out."""
        return self._working_bytes + sum(cache.index_bytes for cache in self._files.recent)

    def enter(self) -> None:
        """For good, in the current context."""
        _current.set(self)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        keras_images.intercept(_make_batch)
        token, start, times = _current.set(self), time.perf_counter(), self._times
        times.ours = times.keras = 0.0
        try:
            yield
        finally:
            _current.reset(token)
        if times.keras:
            self._recent.append((time.perf_counter() - start - times.ours, times.keras))

    def beats(self, workers: int) -> bool:
        """Whether one reader is quicker than this many processes, in which a flow runs as it is."""
        if len(self._recent) < _MEASURED_READS:
            return bool(self._recent)
        cores = max(1, min(workers, self._files.cpus))
        return any(rest < max(_LEAST_OTHER_SECONDS, (rest + keras) / cores) for rest, keras in list(self._recent))

    def look_at(self, flows: Iterable[Any]) -> None:
        """Note those that have not come to `batch`, and never will."""
        for flow in flows:
            if keras_images.makes_own_batches(flow) and not any(type(flow).__name__ in note for note in self.notes):
                self._note(flow, "it has code of its own to make its batches")

    def batch(self, flow: Any, rows: Any, original: MakeBatch) -> Any:
        # A fork can run no TensorFlow op, and must not write to the cache.
        if os.getpid() != self._process or not len(rows):
            return original(flow, rows)
        start = time.perf_counter()
        try:
            if not (obstacle := checks.obstacle(flow) or self._verdict(flow, rows, original)):
                lowered = batches.make(flow, rows, self._files)
        except WidePixels:
            obstacle = "an image has more than 8 bits"
        self._note(flow, obstacle)
        if obstacle:
            return original(flow, rows)
        self._times.ours += time.perf_counter() - start - lowered.users_seconds
        self._times.keras += lowered.keras_seconds
        self._working_bytes = max(self._working_bytes, lowered.working_bytes)
        return lowered.batch

    def _verdict(self, flow: Any, rows: Any, original: MakeBatch) -> str | None:
        def lowered(twin: Any, twins_rows: Any) -> Any:
            return batches.make(twin, twins_rows, self._files).batch

        kind = checks.kind(flow)
        with self._trial_lock:
            if kind not in self._verdicts:
                if len(self._verdicts) >= _MOST_KINDS:
                    return f"the source has more than {_MOST_KINDS} kinds of flow"
                try:
                    self._verdicts[kind] = checks.trial(flow, rows, original, lowered)
                except WidePixels:
                    self._verdicts[kind] = "its images have more than 8 bits"
            return self._verdicts[kind]

    def _note(self, flow: Any, obstacle: str | None) -> None:
        note = f"{type(flow).__name__} is lowered"
        if obstacle:
            note = f"{type(flow).__name__} runs as it is, because {obstacle}"
        elif keras_images.reads_files(flow):
            note += f", and its cache is {self._files.cache_of(flow).note}"
        if note not in self.notes and len(self.notes) < _MOST_KINDS:
            self.notes.append(note)


def _make_batch(flow: Any, rows: Any, original: MakeBatch) -> Any:
    lowering = _current.get()
    return original(flow, rows) if lowering is None else lowering.batch(flow, rows, original)
