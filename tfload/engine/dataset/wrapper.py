"""The Dataset that the user gets: a pipeline of ours, sealed off from the stages that they add.

tf.data's options hold for a whole chain of stages. Ours need the autotuner off, and the user's need it on. So the
user's stages see our pipeline as one stage that TensorFlow does not rewrite, and an iterator over the loader's own
result reads the pipeline directly.
"""

import dataclasses
import functools
import inspect
import operator
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfload.engine.dataset import restarting, resuming
from tfload.engine.dataset.epochs import RESUMED, STAGES, Epochs
from tfload.engine.dataset.iterator import LoaderIterator, Peeks
from tfload.engine.map import random_ops
from tfload.engine.options import Options
from tfload.engine.pipeline import Build, Pipeline, PythonFeed
from tfload.errors import OptionError
from tfload.runtime import dataset_ops, tf_internals
from tfload.runtime.dataset_wrapper import DatasetWrapper
from tfload.runtime.keras import keras_epochs
from tfload.runtime.process import bus_errors

# Keras takes the steps of the first epoch for those of all, unless it is told a length. If none is known, it gets this.
_MORE_THAN_ANY_EPOCH = 2**31 - 1
_STAGE_METHODS = (
    *("apply", "batch", "bucket_by_sequence_length", "concatenate", "enumerate", "filter", "flat_map"),
    *("group_by_window", "ignore_errors", "interleave", "map", "padded_batch", "ragged_batch", "rebatch"),
    *("scan", "shard", "shuffle", "skip", "take_while", "unbatch", "window", "with_options"),
)


@dataclasses.dataclass(frozen=True)
class _LoaderState:
    """What the stages after a loader have to know of it."""

    whole: Pipeline
    # What is left of the epoch that was stopped.
    rest: Pipeline | None = None
    peeks: Peeks | None = None
    # A `repeat` stage follows, so one iterator makes several passes.
    is_repeated: bool = False

    @property
    def claimed_length(self) -> int:
        if self.rest is not None and self.whole.length == tf.data.UNKNOWN_CARDINALITY:
            return _MORE_THAN_ANY_EPOCH
        return self.whole.length

    def has_resumed(self) -> bool:
        return self.rest is None or self.peeks is None or bool(self.peeks.epochs.read(RESUMED))

    def next_length(self) -> int:
        if self.rest is None or self.peeks is None or self.has_resumed():
            return self.whole.length
        if self.rest.length == 1:
            self.peeks.left = 0  # Whoever has asked, and then takes one batch, takes the epoch.
        return self.rest.length


class _Chain(NamedTuple):
    # For further stages, and for an iterator that has none.
    sealed: tf.data.Dataset
    alone: tf.data.Dataset

    @classmethod
    def of(cls, dataset: tf.data.Dataset) -> "_Chain":
        return cls(dataset, dataset)


