"""Collects the measurements of one run. A step costs a comparison; everything else happens about once a second."""

import itertools
import time
from collections.abc import Callable
from time import perf_counter

import tensorflow as tf

from tfload.diagnose.monitor import stages, verdict
from tfload.diagnose.monitor.charts import Charts
from tfload.diagnose.monitor.clock import Clock, Totals
from tfload.diagnose.monitor.cpu_contention import CpuContention
from tfload.diagnose.monitor.tracer import Tracer
from tfload.engine import budget
from tfload.errors import warn
from tfload.runtime.cpus import survey
from tfload.runtime.memory import MIB, memory_left, memory_limit
from tfload.runtime.process.memory_usage import Gauge

_FIRST_SAMPLE, _LONGEST_GAP = 0.2, 30.0
_WORTH_A_TRACE = 0.9 * verdict.INPUT_BOUND_SHARE


class Recorder:
    """Time counts from the end of the first step, which pays for tracing, and not while paused."""

    def __init__(self, log_dir: str | None, clock: Clock) -> None:
        self.clock = clock
        self.fills: Callable[[], dict[str, float]] = dict
        self.known_stage: Callable[[], stages.Bottleneck | None] = lambda: None
        self.may_trace = True
        # Time inside Keras's train function.
        self.inside: float | None = None
        # Time spent on ending the pipelines of past epochs.
        self.closing = 0.0
        self.due = 0.0
        self._charts = None if log_dir is None else Charts(log_dir)
        # A session makes its threads later, and runs queues on the model's.
        self._contention = CpuContention() if tf.executing_eagerly() else None
        self._gauge, self._limit = Gauge(), memory_limit()
        self._start: Totals | None = None
        self._last = Totals()
        self._seconds = self._cpu = self._last_seconds = self._next_sample = 0.0
        self._resumed: tuple[float, float] | None = None
        self._seen = Totals(), 0.0, 0.0
        self._epoch_start: Totals | None = None
        # For the first step of each epoch.
        self._first_waits = self._first_batches = 0.0
        self._restarts = 0
        self._first_memory, self._epoch_memory = 0, list[int]()
        self.tracer = Tracer()

    def measure(self) -> None:
        """Read the clock, and chart or trace if it is time to. Call it after each step that ends at or after `due`."""
        self._stop_time()
        totals = self.clock.read()
        if self._start is None:
            self._start = self._last = totals
            self._seconds = self._cpu = self.closing = 0.0
            if self._contention:
                self._contention.restart()
            if self.inside is not None:
                self.inside = 0.0
            self._first_memory, self._next_sample = self._gauge.read(), _FIRST_SAMPLE
        elif self._epoch_start is not None:
            self._first_waits += totals.wait - self._epoch_start.wait
            self._first_batches += totals.batches - self._epoch_start.batches
            self._restarts += 1
        self._epoch_start, self._seen = None, (totals, self._seconds, self._cpu)
        self.tracer.stepped(totals)
        if not self.tracer.window and self._seconds >= self._next_sample:
            self._sample(totals, self.fills())
        self._resume_time()
        # Often at first, because a session that is closed cannot be asked what happened since the last look.
        gap = min(self._next_sample - self._seconds, self._seconds / 4)
        self.due = 0.0 if self.tracer.window else perf_counter() + gap

    def begin_epoch(self) -> None:
        self._epoch_start, self.due = self.clock.read(), 0.0
        restarts = self._restart_wait(self._start, self._epoch_start) if self._start else 0.0
        if self.may_trace and restarts > self._seconds * _WORTH_A_TRACE:
            self.tracer.begin_filling(restarts / max(1, len(self._epoch_memory) - 1))
        self._resume_time()

    def pause(self) -> None:
        self._stop_time()
        self.tracer.end()

    def end_epoch(self, may_validate: bool = True) -> None:
        """A trace goes on into the next epoch, unless it might take in another pipeline on the way."""
        self._stop_time()
        if may_validate:
            self.tracer.end()
        if self._start is not None:
            before = (self._epoch_memory or [self._first_memory])[-1]
            self._epoch_memory.append(self._gauge.read())
            growth = (self._epoch_memory[-1] - before) / MIB
            self._chart(lambda charts: charts.scalars(len(self._epoch_memory), {"memory/growth_per_epoch_mib": growth}))

    def finish(self, obstacle: str | None = None) -> verdict.Verdict:
        self.pause()
        self.may_trace, totals = False, self.clock.read()
        start = self._start or totals
        if totals == self._seen[0]:
            _, self._seconds, self._cpu = self._seen
        if obstacle:
            result = verdict.unmeasured(obstacle)
        elif totals.batches <= start.batches:
            result = verdict.too_short("The first step does not count, and it saw no other.")
        else:
            self._sample(totals, {})
            result = verdict.judge(self._measured(start, totals))
        self._chart(lambda charts: charts.verdict(int(totals.batches), result.text))
        self._chart(Charts.close)
        self._charts = None
        return result

    def _measured(self, start: Totals, totals: Totals) -> verdict.Measured:
        usual = (totals.wait - start.wait - self._restart_wait(start, totals)) / (totals.batches - start.batches)
        threads, workers = self._contention.shares() if self._contention else (0.0, 0.0)
        return verdict.Measured(
            seconds=self._seconds,
            batches=int(totals.batches - start.batches),
            examples=totals.examples - start.examples,
            wait=totals.wait - start.wait,
            first_waits=self._restart_wait(start, totals),
            between=None if self.inside is None else self._seconds - self.inside,
            stage=self.known_stage() or self.tracer.stage(usual),
            model_cpu=self._cpu * (1 - threads),
            input_cpu=self._cpu * (threads + workers),
            cpus=survey().usable,
            filler=self.tracer.filler,
            restarts=self._restarts,
            closing=self.closing,
            has_gpu=bool(tf.config.get_visible_devices("GPU")),
            growth=[after - before for before, after in itertools.pairwise(self._epoch_memory)],
            memory_left=memory_left(),
        )

    def _restart_wait(self, start: Totals, totals: Totals) -> float:
        """What the first steps of epochs waited, beyond what as many other steps do."""
        other_steps = totals.batches - start.batches - self._first_batches
        if not other_steps or not self._first_batches:
            return 0.0
        usual = (totals.wait - start.wait - self._first_waits) / other_steps
        return max(0.0, self._first_waits - usual * self._first_batches)

    def _sample(self, totals: Totals, fills: dict[str, float]) -> None:
        seconds, wait = self._seconds - self._last_seconds, totals.wait - self._last.wait
        if totals.batches <= self._last.batches:
            return
        if self._charts:
            used, allowed = self._gauge.read(), budget.in_use()
            values = {
                "input/wait_share": min(1.0, wait / seconds),
                "input/examples_per_second": (totals.examples - self._last.examples) / seconds,
                **{f"input/buffer_fill/{name}": fill for name, fill in fills.items()},
                "memory/used_mib": used / MIB,
                "memory/share_of_limit": used / self._limit,
            }
            if allowed:
                values["memory/share_of_budget"] = max(0, used - self._first_memory) / allowed
            self._chart(lambda charts: charts.scalars(int(totals.batches), values))
        self._last, self._last_seconds = totals, self._seconds
        self._next_sample = self._seconds + min(max(min(self._seconds, 1.0), self._seconds / 100), _LONGEST_GAP)
        if self.may_trace and (start := self._start):
            wait = totals.wait - start.wait - self._restart_wait(start, totals)
            batches = totals.batches - start.batches
            if wait > self._seconds * _WORTH_A_TRACE:
                self.tracer.begin(totals, wait / batches, self._seconds, self._seconds / batches)

    def _resume_time(self) -> None:
        self._resumed = perf_counter(), time.process_time()

    def _stop_time(self) -> None:
        if self._resumed:
            self._seconds += perf_counter() - self._resumed[0]
            self._cpu += time.process_time() - self._resumed[1]
        self._resumed = None

    def _chart(self, write: Callable[[Charts], None]) -> None:
        try:
            if self._charts:
                write(self._charts)
        except tf.errors.OpError as error:
            self._charts = None
            warn(f"tfload.Monitor cannot write its charts any more: {error.message}. Training goes on.")
