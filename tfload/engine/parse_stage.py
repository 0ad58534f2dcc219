"""From a loader's rows to batches of what `parse` makes of them, through the cache if the plan has one."""

import bisect
import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfload.engine import buckets, error_handling, pipeline
from tfload.engine.cache import prefix as prefixes
from tfload.engine.cache.stage import cached_map
from tfload.engine.cache.store import RowStore, short_hash
from tfload.engine.error_handling import Block
from tfload.engine.map import block_map, random_ops, subgraph
from tfload.engine.map.block_map import BlockMap, ParseFailures
from tfload.engine.map.parser import RowFunction
from tfload.engine.options import Options
from tfload.engine.plan.loader import ParsePlan, Plan
from tfload.engine.read import chunks, indexed
from tfload.engine.source import IndexedSource, Source
from tfload.runtime import dataset_ops, graph_copy
from tfload.runtime.dataset_ops import ProfileName
from tfload.runtime.process import shutdown


def batches(plan: Plan, options: Options, store: RowStore | None) -> tf.data.Dataset:
    assert plan.parse is not None
    parse = plan.parse
    if parse.parser.function.graph.has(subgraph.PYTHON_OPS):
        shutdown.protect_exit()
    results = _ParseStage(plan, parse, options).results(store)
    if plan.skipped:
        results = error_handling.reporting_skips(results, plan.skipped)
    results = dataset_ops.nested(results, parse.parser.element_spec)
    if plan.window_rows and not parse.parser.is_static:
        results = buckets.padded_batches(buckets.windows_of(results, plan.window_rows), options)
    elif not parse.is_joined:
        results = pipeline.batch_examples(results, options)
    elif options.step_size <= parse.sizes.rows:
        results = pipeline.batch_blocks(results.prefetch(1), options)
    else:
        results = pipeline.batch_blocks(results, options).prefetch(1)
    return dataset_ops.keeping(results, parse.parser)