class LoaderDataset(DatasetWrapper):
    """A loader's result, or what one of its methods made of it."""

    def __init__(self, here: _Chain, state: _LoaderState, export: Callable[[], _Chain] | None, is_peek: bool) -> None:
        """`export` builds a chain that also works in another process, which few programs need."""
        self._here, self._state, self._is_peek = here, state, is_peek
        self._export = export and functools.cache(export)
        super().__init__(here.sealed)

    def anywhere(self) -> _Chain:
        if self._export is None:
            return self._here
        with tf.init_scope():
            return self._export()

    def exported(self) -> tf.data.Dataset:
        return self.anywhere().sealed

    def __iter__(self) -> Any:
        if not tf.executing_eagerly():
            return iter(self.anywhere().alone)
        bus_errors.come_first()
        peeks = self._state.peeks
        if peeks and not self._is_peek and self.chain.cardinality() == 1:  # Its one element is the epoch.
            peeks = None
        return LoaderIterator(
            self, self._here.alone, peeks, self._is_peek, self._direct_feed(), self._state.is_repeated
        )

    def _direct_feed(self) -> PythonFeed | None:
        """The feed, if no stage of the user's comes after it."""
        return self._state.whole.feed if self._export else None

    def take(self, count: Any, name: str | None = None) -> tf.data.Dataset:
        if not tf.executing_eagerly():
            return self.exported().take(count, name)
        is_peek = self._is_peek or tf.get_static_value(tf.convert_to_tensor(count)) == 1
        if self._direct_feed() and self.chain.cardinality() >= 0:  # Its length may change, which has to be checked.
            return LoaderDataset(_Chain.of(self.exported().take(count, name)), self._state, None, is_peek)
        here = _Chain.of(self.chain.take(count, name))
        return LoaderDataset(here, self._state, lambda: _Chain.of(self.exported().take(count, name)), is_peek)

    def repeat(self, count: Any = None, name: str | None = None) -> tf.data.Dataset:
        chain = self.exported().repeat(count, name)
        if self._is_peek:  # Each turn of a repeated peek has to move on.
            return chain
        result = self.continued(chain, dataclasses.replace(self._state, is_repeated=True))
        return self.restartable(result, lambda dataset: dataset.repeat()) if count is None else result

    def prefetch(self, buffer_size: Any, name: str | None = None) -> tf.data.Dataset:
        if (feed := self._direct_feed()) and feed.is_one_stream:
            return self  # It reads ahead by itself, and loses nothing by that.
        result = self.continued(self.exported().prefetch(buffer_size, name))
        return self.restartable(result, lambda dataset: dataset.prefetch(buffer_size, name))

    def cache(self, filename: Any = "", name: str | None = None) -> tf.data.Dataset:
        if self._state.rest is not None:
            raise OptionError(
                "start_step makes the first epoch shorter, and cache() would give that one again in every epoch. "
                "Leave out cache() in a resumed run."
            )
        return self.continued(self.exported().cache(filename, name))

    def continued(self, chain: tf.data.Dataset, state: _LoaderState | None = None) -> tf.data.Dataset:
        """Wrap a chain that has further stages."""
        if not tf.executing_eagerly():
            return chain
        return LoaderDataset(_Chain.of(chain), state or self._state, None, self._is_peek)

    @property
    def first_checksums(self) -> tuple[int, ...]:
        return self._state.whole.first_checksums

    def end_peeks(self) -> None:
        """From now on, an iterator that gives only one batch is an epoch too."""
        if self._state.peeks:
            self._state.peeks.end()

    def restartable(self, result: tf.data.Dataset, stage: Callable[[Any], tf.data.Dataset]) -> tf.data.Dataset:
        """For the result of a `stage` that gives each batch once a pass, in its order."""
        if restart := restarting.of(self):
            restarting.remember(result, restart.then(stage))
        return result

    def __len__(self) -> int:
        """The number of elements that the next iterator gives."""
        if (length := self._next_length()) is None:
            length = self._present_length()
        if length is None:
            return super().__len__()
        if length < 0:
            raise TypeError("The dataset length is unknown.")
        return length

    def cardinality(self) -> tf.Tensor:
        """That of a whole epoch, but for Keras, which would take a short first epoch for the length of all."""
        self._follow_keras()
        length, peeks = self.chain.cardinality(), self._state.peeks
        if (present := self._present_length()) is not None:
            return tf.constant(present, tf.int64)
        if self._state.rest is None or peeks is None or not tf.executing_eagerly():
            return length
        frames = traceback.walk_stack(inspect.currentframe())
        _, caller, *above = (frame.f_globals.get("__name__", "") for frame, _ in frames)
        if caller.startswith("tf_keras.") and (next_length := self.length_for_tf_keras()) >= 0:
            return tf.constant(next_length, tf.int64)
        if caller.startswith("keras."):
            peeks.undo_pending()
            peeks.undo_since_mark()
            # Keras 3 asks once, and copes with epochs that are shorter.
            if length == tf.data.UNKNOWN_CARDINALITY:
                return tf.constant(_MORE_THAN_ANY_EPOCH, tf.int64)
        if caller.startswith("tensorflow.python.distribute.") and "keras.src.backend.tensorflow.trainer" in above:
            # Keras 3 now peeks at a batch through the strategy, which reads ahead, and then asks for the length again.
            peeks.mark()
        return length

    def length_for_tf_keras(self) -> int:
        """It stops training at an epoch that is too short, but outside a strategy it asks again before each."""
        self._follow_keras()
        if present := self._present_length():
            return present
        if not tf.executing_eagerly() or self._state.has_resumed():
            return -1
        if self.chain.cardinality() == tf.data.INFINITE_CARDINALITY:
            return -1
        next_length = self._next_length()
        if next_length is None or next_length < 0 or tf.distribute.has_strategy():
            raise OptionError(
                "start_step makes the first epoch shorter, and tf-keras would cut all others to that length, since "
                "it runs under a strategy or the length is unknown. Pass repeat=None, and give fit steps_per_epoch."
            )
        return next_length

    def _follow_keras(self) -> None:
        if (feed := self._state.whole.feed) and tf.executing_eagerly():
            keras_epochs.follow(self, feed.begin_epoch, feed.end_epoch)

    def _present_length(self) -> int | None:
        """Of a Python source, where it may differ from the one that the chain was built with."""
        feed, state = self._direct_feed(), self._state
        if feed is None or state.rest is not None or state.whole.length < 0:
            return None
        return feed.steps_now()

    def _next_length(self) -> int | None:
        """None where the cardinality says it."""
        state = self._state
        if state.rest is None or state.claimed_length < 0 or not tf.executing_eagerly():
            return None
        if self.chain.cardinality() != state.claimed_length:
            return None
        return state.next_length()


