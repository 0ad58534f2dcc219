"""Passes over a source, as the batches of one iterator after another."""

import contextlib
import sys
import threading
from collections.abc import Generator, Iterator

from tfload.engine.read.selection import select
from tfload.errors import DataError
from tfload.runtime.keras.keras_epochs import KerasLoop
from tfload.sources.python.elements.arrays import Array
from tfload.sources.python.elements.blocks import Block, as_batch, joined
from tfload.sources.python.elements.bucketing import bucketed
from tfload.sources.python.passes import GeneratorPass, IteratorPass, Pass, SequencePass, Setup
from tfload.sources.python.sampling import Sample
from tfload.sources.python.sources import Access

Batches = Generator[list[Array], None, None]


class BatchFeed:
    """A pass starts only when its first element is asked for, and is read ahead no further than its end.

    So an iterator that Keras makes and drops costs nothing, and a pass sees what callbacks did after the last one.
    """

    def __init__(self, setup: Setup, sample: Sample) -> None:
        self._setup, self._options, self._source = setup, setup.options, setup.job.source
        self._sample: Sample | None = sample
        self.is_one_stream = setup.keeps_position
        self.first_length = self._source.length()
        # Whether Keras is told `first_length`, whatever the source's length is by then.
        self.has_fixed_length = False
        self._next_epoch = 0
        self._last_iterator, self._last_start = -1, 0
        self._has_started = False
        # The one that was opened last, and one that was opened to see its shapes and has no iterator yet.
        self._current: Pass | None = None
        self._prepared: Pass | None = None
        self._loop: KerasLoop | None = None
        self._lock = threading.RLock()

    @property
    def is_endless(self) -> bool:
        if self._source.kind is Access.INDEXED and self.first_length is None:
            return True
        is_empty = self.steps(self.first_length) == 0
        return self._source.kind is Access.RESTARTABLE or (self._options.repeat is None and not is_empty)

    def steps(self, length: int | None) -> int | None:
        """Of an iterator, if the source has this length."""
        if length is None:
            return None
        selected = len(select([0, length], self._options))
        return None if self._setup.job.skip and selected else self._options.steps(selected)

    def steps_now(self) -> int | None:
        return self.steps(self._source.length())

    def begin_epoch(self, loop: KerasLoop) -> None:
        self._loop = loop
        # It may change the length, which Keras asks for next.
        if not self._is_unfinished():
            self._begin_pass()

    def end_epoch(self, loop: KerasLoop) -> None:
        self._loop = None
        if self._current is not None and not self._current.is_over:
            if self._setup.job.is_seeded_here:
                # A read has the random generators to itself, and callbacks may want them now.
                self._current.stop_reading()
            self._current.end_keras_epoch(loop)

    def upcoming(self) -> list[Block]:
        """Blocks that hold at least the next batch of the iterator that was read last, or of a new one."""
        with self._lock:
            current = self._current
            if current is None or current.is_over:
                if self._sample is not None or current is None or (current.readers and self._options.repeat == 1):
                    return []
                self._prepared = current = self._prepared or self._new_pass(0)
        return current.peek(self._options.step_size)

    def iterate(self, iterator: int, skipped: int, has_fixed_length: bool) -> Batches:
        """`iterator` has the same number as the last one if that was only a look."""
        if self.is_one_stream:
            skipped = 0 if self._has_started else skipped
            self._has_started = True
        elif iterator == self._last_iterator:
            self._next_epoch = self._last_start
        self._last_iterator, self._last_start = iterator, self._next_epoch
        # A `start_step` beyond the first epoch goes on into the next.
        while 0 < (steps := (yield from self._batches(skipped, has_fixed_length))) <= skipped:
            is_spent = self._source.kind is Access.ONE_SHOT and self.first_length is None
            if self._options.repeat != 1 or is_spent:
                return
            skipped -= steps

    def _batches(self, skipped: int, has_fixed_length: bool) -> Generator[list[Array], None, int]:
        """Returns the number of steps, with those that were left out."""
        options = self._options
        self._begin_pass()
        length = self.first_length if has_fixed_length or self.has_fixed_length else self._source.length()
        if (steps := self.steps(length)) == 0:
            return 0
        # A sequence can leave out the first steps without reading them.
        can_jump = self._source.kind is Access.INDEXED and not (self._setup.job.skip or options.bucket)
        step = jumped = skipped if can_jump else 0
        with contextlib.closing(self._blocks(jumped * options.step_size, length, steps)) as blocks:
            if self._setup.window_rows:
                blocks = bucketed(blocks, options, self._setup.window_rows)
            for step, block in enumerate(blocks, jumped + 1):
                if options.drop_remainder and block.rows < options.step_size:
                    return step - 1 if steps is None else steps
                if step == steps and options.drop_remainder and not self.is_one_stream:
                    # Keras asks for no more than it was promised, so the end of the pass has to come now.
                    next(blocks, None)
                if step > skipped and options.batch_size is None:
                    yield block.row(0)
                elif step > skipped:
                    yield as_batch(block, self._setup.job.tree, options.pad, step - 1)
        return step if steps is None else steps

    def _blocks(self, jump: int, length: int | None, steps: int | None) -> Generator[Block, None, None]:
        """One for each step. They span the ends of passes."""
        size, repeat = self._options.step_size, self._options.repeat
        parts: list[Block] = []
        held, passes, left = 0, 0, sys.maxsize
        if self.is_one_stream and length is not None and steps is not None and not jump:
            # An iterator is then as long as a pass, wherever it starts. One that jumps starts with the first pass.
            repeat, left = None, len(select([0, length], self._options)) * (repeat or 1)
        while passes != repeat and left != 0:
            self._check_length(length, steps)
            with self._reading(jump) as (current, is_continued):
                if not is_continued:
                    jump -= current.jumped
                while not current.is_over and left != 0:
                    taken = current.take(min(left, size - held))
                    rows = sum(part.rows for part in taken)
                    parts += taken
                    held, left = held + rows, left - rows
                    is_continued &= not rows
                    if held == size:
                        yield joined(parts)
                        held = 0
            # A pass whose rows an earlier iterator has all taken does not count.
            passes += not is_continued
        if parts:
            yield joined(parts)

    def _check_length(self, length: int | None, steps: int | None) -> None:
        if not self._begin_pass():
            return
        if (now := self._source.length()) != length and (steps is not None or now == 0):
            raise DataError(
                f"{self._source.name} has length {now} now, and had {length} when the number of steps was fixed, "
                "as repeat=, start_step=, a strategy and further stages do. For a length that changes, give the "
                "loader's result to Keras as it is, or pass repeat=None, and steps_per_epoch to Keras."
            )

    def _begin_pass(self) -> bool:
        """Whether a new pass over a sequence is next. If so, its `on_epoch_begin` has now run, once."""
        if self._source.kind is not Access.INDEXED or (self.is_one_stream and self._is_unfinished()):
            return False
        self._setup.hooks.begin(self._next_epoch)
        return True

    def _is_unfinished(self) -> bool:
        return self._current is not None and not self._current.is_over

    @contextlib.contextmanager
    def _reading(self, jump: int) -> Iterator[tuple[Pass, bool]]:
        """The next pass, and whether an earlier iterator has begun it."""
        with self._lock:
            if not (is_continued := self.is_one_stream and self._is_unfinished()):
                prepared, self._prepared = self._prepared, None
                if prepared is not None and (jump or prepared.epoch != self._next_epoch):
                    prepared.close()
                    prepared = None
                if self._current is not None:
                    self._current.is_latest = False
                self._current = prepared or self._new_pass(jump)
                self._next_epoch += 1
            current = self._current
            assert current is not None
            current.readers += 1
        is_python_ending = sys.is_finalizing
        try:
            yield current, is_continued
        finally:
            current.readers -= 1
            if is_python_ending():
                pass  # Our modules are being taken apart, and the reading has been stopped.
            elif not self.is_one_stream or current.is_over:
                current.close()
            elif not current.readers:
                current.pause()

    def _new_pass(self, jump: int) -> Pass:
        sample, self._sample, epoch = self._sample, None, self._next_epoch
        self._begin_pass()
        if self._source.kind is Access.INDEXED:
            return SequencePass(self._setup, epoch, jump, sample, self._loop)
        kind = IteratorPass if self._source.kind is Access.ONE_SHOT else GeneratorPass
        return kind(self._setup, epoch, sample.cursor if sample else None)
