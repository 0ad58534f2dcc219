"""One pass over a source: its order, its blocks, and what happens when it ends or is left."""

import contextlib
import dataclasses
import itertools
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfload.engine.map.skip_counter import SkipCounter
from tfload.engine.options import Options
from tfload.engine.read.selection import select
from tfload.errors import DataError
from tfload.runtime.keras.keras_epochs import KerasLoop
from tfload.sources.python.elements import shuffling
from tfload.sources.python.elements.blocks import Block, elements_of, recut
from tfload.sources.python.elements.signature import fields
from tfload.sources.python.hooks import Hooks
from tfload.sources.python.read import backlog
from tfload.sources.python.read.read_ahead import ReadAhead, ReadTiming
from tfload.sources.python.read.reading import Cursor, Job, Schedule, SourceReader
from tfload.sources.python.read.runner import Blocks, Runner
from tfload.sources.python.sampling import Sample
from tfload.sources.python.sources import Access
from tfload.sources.python.state import arrangement, seeding, snapshot

# With on_error="skip", a source that gives nothing but faults would otherwise be read for ever.
_MOST_FAULTS_IN_A_ROW = 10_000


@dataclasses.dataclass(frozen=True)
class Setup:
    """What all passes share."""

    job: Job
    options: Options
    runner: Runner
    timing: ReadTiming
    hooks: Hooks
    shuffle_bytes: int
    # With `bucket=`, the rows that are sorted together.
    window_rows: int | None
    keeps_position: bool


def order_of(job: Job, options: Options, epoch: int) -> Any:
    """The indices, or the numbers of the shards or of the generators, in the order in which they are read."""
    source = job.source
    if source.kind is Access.RESTARTABLE:
        index, count = options.shard or (0, 1)
        return range(index, sys.maxsize, count)
    if source.kind not in (Access.INDEXED, Access.SHARDED):
        return range(1)
    length = len(source.shards) if source.kind is Access.SHARDED else source.length()
    share = select([0, sys.maxsize if length is None else length], options).rows
    if not options.shuffle:
        return share
    order = np.fromiter(share, np.min_scalar_type(length or 0), len(share))
    np.random.default_rng(seeding.derive(job.keys.numpy, epoch, "order")).shuffle(order)
    return order


def own_generators(state: snapshot.Snapshot) -> list[Any]:
    generators = seeding.distinct(state.generators)
    return generators if len(generators) <= seeding.MOST_SEEDED else []


class Pass:
    # How many iterators are reading it.
    readers = 0
    # False once another has been opened, since a dropped iterator may be closed long after.
    is_latest = True
    # The rows that have been taken, with those that were `jumped` at the start.
    position = jumped = 0

    def __init__(self, setup: Setup, epoch: int, blocks: Blocks, length: int | None) -> None:
        """`length` is the number of its rows, if that is known."""
        self.epoch, self._setup, self._length = epoch, setup, length
        self._ahead = ReadAhead(blocks, setup.timing)
        self._lock = threading.RLock()
        self.is_over = False

    def take(self, rows: int) -> list[Block]:
        """Blocks of `rows` in all, or fewer at the end."""
        with self._lock:
            if self.is_over:
                return []
            self._before_taking()
            try:
                parts = self._ahead.take(rows)
                taken = sum(part.rows for part in parts)
                self.position += taken
                # Keras asks for no more than it was promised, so the end has to come with the last rows.
                if taken == rows and self.position == self._length:
                    self._ahead.take(1)
            except BaseException:
                # After Ctrl-C, a thread that reads ahead can go on.
                self.is_over = self._ahead.has_ended
                raise
            if taken < rows or self.position == self._length:
                self.is_over = True
                self._end()
            return parts

    def peek(self, rows: int) -> list[Block]:
        with self._lock:
            return self._ahead.peek(rows)

    def stop_reading(self) -> None:
        """Until the next `take`."""
        self._ahead.pause(self._ahead.patience)

    def pause(self) -> None:
        """Its iterator is gone, and another may go on with it."""
        self.stop_reading()

    def close(self) -> None:
        self.is_over = True
        self._ahead.close()

    def end_keras_epoch(self, loop: KerasLoop) -> None:
        pass

    def _before_taking(self) -> None:
        pass

    def _end(self) -> None:
        pass


