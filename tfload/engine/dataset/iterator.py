"""TensorFlow's eager iterator, with errors that start with our sentence, and with a look told from an epoch."""

import codecs
import re
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

from tfload.engine.dataset.epochs import WATCHED, Epochs

# A loop that takes one batch from each new iterator has to move on in the end.
_MOST_LOOKS = 10
_FROM_AN_OP = re.compile(r"assertion failed: \[(tfload\.\w+: .*?)\](?: \[Op:|\n|$)")
_FROM_PYTHON = re.compile(r"RuntimeError: (tfload\.\w+: .*?)\nTraceback \(most recent call last\):\n\n", re.DOTALL)


class Looks:
    """Before the first epoch, an iterator that gives one batch and no more leaves `counts` as they were."""

    def __init__(self, epochs: Epochs, counts: Sequence[str]) -> None:
        self.epochs, self.counts, self.left = epochs, counts, _MOST_LOOKS
        self._marked: tf.Tensor | None = None

    def mark(self) -> None:
        """A look is about to be taken, out of our sight."""
        self._marked = self.epochs.read(self.counts)

    def undo_since_mark(self) -> None:
        if self._marked is not None:
            self.epochs.write(self.counts, self._marked)
        self._marked = None


class Iterator(OwnedIterator):  # type: ignore[misc]
    def __init__(self, dataset: tf.data.Dataset, source: tf.data.Dataset, looks: Looks | None, is_look: bool) -> None:
        """It reads `source` in the name of `dataset`. With `is_look`, there is one element at most."""
        super().__init__(source)
        self._dataset, self._is_look = dataset, is_look
        self._looks = looks if looks and looks.left else None
        # What the first batch added to the counts, while that is taken back.
        self._taken_back: tf.Tensor | None = None
        if looks and not is_look:
            looks.epochs.write(WATCHED, 1)

    def __next__(self) -> Any:
        return self._take(super().__next__)

    def get_next(self) -> Any:
        return self._take(super().get_next)

    def get_next_as_optional(self) -> Any:
        return self._take(super().get_next_as_optional)

    @property
    def _type_spec(self) -> Any:
        """A tf.function asks for this before it reads the iterator, out of our sight."""
        self._count_as_epoch()
        return super()._type_spec

    def _take(self, take: Callable[[], Any]) -> Any:
        try:
            if self._looks is None:
                return take()
            return self._watched(take)
        except tf.errors.OpError as error:
            raise reworded(error) from None

    def _watched(self, take: Callable[[], Any]) -> Any:
        looks = self._looks
        assert looks is not None
        if self._taken_back is not None or not tf.executing_eagerly():
            self._count_as_epoch()
            return take()
        before = looks.epochs.read(looks.counts)
        looks.epochs.write(WATCHED, 1)
        element = take()
        self._taken_back = looks.epochs.read(looks.counts) - before
        looks.epochs.write(looks.counts, before)
        looks.epochs.write(WATCHED, 0)
        looks.left -= 1
        return element

    def _count_as_epoch(self) -> None:
        looks, self._looks = self._looks, None
        if looks is None or self._is_look:
            return
        looks.left = 0
        if self._taken_back is not None:
            with tf.init_scope():
                looks.epochs.write(looks.counts, looks.epochs.read(looks.counts) + self._taken_back)


def reworded(error: tf.errors.OpError) -> tf.errors.OpError:
    """An error of tfload's without the names of the stages that TensorFlow puts before it. Any other as it is."""
    if found := _FROM_AN_OP.search(error.message):
        message = codecs.escape_decode(found[1].encode())[0].decode(errors="replace")
    elif found := _FROM_PYTHON.search(error.message):
        message = found[1]
    else:
        return error
    return type(error)(None, None, message)
