"""`build`: the way from a source and options to a Dataset. It plans, reads, parses, batches and transforms."""

import collections
import dataclasses
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload import progress
from tfload.engine import buckets, error_handling, parse_stage, pipeline
from tfload.engine.budget import Budget
from tfload.engine.cache import disk, prefix
from tfload.engine.cache.store import RowStore
from tfload.engine.dataset import epochs, recipes
from tfload.engine.map.parser import Parser
from tfload.engine.options import Options
from tfload.engine.pipeline import Pipeline
from tfload.engine.plan import buffers, describe
from tfload.engine.plan.loader import Plan, make_plan
from tfload.engine.plan.streams import StreamPlan, plan_stream
from tfload.engine.read import balance, chunks
from tfload.engine.source import IndexedSource, Source, StreamedSource
from tfload.errors import OptionError, warn
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import MIB, budget_bytes, format_bytes
from tfload.runtime.process import malloc_trim

_LABEL_ROWS = 4096


def build(source: Source, parse: Callable[..., Any] | None, options: Options) -> tf.data.Dataset:
    """Return the user's Dataset."""
    # Whether all machines find the same order, whatever their memory and CPUs.
    has_one_order = not options.shuffle or (isinstance(source, IndexedSource) and source.most_places is None)
    has_one_order &= not options.bucket
    if options.split:
        _check_listed_once(source.paths)
    if options.cache_folder:
        disk.make_folder(options.cache_folder)
    if options.balance:
        source = _indexed_for_balance(source, options)
    elif isinstance(source, StreamedSource) and options.shuffle:
        source = _mixable(source, parse is not None or source.is_uneven, options)
    builder = _Builder(source, parse, budget_bytes(options.memory_budget))
    if options.balance:
        labels = source.labels()
        source.classes = balance.classes_of(_read_labels(builder, source, options) if labels is None else labels)
    return recipes.make_dataset(builder, options, has_one_order)


def _check_listed_once(paths: Sequence[str]) -> None:
    for path, count in collections.Counter(paths).most_common(1):
        if count > 1:
            raise OptionError(
                f"{path} is listed {count} times, so split= would put the same data on both sides. List it once. To "
                "see rare classes more often, pass balance=True."
            )


def _indexed_for_balance(source: Source, options: Options) -> IndexedSource:
    indexed: Source | None = source
    if isinstance(source, StreamedSource):
        may_index = options.cache or source.has_random_access
        indexed = source.indexed(options.cache_folder) if may_index else None
    if not isinstance(indexed, IndexedSource) or (indexed.most_places is not None and indexed.is_remote):
        raise OptionError(
            f"{source.paths[0]}: balance=True reads rows at random, which these files do not allow. Copy them to a "
            "local disk, and leave the cache on."
        )
    if not isinstance(indexed.portable, IndexedSource):
        indexed.portable = None
    return indexed


def _read_labels(builder: "_Builder", source: Source, options: Options) -> Any:
    """The second part of every example, from one pass."""
    if (options.skips_errors and builder.parses) or not tf.executing_eagerly():
        raise OptionError(
            'balance=True has to read all labels at the call, which on_error="skip" and graph mode prevent.'
        )
    plain = Options(batch_size=options.batch_size or 1, pad=True, cache=False, epochs=epochs.Epochs(None))
    batches = builder(plain).alone()
    spec = batches.element_spec
    if not isinstance(spec, tuple) or len(spec) < 2 or not _is_fixed(spec[1]):
        raise OptionError(
            "balance=True needs examples of the form (features, label), with one label. Give the loader one. "
            "For a DataFrame of labels, give its .to_numpy()."
        )
    labels, done = [], 0
    only_labels = batches.map(dataset_ops.plain(lambda *batch: dataset_ops.copied(batch[1])))
    for (block,) in dataset_ops.rebatch(only_labels, _LABEL_ROWS):
        labels.append(block.numpy())
        progress.report("Reading the labels", done := done + len(labels[-1]), source.starts[-1])
    return np.concatenate(labels)


