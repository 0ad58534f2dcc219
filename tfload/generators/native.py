"""A source that is a tf.data.Dataset already gets the shared options, and never passes through Python."""

import tensorflow as tf

from tfload.errors import OptionError, log
from tfload.generators.shuffling import MOST_ROWS
from tfload.pipeline.batches import batch_examples, parallel_map
from tfload.pipeline.budget import Budget, element_bytes
from tfload.pipeline.options import Options
from tfload.pipeline.shuffle import plan_pool
from tfload.resources.memory import MIB, budget_bytes

# For an element whose size its shapes do not give.
_GUESS = MIB // 8


def with_options(dataset: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    if options.on_error != "raise":
        raise OptionError('on_error="skip" is for Python sources. For a Dataset, call its own `ignore_errors`.')
    with Budget(budget_bytes(options.memory_budget)) as budget:
        if options.shard is not None:
            dataset = dataset.shard(*reversed(options.shard))
        if options.shuffle:
            size = element_bytes(dataset.element_spec, otherwise=_GUESS)
            rows = plan_pool(MOST_ROWS, size, len(tf.nest.flatten(dataset.element_spec)), budget)
            log.info(f"Dataset: the shuffle buffer holds {rows:,} elements.")
            dataset = dataset.shuffle(rows, options.seed)
        if options.repeat != 1:
            dataset = dataset.repeat(options.repeat)
        if options.batch_size is not None:
            dataset = batch_examples(dataset, options, budget, _GUESS)
        if options.start_step:
            dataset = dataset.skip(options.start_step)
        if options.transform is not None:
            dataset = parallel_map(dataset, options.transform, "transform", options.batch_size, budget, _GUESS)
    return dataset
