"""The last stages of every pipeline: parse, batch, transform, prefetch, and state the length."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.pipeline import lean
from tfload.pipeline.budget import Budget, element_bytes
from tfload.pipeline.options import Options
from tfload.resources import trimming
from tfload.resources.cpus import available_cpus
from tfload.resources.memory import MIB, format_bytes


def parallel_map(
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    name: str,
    rows: int | None,
    budget: Budget,
    guess: int,
    workers: int = 0,
) -> tf.data.Dataset:
    """Map in order on as many threads as fit. `guess` stands in for sizes that are not static."""
    cpus = available_cpus()
    # Workers that feed it take up to half. Each side rests when it is ahead, so the other can use more than its part.
    cpus -= min(workers, cpus // 2)
    part = lean.Part[name.upper()].value
    mapped = dataset.map(function, cpus, deterministic=True, name=part)
    given = element_bytes(dataset.element_spec, rows=rows, otherwise=guess)
    made = element_bytes(mapped.element_spec, rows=rows, otherwise=given)
    # A thread holds its input, its output and an intermediate; the consumer holds one more output.
    each = given + 2 * made
    # Each epoch has new threads, and malloc keeps freed outputs for each of them, unless they are very large.
    held = made * (1 if made > 32 * MIB else 12)
    threads = budget.affordable(cpus, each, held)
    budget.reserve(threads * each + held, f"{name}, whose result is {format_bytes(made)}")
    return mapped if threads == cpus else dataset.map(function, threads, deterministic=True, name=part)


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
        examples = parallel_map(lean.unbatch(chunks), parse, "parse", None, budget, guess)
        return batch_examples(examples, options, budget, guess)
    if options.batch_size is None:
        return lean.unbatch(chunks)
    return lean.rebatch(chunks, options.batch_size, options.drop_remainder)


def finish(
    batches: tf.data.Dataset, total: int | None, options: Options, budget: Budget, guess: int, is_remote: bool
) -> tf.data.Dataset:
    """Apply `transform`, and give the Dataset the length that follows from the data's `total` of examples."""
    if options.transform is not None:
        guess *= options.step_size
        batches = parallel_map(batches, options.transform, "transform", options.batch_size, budget, guess)
    steps = None if total is None else options.steps(total)
    if steps == 0:
        batches = batches.take(0)
    if steps is not None or options.repeat is None:
        length = tf.data.INFINITE_CARDINALITY if steps is None else steps
        batches = batches.apply(tf.data.experimental.assert_cardinality(length))
    trimming.between_epochs(budget, budget.total - budget.left, spare=budget.left // 4)
    # Threads that wait for a network use no CPU.
    batches = batches if is_remote else on_own_threads(batches)
    return lean.keeping(without_autotuning(batches, is_shard=options.shard is not None), budget)


def on_own_threads(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """One pool for all its stages, which datasets that are zipped or mixed with it then share."""
    settings = tf.data.Options()
    settings.threading.private_threadpool_size = available_cpus()
    return dataset.with_options(settings)


def without_autotuning(dataset: tf.data.Dataset, is_shard: bool = False) -> tf.data.Dataset:
    settings = tf.data.Options()
    # Every buffer is sized already. The autotuner would add one outside the budget, and the end of an
    # epoch can wait for its thread to wake, for as long again as the epoch took.
    settings.autotune.enabled = False
    # TensorFlow's fusion of a map with a batch fails on one that uses a table inside another function.
    settings.experimental_optimization.map_and_batch_fusion = False
    # A strategy's default looks for a list of files to divide, and would take one of our other stages for that.
    policies = tf.data.experimental.AutoShardPolicy
    settings.experimental_distribute.auto_shard_policy = policies.OFF if is_shard else policies.DATA
    return dataset.with_options(settings)
