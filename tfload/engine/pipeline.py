"""The last stages of every pipeline: parse, batch, transform, prefetch, and state the length."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tfload.engine.budget import Budget, element_bytes
from tfload.engine.dataset import epochs
from tfload.engine.map import random_ops
from tfload.engine.options import Options
from tfload.runtime import dataset_ops, malloc_trim
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import MIB, format_bytes


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """All the stages of a loader, before `handover` makes the user's Dataset of them."""

    batches: tf.data.Dataset
    # A count, or one of tf.data's two negative cardinalities.
    length: int
    settings: tf.data.Options

    @classmethod
    def of(cls, batches: tf.data.Dataset, steps: int | None, is_endless: bool, settings: tf.data.Options) -> "Pipeline":
        if steps is None and not is_endless:
            return cls(batches, tf.data.UNKNOWN_CARDINALITY, settings)
        if steps == 0:
            batches = batches.take(0)
        length = tf.data.INFINITE_CARDINALITY if steps is None else steps
        return cls(batches.apply(tf.data.experimental.assert_cardinality(length)), length, settings)

    def alone(self) -> tf.data.Dataset:
        """For an iterator that has no other stages."""
        return without_autotuning(self.batches).with_options(self.settings)


class Extent(NamedTuple):
    """Of the data. The sizes are estimates."""

    examples: int | None
    example_bytes: int
    # Of all the examples, as read and as parsed.
    all_bytes: int


Build = Callable[[Options], Pipeline]


def user_map(
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    stage: str,
    options: Options,
    budget: Budget | None,
    guess: int = 0,
    workers: int = 0,
) -> tf.data.Dataset:
    """Map `parse` or `transform` in order, on as many threads as fit. With no budget, on the consumer's thread.

    `guess` stands in for sizes that are not static.
    """
    concrete, spec = dataset_ops.trace_as_map_does(function, dataset)
    rows, skipped = None, options.start_step * options.step_size
    if stage == epochs.TRANSFORM:
        rows, skipped = options.batch_size, options.start_step
    threads = None
    if budget is not None:
        given = element_bytes(dataset.element_spec, rows=rows, otherwise=guess)
        threads = _plan_threads(stage, given, element_bytes(spec, rows=rows, otherwise=given), workers, budget)
    if random_ops.needs_keys(concrete, options):
        concrete = random_ops.keyed(concrete, options)
        dataset = tf.data.Dataset.zip(dataset, random_ops.keys(options, stage, skipped))
    return dataset_ops.map_traced(dataset, concrete, spec, dataset_ops.Part[stage.upper()], threads)


def _plan_threads(stage: str, given_bytes: int, made_bytes: int, workers: int, budget: Budget) -> int:
    cpus = available_cpus()
    # Workers that feed it take up to half. Each side rests when it is ahead, so the other can use more than its part.
    cpus -= min(workers, cpus // 2)
    # A thread holds its input, its output and an intermediate; the consumer holds one more output.
    each = given_bytes + 2 * made_bytes
    # Each epoch has new threads, and malloc keeps freed outputs for each of them, unless they are very large.
    held = made_bytes * (1 if made_bytes > 32 * MIB else 12)
    threads = budget.affordable(cpus, each, held)
    budget.reserve(threads * each + held, f"{stage}, whose result is {format_bytes(made_bytes)}")
    return threads


def batch_examples(examples: tf.data.Dataset, options: Options, budget: Budget, guess: int) -> tf.data.Dataset:
    """Prefetched batches from single examples."""
    size = element_bytes(examples.element_spec, otherwise=guess) * options.step_size
    # Being collected, being joined, prefetched, and with the consumer.
    budget.reserve(4 * size, f"4 batches of {format_bytes(size)} in flight")
    if options.batch_size is not None:
        batch = examples.padded_batch if options.pad else examples.batch
        examples = batch(options.batch_size, drop_remainder=options.drop_remainder)
    return examples.prefetch(1)


def batch_chunks(
    chunks: tf.data.Dataset, parse: Callable[..., Any] | None, options: Options, budget: Budget, guess: int
) -> tf.data.Dataset:
    """Batches from chunks. They span the ends of passes, as the batches of a TF1 queue do."""
    if parse is not None:
        examples = user_map(dataset_ops.unbatch(chunks), parse, epochs.PARSE, options, budget, guess)
        return batch_examples(examples, options, budget, guess)
    if options.batch_size is None:
        return dataset_ops.unbatch(chunks)
    return dataset_ops.rebatch(chunks, options.batch_size, options.drop_remainder)


def finish(batches: tf.data.Dataset, extent: Extent, options: Options, budget: Budget, is_remote: bool) -> Pipeline:
    """Apply `transform`, and state the length."""
    in_flight = min(budget.total - budget.left, extent.all_bytes)
    if options.transform is not None:
        left, guess = budget.left, extent.example_bytes * options.step_size
        batches = user_map(batches, options.transform, epochs.TRANSFORM, options, budget, guess)
        in_flight += left - budget.left
    steps = None if extent.examples is None else options.steps(extent.examples)
    malloc_trim.between_epochs(budget, in_flight, spare=budget.left // 4)
    # Threads that wait for a network use no CPU.
    settings = chain_settings(is_shard=options.shard is not None, own_threads=not is_remote)
    return Pipeline.of(dataset_ops.keeping(batches, budget), steps, options.repeat is None, settings)


def chain_settings(is_shard: bool = False, own_threads: bool = True) -> tf.data.Options:
    """The options that also hold for the stages that a user adds."""
    settings = tf.data.Options()
    if own_threads:
        # One pool for all stages, which datasets that are zipped or mixed with this one then share.
        settings.threading.private_threadpool_size = available_cpus()
    # A strategy's default looks for a list of files to divide, and would take one of our other stages for that.
    policies = tf.data.experimental.AutoShardPolicy
    settings.experimental_distribute.auto_shard_policy = policies.OFF if is_shard else policies.DATA
    return settings


def without_autotuning(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """For a chain that has only our stages."""
    settings = tf.data.Options()
    # Every buffer is sized already. The autotuner would add one outside the budget, and the end of an
    # epoch can wait for its thread to wake, for as long again as the epoch took.
    settings.autotune.enabled = False
    # TensorFlow's fusion of a map with a batch fails on one that uses a table inside another function.
    settings.experimental_optimization.map_and_batch_fusion = False
    return dataset.with_options(settings)
