"""Keep a remote end busy: batches leave in groups, ahead of the step that Keras is at."""

import collections
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import tensorflow as tf

from tfload.distribute.steps import packing
from tfload.runtime.memory import MIB

# Long against a round trip, and short for a progress bar and Ctrl-C.
_GROUP_SECONDS = 0.25
_MOST_STEPS, _MOST_BYTES = 512, 8 * MIB
# A group exists as batches, joined, as a tensor, as a message and in gRPC's buffers, and malloc keeps some.
_COPIES = 8


class TracedStep(Protocol):
    """A step that has been traced for some shapes."""

    # How many steps make a good group.
    pace: int

    def start(self, batches: list[packing.Arrays]) -> Callable[[], list[Any]]:
        """Gives a function that waits for each step's result."""


class StepBatcher:
    def __init__(self, budget: int, depth: int = 2) -> None:
        self.results: collections.deque[Any] = collections.deque()
        # Whether a program that has its own batches has run out.
        self.has_ended = False
        self._depth, self._most_bytes = depth, min(_MOST_BYTES, budget // (_COPIES * (depth + 1)))
        self._program: TracedStep | None = None
        self._group: list[packing.Arrays] = []
        self._bytes, self._opened, self._landed = 0, 0.0, 0.0
        self._flying: collections.deque[tuple[TracedStep, int, float, Callable[[], list[Any]]]] = collections.deque()

    def add(self, program: TracedStep, batch: packing.Arrays) -> None:
        size = packing.size(batch)
        if program is not self._program or self._bytes + size > self._most_bytes:
            self._send()
        if not self._group:
            self._program, self._opened = program, time.monotonic()
        self._group.append(batch)
        self._bytes += size
        if len(self._group) >= program.pace or time.monotonic() - self._opened > _GROUP_SECONDS:
            self._send()

    def advance(self) -> bool:
        """Wait for more results, when there is nothing more to add. False if none are due."""
        self._send()
        if self._flying and not self.results:
            self._land()
        return bool(self.results or self._flying)

    def finish(self) -> None:
        self._send()
        while self._flying:
            self._land()

    def _send(self) -> None:
        if self._group and (program := self._program):
            group, self._group, self._bytes = self._group, [], 0
            self._flying.append((program, len(group), time.monotonic(), program.start(group)))
            if len(self._flying) >= self._depth:
                self._land()

    def _land(self) -> None:
        program, steps, sent, wait = self._flying[0]
        results = wait()
        self._flying.popleft()
        self.results.extend(results)
        self.has_ended |= len(results) < steps
        began, self._landed = max(sent, self._landed), time.monotonic()
        if results:
            seconds = max(self._landed - began, 1e-4) / len(results)
            size = max(1, packing.size(packing.tensors(results[0])))
            program.pace = max(1, int(min(_GROUP_SECONDS / seconds, 8 * steps + program.pace, self._most_bytes / size)))
            program.pace = min(program.pace, _MOST_STEPS)


class Backend(Protocol):
    def cargo(self, iterator: Any) -> Iterator[tuple[TracedStep, packing.Arrays]]:
        """The steps that are left in `iterator`. Each takes a batch from it."""

    def settle(self) -> None:
        """All results are in. Make the model show them."""


class BatchedStepFunction:
    """Stands in for a train or test function. Each call gives the result of a step that has run elsewhere."""

    def __init__(self, backend: Backend, convoy: StepBatcher, together: Callable[[], int], limit: int | None) -> None:
        self._backend, self._convoy, self._together, self._limit = backend, convoy, together, limit
        self._cargo: Iterator[tuple[TracedStep, packing.Arrays]] | None = None
        self._taken = 0
        # For callbacks that have to see, and may change, the model between steps.
        self.in_step = False

    def __call__(self, iterator: Any) -> Any:
        convoy, wanted = self._convoy, self._together()
        if self._cargo is None:
            self._cargo = self._backend.cargo(iterator)
        while len(convoy.results) < wanted:
            if self._taken == self._limit or (self.in_step and self._taken >= wanted) or not self._load():
                waiting = len(convoy.results)
                if waiting:
                    convoy.finish()
                if waiting or not convoy.advance():
                    break
        results = [convoy.results.popleft() for _ in range(min(wanted, len(convoy.results)))]
        if self.in_step or not results:
            self.settle()
        if not results:
            raise StopIteration
        return results

    def _load(self) -> bool:
        assert self._cargo is not None
        step = None if self._convoy.has_ended else next(self._cargo, None)
        if step is not None:
            self._taken += 1
            self._convoy.add(*step)
        return step is not None

    def settle(self) -> None:
        if self._cargo is not None and tf.executing_eagerly():
            self._convoy.finish()
            self._convoy.results.clear()
            self._cargo, self._taken, self._convoy.has_ended = None, 0, False
            self._backend.settle()
