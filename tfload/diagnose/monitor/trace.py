"""What each stage of a tf.data pipeline was doing, and when, from a short run of TensorFlow's profiler."""

import collections
import contextlib
import dataclasses
import re
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfload.runtime import tf_internals

# These number their inputs. Other stages number the datasets that they open, which are all alike.
_TURN = re.compile(r"(?<!Zip)(?<!Concatenate)(?<!DirectedInterleave)\[-?\d+\]")
_PYTHON_OPS = tuple(f":{name}" for name in tf_internals.PYTHON_OPS)

Route = tuple[str, ...]


@dataclasses.dataclass
class Spans:
    """Stretches of time on any thread, in nanoseconds."""

    starts: list[int] = dataclasses.field(default_factory=list)
    ends: list[int] = dataclasses.field(default_factory=list)

    def add(self, start: int, end: int) -> None:
        self.starts.append(start)
        self.ends.append(end)

    def under_way(self, times: npt.NDArray[np.float64]) -> npt.NDArray[np.float64]:
        """How many spans cover each of the `times`."""
        begun, ended = (np.searchsorted(np.sort(edges), times) for edges in (self.starts, self.ends))
        return np.asarray(begun - ended, float)


@dataclasses.dataclass
class Activity:
    name: str = ""
    # When it was asked for an element, when ops of its function ran on the shared pool, and those that were Python.
    calls: Spans = dataclasses.field(default_factory=Spans)
    ops: Spans = dataclasses.field(default_factory=Spans)
    python: Spans = dataclasses.field(default_factory=Spans)


# By the route from the consumer, such as ("Root", "Prefetch", "FlatMap[]", "Map").
Trace = dict[Route, Activity]


def consumer(route: Route) -> Route:
    """The route of the stage that reads from this one."""
    return (*route[:-2], route[-2].partition("[")[0]) if route[1:] else ()


class ProfilerRun:
    """TensorFlow's profiler, for at most `seconds`. Raises AlreadyExistsError if the program is profiling itself."""

    def __init__(self, seconds: float) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="tfload-")
        self._running = threading.Lock()
        self.is_over = False
        # Some versions log a warning for each option, so they are given only where they matter.
        options = None
        if tf.config.get_visible_devices("GPU"):
            options = tf.profiler.experimental.ProfilerOptions(device_tracer_level=0)
        try:
            tf.profiler.experimental.start(self._folder.name, options)
        except tf.errors.OpError:
            self._folder.cleanup()
            raise
        self._timer = threading.Timer(seconds, self._stop)
        self._timer.daemon = True
        self._timer.start()

    def finish(self) -> Trace:
        self._timer.cancel()
        self._stop()
        with self._folder:
            return _read([path.read_bytes() for path in Path(self._folder.name).rglob("*.xplane.pb")])

    def _stop(self) -> None:
        with self._running:
            if not self.is_over:
                self.is_over = True
                with contextlib.suppress(tf.errors.OpError):
                    tf.profiler.experimental.stop()


def _read(profiles: list[bytes]) -> Trace:
    trace: Trace = collections.defaultdict(Activity)
    for plane in (plane for profile in profiles for plane in tf_internals.profile_planes(profile)):
        reader = _TraceParser(plane, trace)
        for line in plane.lines:
            reader.read_thread(line)
        reader.assign_ops()
    return dict(trace)


class _TraceParser:
    def __init__(self, plane: Any, trace: Trace) -> None:
        self._trace, self._texts = trace, {number: metadata.name for number, metadata in plane.stat_metadata.items()}
        names = {number: metadata.name for number, metadata in plane.event_metadata.items()}
        self._routes = {
            number: tuple(_TURN.sub("[]", name).replace("Impl::", "::").split("::")[1:])
            for number, name in names.items()
            # A cache reads through a second stage, which has its name and "Impl".
            if name.startswith("Iterator::") and not name.endswith("Impl")
        }
        self._runs = {number for number, name in names.items() if name.startswith("InstantiatedCapturedFunction::Run")}
        self._tasks = {number for number, name in names.items() if name == "ExecutorState::Process"}
        # For each op, whether it is Python.
        self._ops = {number: name.endswith(_PYTHON_OPS) for number, name in names.items() if name.count(":") == 1}
        # Each run of a function has a number, which the stage's thread and the pool's both record.
        self._owners: dict[Any, Route] = {}
        self._pool_ops: list[tuple[Any, int, int, bool]] = []

    def read_thread(self, line: Any) -> None:
        inside: list[tuple[int, Route]] = []
        served: Route = ()
        run = None
        for event in line.events:
            kind, start = event.metadata_id, line.timestamp_ns + event.offset_ps // 1000
            if kind in self._tasks:
                run = self._stat(event, "id")
            elif kind in self._ops and run is not None:
                self._pool_ops.append((run, start, start + event.duration_ps // 1000, self._ops[kind]))
            elif kind in self._routes or kind in self._runs:
                while inside and inside[-1][0] < start:
                    inside.pop()
                if kind in self._runs:
                    # A parallel stage's own thread takes an input, and then starts the function.
                    self._owners[self._stat(event, "id")] = inside[-1][1] if inside else served
                    continue
                route, end = self._routes[kind], start + event.duration_ps // 1000
                activity = self._trace[route]
                activity.name = activity.name or self._stat(event, "name") or ""
                activity.calls.add(start, end)
                if not inside:
                    served = consumer(route)
                inside.append((end, route))

    def assign_ops(self) -> None:
        for run, start, end, is_python in self._pool_ops:
            if route := self._owners.get(run):
                self._trace[route].ops.add(start, end)
                if is_python:
                    self._trace[route].python.add(start, end)

    def _stat(self, event: Any, name: str) -> Any:
        for stat in event.stats:
            if self._texts[stat.metadata_id] != name:
                continue
            if stat.ref_value:
                return self._texts[stat.ref_value]
            return getattr(stat, stat.WhichOneof("value"))
        return None
