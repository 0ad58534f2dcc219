"""Run a feed's per-example graph over its inputs: on whole blocks as far as that is exact, then example by example."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import tensorflow as tf

from tfload.pipeline import lean
from tfload.pipeline.budget import Budget
from tfload.resources.cpus import available_cpus
from tfload.resources.memory import KIB, MIB
from tfload.v1 import failures, plan, splitting, subgraph
from tfload.v1.stream import Stream, example_bytes, is_static

_BLOCK_BYTES = 4 * MIB
_MOST_ROWS, _MOST_SINGLE_ROWS, _MOST_LOOSE_ROWS = 4096, 256, 32
# A guess at a decoded image whose size is not static, and at anything else that is not.
_IMAGE_BYTES, _GROWTH, _LEAST_LOOSE_BYTES = 2 * MIB, 8, KIB
_IMAGE_DECODERS = {"DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage"}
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

    def shared(self, node: plan.Node, lower: Callable[[], Stream]) -> tuple[tf.Tensor, Stream]:
        """The one iterator of a node that has several consumers, and the stream that it runs."""


def fed(
    feed: plan.Feed, part: subgraph.Cut, source: Stream, specs: tuple[tf.TensorSpec, ...], host: Host, budget: Budget
) -> Stream:
    """What `feed` puts into a queue of `specs`. `source` has all outputs of the part's sources, in order."""
    columns = [tensor.name for op in part.sources for tensor in op.outputs]
    origin = None if source.origin is None else columns[source.origin]
    values = [tensor.name for tensor in feed.values]
    if values == columns and not feed.many and feed.keep is None and is_static(source.specs) and _fit(source, specs):
        return source
    stage = _Stage(feed, specs, origin, host, budget)
    part, stage.given = splitting.hoisted(part, host.once, host.large)
    result = stage.run(part, source, columns)
    return dataclasses.replace(result, origin=values.index(origin) if origin in values and not feed.many else None)


def _fit(stream: Stream, specs: tuple[tf.TensorSpec, ...]) -> bool:
    return all(spec.is_compatible_with(found) for spec, found in zip(specs, stream.specs, strict=True))


