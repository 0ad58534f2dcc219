"""When to trace the input, and for how long. Seldom: a trace takes time, and TensorFlow logs each."""

import contextlib
import dataclasses

import tensorflow as tf

from tfload.diagnose.monitor import stages
from tfload.diagnose.monitor.clock import Totals
from tfload.diagnose.monitor.trace import ProfilerRun

# A trace is long enough when it holds this much waiting, and this many times its longest wait.
_LEAST_WAIT, _LEAST_BURSTS = 0.05, 4
_EXPLAINED = 0.6
_LONGEST_SECONDS, _FILLING_SECONDS = 2.0, 0.3


@dataclasses.dataclass
class _TraceWindow:
    recording: ProfilerRun
    start: Totals
    # The wait for a batch that it has to account for, and the run's age when it began.
    usual: float
    seconds: float
    latest: Totals
    longest: float = 0.0

    @property
    def wait(self) -> float:
        return self.latest.wait - self.start.wait

    def explains(self, usual: float) -> bool:
        """Whether it saw about the `usual` wait for a batch. It can miss waits that come in bursts."""
        return self.wait > _EXPLAINED * usual * (self.latest.batches - self.start.batches)


class Tracer:
    def __init__(self) -> None:
        self.window: _TraceWindow | None = None
        self._latest_result: tuple[_TraceWindow, stages.Bottleneck] | None = None
        self._not_before = 0.0
        # A trace of an epoch's first step with the wait that it should hold, and the stage that it found.
        self._filling: tuple[ProfilerRun, float] | None = None
        self.filler: stages.Bottleneck | None = None
        self._has_traced_filling = False

    def stage(self, usual: float) -> stages.Bottleneck | None:
        """The bottleneck that the last trace found, unless it was made before waits grew to the `usual`."""
        if self._latest_result is None:
            return None
        window, stage = self._latest_result
        return stage if window.explains(0.75 * usual) else None

    def begin(self, totals: Totals, usual: float, seconds: float, step: float) -> None:
        """Start a trace, unless the last one still accounts for the `usual` wait, or was only just made."""
        last = self._latest_result[0] if self._latest_result else None
        # Tracing slows a pipeline, so a trace can seem to hold waits that had not begun.
        if seconds >= self._not_before and not (last and last.explains(usual) and usual < 2 * last.usual):
            self._not_before = 3 * seconds
            with contextlib.suppress(tf.errors.OpError, OSError):
                recording = ProfilerRun(max(_LONGEST_SECONDS, 2 * _LEAST_BURSTS * step))
                self.window = _TraceWindow(recording, totals, usual, seconds, totals)

    def begin_filling(self, wait: float) -> None:
        """Trace the first step of an epoch, once in a run."""
        if not self._has_traced_filling and not self.window:
            self._has_traced_filling = True
            with contextlib.suppress(tf.errors.OpError, OSError):
                self._filling = ProfilerRun(_FILLING_SECONDS), min(wait, _FILLING_SECONDS)

    def stepped(self, totals: Totals) -> None:
        """Count a step, and end the trace if it has seen enough."""
        if window := self.window:
            if not (is_over := window.recording.is_over):
                window.longest, window.latest = max(window.longest, totals.wait - window.latest.wait), totals
            is_enough = window.wait >= max(_LEAST_WAIT, _LEAST_BURSTS * window.longest)
            if not is_over and not (is_enough and window.explains(window.usual)):
                return
        self.end()

    def end(self) -> None:
        if self._filling:
            (recording, wait), self._filling = self._filling, None
            # With under half of the wait inside the pipeline, the rest went on building it.
            self.filler = stages.slowest(recording.finish(), 2 * wait)
        if window := self.window:
            self.window, trace = None, window.recording.finish()
            if window.explains(window.usual) and (stage := stages.slowest(trace, window.wait)):
                self._latest_result = window, stage
            elif window.wait < _LEAST_BURSTS * max(window.longest, window.usual):
                # The epoch ended first.
                self._not_before = 1.2 * window.seconds