def _is_fixed(spec: Any) -> bool:
    return isinstance(spec, tf.TensorSpec) and bool(spec.shape[1:].is_fully_defined())


def _mixable(source: StreamedSource, is_numbered: bool, options: Options) -> Source:
    """The source, or if the window cannot mix it, an indexed form of it."""
    budget = Budget(budget_bytes(options.memory_budget))
    plan = plan_stream(source, is_numbered, options, budget)
    if plan.mixes_well or budget.left < 0:
        return source
    if (options.cache or source.has_random_access) and (indexed := source.indexed(options.cache_folder)):
        return indexed
    _warn_of_poor_mixing(source, plan, options)
    return source


def _warn_of_poor_mixing(source: Source, plan: StreamPlan, options: Options) -> None:
    assert plan.window is not None
    total, remedy = source.estimated_rows, "Split the data into more files"
    if not (options.cache or options.is_portable):
        remedy = "Leave the cache on"
    enough = 6 * total * (source.row_bytes + 8 * plan.is_numbered) + 8 * MIB
    warn(
        f"{source.paths[0]}: shuffle=True can mix only {plan.window.rows:,} of about {total:,} records at a time, "
        "because these files are read from front to back. If the data is sorted, batches will be too. "
        f"{remedy}, or raise memory_budget to about {format_bytes(enough)}."
    )


