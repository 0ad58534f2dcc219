"""Run a feed's per-example graph over its inputs: on whole blocks as far as that is exact, then example by example."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.cache import prefix as prefixes
from tfload.engine.error_handling import Block, Stage
from tfload.engine.map import subgraph
from tfload.engine.map.block_map import BlockMap
from tfload.engine.map.subgraph import Subgraph
from tfload.engine.options import Options
from tfload.engine.plan.buffers import JOINED_BYTES
from tfload.runtime import dataset_ops
from tfload.runtime.cpus import available_cpus
from tfload.runtime.dataset_ops import MapFunction
from tfload.runtime.memory import KIB, MIB
from tfload.runtime.process import shutdown
from tfload.v1.graph import augmentation, copying, plan, splitting
from tfload.v1.graph.splitting import Values
from tfload.v1.lowering import failures
from tfload.v1.lowering.caching import CachedPrefix
from tfload.v1.lowering.leftovers import Leftovers
from tfload.v1.lowering.stream import Stream, example_bytes, is_static

_BLOCK_BYTES = 4 * MIB
_MOST_ROWS, _MOST_SINGLE_ROWS, _LEAST_SINGLE_ROWS = 4096, 256, 16
# Guesses, where no size is static: a decoded image, a file, anything else, and the rows of an enqueue_many.
_IMAGE_BYTES, _FILE_BYTES, _GROWTH, _LEAST_LOOSE_BYTES, _MANY_ROWS = 2 * MIB, 128 * KIB, 8, KIB, 256
# An example with a tensor of this size, or this many ops, takes longer to compute than to hand to another thread.
_HEAVY_BYTES, _HEAVY_OPS = 4 * KIB, 60
# These can end a stream, by OutOfRangeError.
_ENDING = subgraph.PYTHON_OPS | {"CountUpTo", "ResourceCountUpTo"}
_SPLITTERS = {"StringSplit", "StringSplitV2"}
_MUTABLE = copying.VARIABLES | copying.TABLES - {"HashTableV2"}


class Host(Protocol):
    """What differs between a session and an eager program."""

    # Put before the names of variables and tables.
    scope: str
    # Ops that run once for each iterator.
    once: set[tf.Operation]
    # How many iterators came before this one, if there can be more than one.
    earlier: tf.Tensor | None

    def large(self, constant: tf.Tensor) -> tf.Tensor:
        """A large constant of the user's graph, without another copy of it in a function."""

    def leftovers(self, queue: plan.Queue) -> Leftovers | None:
        """Where they wait, unless all consumers end together."""

    def shared(self, node: plan.Node, lower: Callable[[], Stream]) -> tuple[tf.Tensor, Stream]:
        """The one iterator of a node that has several consumers, and the stream that it runs."""


def enqueued(
    feed: plan.Feed, part: Subgraph, source: Stream, specs: tuple[tf.TensorSpec, ...], host: Host, budget: Budget
) -> Stream:
    """What `feed` puts into a queue of `specs`. `source` has all outputs of the part's sources, in order."""
    columns = [tensor.name for op in part.sources for tensor in op.outputs]
    origin = None if source.origin is None else columns[source.origin]
    values = [tensor.name for tensor in feed.values]
    if values == columns and not feed.many and feed.keep is None and _fits(source, specs):
        return source
    may_change = not host.once.isdisjoint(part.ops)
    part, constants = splitting.hoist(part, host.once, host.large)
    stage = _FeedStage(feed, specs, host, budget, columns, origin, constants)
    result = stage.run(part, source, may_cache=not may_change)
    if origin in values and not feed.many:
        return dataclasses.replace(result, origin=values.index(origin))
    return dataclasses.replace(result, origin=None)


def _fits(stream: Stream, specs: tuple[tf.TensorSpec, ...]) -> bool:
    return all(actual.is_subtype_of(spec) for spec, actual in zip(specs, stream.specs, strict=True))