def _forwarding(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(tf.data.Dataset, name))
    def method(self: LoaderDataset, *arguments: Any, **keywords: Any) -> Any:
        result = self.continued(stage := getattr(self.exported(), name)(*arguments, **keywords))
        if name not in ("map", "with_options") or keywords.get("deterministic") is False:
            return result
        if any(map(random_ops.is_random, tf_internals.functions_of(stage))):
            return result
        return self.restartable(result, operator.methodcaller(name, *arguments, **keywords))

    return method


for _name in _STAGE_METHODS:
    setattr(LoaderDataset, _name, _forwarding(_name))


def alone(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same elements, for a consumer of ours that adds no stage of the user's."""
    if isinstance(dataset, LoaderDataset):
        return dataset.anywhere().alone
    return dataset


def sealed(pipeline: Pipeline) -> tf.data.Dataset:
    """Wrap a pipeline that has no `start_step`, and no order to keep."""
    return _wrap(_LoaderState(pipeline))


def make_dataset(build: Build, options: Options, can_count: bool) -> tuple[tf.data.Dataset, Options]:
    """Return the Dataset, and the options with a `start_step` that lies within an epoch.

    `can_count` says that reading the data once, to find a length that is unknown, has no other effect.
    """
    options, whole = _build_whole(build, options)
    if not options.start_step:
        return _wrap_resumable(whole, None, options), options
    if can_count and whole.length == tf.data.UNKNOWN_CARDINALITY and tf.executing_eagerly():
        whole = dataclasses.replace(whole, length=resuming.count_steps(build, options))
    options = resuming.within_an_epoch(options, whole.length)
    rest = build(options)
    if whole.length >= 0:
        rest = dataclasses.replace(rest, length=max(0, whole.length - options.start_step))
    return _wrap_resumable(whole, rest, options), options


def make_share(build: Build, options: Options) -> tf.data.Dataset:
    """One worker's share, from options that `make_dataset` has returned. Its epochs are those of the whole."""
    options, whole = _build_whole(build, options)
    rest = None
    if options.start_step or options.first_epoch:
        rest = build(options)
    return _wrap_resumable(whole, rest, options)


def _build_whole(build: Build, options: Options) -> tuple[Options, Pipeline]:
    options = dataclasses.replace(options, epochs=Epochs(options.seed, options.global_seed))
    return options, build(dataclasses.replace(options, start_step=0, first_epoch=0))


def _wrap_resumable(whole: Pipeline, rest: Pipeline | None, options: Options) -> tf.data.Dataset:
    # Without `seed`, a program may count on each iterator to have an order of its own.
    counters = list(STAGES) if options.seed is not None else []
    if rest is not None:
        counters.append(RESUMED)
    return _wrap(_LoaderState(whole, rest, Peeks(options.epochs, counters) if counters else None))


def _wrap(state: _LoaderState) -> tf.data.Dataset:
    def export() -> _Chain:
        return _chain(state, state.whole.anywhere(), state.rest and state.rest.anywhere())

    if state.whole.is_complete or not tf.executing_eagerly():
        return LoaderDataset(export(), state, None, is_peek=False)
    return LoaderDataset(_chain(state, state.whole, state.rest), state, export, is_peek=False)


def _chain(state: _LoaderState, pipeline: Pipeline, rest: Pipeline | None) -> _Chain:
    if rest is not None and state.peeks is not None:
        pipeline = dataclasses.replace(pipeline, batches=resuming.rest_then_whole(rest, pipeline, state.peeks.epochs))
    hidden = dataset_ops.keeping(dataset_ops.flat_map(tf.data.Dataset.range(1), lambda _: pipeline.batches), pipeline)
    chain = with_claimed_length(hidden, state.claimed_length).with_options(pipeline.settings)
    chain.tfload_explanation = pipeline.explanation
    return _Chain(chain, pipeline.alone())


def with_claimed_length(dataset: tf.data.Dataset, length: int) -> tf.data.Dataset:
    """Give it this cardinality. Unlike with `assert_cardinality`, it may end sooner."""
    if length == tf.data.UNKNOWN_CARDINALITY:
        return dataset
    # It counts as endless, and ends at once.
    nothing = dataset_ops.flat_map(tf.data.Dataset.range(0), lambda _: dataset).repeat()
    return dataset.concatenate(nothing).take(length)
