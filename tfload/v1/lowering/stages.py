"""Run a feed's per-example graph over its inputs: on whole blocks as far as that is exact, then example by example."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.error_handling import Attempt
from tfload.runtime import dataset_ops, shutdown
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import KIB, MIB
from tfload.v1.graph import plan, splitting, subgraph
from tfload.v1.lowering import failures
from tfload.v1.lowering.leftovers import Leftovers
from tfload.v1.lowering.stream import Stream, example_bytes, is_static

_BLOCK_BYTES, _JOINED_BYTES = 4 * MIB, 128 * KIB
_MOST_ROWS, _MOST_SINGLE_ROWS, _LEAST_SINGLE_ROWS = 4096, 256, 16
# Guesses, where no size is static: a decoded image, a file, anything else, and the rows of an enqueue_many.
_IMAGE_BYTES, _FILE_BYTES, _GROWTH, _LEAST_LOOSE_BYTES, _MANY_ROWS = 2 * MIB, 128 * KIB, 8, KIB, 256
# These can end a stream, by OutOfRangeError.
_ENDING = subgraph.PYTHON | {"CountUpTo", "ResourceCountUpTo"}
_IMAGE_DECODERS = {"DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage"}
_SPLITTERS = {"StringSplit", "StringSplitV2"}
_MUTABLE = subgraph.VARIABLES | subgraph.TABLES - {"HashTableV2"}
_Values = Mapping[str, tf.Tensor]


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


def fed(
    feed: plan.Feed, part: subgraph.Cut, source: Stream, specs: tuple[tf.TensorSpec, ...], host: Host, budget: Budget
) -> Stream:
    """What `feed` puts into a queue of `specs`. `source` has all outputs of the part's sources, in order."""
    columns = [tensor.name for op in part.sources for tensor in op.outputs]
    origin = None if source.origin is None else columns[source.origin]
    values = [tensor.name for tensor in feed.values]
    if values == columns and not feed.many and feed.keep is None and _fit(source, specs):
        return source
    part, given = splitting.hoisted(part, host.once, host.large)
    part, renamed = subgraph.optimised(part, {**dict(zip(columns, source.specs, strict=False)), **given})
    given = {renamed[name]: value for name, value in given.items()}
    stage = _Stage(feed, specs, renamed.get(origin or ""), host, budget, given)
    result = stage.run(part, source, [renamed[name] for name in columns])
    return dataclasses.replace(result, origin=values.index(origin) if origin in values and not feed.many else None)


def _fit(stream: Stream, specs: tuple[tf.TensorSpec, ...]) -> bool:
    return all(found.is_subtype_of(spec) for spec, found in zip(specs, stream.specs, strict=True))


