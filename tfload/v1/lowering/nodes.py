"""From a plan to a Dataset."""

import dataclasses
from typing import Any

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.map import subgraph
from tfload.engine.pipeline import chain_settings, without_autotuning
from tfload.engine.plan.buffers import BATCHES_HELD
from tfload.runtime import dataset_ops
from tfload.runtime.named_table import NamedTable
from tfload.v1.graph import copying, names, plan, splitting
from tfload.v1.graph.survey import Survey, dataset_graph
from tfload.v1.lowering import pools, records, stages
from tfload.v1.lowering.leftovers import Leftovers
from tfload.v1.lowering.stream import Stream, is_static

_SEED_INPUT = {"RandomDataset": 1, "ShuffleDataset": 3}


class Lowering:
    """Use it inside the function that makes the Dataset, so that each iterator starts afresh."""

    def __init__(self, survey: Survey, host: stages.Host, budget: Budget) -> None:
        self._survey, self._host, self._budget = survey, host, budget

    def elements(self, node: plan.Node) -> Stream:
        """What the node's takes get, one after another."""
        stream = self._own(node)
        if not stream.no_prefetch and not isinstance(node, plan.Counter | plan.Given | plan.Batches):
            self._budget.reserve(stream.example_bytes, "prefetching")
            stream = stream.of(stream.dataset.prefetch(1), stream.blocks)
        if waits := plan.block_waits(node):
            stream = stream.of(_timed(stream.dataset, waits), stream.blocks)
        if leftovers := self._leftovers(node):
            return stream.of(leftovers.after(stream.examples()))
        return stream.of(stream.examples())

    def _leftovers(self, node: plan.Node) -> Leftovers | None:
        if isinstance(node, plan.Queue) and self._survey.has_leftovers(node):
            return self._host.leftovers(node)
        return None

    def _stream(self, node: plan.Node) -> Stream:
        if not self._survey.is_shared(node):
            return self._own(node)
        handle, like = self._host.shared(node, lambda: self.elements(node))
        specs = plan.specs_of(node)

        def take(_: tf.Tensor) -> list[tf.Tensor]:
            return tf.raw_ops.IteratorGetNext(iterator=handle, **dataset_ops.signature(specs))

        taken = dataset_ops.MapFunction.from_tf1(take, [dataset_ops.INT64], is_inline=True, may_end=True).map(
            dataset_ops.counting()
        )
        return dataclasses.replace(like.of(taken), no_prefetch=True, is_count=isinstance(node, plan.Counter))

    def _own(self, node: plan.Node) -> Stream:
        if isinstance(node, plan.Counter):
            return _count(node.limit)
        if isinstance(node, plan.Given):
            return self._given(node)
        if isinstance(node, plan.Queue):
            return self._queue(node)
        source = self._stream(node.queue)
        if isinstance(node, plan.Read):
            return records.read(node, source, names.of_queue(node.queue, self._survey), self._budget)
        return self._batches(node, source)

    def _given(self, node: plan.Given) -> Stream:
        host, whole = self._host, dataset_graph(node.dataset)
        # With a seed, each iterator would start on the same order. Zero stands for no seed.
        places = ((op, _SEED_INPUT.get(op.type.rstrip("V23"))) for op in whole.ops if host.earlier is not None)
        seeds = {op.inputs[place].op for op, place in places if place}

        def value(tensor: tf.Tensor) -> tf.Tensor:
            if tensor.op not in seeds:
                return host.large(tensor)
            (seed,) = copying.copy(subgraph.cut([tensor], lambda _: False), {})
            return seed + host.earlier * tf.sign(seed)

        part = subgraph.cut(whole.outputs, lambda op: op in seeds or splitting.is_large_constant(op))
        (variant,) = copying.copy(part, {tensor.name: value(tensor) for tensor in part.inputs}, host.scope)
        return Stream(tf.data.experimental.from_variant(variant, plan.specs_of(node)), endless=node.endless)

    def _queue(self, queue: plan.Queue) -> Stream:
        first, *others = branches = [self._fed(feed, queue) for feed in queue.feeds]
        if others:
            # Each in turn, until the last has ended, as threads of equal speed would.
            turns = tf.data.Dataset.range(len(branches)).repeat()
            merged = tf.data.Dataset.choose_from_datasets([branch.examples() for branch in branches], turns, False)
            first = Stream(
                merged,
                loose_bytes=max(branch.loose_bytes for branch in branches),
                endless=any(branch.endless for branch in branches),
                origin=first.origin if all(branch.origin == first.origin for branch in branches) else None,
            )
        if queue.is_closed:
            first = first.of(first.dataset.take(queue.is_closed() - 1), first.blocks)
        return pools.shuffled(first, queue, self._survey.twin_size(queue), self._host.earlier, self._budget)

    def _fed(self, feed: plan.Feed, queue: plan.Queue) -> Stream:
        inputs = [self._stream(node) for _, node in self._survey.takes(feed)] or [_count(None)]
        source = inputs[0] if len(inputs) == 1 else _zipped(inputs)
        return stages.enqueued(feed, self._survey.cuts[feed], source, queue.specs, self._host, self._budget)

    def _batches(self, node: plan.Batches, source: Stream) -> Stream:
        size, drop = max(node.sizes), not node.keep_short
        self._budget.reserve_batches(BATCHES_HELD + len(node.boundaries), size * source.example_bytes)
        if node.boundaries:
            batches = _bucketed(source.examples(), node).prefetch(1)
        elif drop and (leftovers := self._leftovers(node.queue)):
            batches = leftovers.whole_batches(source.examples().batch(size), size)
        elif source.blocks and not source.no_prefetch:
            batches = dataset_ops.rebatch(source.dataset.prefetch(1), size, drop)
        else:
            batches = _batched(source.examples(), node.queue.specs, size, drop)
            # What is read ahead would be missing for the queue's other dequeues.
            if not self._survey.is_shared(node.queue):
                batches = batches.prefetch(1)
        return Stream(batches, False, size * source.loose_bytes, source.endless, no_prefetch=True)


def tuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """With the options that the outermost Dataset of an iterator needs."""
    return without_autotuning(dataset).with_options(chain_settings())


def _timed(blocks: tf.data.Dataset, waits: NamedTable) -> tf.data.Dataset:
    def note(start: tf.Tensor, block: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        waits.write("last", tf.timestamp() - start)
        return block

    starts = dataset_ops.apply(dataset_ops.counting(), lambda _: tf.timestamp())
    return dataset_ops.apply(tf.data.Dataset.zip(starts, blocks), note)


def _count(limit: int | None) -> Stream:
    numbers = tf.data.Dataset.zip((dataset_ops.counting(limit),))
    return Stream(numbers, endless=limit is None, is_count=True, is_one_epoch=limit == 1)


def _zipped(inputs: list[Stream]) -> Stream:
    """One element of each for every run of the graph."""
    zipped = tf.data.Dataset.zip(tuple(stream.examples() for stream in inputs))
    starts = [sum(len(stream.specs) for stream in inputs[:number]) for number in range(len(inputs))]
    origins = [start + stream.origin for start, stream in zip(starts, inputs, strict=True) if stream.origin is not None]
    return Stream(
        dataset_ops.restructured(zipped, tuple(tf.nest.flatten(zipped.element_spec))),
        loose_bytes=sum(stream.loose_bytes for stream in inputs),
        endless=all(stream.endless for stream in inputs),
        no_prefetch=any(stream.no_prefetch for stream in inputs),
        origin=next(iter(origins), None),
        is_one_epoch=any(stream.is_one_epoch for stream in inputs),
        is_count=all(stream.is_count for stream in inputs),
    )


def _batched(examples: tf.data.Dataset, specs: tuple[tf.TensorSpec, ...], size: Any, drop: bool) -> tf.data.Dataset:
    if is_static(specs):
        return examples.batch(size, drop)
    return examples.padded_batch(size, tuple(spec.shape for spec in specs), drop_remainder=drop)


def _bucketed(examples: tf.data.Dataset, node: plan.Batches) -> tf.data.Dataset:
    def size(bucket: tf.Tensor) -> tf.Tensor:
        return tf.gather(tf.constant(node.sizes * (len(node.boundaries) + 1), tf.int64), bucket)

    return examples.group_by_window(
        dataset_ops.plain(lambda length, *_: tf.reduce_sum(tf.cast(length >= node.boundaries, tf.int64))),
        dataset_ops.plain(lambda bucket, group: _batched(group, node.queue.specs, size(bucket), not node.keep_short)),
        window_size_func=dataset_ops.plain(size),
    )