class SequencePass(Pass):
    def __init__(self, setup: Setup, epoch: int, jump: int, sample: Sample | None, loop: KerasLoop | None) -> None:
        """It leaves out the first `jump` elements, or all if they are fewer."""
        job, order = setup.job.of_epoch(epoch), order_of(setup.job, setup.options, epoch)
        self._source_length, self._hooks = job.source.length(), setup.hooks
        self.jumped = self.position = min(jump, len(order))
        held = _still_valid(job, sample, setup.hooks) if sample else []
        if job.generators and not held:  # `on_epoch_end` may have replaced one.
            generators = own_generators(snapshot.take(job.source.state))
            job = dataclasses.replace(job, generators=seeding.distinct([*generators, *job.generators]))
        is_first = sample is not None and sample.ends == setup.hooks.ends
        self._counts = job.counts if is_first else job.counts.from_here()
        job = dataclasses.replace(job, counts=self._counts)
        blocks = _reporting_faults(job, _sequence_blocks(job, setup.runner, order, self.jumped, held))
        is_counted = self._source_length is not None and not job.skip
        super().__init__(setup, epoch, blocks, len(order) if is_counted else None)
        self._claim = setup.hooks.claim(loop)
        self._awaits_begin = False

    def close(self) -> None:
        is_unfinished = not self.is_over
        super().close()
        self._hooks.release(self._claim)
        if is_unfinished and self.is_latest:
            self._counts.place(self.position)

    def end_keras_epoch(self, loop: KerasLoop) -> None:
        """Keras's epochs are an endless sequence's only ones, and validation that stops short is one too."""
        with self._lock:
            if self._source_length is None and not self._awaits_begin:
                self._ahead.pause()
                self._hooks.end((self.epoch, self.position), self._claim)
                self._awaits_begin = True
            elif loop is self._claim.loop and not loop.is_training and not self._setup.keeps_position:
                self.close()
                self._end()

    def _before_taking(self) -> None:
        if self._awaits_begin:
            self._hooks.begin((self.epoch, self.position), self._claim)
            self._awaits_begin = False
        self._hooks.step(self._claim)

    def _end(self) -> None:
        # Not the position: a seeded flow's next permutation has to be the same for every shard=.
        self._counts.place(self._source_length or 0)
        self._hooks.release(self._claim)
        self._hooks.end(self.epoch)


def _still_valid(job: Job, sample: Sample, hooks: Hooks) -> list[Any]:
    """The elements that were read at the call, unless the program has changed the source since."""
    if not sample.held or sample.ends != hooks.ends or sample.length != job.source.length():
        return []
    if sample.marks is not None:
        is_unchanged = arrangement.still_has(job.source.value, sample.marks)
    else:
        is_unchanged = sample.state is not None and snapshot.checksum(job.source.state) == sample.state.sampled_checksum
    return sample.held if is_unchanged else []


def _sequence_blocks(job: Job, runner: Runner, order: Any, start: int, held: list[Any]) -> Blocks:
    unwanted = 0
    if job.is_seeded_here and not job.skip and start < len(order):
        # From the start of a group, or the draws would not be those of an unbroken pass.
        unwanted = start % job.group
    position = start - unwanted
    blocks: Iterator[Block] = iter(())
    if position < len(held):
        task = Schedule(job, order, position).take(len(held) - position)
        blocks = iter([SourceReader(job).collect(iter(held[position:]), task)])
        position = len(held)
    held.clear()
    with contextlib.closing(runner.blocks(job, Schedule(job, order, position))) as read:
        for block in itertools.chain(blocks, read):
            if unwanted and not block.error:
                block, unwanted = block.cut(min(unwanted, block.rows), block.rows), max(0, unwanted - block.rows)
            yield block


class GeneratorPass(Pass):
    def __init__(self, setup: Setup, epoch: int, cursor: Cursor | None) -> None:
        """`cursor` has been started at the call."""
        job = setup.job.of_epoch(epoch)
        self._schedule = Schedule(job, order_of(setup.job, setup.options, epoch))
        due = None
        if job.source.kind is Access.REPEATABLE and not job.skip and (length := job.source.length()) is not None:
            due = len(select([0, length], setup.options))
        blocks = _checking_length(job, epoch, due, setup.runner.blocks(job, self._schedule, cursor))
        super().__init__(setup, epoch, _shuffled(setup, epoch, blocks), due)


