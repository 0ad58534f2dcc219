"""Send several batches in one request, ahead of the step that Keras is at, so that the server never waits."""

import collections
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from tfload.distribute.steps import packing
from tfload.distribute.steps.keras_override import steps_per_execution
from tfload.runtime.memory import MIB

# Long against a round trip, and short for a progress bar and Ctrl-C.
_GROUP_SECONDS = 0.25
_MOST_STEPS, _MOST_BYTES = 512, 8 * MIB
# A group exists as batches, joined, as a tensor, as a message and in gRPC's buffers, and malloc keeps some.
_COPIES = 8


class TracedStep(Protocol):
    """A step that has been traced for some shapes, and that runs elsewhere."""

    # How many steps to send in one request. StepBatcher adjusts it.
    group_size: int

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        """Begin one step for each batch. Returns a function that waits for their results."""


class _SentGroup(NamedTuple):
    step: TracedStep
    batch_count: int
    sent_at: float
    wait: Callable[[], list[Any]]


class StepBatcher:
    """Collects batches into groups, keeps up to `depth` groups in flight, and puts what they return in `results`."""

    def __init__(self, budget: int, depth: int = 2) -> None:
        self.results: collections.deque[Any] = collections.deque()
        # Whether a step that reads its own batches has run out of them.
        self.has_ended = False
        self._depth = depth
        self._most_bytes = min(_MOST_BYTES, budget // (_COPIES * (depth + 1)))
        self._step: TracedStep | None = None
        self._group: list[packing.Arrays] = []
        self._group_bytes = 0
        self._opened_at = self._received_at = 0.0
        self._in_flight: collections.deque[_SentGroup] = collections.deque()

    def add(self, step: TracedStep, batch: packing.Arrays) -> None:
        size = packing.byte_size(batch)
        if step is not self._step or self._group_bytes + size > self._most_bytes:
            self._send()
        if not self._group:
            self._step, self._opened_at = step, time.monotonic()
        self._group.append(batch)
        self._group_bytes += size
        if len(self._group) >= step.group_size or time.monotonic() - self._opened_at > _GROUP_SECONDS:
            self._send()

    def advance(self) -> bool:
        """Wait for more results, when there is nothing more to add. Returns False if none are due."""
        self._send()
        if self._in_flight and not self.results:
            self._receive()
        return bool(self.results or self._in_flight)

    def finish(self) -> None:
        """Wait for the results of all that was added."""
        self._send()
        while self._in_flight:
            self._receive()

    def _send(self) -> None:
        if self._group and self._step:
            group, self._group, self._group_bytes = self._group, [], 0
            self._in_flight.append(_SentGroup(self._step, len(group), time.monotonic(), self._step.start(group)))
            if len(self._in_flight) >= self._depth:
                self._receive()

    def _receive(self) -> None:
        """Wait for the oldest group, and size later ones by how long it took."""
        group = self._in_flight[0]
        results = group.wait()
        self._in_flight.popleft()
        self.results.extend(results)
        self.has_ended |= len(results) < group.batch_count
        started_at = max(group.sent_at, self._received_at)
        self._received_at = time.monotonic()
        if results:
            by_time = _GROUP_SECONDS * len(results) / max(self._received_at - started_at, 1e-4)
            by_size = self._most_bytes / max(1, packing.byte_size(packing.tensors(results[0])))
            by_growth = 8 * group.batch_count + group.step.group_size
            group.step.group_size = max(1, int(min(by_time, by_size, by_growth, _MOST_STEPS)))


class Backend(Protocol):
    """Where steps run: on one server, or on the workers of a parameter-server cluster."""

    def steps(self, iterator: Any) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        """For each batch that is left in `iterator`, the trace that fits it and its arrays."""

    def sync(self) -> None:
        """Bring the local model up to date, once all results are in."""


class BatchedStepFunction:
    """Stands in for Keras's step function. Each call returns the results of steps that have run elsewhere.

    It takes at most `limit` batches between two calls of `sync`. With `is_lockstep` it never runs ahead, for callbacks
    that have to see the model between steps.
    """

    def __init__(
        self, backend: Backend, batcher: StepBatcher, model: Any, limit: int | None, is_lockstep: bool = False
    ) -> None:
        self._backend, self._batcher, self._model = backend, batcher, model
        self._limit, self._is_lockstep = limit, is_lockstep
        self._steps: Iterator[tuple[TracedStep, packing.Arrays]] | None = None
        self._taken = 0

    def __call__(self, iterator: Any) -> Any:
        batcher, wanted = self._batcher, steps_per_execution(self._model)
        if self._steps is None:
            self._steps = self._backend.steps(iterator)
        while len(batcher.results) < wanted:
            may_take = self._taken != self._limit and not (self._is_lockstep and self._taken >= wanted)
            if may_take and not batcher.has_ended and (step := next(self._steps, None)):
                self._taken += 1
                batcher.add(*step)
            elif batcher.results:
                batcher.finish()
                break
            elif not batcher.advance():
                break
        results = [batcher.results.popleft() for _ in range(min(wanted, len(batcher.results)))]
        if self._is_lockstep or not results:
            self.sync()
        if not results:
            raise StopIteration
        return results

    def sync(self) -> None:
        """Wait for all steps, and bring the local model up to date."""
        if self._steps is not None and tf.executing_eagerly():
            self._batcher.finish()
            self._batcher.results.clear()
            self._batcher.has_ended = False
            self._steps, self._taken = None, 0
            self._backend.sync()