@dataclasses.dataclass
class _Stage:
    feed: plan.Feed
    specs: tuple[tf.TensorSpec, ...]
    origin: str | None
    host: Host
    budget: Budget
    # Tensors that are computed once, outside the function.
    given: _Values

    def run(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        # Python may have effects, and a variable should not be read thousands of examples early.
        careful = part.has(subgraph.PYTHON | _MUTABLE)
        if part.has(subgraph.PYTHON):
            shutdown.protect_exit()
        if part.has(_ENDING):
            source = dataclasses.replace(source, endless=False)
        if careful or not source.can_be_blocks or source.is_count:
            return self._one_by_one(part, source, columns)
        static = not self.feed.many and is_static(self.specs)
        front, rest = splitting.vectorisable(part, self.given, static)
        if rest is None:
            return self._on_blocks(part, source, columns, self._delivered_blocks, self._wanted(part))
        if front is not None:
            passed = [name for name in [self.origin] if name and name not in {tensor.name for tensor in front.outputs}]
            graph = front.outputs[0].graph
            front = subgraph.cut([*front.outputs, *map(graph.get_tensor_by_name, passed)], subgraph.is_given)
            source = self._on_blocks(front, source, columns, lambda blocks: dataset_ops.copied(*blocks), {})
            columns = [tensor.name for tensor in front.outputs]
        return self._in_blocks(rest, source, columns)

    @property
    def _is_plain(self) -> bool:
        return self.feed.keep is None and not self.feed.many

    def _wanted(self, part: subgraph.Cut) -> dict[str, tf.TensorShape]:
        """The shapes that a queue checked. It never saw the examples that were not kept."""
        if not self._is_plain:
            return {}
        return {tensor.name: spec.shape for tensor, spec in zip(part.outputs, self.specs, strict=True)}

    def _on_blocks(
        self, part: subgraph.Cut, source: Stream, columns: list[str], finish: Callable[..., Any], shapes: dict[str, Any]
    ) -> Stream:
        def compute(*block: tf.Tensor) -> Sequence[tf.Tensor]:
            return finish(splitting.on_block(part, dict(zip(columns, block, strict=True)), self.given))

        function = dataset_ops.UserFunction(compute, _blocks_of(source.specs), inline=True)
        each = source.example_bytes + splitting.largest_bytes(part, _GROWTH * source.example_bytes)
        rows = self._reserve(min(_MOST_ROWS, _BLOCK_BYTES // each), 4 * each)

        def row_by_row(block: tf.data.Dataset) -> tf.data.Dataset:
            return dataset_ops.rebatch(function.map(dataset_ops.unbatch(block).batch(1)), rows)

        guard = failures.Guard(part, columns, self.given, self.origin, shapes)
        blocks = dataset_ops.flat_map(
            source.in_blocks(rows), lambda *block: guard.first_success(block, function.map, row_by_row)
        )
        return source.of(blocks, blocks=True)

    def _delivered_blocks(self, blocks: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        if self.feed.keep is None:
            blocks = dataset_ops.copied(*blocks)
        else:
            kept = tf.where(tf.ensure_shape(blocks[-1], [None]))[:, 0]
            blocks = [_kept(block, kept, spec) for block, spec in zip(blocks, self.specs, strict=False)]
        return [_checked(block, spec) for block, spec in zip(blocks, _blocks_of(self.specs), strict=True)]

    def _in_blocks(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        """Example by example, but a block to a thread, which saves handing each example over."""
        function = self._function(part, source, columns)
        guard = failures.Guard(part, columns, self.given, self.origin, self._wanted(part))
        source, each = self._sized(part, source)
        # Small results are joined into a block too. Large ones are not worth the copy.
        joined = self._is_plain and is_static(self.specs) and each < _JOINED_BYTES
        threads = self._threads(part) if not source.frugal or splitting.is_heavy(part, source) else 1
        threads = self.budget.affordable(threads, 3 * each)
        across = 1 if source.frugal else threads
        rows = self._reserve(
            max(min(_MOST_SINGLE_ROWS, _BLOCK_BYTES // 2 // each), _LEAST_SINGLE_ROWS, threads // across),
            (2 * across + 2) * each,
        )

        def attempt(block: tf.data.Dataset) -> tf.data.Dataset:
            results = function.map(dataset_ops.unbatch(block), threads // across)
            return results.batch(rows) if joined else results

        def guarded(*block: tf.Tensor) -> tf.data.Dataset:
            return (guard.first_success if joined else guard.one_for_each_row)(block, attempt)

        def compute(blocks: tf.data.Dataset) -> tf.data.Dataset:
            return dataset_ops.flat_map(blocks, guarded, across, 1 if joined else rows)

        made = self._past_earlier_draws(part, source.in_blocks(rows), compute, lambda block: block[:1])
        return source.of(made, blocks=True) if joined else self._delivered(source, made)

    def _one_by_one(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        function = self._function(part, source, columns)
        source, each = self._sized(part, source)
        threads = self._reserve(self._threads(part) if splitting.is_heavy(part, source) else 1, each)
        made = self._past_earlier_draws(
            part, source.examples(), lambda given: function.map(given, threads), lambda one: one
        )
        if part.has(_MUTABLE) and not self.feed.many:
            source = dataclasses.replace(source, frugal=True)
        return self._delivered(source, made)

    def _function(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> dataset_ops.UserFunction:
        def compute(*example: tf.Tensor) -> Sequence[tf.Tensor]:
            outputs = subgraph.copy(part, {**dict(zip(columns, example, strict=False)), **self.given}, self.host.scope)
            return list(map(_checked, outputs, self.specs)) if self._is_plain else outputs

        return dataset_ops.UserFunction(compute, source.specs, splitting.is_straight(part), may_end=part.has(_ENDING))

    def _delivered(self, source: Stream, results: tf.data.Dataset) -> Stream:
        """Drop what is not kept, check the shapes as a queue did, and part the rows of `many`."""
        if self._is_plain:
            return source.of(results)
        many = self.feed.many
        if self.feed.keep is not None:
            results = dataset_ops.keep(results, lambda *result: tf.reshape(result[-1], []))

        def check(*result: tf.Tensor) -> tuple[tf.Tensor, ...]:
            values = list(map(_checked, result, _blocks_of(self.specs) if many else self.specs))
            return tuple(dataset_ops.copied(*values) if many else values)

        results = dataset_ops.apply(results, check)
        return (
            source.of(dataset_ops.unbatch(results)) if many and not is_static(self.specs) else source.of(results, many)
        )

    def _past_earlier_draws(
        self, part: subgraph.Cut, given: tf.data.Dataset, compute: Attempt, least: Callable[..., Any]
    ) -> tf.data.Dataset:
        """`compute(given)`. A seeded op starts afresh in each iterator, so iterator k first throws k draws away."""
        earlier = self.host.earlier
        if earlier is None or not part.seeds:
            return compute(given)

        def with_extras(number: tf.Tensor, element: tuple[tf.Tensor, ...]) -> tf.data.Dataset:
            extras = tf.data.Dataset.from_tensors(tuple(map(least, element)))
            extras = extras.repeat(earlier * tf.cast(tf.equal(number, 0), tf.int64))
            return extras.concatenate(tf.data.Dataset.from_tensors(element))

        return compute(dataset_ops.flat_map(given.enumerate(), with_extras)).skip(earlier)

    def _threads(self, part: subgraph.Cut) -> int:
        """One, wherever running examples side by side could change a result."""
        # Random ops that share a seed stay paired only if they draw in the same order.
        paired = len(set(part.seeds)) < len(part.seeds)
        repeatable = self.feed.threads == 1 and (part.seeds or part.has(subgraph.PYTHON | _MUTABLE))
        if paired or repeatable:
            return 1
        # Python that waits for a disk or a network keeps the threads that it had.
        return self.feed.threads if part.has(subgraph.PYTHON) else available_cpus()

    def _sized(self, part: subgraph.Cut, source: Stream) -> tuple[Stream, int]:
        """The source with an estimate that also covers the results, and the bytes of one example in flight."""
        guess = source.records if source.records > 1 else _MANY_ROWS
        rows = (self.feed.values[0].shape[:1].num_elements() or guess) if self.feed.many else 1
        total, least = source.loose_bytes, 0
        if not is_static(self.specs):
            total, least = (0, _IMAGE_BYTES) if part.has(_IMAGE_DECODERS) else (total * _GROWTH, _LEAST_LOOSE_BYTES)
        if part.has({"ReadFile"}):
            least = max(least, _FILE_BYTES * any(spec.dtype == tf.string for spec in self.specs))
        # The rows of an enqueue_many share what their source held, but a record may make just one.
        each = source.example_bytes + 2 * rows * example_bytes(self.specs, max(total // rows, least))
        loose = max(total // (rows if part.has(_SPLITTERS) else min(rows, source.records)), least)
        return dataclasses.replace(source, loose_bytes=loose, records=1), each

    def _reserve(self, wanted: int, each: int) -> int:
        count = self.budget.affordable(wanted, each, share=8)
        self.budget.reserve(count * each, "the per-example graph", "make the examples smaller")
        return count


def _checked(value: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    return value if spec.shape.rank is None else tf.ensure_shape(value, spec.shape)


def _blocks_of(specs: Sequence[tf.TensorSpec]) -> tuple[tf.TensorSpec, ...]:
    return tuple(tf.TensorSpec(tf.TensorShape([None]).concatenate(spec.shape), spec.dtype) for spec in specs)


def _kept(block: tf.Tensor, rows: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """Some rows of a block. If there are none, the shape of the others does not matter."""
    block = tf.gather(block, rows)
    return tf.reshape(block, tf.where(tf.size(rows) > 0, tf.shape(block), [0, *spec.shape.as_list()]))
