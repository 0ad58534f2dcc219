"""The last stages of every pipeline: batch, transform, and state the length."""

import dataclasses
from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from tfload.engine.budget import Budget, element_bytes
from tfload.engine.dataset import epochs
from tfload.engine.explain import Explanation
from tfload.engine.map import random_ops
from tfload.engine.options import Options
from tfload.engine.plan import buffers
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.cpus import available_cpus
from tfload.runtime.dataset_ops import MapFunction, ProfileName
from tfload.runtime.keras.keras_epochs import KerasLoop


class PythonFeed(Protocol):
    """Python code that makes a pipeline's batches. Their number and their shapes may change as it runs."""

    # Whether all iterators read one stream, so that what a stage reads ahead for one is lost to the next.
    is_one_stream: bool

    def open_spec(self) -> Any:
        """One that fits every batch."""

    def next_spec(self) -> Any:
        """One that fits the batches so far, and the next."""

    def steps_now(self) -> int | None:
        """Of the next iterator."""

    def begin_epoch(self, loop: KerasLoop) -> None: ...

    def end_epoch(self, loop: KerasLoop) -> None: ...


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """All the stages of a loader, before `wrapper` makes the user's Dataset of them."""

    batches: tf.data.Dataset
    # A count, or one of tf.data's two negative cardinalities.
    length: int
    settings: tf.data.Options
    explanation: Explanation | None = None
    # If `batches` calls our Python: builds batches of the same rows that do not.
    portable: Callable[[], tf.data.Dataset] | None = None
    feed: PythonFeed | None = None
    # With a feed, `batches` is for an iterator of ours. This builds them for stages that rely on the spec and length.
    checked: Callable[[], tf.data.Dataset] | None = None
    # Checksums of a Python source's first elements. With one seed, they differ only if the program has made it differ.
    first_checksums: tuple[int, ...] = ()

    @property
    def is_complete(self) -> bool:
        """Whether `anywhere` has nothing to build."""
        return self.portable is None and self.checked is None

    def anywhere(self) -> "Pipeline":
        """The same, but it also works in another process. That takes as long to build again."""
        if self.checked is not None:
            return dataclasses.replace(self, batches=self.checked(), checked=None)
        if self.portable is None:
            return self
        batches = py_dataset.in_this_process(self.batches, self.portable())
        return dataclasses.replace(self, batches=batches, portable=None)

    def alone(self) -> tf.data.Dataset:
        """For an iterator that has no other stages."""
        return without_autotuning(self.batches).with_options(self.settings)


Build = Callable[[Options], Pipeline]


def finish(
    batches: tf.data.Dataset, steps: int | None, is_endless: bool, settings: tf.data.Options, explanation: Explanation
) -> Pipeline:
    """State the length, which is `steps` if that is known, and keep the budget alive."""
    length = tf.data.UNKNOWN_CARDINALITY
    if steps == 0:
        batches = batches.take(0)
    if steps is not None or is_endless:
        length = tf.data.INFINITE_CARDINALITY if steps is None else steps
        batches = batches.apply(tf.data.experimental.assert_cardinality(length))
    return Pipeline(dataset_ops.keeping(batches, explanation.budget), length, settings, explanation)


def transformed(
    batches: tf.data.Dataset, options: Options, budget: Budget | None, batch_bytes: int, workers: int = 0
) -> tf.data.Dataset:
    """Apply any `transform`. With no budget, it runs on the consumer's thread."""
    if options.transform is None:
        return batches
    return map_elements(batches, options.transform, epochs.TRANSFORM, options, budget, batch_bytes, workers)


def map_elements(
    dataset: tf.data.Dataset,
    function: Callable[..., Any],
    stage: str,
    options: Options,
    budget: Budget | None,
    estimate: int,
    workers: int = 0,
) -> tf.data.Dataset:
    """Map a user's function in order, on as many threads as fit. `estimate` stands in for sizes that are not static."""
    concrete, spec = dataset_ops.trace_as_map_does(function, dataset)
    rows, skipped = None, options.start_step * options.step_size
    if stage == epochs.TRANSFORM:
        rows, skipped = options.batch_size, options.start_step
    threads = None
    if budget is not None:
        input_bytes = element_bytes(dataset.element_spec, rows=rows, otherwise=estimate)
        result_bytes = element_bytes(spec, rows=rows, otherwise=input_bytes)
        threads = buffers.plan_transform(stage, input_bytes, result_bytes, workers, budget)
        budget.threads[stage] = threads
    if random_ops.needs_keys(concrete, options):
        concrete = random_ops.keyed(concrete, options)
        dataset = tf.data.Dataset.zip(dataset, random_ops.keys(options, stage, skipped))
    return MapFunction(concrete, spec, ProfileName[stage.upper()], is_inline=False).map(dataset, threads)


def batch_examples(examples: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """Prefetched batches from single examples."""
    if options.batch_size is None:
        return examples.prefetch(1)
    if options.pad:
        return examples.padded_batch(options.batch_size, drop_remainder=options.drop_remainder).prefetch(1)
    return examples.batch(options.batch_size, options.drop_remainder).prefetch(1)


def batch_blocks(blocks: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    """Batches from blocks. They span the ends of passes, as the batches of a TF1 queue do."""
    if options.batch_size is None:
        return dataset_ops.unbatch(blocks)
    return dataset_ops.rebatch(blocks, options.batch_size, options.drop_remainder)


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
    # Our stages gain nothing from tf.data's rewrites, which take 30 to 100 ms. Its fusion of a map with a batch
    # also fails on a map that uses a table inside another function.
    settings.experimental_optimization.apply_default_optimizations = False
    return dataset.with_options(settings)
