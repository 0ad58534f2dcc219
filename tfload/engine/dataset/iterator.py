"""TensorFlow's eager iterator, with errors that start with our sentence, and with a peek told from an epoch."""

import codecs
import re
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine.dataset.epochs import WATCHED, Epochs
from tfload.engine.pipeline import PythonFeed
from tfload.runtime.dataset_wrapper import EagerIterator

# A loop that takes one batch from each new iterator has to move on in the end.
_MOST_PEEKS = 10
_FROM_AN_OP = re.compile(r"assertion failed: \[(tfload\.\w+: .*?)\](?: \[Op:|\n|$)")
_FROM_PYTHON = re.compile(r"RuntimeError: (tfload\.\w+: .*?)\nTraceback \(most recent call last\):\n\n", re.DOTALL)


class Peeks:
    """Before the first epoch, an iterator that gives one batch and no more leaves `counters` as they were."""

    def __init__(self, epochs: Epochs, counters: Sequence[str]) -> None:
        self.epochs, self.counters, self.left = epochs, counters, _MOST_PEEKS
        self._marked: tf.Tensor | None = None
        self._pending: weakref.finalize[..., Any] | None = None

    def undo_after(self, iterator: EagerIterator, before: tf.Tensor) -> None:
        """Once it is dropped, or another is made. Until then it may read ahead into its next pass, which needs them."""
        reference, stop = weakref.ref(iterator), iterator.stopper()

        def undo() -> None:
            # A dropped iterator's threads outlive its finalizers, and could still begin a pass.
            if reference() is None:
                stop()
            self._undo(before)

        self._pending = weakref.finalize(iterator, undo)
        self._pending.atexit = False

    def undo_pending(self) -> None:
        if self._pending is not None:
            self._pending()

    def end(self) -> None:
        """From now on each iterator is an epoch."""
        self.left = 0
        if self._pending is not None:
            self._pending.detach()

    def _undo(self, before: tf.Tensor) -> None:
        with tf.init_scope():
            self.epochs.write(self.counters, before)
            self.epochs.write(WATCHED, 0)

    def mark(self) -> None:
        """A peek is about to be taken, out of our sight."""
        self._marked = self.epochs.read(self.counters)

    def undo_since_mark(self) -> None:
        if self._marked is not None:
            self.epochs.write(self.counters, self._marked)
        self._marked = None


class LoaderIterator(EagerIterator):
    def __init__(
        self,
        dataset: tf.data.Dataset,
        source: tf.data.Dataset,
        peeks: Peeks | None,
        is_peek: bool,
        feed: PythonFeed | None,
        is_repeated: bool,
    ) -> None:
        """With `is_peek`, there is one element at most. Those of a `feed` may not fit the Dataset's spec."""
        if peeks:
            peeks.undo_pending()
        super().__init__(dataset, source)
        self._feed, self._open = feed, feed and self.with_spec(feed.open_spec())
        self._is_peek, self._is_repeated = is_peek, is_repeated
        self._peeks = peeks if peeks and peeks.left else None
        # What the first batch added to the counters, while that is taken back.
        self._taken_back: tf.Tensor | None = None
        if peeks and not is_peek:
            peeks.epochs.write(WATCHED, 1)

    def __next__(self) -> Any:
        return self._take(self._reader().__next__)

    def get_next(self) -> Any:
        return self._take(self._reader().get_next)

    def get_next_as_optional(self) -> Any:
        return self._take(self._reader().get_next_as_optional)

    def on_entering_function(self) -> Any:
        self._count_as_epoch()
        return self._feed.next_spec() if self._feed else self.element_spec

    def _reader(self) -> Any:
        return self._open if self._open is not None and tf.executing_eagerly() else super()

    def _take(self, take: Callable[[], Any]) -> Any:
        try:
            if self._peeks is None:
                return take()
            return self._watched(take)
        except tf.errors.OpError as error:
            raise without_stage_names(error) from None

    def _watched(self, take: Callable[[], Any]) -> Any:
        peeks = self._peeks
        assert peeks is not None
        if self._taken_back is not None or not tf.executing_eagerly():
            self._count_as_epoch()
            return take()
        before = peeks.epochs.read(peeks.counters)
        peeks.epochs.write(WATCHED, 1)
        element = take()
        if self._is_repeated:
            self._taken_back = tf.zeros_like(before)
            peeks.undo_after(self, before)
        else:
            self._taken_back = peeks.epochs.read(peeks.counters) - before
            peeks.epochs.write(peeks.counters, before)
            peeks.epochs.write(WATCHED, 0)
        peeks.left -= 1
        return element

    def _count_as_epoch(self) -> None:
        peeks, self._peeks = self._peeks, None
        if peeks is None or self._is_peek:
            return
        peeks.end()
        if self._taken_back is not None and not self._is_repeated:
            with tf.init_scope():
                peeks.epochs.write(peeks.counters, peeks.epochs.read(peeks.counters) + self._taken_back)


def without_stage_names(error: tf.errors.OpError) -> tf.errors.OpError:
    """An error of tfload's without the names of the stages that TensorFlow puts before it. Any other as it is."""
    if match := _FROM_AN_OP.search(error.message):
        message = codecs.escape_decode(match[1].encode())[0].decode(errors="replace")
    elif match := _FROM_PYTHON.search(error.message):
        message = match[1]
    else:
        return error
    return type(error)(None, None, message)