class _Builder:
    """Builds a loader's pipelines: for whole epochs, for the rest of one, and for a worker's share."""

    def __init__(self, source: Source, parse: Callable[..., Any] | None, budget_total: int) -> None:
        self._source, self._parse, self._budget_total = source, parse, budget_total
        self._portable = source.portable if isinstance(source, IndexedSource) else None
        self._stores: dict[object, RowStore] = {}
        # TensorFlow keeps the Python functions in a graph for ever, and with them the source and the caches.
        weakref.finalize(self, _release, source, self._stores)
        if not tf.executing_eagerly():
            py_dataset.keep_with_graph(self)

    @property
    def parses(self) -> bool:
        return self._parse is not None or self._source.load is not None

    def __call__(self, options: Options) -> Pipeline:
        if options.is_portable:
            # Its buffers stand in for those of a pipeline that has been found to fit.
            return self._build(self._portable or self._source, options, Budget(self._budget_total))
        with Budget(self._budget_total) as budget:
            return self._build(self._source, options, budget)

    def _build(self, source: Source, options: Options, budget: Budget) -> Pipeline:
        parser, result_bytes = self._parser(options), source.row_bytes
        if parser is not None:
            result_bytes = parser.measure(_sample_rows(source), source.row_bytes, options)
        if options.bucket and source.padded_bytes is None and (parser is None or parser.is_static):
            raise OptionError(buckets.NO_LENGTH)
        plan = make_plan(source, parser, result_bytes, options, budget)
        if options.unrepeatable and plan.read.stream and not plan.read.stream.mixes_well:
            _warn_of_poor_mixing(source, plan.read.stream, options)
        batches = source.watch(self._batches(plan, options, budget))
        before = budget.left
        in_flight = min(budget.total - before, source.estimated_rows * (source.row_bytes + result_bytes))
        batches = pipeline.transformed(batches, options, budget, result_bytes * options.step_size)
        malloc_trim.between_epochs(budget, in_flight + before - budget.left, spare=budget.left // 4)
        # Threads that wait for a network use no CPU.
        settings = pipeline.chain_settings(is_shard=options.shard is not None, own_threads=not source.is_remote)
        # Our stateful ops hold nothing that a checkpoint of the iterator needs.
        settings.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
        steps, explanation = self._steps(plan, options), describe.explanation(plan, options, budget)
        result = pipeline.finish(
            dataset_ops.keeping(batches, self), steps, options.repeat is None, settings, explanation
        )
        if options.is_portable or not (self._portable or (plan.parse and plan.parse.cache)):
            return result
        return dataclasses.replace(
            result, portable=lambda: self(dataclasses.replace(options, is_portable=True)).batches
        )

    def _parser(self, options: Options) -> Parser | None:
        source, parse = self._source, self._parse
        # Without skipping, `parse` does not change the count.
        if (parse is None and source.load is None) or (
            options.only_counts and not (options.skips_errors or options.bucket)
        ):
            return None
        decoded = dataset_ops.trace(source.decode, *dataset_ops.block_specs(source.columns))[1]
        row_spec = tf.nest.map_structure(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), decoded)

        def parse_row(*flat: tf.Tensor) -> Any:
            row = tf.nest.pack_sequence_as(row_spec, flat)
            if source.load is not None:
                row = dataset_ops.plain(source.load)(*row)
            if parse is None:
                return row
            if isinstance(row, tuple):
                return parse(*row)
            return parse(row)

        try:
            return Parser(parse_row, tf.nest.flatten(row_spec), options)
        except OptionError:
            # Fixed-length records may be parsed into anything that Dataset.map takes, such as None.
            if options.skips_errors or tf.string in (column.dtype for column in source.columns):
                raise
            return None

    def _batches(self, plan: Plan, options: Options, budget: Budget) -> tf.data.Dataset:
        if options.start_step and (options.bucket or plan.skipped):
            # Which rows the first batches have is not known before they are read.
            return self._batches(plan, dataclasses.replace(options, start_step=0), budget).skip(options.start_step)
        if plan.parse is not None:
            return parse_stage.batches(plan, options, self._store(plan, options))
        blocks = chunks.read(plan, options, lambda _, decoded: decoded)
        if plan.read.source.padded_bytes is not None:
            return buckets.padded_batches(blocks.map(dataset_ops.plain(plan.read.source.window)), options)
        if plan.skipped:
            blocks = error_handling.reporting_skips(blocks, plan.skipped)
        if self._parse is None or options.only_counts:
            return pipeline.batch_blocks(blocks, options)
        row_bytes = self._source.row_bytes
        examples = pipeline.map_elements(
            dataset_ops.unbatch(blocks), self._parse, epochs.PARSE, options, budget, row_bytes
        )
        budget.reserve_batches(buffers.BATCHES_HELD, row_bytes * options.step_size)
        return pipeline.batch_examples(examples, options)

    def _store(self, plan: Plan, options: Options) -> RowStore | None:
        """One for all pipelines that compute the same for the same rows."""
        assert plan.parse is not None
        if plan.parse.prefix is None:
            if options.cache_folder and not (options.only_counts or options.is_portable):
                warn(f"cache={options.cache_folder!r} keeps nothing, because {plan.parse.cache_note}.")
            return None
        work = options.shard, options.split, prefix.digest(plan.parse.prefix.front)
        if work not in self._stores:
            self._stores[work] = parse_stage.open_store(plan, options)
        return self._stores[work]

    def _steps(self, plan: Plan, options: Options) -> int | None:
        if plan.selection is None:
            return None
        count, skipped = len(plan.selection), options.start_step * (options.repeat != 1)
        is_share = options.worker_slice is not None or options.is_portable
        if dataclasses.replace(options, start_step=skipped).steps(count) == 0 and not is_share:
            warn(
                f"{self._source.paths[0]}: the dataset is empty, because batch_size with drop_remainder, shard, split "
                f"or start_step leaves none of the {self._source.starts[-1]:,} records. Lower it."
            )
        if plan.skipped and count:
            return None
        return options.steps(count)


def _sample_rows(source: Source) -> Iterator[tuple[tf.Tensor, ...]]:
    for block in source.samples():
        yield from zip(*tf.nest.flatten(source.decode(*map(tf.constant, block))), strict=True)


def _release(source: Source, stores: dict[object, RowStore]) -> None:
    for store in stores.values():
        store.close()
    source.release()