@dataclasses.dataclass(frozen=True)
class _ParseStage:
    """A block has the rows' numbers, the arguments of `parse`, and the keys for its random ops if it takes some."""

    plan: Plan
    parse: ParsePlan
    options: Options

    @property
    def _source(self) -> Source:
        return self.plan.read.source

    def results(self, store: RowStore | None) -> tf.data.Dataset:
        if store is None:
            function = self.parse.parser.function
            whole = self._block_map(function, function.fault, self.parse.is_joined)
            return whole.map(self._blocks(), self.parse.sizes.threads)
        if store.plan.numbers:
            return self._rest(self._cached_by_number(store))
        return self._rest(self._cached_by_contents(store))

    def _blocks(self) -> tf.data.Dataset:
        blocks = chunks.read(self.plan, self.options, _flat)
        # Chunks that were cut by their bytes must not be joined.
        if not self._source.is_uneven:
            blocks = dataset_ops.rebatch(blocks, self.parse.sizes.rows)
        return self._with_keys(blocks).prefetch(1)

    def _with_keys(self, blocks: tf.data.Dataset) -> tf.data.Dataset:
        if not self.parse.parser.takes_keys:
            return blocks
        return random_ops.with_keys(blocks, self.options, self.options.start_step * self.options.step_size)

    def _block_map(self, function: RowFunction, fault: Callable[[Sequence[Any]], str], is_joined: bool) -> BlockMap:
        source = self._source

        def file_of(number: int) -> int:
            return bisect.bisect(source.starts, number) - 1

        def locate(number: int) -> str:
            return source.locate(file_of(number), number - source.starts[file_of(number)])

        def remedy(number: int) -> str | None:
            return source.remedy(file_of(number))

        failures = ParseFailures(fault, lambda number: source.paths[file_of(number)], locate, source.skipped, remedy)
        return block_map.of_function(function, failures, self.parse.sizes.rows, is_joined)

    @functools.cached_property
    def _arguments(self) -> list[tf.Tensor]:
        return graph_copy.arguments_of(self.parse.parser.function.checked)

    @property
    def _record(self) -> list[tf.Tensor]:
        """The arguments without the key."""
        return self._arguments[: len(self._arguments) - self.parse.parser.takes_keys]

    def _part(
        self, inputs: Sequence[tf.Tensor], outputs: Sequence[tf.Tensor], finish: Callable[..., Any] = list
    ) -> RowFunction:
        """Part of `parse`, as a function."""
        checked, names = self.parse.parser.function.checked, [tensor.name for tensor in inputs]
        part = subgraph.cut(outputs, is_input=lambda tensor: tensor.name in names)
        needed = {tensor.name for tensor in part.inputs}

        def compute(*row: tf.Tensor) -> Any:
            values = {
                name: tf.identity(value) for name, value in graph_copy.captures_of(checked).items() if name in needed
            }
            values = graph_copy.copy_ops(part.ops, {**values, **dict(zip(names, row, strict=True))})
            return finish([values[tensor.name] for tensor in outputs])

        return RowFunction(graph_copy.trace_copy(checked, compute, map(dataset_ops.spec_of, inputs)))

    def _record_map(self, function: RowFunction) -> BlockMap:
        """For blocks that have no keys. A failure is explained by running all of `parse`."""
        parser = self.parse.parser

        def fault(row: Sequence[Any]) -> str:
            return parser.function.fault([*row, *[tf.constant(0, tf.int64)] * parser.takes_keys])

        return self._block_map(function, fault, is_joined=True)

    def _fingerprints(self, contents: Sequence[tf.Tensor]) -> BlockMap:
        function = self._part(self._record, contents, lambda row: [prefixes.fingerprint(row)])
        # It reads and hashes, so optimising it would gain nothing.
        return self._record_map(RowFunction(function.concrete, optimizes=False))

    def _cached_by_number(self, store: RowStore) -> tf.data.Dataset:
        """A row that is in the cache is not even read."""
        source, prefix, sizes = self._source, self.parse.prefix, self.plan.read.chunks
        assert isinstance(source, IndexedSource) and prefix is not None and self.plan.selection is not None
        refresh = functools.partial(source.version, refresh=True)
        numbers = indexed.row_numbers(source, self.plan.selection, sizes, self.options, before_pass=refresh)
        front = self._record_map(self._part(self._record, prefix.front.outputs))

        def read(rows: tf.Tensor, *_: tf.Tensor) -> Block:
            return (rows, *tf.nest.flatten(source.decode(*source.read(rows))))

        def compute(lacking: tf.data.Dataset) -> tf.data.Dataset:
            rows = dataset_ops.apply(lacking, read)
            return dataset_ops.rebatch(front.map(dataset_ops.rebatch(rows, self.parse.sizes.rows)), 2**31)

        def keys_of(rows: tf.Tensor, *_: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensors(rows)

        blocks = self._with_keys(dataset_ops.apply(numbers, lambda rows: dataset_ops.copied(rows)))
        return cached_map(blocks, keys_of, compute, store, prefix.specs, sizes.threads, ProfileName.PARSE)

    def _cached_by_contents(self, store: RowStore) -> tf.data.Dataset:
        """Each row is read for its fingerprint, so a file that has changed is a miss."""
        prefix, width = self.parse.prefix, 1 + len(self._record)
        assert prefix is not None
        front = self._record_map(self._part(self._record, prefix.front.outputs))
        keys = self._fingerprints(prefix.contents)

        def compute(lacking: tf.data.Dataset) -> tf.data.Dataset:
            return front.map(dataset_ops.apply(lacking, lambda *block: block[:width]))

        blocks = self._blocks()
        threads = self.parse.sizes.threads
        return cached_map(
            blocks, lambda *block: keys.run(*block[:width]), compute, store, prefix.specs, threads, ProfileName.PARSE
        )

    def _rest(self, blocks: tf.data.Dataset) -> tf.data.Dataset:
        """Finish `parse`, for blocks that end with the cached columns."""
        parse, prefix = self.parse, self.parse.prefix
        assert prefix is not None
        cached = prefix.front.outputs
        if prefix.is_everything:
            results = dataset_ops.apply(blocks, lambda *block: block[-len(cached) :])
            return results if parse.is_joined else dataset_ops.unbatch(results)
        passed = len(blocks.element_spec) - 1 - len(cached)
        rest = self._part([*self._arguments[len(self._arguments) - passed :], *cached], prefix.rest.outputs)
        rest_map = self._block_map(rest, rest.fault, parse.is_joined)
        if not prefix.decodes:
            blocks = dataset_ops.rebatch(blocks, parse.sizes.rows)
        return rest_map.map(blocks.prefetch(1), parse.sizes.threads)


def _flat(numbers: tf.Tensor | None, decoded: Any) -> Block:
    return dataset_ops.copied(numbers, *tf.nest.flatten(decoded))


def open_store(plan: Plan, options: Options) -> RowStore:
    assert plan.parse is not None and plan.parse.cache is not None and plan.parse.prefix is not None
    source, cache = plan.read.source, plan.parse.cache
    version: Callable[[], object] = tuple
    if isinstance(source, IndexedSource) and cache.numbers:
        version = source.version
    if options.cache_folder:
        work: list[object] = [
            prefixes.digest(plan.parse.prefix.front),
            list(source.paths),
            options.shard,
            options.split,
        ]
        work += [source.name, getattr(source, "settings", None), cache.numbers is None]
        cache = dataclasses.replace(cache, kept_as=(short_hash(work), short_hash(version() or _times(source.paths))))
    return RowStore(cache, version)


def _times(paths: Sequence[str]) -> list[int]:
    """Rows that are found by their contents are right anyway. This only keeps outdated ones from piling up."""
    times = []
    for path in paths:
        with contextlib.suppress(OSError):
            times.append(os.stat(path).st_mtime_ns)
    return times