@dataclasses.dataclass(frozen=True)
class _FeedStage:
    feed: plan.Feed
    specs: tuple[tf.TensorSpec, ...]
    host: Host
    budget: Budget
    # The graph's inputs: the names of the source's columns and of the one that says where an example came from, and
    # the tensors that are computed once, outside the function.
    columns: Sequence[str]
    origin: str | None
    constants: Values

    def run(self, part: Subgraph, source: Stream, may_cache: bool) -> Stream:
        part, names = copying.optimised(part, {**dict(zip(self.columns, source.specs, strict=False)), **self.constants})
        constants = {names[name]: value for name, value in self.constants.items()}
        columns, origin = [names[name] for name in self.columns], names.get(self.origin or "")
        renamed = dataclasses.replace(self, columns=columns, origin=origin, constants=constants)
        return renamed.run_optimised(part, source, may_cache)

    def run_optimised(self, part: Subgraph, source: Stream, may_cache: bool) -> Stream:
        if part.has(subgraph.PYTHON_OPS):
            shutdown.protect_exit()
        if part.has(_ENDING):
            source = dataclasses.replace(source, endless=False)
        # Python may have effects, and a variable should not be read thousands of examples early.
        if part.has(subgraph.PYTHON_OPS | _MUTABLE) or not source.can_be_blocks or source.is_count:
            return self._one_by_one(part, source)
        if may_cache and (cached := self._through_cache(part, source)):
            return cached
        is_static_feed = not self.feed.many and is_static(self.specs)
        front, rest = splitting.split_vectorizable(part, self.constants, is_static_feed)
        if rest is None:
            return self._on_blocks(part, source, self._delivered_blocks, self._queue_shapes(part))
        if self._is_plain and is_static_feed and (augmented := self._augmented(part, source)):
            return augmented
        if front is None:
            return self.by_example(rest, source)
        outputs = list(front.outputs)
        if self.origin and self.origin not in [tensor.name for tensor in outputs]:
            outputs.append(outputs[0].graph.get_tensor_by_name(self.origin))
        source = self._on_blocks(subgraph.cut(outputs), source, lambda block: dataset_ops.copied(*block), {})
        return dataclasses.replace(self, columns=[tensor.name for tensor in outputs]).by_example(rest, source)

    def _through_cache(self, part: Subgraph, source: Stream) -> Stream | None:
        if source.no_prefetch or (source.is_one_epoch and self.host.earlier is None) or not Options().cache:
            return None
        prefix = prefixes.find(part, self.columns, source.example_bytes, self.constants)
        if prefix is None or not prefix.decodes:
            return None
        source_columns = self.columns[: len(source.specs)]
        cached = CachedPrefix(prefix, source_columns, self.origin, self.constants).append_to(source, self.budget)
        if cached is None:
            return None
        columns = [*source_columns, *(tensor.name for tensor in prefix.front.outputs)]
        needed = [tensor.name for tensor in prefix.front.outputs]
        is_done = prefix.is_everything and self._is_plain
        if not is_done:
            used = {tensor.name for tensor in prefix.rest.inputs} | {self.origin}
            needed = [name for name in columns if name in used]
        blocks = dataset_ops.apply(cached.dataset, lambda *block: tuple(block[columns.index(name)] for name in needed))
        stream = cached.of(blocks, blocks=True)
        if is_done and _fits(stream, self.specs):
            return stream
        origin = self.origin if self.origin in needed else None
        return dataclasses.replace(self, columns=needed, origin=origin).run(prefix.rest, stream, may_cache=False)

    @property
    def _is_plain(self) -> bool:
        return self.feed.keep is None and not self.feed.many

    def _queue_shapes(self, part: Subgraph) -> dict[str, tf.TensorShape]:
        """The shapes that a queue checked. It never saw the examples that were not kept."""
        if not self._is_plain:
            return {}
        return {tensor.name: spec.shape for tensor, spec in zip(part.outputs, self.specs, strict=True)}

    def _on_blocks(self, part: Subgraph, source: Stream, finish: Callable[..., Any], shapes: dict[str, Any]) -> Stream:
        def compute(*block: tf.Tensor) -> Sequence[tf.Tensor]:
            return finish(splitting.on_block(part, dict(zip(self.columns, block, strict=True)), self.constants))

        function = MapFunction.from_tf1(compute, dataset_ops.block_specs(source.specs), is_inline=True)
        row_bytes = source.example_bytes + part.largest_bytes(_GROWTH * source.example_bytes)
        rows = self._reserve(min(_MOST_ROWS, _BLOCK_BYTES // row_bytes), 4 * row_bytes)

        def by_row(alone: tf.data.Dataset) -> tf.data.Dataset:
            return dataset_ops.unbatch(function.map(dataset_ops.unbatch(alone).batch(1)))

        explain = failures.explainer(part, self.columns, self.constants, self.origin, shapes)
        block_map = BlockMap(by_row, function.map, explain, rows, is_joined=True)
        return source.of(block_map.map(source.in_blocks(rows)), blocks=True)

    def _augmented(self, part: Subgraph, source: Stream) -> Stream | None:
        """On blocks, if it is the usual augmentation of small images. Large ones gain nothing from that."""
        draws = [op.outputs[0] for op in augmentation.draws_of(part)]
        if not draws or source.no_prefetch or part.largest_bytes() > dataset_ops.SPREAD_BYTES:
            return None
        # With a seed and one thread, TF1 gave the same bits in each run.
        if self.feed.threads == 1 and part.seeds and not augmentation.keeps_every_bit(part):
            return None
        columns = [*self.columns[: len(source.specs)], *(tensor.name for tensor in draws)]
        specs = (*source.specs, *map(dataset_ops.spec_of, draws))
        rest = subgraph.cut(part.outputs, {*part.sources, *(tensor.op for tensor in draws)}.__contains__)
        if not augmentation.can_run_on_blocks(rest, dict(zip(columns, specs, strict=True)), self.constants):
            return None

        def on_block(*block: tf.Tensor) -> Sequence[tf.Tensor]:
            results = augmentation.on_block(rest, dict(zip(columns, block, strict=True)), self.constants)
            return tuple(map(_checked, results, dataset_ops.block_specs(self.specs)))

        row_bytes = source.example_bytes + 3 * part.largest_bytes(_GROWTH * source.example_bytes)
        threads = self.budget.threads["the per-example graph"] = self.budget.affordable(
            available_cpus(), 64 * row_bytes
        )
        rows = self._reserve(min(_MOST_SINGLE_ROWS, 3 * _BLOCK_BYTES // row_bytes), (2 * threads + 2) * row_bytes)
        traced, result_spec = dataset_ops.trace(on_block, *dataset_ops.block_specs(specs))
        at_once = MapFunction(traced, result_spec, dataset_ops.ProfileName.EXAMPLE, is_inline=True)
        by_row = dataclasses.replace(self, columns=columns)._function(rest, specs)  # noqa: SLF001
        explain = failures.explainer(rest, columns, self.constants, self.origin, self._queue_shapes(part))
        block_map = BlockMap(lambda alone: by_row.map(dataset_ops.unbatch(alone)), at_once.map, explain, rows, True)
        blocks = _with_draws(source.in_blocks(rows), subgraph.cut(draws), rows, self.host.earlier)
        return source.of(block_map.map(blocks, threads), blocks=True)

    def _delivered_blocks(self, block: Block) -> Sequence[tf.Tensor]:
        if self.feed.keep is None:
            block = dataset_ops.copied(*block)
        else:
            kept = tf.where(tf.ensure_shape(block[-1], [None]))[:, 0]
            block = tuple(_some_rows(column, kept, spec) for column, spec in zip(block, self.specs, strict=False))
        return list(map(_checked, block, dataset_ops.block_specs(self.specs)))

    def by_example(self, part: Subgraph, source: Stream) -> Stream:
        """Example by example, but a block to a thread, which saves handing each example over."""
        function = self._function(part, source.specs)
        source, row_bytes = self._sized(part, source)
        is_joined = self._is_plain and is_static(self.specs) and row_bytes < JOINED_BYTES
        threads = 1
        if not source.no_prefetch or _is_heavy(part, source):
            threads = self.budget.affordable(self._threads(part), 3 * row_bytes)
        self.budget.threads["the per-example graph"] = threads
        # A stream that must not read ahead has its threads within one block.
        blocks_at_once, rows_at_once = threads, 1
        if source.no_prefetch:
            blocks_at_once, rows_at_once = 1, threads
        wanted = max(min(_MOST_SINGLE_ROWS, _BLOCK_BYTES // 2 // row_bytes), _LEAST_SINGLE_ROWS, rows_at_once)
        rows = self._reserve(wanted, (2 * blocks_at_once + 2) * row_bytes)

        def by_row(alone: tf.data.Dataset) -> tf.data.Dataset:
            return function.map(dataset_ops.unbatch(alone), _parallel(rows_at_once))

        explain = failures.explainer(part, self.columns, self.constants, self.origin, self._queue_shapes(part))
        block_map = BlockMap(by_row, None, explain, rows, is_joined)
        results = self._past_earlier_draws(
            part, source.in_blocks(rows), lambda blocks: block_map.map(blocks, blocks_at_once), lambda block: block[:1]
        )
        if is_joined:
            return source.of(results, blocks=True)
        return self._delivered(source, results)

    def _one_by_one(self, part: Subgraph, source: Stream) -> Stream:
        function = self._function(part, source.specs)
        source, row_bytes = self._sized(part, source)
        threads = self._reserve(self._threads(part) if _is_heavy(part, source) else 1, row_bytes)
        results = self._past_earlier_draws(
            part, source.examples(), lambda examples: function.map(examples, _parallel(threads)), tf.identity
        )
        if part.has(_MUTABLE) and not self.feed.many:
            source = dataclasses.replace(source, no_prefetch=True)
        return self._delivered(source, results)

    def _function(self, part: Subgraph, input_specs: Sequence[tf.TensorSpec]) -> MapFunction:
        def compute(*example: tf.Tensor) -> Sequence[tf.Tensor]:
            inputs = {**dict(zip(self.columns, example, strict=False)), **self.constants}
            outputs = copying.copy(part, inputs, self.host.scope)
            if self._is_plain:
                return list(map(_checked, outputs, self.specs))
            return outputs

        is_inline = part.can_be_inline and not part.has(copying.VARIABLES)
        return MapFunction.from_tf1(compute, input_specs, is_inline, may_end=part.has(_ENDING))

    def _delivered(self, source: Stream, results: tf.data.Dataset) -> Stream:
        """Drop what is not kept, check the shapes as a queue did, and part the rows of `many`."""
        if self._is_plain:
            return source.of(results)
        if self.feed.keep is not None:
            results = dataset_ops.keep(results, lambda *result: tf.reshape(result[-1], []))
        if not self.feed.many:
            return source.of(dataset_ops.apply(results, lambda *result: tuple(map(_checked, result, self.specs))))
        specs = dataset_ops.block_specs(self.specs)
        blocks = dataset_ops.apply(results, lambda *result: dataset_ops.copied(*map(_checked, result, specs)))
        if is_static(self.specs):
            return source.of(blocks, blocks=True)
        return source.of(dataset_ops.unbatch(blocks))

    def _past_earlier_draws(
        self, part: Subgraph, inputs: tf.data.Dataset, compute: Stage, one_example: Callable[..., Any]
    ) -> tf.data.Dataset:
        """`compute(inputs)`. A seeded op starts afresh in each iterator, so iterator k first throws k draws away."""
        earlier = self.host.earlier
        if earlier is None or not part.seeds:
            return compute(inputs)

        def with_extras(number: tf.Tensor, element: Block) -> tf.data.Dataset:
            extras = tf.data.Dataset.from_tensors(tuple(map(one_example, element)))
            extras = extras.repeat(earlier * tf.cast(tf.equal(number, 0), tf.int64))
            return extras.concatenate(tf.data.Dataset.from_tensors(element))

        return compute(dataset_ops.flat_map(inputs.enumerate(), with_extras)).skip(earlier)

    def _threads(self, part: Subgraph) -> int:
        """One, wherever running examples side by side could change a result."""
        # Random ops that share a seed stay paired only if they draw in the same order.
        is_paired = len(set(part.seeds)) < len(part.seeds)
        is_repeatable = self.feed.threads == 1 and (part.seeds or part.has(subgraph.PYTHON_OPS | _MUTABLE))
        if is_paired or is_repeatable:
            return 1
        if part.has(subgraph.PYTHON_OPS):  # Python that waits for a disk or a network keeps the threads that it had.
            return self.feed.threads
        return available_cpus()

    def _sized(self, part: Subgraph, source: Stream) -> tuple[Stream, int]:
        """Return the source with an estimate that also covers the results, and the bytes of one example in flight."""
        rows = 1
        if self.feed.many:
            guess = source.records if source.records > 1 else _MANY_ROWS
            rows = self.feed.values[0].shape[:1].num_elements() or guess
        total, least = source.loose_bytes, 0
        if not is_static(self.specs) and part.has(subgraph.IMAGE_DECODERS):
            total, least = 0, _IMAGE_BYTES
        elif not is_static(self.specs):
            total, least = total * _GROWTH, _LEAST_LOOSE_BYTES
        if part.has({"ReadFile"}):
            least = max(least, _FILE_BYTES * any(spec.dtype == tf.string for spec in self.specs))
        # The rows of an enqueue_many share what their source held, but a record may make just one.
        row_bytes = source.example_bytes + 2 * rows * example_bytes(self.specs, max(total // rows, least))
        sharers = rows if part.has(_SPLITTERS) else min(rows, source.records)
        return dataclasses.replace(source, loose_bytes=max(total // sharers, least), records=1), row_bytes

    def _reserve(self, wanted: int, unit_bytes: int) -> int:
        return self.budget.take(wanted, unit_bytes, "the per-example graph", "make the examples smaller", share=8)


def _with_draws(blocks: tf.data.Dataset, draws: Subgraph, rows: int, earlier: tf.Tensor | None) -> tf.data.Dataset:
    """Add each row's own draws, which are made in order, so seeds mean what they did. Only the last block is short."""
    function = MapFunction.from_tf1(lambda _: copying.copy(draws, {}), [dataset_ops.INT64], is_inline=True)
    drawn = function.map(dataset_ops.counting())
    if earlier is not None:
        # A seeded op starts afresh in each iterator.
        drawn = drawn.skip(earlier)

    def join(block: Block, numbers: Block) -> Block:
        return (*block, *(column[: tf.shape(block[0])[0]] for column in numbers))

    return dataset_ops.apply(tf.data.Dataset.zip(blocks, drawn.batch(rows)), join)


def _is_heavy(part: Subgraph, source: Stream) -> bool:
    if part.has(subgraph.PYTHON_OPS | subgraph.IMAGE_DECODERS | {"ReadFile"}) or len(part.ops) > _HEAVY_OPS:
        return True
    return not source.is_count and max(source.example_bytes, part.largest_bytes()) > _HEAVY_BYTES


def _parallel(threads: int) -> int | None:
    """One thread is the consumer's own."""
    return threads if threads > 1 else None


def _checked(value: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    if spec.shape.rank is None:
        return value
    return tf.ensure_shape(value, spec.shape)


def _some_rows(column: tf.Tensor, rows: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """If there are none, the shape of the others does not matter."""
    column = tf.gather(column, rows)
    return tf.reshape(column, tf.where(tf.size(rows) > 0, tf.shape(column), [0, *spec.shape.as_list()]))