class IteratorPass(Pass):
    """Whenever it stops, what it has read ahead goes back to the iterator's backlog, for whoever reads next."""

    def __init__(self, setup: Setup, epoch: int, cursor: Cursor | None) -> None:
        self._job = job = setup.job.of_epoch(epoch)
        self._cursor = cursor or SourceReader(job).open(0)
        self._backlog = backlog.of(job.source.value)
        self._is_parked = True
        # What a shuffle buffer holds stays with its Dataset.
        self._gives_back = not setup.shuffle_bytes
        super().__init__(setup, epoch, self._blocks(setup, epoch), None)

    def take(self, rows: int) -> list[Block]:
        parts = super().take(rows)
        if not self.position:
            raise DataError(
                f"{self._job.source.name} is spent: an iterator can be read only once. For more than one epoch, pass "
                "the function that makes it, such as `lambda: read(path)` in place of `read(path)`."
            )
        return parts

    def peek(self, rows: int) -> list[Block]:
        with self._lock:
            self._before_taking()
            return super().peek(rows)

    def pause(self) -> None:
        self._park(self._ahead.patience)

    def close(self) -> None:
        self.pause()

    def end_keras_epoch(self, loop: KerasLoop) -> None:
        """A callback may rewind it."""
        if backlog.has_position(self._job.source.value):
            self.pause()

    def _blocks(self, setup: Setup, epoch: int) -> Blocks:
        blocks = setup.runner.blocks(self._job, Schedule(self._job, range(1)), self._cursor)
        return _shuffled(setup, epoch, _reporting_faults(self._job, blocks))

    def _before_taking(self) -> None:
        if self._is_parked:
            if self._backlog.release is not None:
                self._backlog.release()
            self._backlog.resume(self._job.source.value)
            self._backlog.release, self._is_parked = self._park, False
            self._cursor.position = self._backlog.position

    def _park(self, patience: float | None = None) -> None:
        if not self._ahead.pause(patience):
            return
        with self._lock:
            if self._is_parked:
                return
            ahead, self._is_parked, self._backlog.release = self._ahead, True, None
            if self.is_over:
                return
            if self._gives_back:
                unread = [element for block in ahead.drain() for element in elements_of(block, self._job.tree)]
                unread = backlog.with_other_shards(unread, self._job.share[1])
                self._cursor.position -= len(unread)
                if self._cursor.ending is not None:
                    unread.append(self._cursor.ending)
                self._backlog.put_back(unread)
                self._cursor.ending = None
                ahead.close()
                self._ahead = ReadAhead(self._blocks(self._setup, self.epoch), self._setup.timing)
            self._backlog.position = self._cursor.position
            with self._job.lock(), self._cursor.rng_scope:
                self._cursor.context.run(self._backlog.park, self._cursor.fresh(), self._job.source.value)


def _shuffled(setup: Setup, epoch: int, blocks: Blocks) -> Blocks:
    with contextlib.closing(blocks):
        if not setup.shuffle_bytes:
            yield from blocks
            return
        seed = seeding.derive(setup.job.keys.numpy, epoch, "buffer")
        mixed = shuffling.shuffled(blocks, list(fields(setup.job.tree)), setup.shuffle_bytes, seed)
        yield from recut(mixed, setup.job.rows)


def _checking_length(job: Job, epoch: int, due: int | None, blocks: Blocks) -> Blocks:
    taken, name = 0, job.source.name
    with contextlib.closing(_reporting_faults(job, blocks)) as counted:
        for block in counted:
            taken += block.taken
            if due is not None and taken > due:
                break
            yield block
    if due is not None and taken != due:
        raise DataError(
            f"{name} has length {job.source.length()}, but yields {'more' if taken > due else 'fewer'} elements. "
            "Mend its `__len__`, or pass `lambda: iter(source)`, whose length is unknown."
        )
    if not taken:
        raise DataError(
            f"{name} yields nothing in epoch {epoch + 1}. It has to make a new generator at each call, and "
            "shard= has to leave it something."
        )


def _reporting_faults(job: Job, blocks: Blocks) -> Blocks:
    """Reports what on_error="skip" leaves out, and raises a block's error after its rows."""
    skipped, rows, fault = SkipCounter("elements", _MOST_FAULTS_IN_A_ROW), 0, None
    with contextlib.closing(blocks):
        for block in blocks:
            rows += block.rows
            if block.skipped or fault:
                fault = next(iter(block.skipped), fault)
                skipped.records([job.source.name] * len(block.skipped), str(fault), block.rows)
            yield block
            if block.error:
                raise DataError(block.error)
    if fault and not rows:
        raise DataError(f"Every element failed. The last was {fault}")
    skipped.report()
