"""Which stage of a pipeline the consumer was waiting for, and what to do about that stage."""

import collections
import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt

from tfload.diagnose.monitor.trace import Activity, Route, Spans, Trace, consumer
from tfload.runtime.dataset_ops import ProfileName

_MOMENTS = 2000
_ON_THREADS = ("ParallelMap", "MapAndBatch", "ParallelBatch", "ParallelFilter")
# A parallel stage whose input is busy for less of the wait than this has run out of threads, not of input.
_STARVED = 0.85
# One whose function runs for less of the wait than this has not.
_IDLE = 0.1
# The part of the wait that makes one stage the slowest.
_MOSTLY = 0.4
# These only pass on what their input gives.
_PASSIVE = ("Root", "Model", "Prefetch")

Weights = npt.NDArray[Any]


@dataclasses.dataclass(frozen=True)
class Bottleneck:
    name: str
    remedy: str


PYTHON_SOURCE = Bottleneck(
    "the Python code that makes the batches",
    "Run it in worker processes, with tfload.from_generator(..., shards=, workers=) or tfload.from_sequence.",
)
AFTER = Bottleneck(
    "what comes after the last buffer: taking a batch, and any ops between that and the model",
    "Move such ops before the batch call or into the pipeline, where they run ahead. If there are none, use larger "
    "batches.",
)
_ONE_AT_A_TIME = (
    "It runs Python code, which uses one CPU whatever the thread count. Write it with TensorFlow's ops, or move it "
    "into the workers of tfload.from_generator."
)
_CHEAPER = "Make it cheaper, store its results once beforehand, or give the process more CPUs."
_TFLOAD_STAGES = {
    ProfileName.READ: Bottleneck(
        "tfload's reading and shuffling", "Use a local disk and uncompressed files, or several files."
    ),
    ProfileName.PARSE: Bottleneck(
        "the parse function",
        "Have its results cached: `tfload.explain(data)` says whether they are, and why not. Or make it cheaper.",
    ),
    ProfileName.TRANSFORM: Bottleneck("the transform function", _CHEAPER),
    ProfileName.EXAMPLE: Bottleneck("the code between the reader and the batch call", _CHEAPER),
    ProfileName.SOURCE: Bottleneck(
        "the generator or sequence",
        "Pass workers= (a generator needs shards= or restart=True too), or raise it while CPUs are idle.",
    ),
}
_READERS = {"TFRecord": "from_tfrecords", "TextLine": "from_text_lines", "FixedLengthRecord": "from_fixed_records"}
_SPREAD = Bottleneck(
    "none alone, as the time is spread over several",
    "Each element costs time at each stage. Batch earlier and map whole batches, or use one of tfload's loaders.",
)


def slowest(trace: Trace, wait: float = 0.0) -> Bottleneck | None:
    """The stage that the consumer waited for. None if the trace does not account for most of `wait` seconds."""
    seen = {route: activity.calls for route, activity in trace.items() if activity.calls.starts}
    # Those nearest to the consumer. A trace that ends within one long wait lacks the last stages' calls.
    tops = [calls for route, calls in seen.items() if len(route) == min(map(len, seen))]
    if not tops:
        return None
    if sum(sum(calls.ends) - sum(calls.starts) for calls in tops) < wait * 1e9 / 4:
        return AFTER
    tree = _StageTree(trace, _moments(tops))
    blamed, in_python = collections.Counter[Bottleneck](), collections.Counter[Bottleneck]()
    for route, weights in tree.blame((), np.ones(_MOMENTS)):
        if weights.any():
            blamed[stage := _stage(trace, route)] += weights.sum()
            in_python[stage] += weights @ tree.in_python(route)
    if blamed.total() < _MOMENTS / 2:
        return None
    ((stage, share),) = blamed.most_common(1)
    if share < _MOSTLY * blamed.total():
        return _SPREAD
    is_source = stage in (PYTHON_SOURCE, _TFLOAD_STAGES[ProfileName.SOURCE], _TFLOAD_STAGES[ProfileName.READ])
    if not is_source and in_python[stage] > share / 2:
        return Bottleneck(stage.name, _ONE_AT_A_TIME)
    return stage


def _moments(waits: list[Spans]) -> Weights:
    """Points in time, spread evenly over the consumer's waits."""
    starts = np.concatenate([spans.starts for spans in waits])
    lengths = np.concatenate([spans.ends for spans in waits]) - starts
    sums = np.cumsum(lengths)
    along = ((np.arange(_MOMENTS) + 0.5) * sums[-1] / _MOMENTS).astype(np.int64)
    call = np.searchsorted(sums, along)
    return starts[call] + lengths[call] - (sums[call] - along)


