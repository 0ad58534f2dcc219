"""The Dataset that the user gets: a pipeline of ours, sealed off from the stages that they add.

tf.data's options hold for a whole chain of stages. Ours need the autotuner off, and the user's need it on. So the
user's stages see our pipeline as one stage that TensorFlow does not rewrite, and an iterator over the loader's own
result reads the pipeline directly.
"""

import dataclasses
import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.engine.dataset import resuming
from tfload.engine.dataset.epochs import RESUMED, STAGES, Epochs
from tfload.engine.dataset.iterator import Iterator, Looks
from tfload.engine.options import Options
from tfload.engine.pipeline import Build, Pipeline
from tfload.errors import OptionError
from tfload.runtime import bus_errors, dataset_ops

# Keras takes the steps of the first epoch for those of all, unless it is told a length. If none is known, it gets this.
_MORE_THAN_ANY_EPOCH = 2**31 - 1
_STAGE_METHODS = (
    *("apply", "batch", "bucket_by_sequence_length", "concatenate", "enumerate", "filter", "flat_map"),
    *("group_by_window", "ignore_errors", "interleave", "map", "padded_batch", "prefetch", "ragged_batch", "rebatch"),
    *("scan", "shard", "shuffle", "skip", "take_while", "unbatch", "window", "with_options"),
)


@dataclasses.dataclass(frozen=True)
class _Origin:
    """What the stages after a loader have to know of it."""

    whole: Pipeline
    # What is left of the epoch that was stopped.
    rest: Pipeline | None = None
    looks: Looks | None = None

    @property
    def claimed_length(self) -> int:
        if self.rest is not None and self.whole.length == tf.data.UNKNOWN_CARDINALITY:
            return _MORE_THAN_ANY_EPOCH
        return self.whole.length

    def has_resumed(self) -> bool:
        return self.looks is None or bool(self.looks.epochs.read(RESUMED))

    def next_length(self) -> int:
        if self.rest is None or self.looks is None or self.has_resumed():
            return self.whole.length
        if self.rest.length == 1:
            self.looks.left = 0  # Whoever has asked, and then takes one batch, takes the epoch.
        return self.rest.length