@dataclasses.dataclass
class _Stage:
    feed: plan.Feed
    specs: tuple[tf.TensorSpec, ...]
    origin: str | None
    host: Host
    budget: Budget
    # Tensors that are computed once, outside the function.
    given: _Values = dataclasses.field(default_factory=dict)

    def run(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        # Python may have effects, and a variable should not be read thousands of examples early.
        careful = part.has(subgraph.PYTHON | _MUTABLE)
        if part.has(subgraph.PYTHON | {"CountUpTo", "ResourceCountUpTo"}):  # These can end a stream.
            source = dataclasses.replace(source, endless=False)
        if careful or not source.can_be_blocks or source.is_count:
            return self._one_by_one(part, source, columns)
        static = not self.feed.many and is_static(self.specs)
        front, rest = splitting.vectorisable(part, dict(zip(columns, source.specs, strict=False)), self.given, static)
        if rest is None:
            return self._on_blocks(part, source, columns, self._delivered_blocks, self._wanted())
        if front is not None:
            passed = [name for name in [self.origin] if name and name not in {tensor.name for tensor in front.outputs}]
            graph = front.outputs[0].graph
            front = subgraph.cut([*front.outputs, *map(graph.get_tensor_by_name, passed)], part.sources.__contains__)
            source = self._on_blocks(front, source, columns, lambda blocks: lean.copied(*blocks), {})
            columns = [tensor.name for tensor in front.outputs]
        return self._in_blocks(rest, source, columns)

    def _wanted(self) -> dict[str, tf.TensorShape]:
        """The shapes that a queue checked. It never saw the examples that were not kept."""
        if self.feed.many or self.feed.keep is not None:
            return {}
        return {tensor.name: spec.shape for tensor, spec in zip(self.feed.values, self.specs, strict=True)}

    def _diagnosis(self, part: subgraph.Cut, columns: list[str], shapes: dict[str, Any]) -> failures.Diagnosis:
        return failures.diagnosis(part, columns, columns.index(self.origin) if self.origin in columns else None, shapes)

    def _on_blocks(
        self, part: subgraph.Cut, source: Stream, columns: list[str], finish: Callable[..., Any], shapes: dict[str, Any]
    ) -> Stream:
        def compute(*block: tf.Tensor) -> Sequence[tf.Tensor]:
            return finish(splitting.on_block(part, dict(zip(columns, block, strict=True)), self.given))

        function = lean.UserFunction(compute, _blocks_of(source.specs), inline=True)
        each = source.example_bytes + splitting.largest_bytes(part, _GROWTH * source.example_bytes)
        rows = self._reserve(min(_MOST_ROWS, _BLOCK_BYTES // each), 4 * each)

        def row_by_row(block: tf.data.Dataset) -> tf.data.Dataset:
            return lean.rebatch(function.map(lean.unbatch(block).batch(1)), rows)

        diagnose = self._diagnosis(part, columns, shapes)
        blocks = lean.flat_map(
            source.in_blocks(rows), lambda *block: failures.first_success(block, [function.map, row_by_row], diagnose)
        )
        return source.of(lean.apply(blocks, lambda _, block: block), blocks=True)

    def _delivered_blocks(self, blocks: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        if self.feed.keep is None:
            blocks = lean.copied(*blocks)
        else:
            kept = tf.where(tf.ensure_shape(blocks[-1], [None]))[:, 0]
            blocks = [_kept(block, kept, spec) for block, spec in zip(blocks, self.specs, strict=False)]
        return [_checked(block, spec) for block, spec in zip(blocks, _blocks_of(self.specs), strict=True)]

    def _in_blocks(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        """Example by example, but a block to a thread, which saves handing each example over."""
        plain = self.feed.keep is None and not self.feed.many and is_static(self.specs)
        function = self._function(part, source, columns, packed=not plain)
        source = dataclasses.replace(source, loose_bytes=max(source.loose_bytes, self._loose_bytes(part, source)))
        each = source.example_bytes + 2 * example_bytes(self.specs, source.loose_bytes)
        threads = self.budget.affordable(self._threads(part), 3 * each)
        across = 1 if source.frugal else threads
        rows = min(_MOST_SINGLE_ROWS if plain else _MOST_LOOSE_ROWS, 2 * _BLOCK_BYTES // each)
        rows = self._reserve(max(rows, threads // across), (2 * across + 2) * each)

        def attempt(block: tf.data.Dataset) -> tf.data.Dataset:
            return function.map(lean.unbatch(block), threads // across).batch(rows)

        def guarded(*block: tf.Tensor) -> tf.data.Dataset:
            return failures.first_success(block, [attempt], self._diagnosis(part, columns, self._wanted()))

        def compute(blocks: tf.data.Dataset) -> tf.data.Dataset:
            done = lean.interleave(blocks, guarded, across, across, across) if across > 1 else None
            return lean.apply(lean.flat_map(blocks, guarded) if done is None else done, lambda _, block: block)

        blocks = self._past_earlier_draws(part, source.in_blocks(rows), compute, lambda block: block[:1])
        if plain:
            return source.of(blocks, blocks=True)
        types = [tensor.dtype.base_dtype for tensor in self.feed.outputs]
        return self._delivered(source, lean.unbatch(blocks), lambda texts: list(map(tf.io.parse_tensor, texts, types)))

    def _one_by_one(self, part: subgraph.Cut, source: Stream, columns: list[str]) -> Stream:
        plain = self.feed.keep is None and not self.feed.many
        function = self._function(part, source, columns, packed=False)
        examples = source.examples()
        source = dataclasses.replace(source, loose_bytes=max(source.loose_bytes, self._loose_bytes(part, source)))
        each = source.example_bytes + 2 * example_bytes(self.specs, source.loose_bytes)
        threads = self._reserve(self._threads(part) if splitting.is_heavy(part, source) else 1, each)
        made = self._past_earlier_draws(part, examples, lambda given: function.map(given, threads), lambda one: one)
        source = dataclasses.replace(source, frugal=source.frugal or (part.has(_MUTABLE) and not self.feed.many))
        return source.of(made) if plain else self._delivered(source, made, list)

    def _function(self, part: subgraph.Cut, source: Stream, columns: list[str], packed: bool) -> lean.UserFunction:
        wanted = self._wanted()

        def compute(*example: tf.Tensor) -> Sequence[tf.Tensor]:
            outputs = subgraph.copy(part, {**dict(zip(columns, example, strict=False)), **self.given}, self.host.scope)
            if wanted:
                outputs = [_checked(value, spec) for value, spec in zip(outputs, self.specs, strict=True)]
            # Results whose shapes may differ travel as strings, so that they can share a block.
            return list(map(tf.io.serialize_tensor, outputs)) if packed else outputs

        return lean.UserFunction(compute, source.specs, inline=splitting.is_straight(part))

    def _delivered(self, source: Stream, results: tf.data.Dataset, unpack: Callable[..., Any]) -> Stream:
        """Drop what is not kept, check the shapes as a queue did, and part the rows of `many`."""
        feed = self.feed
        specs = _blocks_of(self.specs) if feed.many else self.specs
        if feed.keep is not None:
            results = lean.keep(results, lambda *result: tf.reshape(unpack(result)[-1], []))

        def check(*result: tf.Tensor) -> tuple[tf.Tensor, ...]:
            values = [_checked(value, spec) for value, spec in zip(unpack(result), specs, strict=False)]
            return tuple(lean.copied(*values) if feed.many else values)

        results = lean.apply(results, check)
        if feed.many and not is_static(self.specs):
            return source.of(lean.unbatch(results))
        return source.of(results, blocks=feed.many)

    def _past_earlier_draws(
        self, part: subgraph.Cut, given: tf.data.Dataset, compute: failures.Attempt, least: Callable[..., Any]
    ) -> tf.data.Dataset:
        """`compute(given)`. A seeded op starts afresh in each iterator, so iterator k first throws k draws away."""
        earlier = self.host.earlier
        if earlier is None or not part.seeds:
            return compute(given)

        def with_extras(number: tf.Tensor, element: tuple[tf.Tensor, ...]) -> tf.data.Dataset:
            extras = tf.data.Dataset.from_tensors(tuple(map(least, element)))
            extras = extras.repeat(earlier * tf.cast(tf.equal(number, 0), tf.int64))
            return extras.concatenate(tf.data.Dataset.from_tensors(element))

        return compute(lean.flat_map(given.enumerate(), with_extras)).skip(earlier)

    def _threads(self, part: subgraph.Cut) -> int:
        """One, wherever running examples side by side could change a result."""
        # Random ops that share a seed stay paired only if they draw in the same order.
        paired = len(set(part.seeds)) < len(part.seeds)
        repeatable = self.feed.threads == 1 and (part.seeds or part.has(subgraph.PYTHON | _MUTABLE))
        if paired or repeatable:
            return 1
        # Python that waits for a disk or a network keeps the threads that it had.
        return self.feed.threads if part.has(subgraph.PYTHON) else available_cpus()

    def _loose_bytes(self, part: subgraph.Cut, source: Stream) -> int:
        if all(spec.dtype != tf.string and spec.shape.is_fully_defined() for spec in self.specs):
            return 0
        if source.is_count:
            return 0
        if part.has({*_IMAGE_DECODERS, "ReadFile"}) and not is_static(self.specs):
            return _IMAGE_BYTES
        return max(source.loose_bytes * (1 if is_static(self.specs) else _GROWTH), _LEAST_LOOSE_BYTES)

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