class _StageTree:
    """The stages of a pipeline, and how busy each was at the sampled `moments`."""

    def __init__(self, trace: Trace, moments: Weights) -> None:
        self._trace, self._moments = trace, moments
        self._calls = {route: activity.calls for route, activity in trace.items() if activity.calls.starts}
        self._on_pool = {
            route: activity.ops.under_way(moments) for route, activity in trace.items() if activity.ops.starts
        }
        self._inputs: dict[Route, set[Route]] = collections.defaultdict(set)
        for route in self._calls:
            while route:
                self._inputs[consumer(route)].add(route)
                route = consumer(route)

    def blame(self, route: Route, weights: Weights) -> Iterator[tuple[Route, Weights]]:
        """Pass each moment of waiting up the pipeline, as far as the stage that was at work then."""
        inputs = {source: self._busy(source) for source in self._inputs[route]}
        upstream = sum(inputs.values(), np.zeros(_MOMENTS))
        has_threads = bool(route) and route[-1].startswith(_ON_THREADS)
        if has_threads and not (self._is_idle(route, weights) or self._is_starved(route, weights, upstream)):
            yield from self._own(route, weights)
            return
        is_passive = has_threads or not route or route[-1] in _PASSIVE
        threads = upstream if is_passive else np.maximum(upstream, self._busy(route))
        per_thread = weights / np.maximum(threads, 1)
        if not is_passive:
            yield from self._own(route, weights - per_thread * upstream)
        for source, busy in inputs.items():
            yield from self.blame(source, per_thread * busy)

    def in_python(self, route: Route) -> Weights:
        return np.minimum(self._trace.get(route, Activity()).python.under_way(self._moments), 1)

    def _own(self, route: Route, weights: Weights) -> Iterator[tuple[Route, Weights]]:
        """Blame a stage's own time on it, except while it queued in the shared pool behind another's function."""
        if route in self._on_pool:
            pool = sum(self._on_pool.values(), np.zeros(_MOMENTS))
            queued = weights * (self._on_pool[route] == 0) * (pool > 0)
            yield from ((stage, queued * ops / np.maximum(pool, 1)) for stage, ops in self._on_pool.items())
            weights = weights - queued
        yield route, weights

    def _is_idle(self, route: Route, weights: Weights) -> bool:
        """Whether its function hardly ran. On a busy machine, much of a wait can be for its thread to wake."""
        # A batch has no function, and our reading runs inline, so its ops may not show in the pool.
        is_reading = self._trace.get(route, Activity()).name == ProfileName.READ
        if not self._on_pool or is_reading or route[-1].startswith("ParallelBatch"):
            return False
        return bool(weights @ (self._on_pool.get(route, np.zeros(_MOMENTS)) > 0) < _IDLE * weights.sum())

    def _is_starved(self, route: Route, weights: Weights, upstream: Weights) -> bool:
        for calls in filter(None, map(self._calls.get, self._inputs[route])):
            # Before and after, it may have been in a call that the trace lacks.
            weights = weights * (self._moments > min(calls.starts)) * (self._moments < max(calls.ends))
        return bool(weights @ (upstream > 0) > _STARVED * weights.sum())

    def _busy(self, route: Route) -> Weights:
        """How many threads were in it. The trace lacks a call that began before it or outlasted it."""
        if route in self._calls:
            return self._calls[route].under_way(self._moments)
        return sum(map(self._busy, self._inputs[route]), np.zeros(_MOMENTS))


def _stage(trace: Trace, route: Route) -> Bottleneck:
    """Name the stage at the end of `route`, as the user knows it."""
    line = [route]
    while consumer(line[-1]):
        line.append(consumer(line[-1]))
    names = [trace[stage].name if stage in trace else "" for stage in line]
    # The stages inside one of ours do its work, and those that feed it are its reading.
    for nearer, name in reversed(list(zip([None, *line], names, strict=False))):
        if name in _TFLOAD_STAGES and name != ProfileName.READ and (nearer is None or nearer[-2].endswith("[]")):
            return _TFLOAD_STAGES[ProfileName(name)]
    if any(name in _TFLOAD_STAGES and name != ProfileName.TRANSFORM for name in names):
        return _TFLOAD_STAGES[ProfileName.READ]
    return _users_stage(route, names[0])


def _users_stage(route: Route, name: str) -> Bottleneck:
    kinds = [re.sub(r"V\d+|\[.*", "", kind) for kind in route]
    kind = kinds[-1]
    if kind == "Generator":
        return PYTHON_SOURCE
    # TensorFlow's own names are like "MapDataset:12", and it joins those of the stages that it fuses.
    called = "".join(f' "{part}"' for part in name.removeprefix("fused/").split("/") if part and ":" not in part)
    place = " > ".join(stage for stage in reversed(kinds) if stage not in ("Root", "Model"))
    if kind in _READERS:
        remedy = f"Read with tfload.{_READERS[kind]}, which works on blocks of records, and from a local disk."
    elif kind == "Map":
        remedy = "Give that map num_parallel_calls=tf.data.AUTOTUNE, and end the pipeline with prefetch."
    elif kind.startswith(_ON_THREADS):
        remedy = f"{_CHEAPER} A cheap function of single examples is faster after batch."
    elif kind in ("Interleave", "FlatMap"):
        remedy = "Opening its datasets is slow. Use interleave with num_parallel_calls, or fewer and larger files."
    else:
        remedy = "Have it handle fewer and larger elements, or use one of tfload's loaders."
    if place != kind:
        called += f" ({place})"
    return Bottleneck(kind + called, remedy)
