"""`start_step`: the first epoch is the rest of the one that was stopped, and all later ones are whole."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.dataset.epochs import RESUMED, WATCHED, Epochs
from tfload.engine.options import Options
from tfload.engine.pipeline import Build, Pipeline
from tfload.errors import OptionError
from tfload.runtime import dataset_ops

# More batches than any stage reads ahead. An iterator that Python cannot watch is a peek until it has given these.
_READ_AHEAD = 64


def rest_then_whole(rest: Pipeline, whole: Pipeline, epochs: Epochs) -> tf.data.Dataset:
    """For each iterator, `rest` if the Dataset has not resumed yet, and otherwise `whole`."""

    def state(_: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        resumed, watched = tf.unstack(epochs.read([RESUMED, WATCHED]))
        return resumed > 0, watched > 0

    marked = _marking(rest, lambda: epochs.write(RESUMED, 1))

    def chosen(resumed: tf.Tensor, watched: tf.Tensor) -> tf.data.Dataset:
        # Here, because this function also runs when a checkpoint of the iterator is restored.
        epochs.write(RESUMED, tf.cast(resumed | watched, tf.int64))
        first = dataset_ops.only_if(~resumed & watched, rest.batches).concatenate(
            dataset_ops.only_if(~resumed & ~watched, marked)
        )
        return first.concatenate(dataset_ops.only_if(resumed, whole.batches))

    return dataset_ops.keeping(
        dataset_ops.flat_map(dataset_ops.apply(tf.data.Dataset.range(1), state), chosen), marked, whole
    )


def _marking(rest: Pipeline, mark: Callable[[], tf.Tensor]) -> tf.data.Dataset:
    """The batches. `mark` runs when more than a peek's worth, or the last of them, is asked for."""
    before = _READ_AHEAD
    if rest.length > 0:
        before = min(before, rest.length - 1)
    # Choosing from one dataset is the cheapest way to count its elements.
    zeros = tf.data.Dataset.from_tensor_slices(tf.zeros([1024], tf.int64)).repeat()
    choices = error_handling.followed_by(zeros.take(before), mark).concatenate(zeros)
    return error_handling.followed_by(tf.data.Dataset.choose_from_datasets([rest.batches], choices), mark)


def within_an_epoch(options: Options, length: int) -> Options:
    """A `start_step` beyond the first epoch, as the epochs that are over and the steps of the next.

    With `repeat=` one iterator is the whole run, so a run that was finished stays finished.
    """
    if options.repeat != 1 or length <= 0:
        return options
    over, steps = divmod(options.start_step, length)
    return dataclasses.replace(options, first_epoch=over, start_step=steps)


def count_steps(build: Build, options: Options) -> int:
    """The steps of a whole epoch, found by reading the data once."""
    if options.bucket:
        return _count_batches(build, options)
    plain = dataclasses.replace(
        options,
        epochs=Epochs(options.seed),
        only_counts=True,
        start_step=0,
        repeat=1,
        drop_remainder=False,
        shuffle=False,
        balance=False,
        shuffle_files=False,
        transform=None,
    )

    def add(total: tf.Tensor, batch: object) -> tf.Tensor:
        if options.batch_size is None:
            return total + 1
        return total + tf.cast(tf.shape(tf.nest.flatten(batch)[0])[0], tf.int64)

    examples = build(plain).alone().reduce(tf.constant(0, tf.int64), dataset_ops.plain(add))
    return dataclasses.replace(options, start_step=0).steps(int(examples)) or 0


def _count_batches(build: Build, options: Options) -> int:
    """The buckets get as many rows in any order, unless `balance=` draws other rows in each epoch."""
    if options.balance:
        raise OptionError(
            "With balance=True and a list of buckets, epochs differ in length, so start_step needs repeat=None."
        )
    plain = dataclasses.replace(options, epochs=Epochs(options.seed), only_counts=True, start_step=0, transform=None)
    add = dataset_ops.plain(lambda total, _: total + 1)
    return int(build(plain).alone().reduce(tf.constant(0, tf.int64), add))