class Dataset(tf.data.Dataset):  # type: ignore[misc]
    """A loader's result, or what one of its methods made of it."""

    def __init__(
        self, chain: tf.data.Dataset, origin: _Origin, alone: tf.data.Dataset | None = None, is_look: bool = False
    ) -> None:
        self._chain, self._origin, self._is_look = chain, origin, is_look
        self.alone = chain if alone is None else alone
        super().__init__(tf.data.experimental.to_variant(chain))

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._chain]

    @property
    def element_spec(self) -> Any:
        return self._chain.element_spec

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return iter(self.alone)
        bus_errors.come_first()
        looks = self._origin.looks
        if looks and not self._is_look and self._chain.cardinality() == 1:  # Its one element is the epoch.
            looks = None
        return Iterator(self, self.alone, looks, self._is_look)

    def take(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        chain = self._chain.take(count, name)
        return self._continued(chain, self._is_look or tf.get_static_value(tf.convert_to_tensor(count)) == 1)

    def repeat(self, count: Any = None, name: str | None = None) -> tf.data.Dataset:
        chain = self._chain.repeat(count, name)
        # Each turn of a repeated look has to move on.
        return chain if self._is_look else self._continued(chain, False)

    def cache(self, filename: Any = "", name: str | None = None) -> tf.data.Dataset:
        if self._origin.rest is not None:
            raise OptionError(
                "start_step makes the first epoch shorter, and cache() would give that one again in every epoch. "
                "Leave out cache() in a resumed run."
            )
        return self._continued(self._chain.cache(filename, name), self._is_look)

    def _continued(self, chain: tf.data.Dataset, is_look: bool) -> tf.data.Dataset:
        return Dataset(chain, self._origin, is_look=is_look) if tf.executing_eagerly() else chain

    def __len__(self) -> int:
        """The number of elements that the next iterator gives."""
        if (length := self._next_length()) is None:
            return super().__len__()
        if length < 0:
            raise TypeError("The dataset length is unknown.")
        return length

    def cardinality(self) -> tf.Tensor:
        """That of a whole epoch, but for Keras, which would take a short first epoch for the length of all."""
        length, looks = super().cardinality(), self._origin.looks
        if self._origin.rest is None or looks is None or not tf.executing_eagerly():
            return length
        caller, *above = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if caller.startswith("tf_keras."):
            return self._for_tf_keras(length)
        if caller.startswith("keras."):
            looks.undo_since_mark()
            # Keras 3 asks once, and copes with epochs that are shorter.
            return tf.constant(_MORE_THAN_ANY_EPOCH, tf.int64) if length == tf.data.UNKNOWN_CARDINALITY else length
        if caller.startswith("tensorflow.python.distribute.") and "keras.src.backend.tensorflow.trainer" in above:
            # Keras 3 now looks at a batch through the strategy, which reads ahead, and then asks for the length again.
            looks.mark()
        return length

    @property
    def _variant_tensor(self) -> tf.Tensor:
        """Earlier releases of tf-keras ask through tf.data.experimental.cardinality, which reads this."""
        if self._origin.rest is not None and tf.executing_eagerly():
            reader = sys._getframe(1)
            is_tf_keras = reader.f_back and reader.f_back.f_globals.get("__name__", "").startswith("tf_keras.")
            if is_tf_keras and reader.f_code.co_name == "cardinality":
                length = self._for_tf_keras(self._chain.cardinality())
                if length >= 0:
                    return tf.data.experimental.to_variant(tf.data.Dataset.range(length))
        return super()._variant_tensor

    def _for_tf_keras(self, length: tf.Tensor) -> tf.Tensor:
        """It stops training at an epoch that is too short, but outside a strategy it asks again before each."""
        if length == tf.data.INFINITE_CARDINALITY or self._origin.has_resumed():
            return length
        next_length = self._next_length()
        if next_length is None or next_length < 0 or tf.distribute.has_strategy():
            raise OptionError(
                "start_step makes the first epoch shorter, and tf-keras would cut all others to that length, since "
                "it runs under a strategy or the length is unknown. Pass repeat=None, and give fit steps_per_epoch."
            )
        return tf.constant(next_length, tf.int64)

    def _next_length(self) -> int | None:
        """None where the cardinality says it."""
        origin = self._origin
        if origin.rest is None or origin.claimed_length < 0 or not tf.executing_eagerly():
            return None
        return origin.next_length() if self._chain.cardinality() == origin.claimed_length else None


def _passing_on(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(tf.data.Dataset, name))
    def method(self: Dataset, *arguments: Any, **keywords: Any) -> Any:
        return self._continued(getattr(self._chain, name)(*arguments, **keywords), self._is_look)

    return method


for _name in _STAGE_METHODS:
    setattr(Dataset, _name, _passing_on(_name))


def alone(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same elements, for a consumer of ours that adds no stage of the user's."""
    return dataset.alone if isinstance(dataset, Dataset) else dataset


def sealed(pipeline: Pipeline) -> tf.data.Dataset:
    """For a pipeline that has no `start_step`, and no order to keep."""
    return _dataset(pipeline, _Origin(pipeline))


def loaded(build: Build, options: Options, can_count: bool) -> tuple[tf.data.Dataset, Options]:
    """The Dataset, and the options with a `start_step` that lies within an epoch.

    `can_count` says that reading the data once, to find a length that is unknown, has no other effect.
    """
    options, whole = _whole(build, options)
    if not options.start_step:
        return _handed_over(whole, None, options), options
    if can_count and whole.length == tf.data.UNKNOWN_CARDINALITY and tf.executing_eagerly():
        whole = dataclasses.replace(whole, length=resuming.counted(build, options))
    options = resuming.within_an_epoch(options, whole.length)
    rest = build(options)
    if whole.length >= 0:
        rest = dataclasses.replace(rest, length=max(0, whole.length - options.start_step))
    return _handed_over(whole, rest, options), options


def part_of_loaded(build: Build, options: Options) -> tf.data.Dataset:
    """One worker's share, from options that `loaded` has returned. Its epochs are those of the whole."""
    options, whole = _whole(build, options)
    return _handed_over(whole, build(options) if options.start_step or options.first_epoch else None, options)


def _whole(build: Build, options: Options) -> tuple[Options, Pipeline]:
    options = dataclasses.replace(options, epochs=Epochs(options.seed))
    return options, build(dataclasses.replace(options, start_step=0, first_epoch=0))


def _handed_over(whole: Pipeline, rest: Pipeline | None, options: Options) -> tf.data.Dataset:
    # Without `seed`, a program may count on each iterator to have an order of its own.
    counts = list(STAGES) if options.seed is not None else []
    if rest is None:
        return _dataset(whole, _Origin(whole, None, Looks(options.epochs, counts) if counts else None))
    both = dataclasses.replace(whole, batches=resuming.either(rest, whole, options.epochs))
    return _dataset(both, _Origin(whole, rest, Looks(options.epochs, [*counts, RESUMED])))


def _dataset(pipeline: Pipeline, origin: _Origin) -> tf.data.Dataset:
    hidden = dataset_ops.flat_map(tf.data.Dataset.range(1), lambda _: pipeline.batches)
    dataset_ops.keeping(hidden, pipeline)
    chain = said_to_have(hidden, origin.claimed_length).with_options(pipeline.settings)
    return Dataset(chain, origin, pipeline.alone())


def said_to_have(dataset: tf.data.Dataset, length: int) -> tf.data.Dataset:
    """With this cardinality. Unlike with `assert_cardinality`, it may end sooner."""
    if length == tf.data.UNKNOWN_CARDINALITY:
        return dataset
    # It counts as endless, and ends at once.
    nothing = dataset_ops.flat_map(tf.data.Dataset.range(0), lambda _: dataset).repeat()
    return dataset.concatenate(nothing).take(length)
