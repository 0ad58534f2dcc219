"""From a plan to a Dataset, and from the Dataset to tensors that need no initialiser and no thread."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.errors import ConversionError, caller, warn
from tfload.pipeline import checks, lean, order
from tfload.pipeline.batches import batch_examples, finish, parallel_map
from tfload.pipeline.budget import Budget, element_bytes
from tfload.pipeline.options import Options
from tfload.pipeline.private import run_first
from tfload.pipeline.shuffle import plan_pool
from tfload.resources.memory import budget_bytes, format_bytes
from tfload.v1 import plan, subgraph

Record = collections.namedtuple("Record", ["key", "value"])


def next_record(read: plan.Read) -> list[tf.Tensor]:
    """A read's key and value, for a program that uses them with no batch call."""
    with Budget(budget_bytes(None)) as budget:
        return _pull(lambda: _records(read, budget))


def next_batch(batch: plan.Batch) -> list[tf.Tensor]:
    with Budget(budget_bytes(None)) as budget:
        tensors = _pull(lambda: _batches(batch, budget))
    for read in batch.example.reads:
        _take_over(read)
    return tensors


def _records(read: plan.Read, budget: Budget) -> tf.data.Dataset:
    producer = read.producer

    def epoch(_: tf.Tensor) -> tf.Tensor:
        numbers = tf.range(len(producer.names), dtype=tf.int64)
        if not producer.shuffle:
            return numbers
        # The op and the seeds that TF1 used, so a seeded producer gives the order that it always gave.
        return tf.raw_ops.RandomShuffle(value=numbers, seed=producer.seeds[0], seed2=producer.seeds[1])

    files = lean.unbatch(lean.apply(order.counting(producer.epochs), epoch))
    return lean.unbatch(lean.flat_map(files, read.opener(producer.names, budget)))


def _batches(batch: plan.Batch, budget: Budget) -> tf.data.Dataset:
    example = batch.example
    guess = sum(read.value_bytes for read in example.reads)

    def compute(*records: Sequence[tf.Tensor]) -> tuple[tf.Tensor, ...]:
        # A queue checked each example's shape, and so does this.
        return tuple(map(tf.ensure_shape, subgraph.copy(example, records), batch.shapes))

    compute = tf.autograph.experimental.do_not_convert(compute)
    records = tf.data.Dataset.zip(tuple(_records(read, budget) for read in example.reads))
    if batch.threads == 1 or subgraph.order_matters(example, batch.threads):
        examples = records.map(compute)
    else:
        examples = parallel_map(records, compute, "the per-example graph", None, budget, guess)
    if batch.pool is not None:
        examples = _pooled(examples, batch.pool, budget, guess)
    options = Options(batch_size=batch.size, drop_remainder=not batch.keep_short)
    return finish(batch_examples(examples, options, budget, guess), None, options, budget, guess)


def _pooled(examples: tf.data.Dataset, pool: plan.Pool, budget: Budget, guess: int) -> tf.data.Dataset:
    each = element_bytes(examples.element_spec, otherwise=guess)
    size = plan_pool(pool.most, each, len(examples.element_spec), budget)
    if size <= pool.least:
        warn(
            f"min_after_dequeue={pool.least:,} examples of {format_bytes(each)} do not fit the "
            f"memory budget of {format_bytes(budget.total)}, so the shuffle pool holds {size:,}. No example is "
            "lost, but they are mixed less. To keep the whole pool, use tf.compat.v1.train.shuffle_batch."
        )
    first, second = pool.seeds
    return examples.shuffle(size, None if first is None else hash((first, second)) % 2**31)


def _pull(make: Callable[[], tf.data.Dataset]) -> list[tf.Tensor]:
    """The next element of a Dataset that each session makes for itself on first use."""
    with tf.device("CPU:0"):
        factory, spec = lean.trace(make)
        iterator = tf.raw_ops.OneShotIterator(dataset_factory=factory, **lean.signature(spec))
        return tf.raw_ops.IteratorGetNext(iterator=iterator, **lean.signature(spec))


def _take_over(read: plan.Read) -> None:
    """A read's own tensors would now be a second copy of its stream, where TF1 split it. Make them fail."""
    read.batched_at = caller()
    message = (
        f"the reader at {read.place} feeds the batch call at {read.batched_at}, and something else, such as a "
        "summary, uses a tensor from before that call. In TF1 that took examples away from the batches. "
        "Use the batched tensors there instead."
    )
    with tf.control_dependencies(None), tf.device("CPU:0"):
        run_first(checks.require(False, ConversionError, message), read.outputs[0].op)


def with_wait_summary(pull: Callable[[], list[tf.Tensor]]) -> list[Any]:
    """`pull()`, timed. The summary stands where the queue's fill did, and evaluating it takes no batch."""
    with tf.device("CPU:0"):
        start = tf.timestamp()
        tensors = pull()
        run_first(start.op, tensors[0].op)
        # A table, unlike a variable, needs no initialiser and is in no checkpoint.
        last = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.float64, use_node_name_sharing=True)
        slot = tf.constant(0, tf.int64)
        with tf.control_dependencies(tensors):
            noted = tf.raw_ops.LookupTableInsertV2(table_handle=last, keys=slot, values=tf.timestamp() - start)
        wait = tf.raw_ops.LookupTableFindV2(table_handle=last, keys=slot, default_value=tf.constant(0.0, tf.float64))
        tf.compat.v1.summary.scalar("input_wait_seconds", tf.reshape(wait, []))
        with tf.control_dependencies([noted]):
            return tf.identity_n(tensors)
