"""Passes over a source, as the batches of one iterator after another."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.read.selection import select
from tfload.errors import DataError
from tfload.sources.python import keras_flows
from tfload.sources.python.elements import shuffling
from tfload.sources.python.elements.arrays import Array
from tfload.sources.python.elements.blocks import Block, as_batch, as_element, recut
from tfload.sources.python.elements.signature import fields
from tfload.sources.python.reachable_state import is_flow, reach
from tfload.sources.python.reading import Job, Task, raised
from tfload.sources.python.runner import Runner
from tfload.sources.python.seeding import Keys, Randomness, RngScope, derive
from tfload.sources.python.sources import Access

Batches = Generator[list[Array], None, None]
# With on_error="skip", a source that gives nothing but faults would otherwise be read for ever.
_MOST_FAULTS_IN_A_ROW = 10_000


def job_for(job: Job, epoch: int) -> Job:
    return dataclasses.replace(job, keys=None if job.keys is None else job.keys.of(epoch))


def order_of(length: int, options: Options, keys: Keys, epoch: int) -> Any:
    share = select([0, length], options).rows
    if not options.shuffle:
        return share
    order = np.fromiter(share, np.min_scalar_type(length), len(share))
    np.random.default_rng(derive(keys.numpy, epoch, "order")).shuffle(order)
    return order


class BatchFeed:
    """Nothing here reads ahead of the consumer, and a pass starts only when its first element is asked for.

    So an iterator that Keras makes and drops costs nothing, and a pass sees what callbacks did after the last one.
    """

    def __init__(self, job: Job, options: Options, keys: Keys, runner: Runner, buffer: int, flow_stride: int) -> None:
        self._job, self._options, self._keys, self._runner = job, options, keys, runner
        self._buffer, self._flow_stride = buffer, flow_stride
        self._source = job.source
        self._length = job.source.length()
        self._selected = len(select([0, self._length or 0], options))
        self._next_epoch = 0
        self._last_iterator, self._last_start = -1, 0
        self._begun = self._has_started = False
        self._shared: Generator[list[Array], None, object] | None = None
        self._lock = threading.RLock()

    @property
    def endless(self) -> bool:
        if self._source.kind is Access.INDEXED and self._length is None:
            return True
        return self._source.kind is Access.RESTARTABLE or (self._options.repeat is None and self.steps != 0)

    @functools.cached_property
    def steps(self) -> int | None:
        if self._length is None or (self._job.skip and self._selected):
            return None
        return self._options.steps(self._selected)

    def iterate(self, iterator: int, skipped: int) -> Batches:
        """`iterator` has the same number as the last one if that was only a look."""
        if self._source.kind is Access.ONE_SHOT:
            return self._continued(skipped)
        if iterator == self._last_iterator:
            self._next_epoch = self._last_start
        self._last_iterator, self._last_start = iterator, self._next_epoch
        return self._resumed(skipped)

    def _resumed(self, skipped: int) -> Batches:
        """A `start_step` beyond the first epoch goes on into the next."""
        while 0 < (steps := (yield from self._batches(skipped))) <= skipped and self._options.repeat == 1:
            skipped -= steps

    def _continued(self, skipped: int) -> Batches:
        """All iterators draw on one stream of batches, so nothing is lost between them."""
        may_renew = True
        while True:
            with self._lock:
                is_new = self._shared is None
                self._shared = self._shared or self._batches(0 if self._has_started else skipped)
                self._has_started = True
                if (batch := next(self._shared, None)) is None:
                    self._shared = None
            if batch is not None:
                may_renew = False
                yield batch
            elif is_new or not may_renew:
                return

    def _batches(self, skipped: int) -> Generator[list[Array], None, int]:
        """Returns the number of steps, with those that were left out."""
        options, steps = self._options, self.steps
        # A sequence can leave out the first steps without reading them.
        jumped = skipped if self._source.kind is Access.INDEXED and not self._job.skip else 0
        step = 0
        with contextlib.closing(self._passes(jumped * options.step_size)) as blocks:
            for step, block in enumerate(recut(blocks, options.step_size), jumped + 1):
                if options.drop_remainder and block.rows < options.step_size:
                    return step - 1 if steps is None else steps
                if step == steps:
                    # Keras asks for no more than it was promised, so the end of the pass has to come now.
                    collections.deque(blocks, 0)
                if step <= skipped:
                    continue
                if options.batch_size is None:
                    yield as_element(block)
                else:
                    yield as_batch(block, self._job.tree, options.pad, step - 1)
        return step if steps is None else steps

    def _passes(self, jump: int) -> Generator[Block, None, None]:
        repeat = self._options.repeat
        for _ in itertools.count() if repeat is None else range(repeat):
            epoch, self._next_epoch = self._next_epoch, self._next_epoch + 1
            if self._source.kind is Access.INDEXED:
                jump -= yield from self._indexed(epoch, jump)
            elif self._buffer:
                seed = derive(self._keys.numpy, epoch, "buffer")
                with contextlib.closing(self._generated(epoch)) as blocks:
                    yield from shuffling.shuffled(blocks, list(fields(self._job.tree)), self._buffer, seed)
            else:
                yield from self._generated(epoch)

    def _indexed(self, epoch: int, jump: int) -> Generator[Block, None, int]:
        if not self._begun:
            self._hook("on_epoch_begin", epoch)
            self._begun = True
        length = self._source.length()
        if length != self._length and (self.steps is not None or length == 0):
            raise DataError(
                f"{self._source.name} has length {length} now, and had {self._length} when Keras was told the number "
                "of steps. For a length that changes, pass repeat=None, and steps_per_epoch to Keras."
            )
        order = order_of(sys.maxsize if length is None else length, self._options, self._keys, epoch)
        flows = reach(self._source.value).flows
        counts = keras_flows.prepare(flows, self._keys.of(epoch), self._flow_stride)
        job = dataclasses.replace(job_for(self._job, epoch), counts=counts)
        position = jumped = min(jump, len(order))
        starts = range(position, len(order), job.rows)
        tasks = (Task(start, list(map(int, order[start : start + job.rows]))) for start in starts)
        last = []
        with contextlib.closing(self._runner.blocks(job, tasks)) as blocks:
            for block in self._counted(blocks):
                position += block.taken
                counts.place(flows, position)
                if position < len(order):
                    yield block
                else:
                    last.append(block)
        # Not `position`: a seeded flow's next permutation has to be the same for every shard=.
        counts.place(flows, length or 0)
        # Before the last block, after which nobody may ask for more.
        self._hook("on_epoch_end", epoch)
        self._begun = False
        yield from last
        return jumped

    def _generated(self, epoch: int) -> Generator[Block, None, None]:
        kind, name = self._source.kind, self._source.name
        tasks: Iterable[Task] = [Task()]
        if kind is Access.SHARDED:
            tasks = map(Task, map(int, order_of(len(self._source.shards), self._options, self._keys, epoch)))
        elif kind is Access.RESTARTABLE:
            index, count = self._options.shard or (0, 1)
            tasks = map(Task, itertools.count(index, count))
        due = None if self.steps is None else self._selected
        taken = 0
        with contextlib.closing(self._runner.blocks(job_for(self._job, epoch), iter(tasks))) as blocks:
            for block in self._counted(blocks):
                taken += block.taken
                if due is not None and taken > due:
                    break
                yield block
        if due is not None and taken != due:
            raise DataError(
                f"{name} has length {self._length}, but yields {'more' if taken > due else 'fewer'} elements. "
                "Mend its `__len__`, or pass `lambda: iter(source)`, whose length is unknown."
            )
        if not taken and kind is Access.ONE_SHOT:
            raise DataError(
                f"{name} is spent: an iterator can be read only once. For more than one epoch, pass the function "
                "that makes it, such as `lambda: read(path)` in place of `read(path)`."
            )
        if not taken:
            raise DataError(
                f"{name} yields nothing in epoch {epoch + 1}. It has to make a new generator at each call, and "
                "shard= has to leave it something."
            )

    def _counted(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Reports what on_error="skip" leaves out."""
        skipped, rows, fault = SkipCounter("elements", _MOST_FAULTS_IN_A_ROW), 0, None
        for block in blocks:
            rows += block.rows
            if block.skipped or fault:
                fault = next(iter(block.skipped), fault)
                skipped.records([self._source.name] * len(block.skipped), str(fault), block.rows)
            yield block
        if fault and not rows:
            raise DataError(f"Every element failed. The last was {fault}")
        skipped.report()

    def _hook(self, name: str, epoch: int) -> None:
        source = self._source.value
        if (hook := getattr(source, name, None)) is None:
            return
        try:
            with RngScope(Randomness(self._keys.of(epoch, name), {}), 0):
                if is_flow(source):
                    keras_flows.seed_reshuffle(source)
                hook()
        except Exception as error:
            raise DataError(raised(f"{self._source.name}.{name}", error)) from error
