"""A source that is a tf.data.Dataset already gets the shared options, and never passes through Python."""

import copy
import dataclasses

import tensorflow as tf

from tfload.engine import buckets, pipeline
from tfload.engine.budget import Budget, element_bytes
from tfload.engine.dataset import wrapper
from tfload.engine.dataset.epochs import Epochs
from tfload.engine.explain import Explanation
from tfload.engine.options import Options
from tfload.engine.pipeline import Pipeline
from tfload.engine.plan.buffers import BATCHES_HELD, plan_pool
from tfload.errors import OptionError, log
from tfload.runtime.memory import MIB, budget_bytes
from tfload.sources.python.elements.shuffling import MOST_ROWS

# For an element whose size its shapes do not give.
_GUESS = MIB // 8


def with_options(dataset: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    if options.on_error != "raise":
        raise OptionError('on_error="skip" is for Python sources. For a Dataset, call its own `ignore_errors`.')
    if options.bucket and options.start_step:
        raise OptionError("bucket= and start_step= together are for tfload's own sources. Call the Dataset's `skip`.")
    with Budget(budget_bytes(options.memory_budget)) as budget:
        batches = _batched(dataset, options, budget)
    length = tf.get_static_value(batches.cardinality())
    length = tf.data.UNKNOWN_CARDINALITY if length is None else int(length)
    # The source's own stages are as they were without us.
    settings = batches.options().merge(tf.data.Options())
    settings.autotune.enabled = settings.autotune.enabled is not False

    def build(options: Options) -> Pipeline:
        result = batches
        if options.start_step or options.first_epoch:
            # Only reading the epochs that are over moves a shuffle on to its next order.
            result = batches.repeat(options.first_epoch + 1).skip(options.first_epoch * length + options.start_step)
        with copy.deepcopy(budget) as room:
            result = pipeline.transformed(result, options, room, _GUESS)
        shuffle = "a pool of single elements" if options.shuffle else "none"
        return Pipeline(result, length, settings, Explanation("a tf.data.Dataset, streamed", shuffle, "none", room))

    if options.start_step:
        return wrapper.make_dataset(build, options, can_count=False)[0]
    whole = build(dataclasses.replace(options, epochs=Epochs(options.seed)))
    result = whole.batches.with_options(tf.data.Options())
    result.tfload_explanation = whole.explanation
    return result


def _batched(dataset: tf.data.Dataset, options: Options, budget: Budget) -> tf.data.Dataset:
    size = element_bytes(dataset.element_spec, otherwise=_GUESS)
    if options.shard is not None:
        dataset = dataset.shard(*reversed(options.shard))
    if options.shuffle:
        rows = plan_pool(MOST_ROWS, size, len(tf.nest.flatten(dataset.element_spec)), budget)
        log.info(f"Dataset: the shuffle buffer holds {rows:,} elements.")
        dataset = dataset.shuffle(rows, options.seed)
    if options.repeat != 1:
        dataset = dataset.repeat(options.repeat)
    if options.batch_size is not None:
        budget.reserve_batches(BATCHES_HELD, size * options.step_size)
        if options.bucket:
            rows = buckets.plan_window(size, options, budget)
            return buckets.padded_batches(buckets.windows_of(dataset, rows), options)
        dataset = pipeline.batch_examples(dataset, options)
    return dataset
