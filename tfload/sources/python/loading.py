"""From a Python source and options to a Dataset."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Generator, Mapping
from typing import Any, cast

import tensorflow as tf

from tfload.engine import pipeline
from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes
from tfload.engine.dataset.epochs import Epochs
from tfload.engine.explain import Explanation
from tfload.engine.options import Options
from tfload.engine.pipeline import Build, Pipeline
from tfload.engine.read.selection import select
from tfload.errors import OptionError, warn
from tfload.runtime import dataset_ops
from tfload.runtime.memory import budget_bytes, format_bytes
from tfload.runtime.process import fork
from tfload.sources.python import hooks, native, planning, steps
from tfload.sources.python.bridge import Bridge
from tfload.sources.python.elements.blocks import WHOLE, Boxed
from tfload.sources.python.feed import BatchFeed
from tfload.sources.python.read.read_lock import ReadLock
from tfload.sources.python.sources import Access, PythonOptions, PythonSource, classify
from tfload.sources.python.state import keras_flows
from tfload.sources.python.workers import trial
from tfload.sources.python.workers.objections import Objection


def load(value: Any, arguments: PythonOptions, keywords: Mapping[str, Any]) -> tf.data.Dataset:
    if isinstance(value, tf.data.Dataset) and arguments.shards is None and not arguments.restart:
        if arguments.signature not in (None, "open"):
            raise OptionError("signature= is for Python sources. A Dataset has its own.")
        return native.with_options(value, _options(keywords, None))
    source = classify(value, arguments.shards, arguments.restart, arguments.by_index)
    length = source.length() if source.kind in (Access.INDEXED, Access.ONE_SHOT) else None
    is_sequence = source.kind is Access.INDEXED and length is not None
    options = _options(keywords, value if is_sequence else None)
    if source.kind is Access.ONE_SHOT and length is not None:
        # Old Keras did not shuffle the batches of a flow that it read by `next`.
        options = dataclasses.replace(options, shuffle=False)
    build = _FeedBuilder(source, arguments)
    # Ready batches cannot be divided before they are made, and a generator only by running all of it.
    is_divisible = options.batch_size is not None and source.kind not in (Access.REPEATABLE, Access.ONE_SHOT)
    is_divisible &= source.kind is not Access.SHARDED or len(source.shards) >= recipes.workers()
    dataset = recipes.make_dataset(build, options, has_one_order=False, can_count=False, is_divisible=is_divisible)
    if length is not None and options.split:
        length = len(select([0, length], dataclasses.replace(options, shard=None)))
    steps.remember(dataset, options.batch_size, build.seen, length, functools.partial(_last_rows, source))
    build.seen = []
    return dataset


def read_in_python(value: Any, workers: Any, thread_safe: bool, shuffle: bool) -> Generator[Any, None, None]:
    """A source's elements, and a sequence's for ever, for a loop in Python. It needs no graph and no signature."""
    source = classify(value, None, False, by_index=False)
    arguments = PythonOptions(workers, thread_safe, False, WHOLE)
    is_sequence = source.kind is Access.INDEXED
    repeat = 1 if source.length() is None else None
    options = Options(batch_size=None, repeat=repeat, shuffle=bool(shuffle) and is_sequence)
    # Not `with`: such a loop has no argument for a budget that is too small, and then just reads less far ahead.
    budget = Budget(budget_bytes(None))
    plan = planning.plan(source, arguments, options, budget)
    plan.fit_into(budget)
    feed = BatchFeed(plan.setup, plan.sample)
    with contextlib.closing(feed.iterate(0, 0, has_fixed_length=False)) as batches:
        for (boxed,) in batches:
            yield cast(Boxed, boxed).element


def _last_rows(source: PythonSource) -> int:
    """Of a sequence's last batch. In a fork if that works, so that reading it has no effect."""

    def count() -> int:
        return steps.rows_of(source.value[(source.length() or 1) - 1])

    if fork.is_possible() and not source.is_container:
        with contextlib.suppress(Objection):
            return trial.in_a_fork(ReadLock(), count)
    return count()


def _options(keywords: Mapping[str, Any], sequence: Any) -> Options:
    """`sequence` is the source, if that has an index and a length."""
    shuffle = sequence is not None if keywords["shuffle"] == "auto" else keywords["shuffle"]
    options = Options.from_keywords({"batch_size": None, **keywords, "shuffle": shuffle})
    if options.balance:
        raise OptionError(
            "balance=True needs all labels beforehand, and reading a Python source for them could change it. Use "
            "from_arrays, from_images or a file loader, or give Keras class_weight."
        )
    if options.cache_folder and not keras_flows.is_flow(sequence):
        raise OptionError("cache= is for the file loaders and for a flow. Nothing else that Python computes is cached.")
    if options.split and (sequence is None or hooks.has_hooks(sequence)):
        raise OptionError(
            "split= needs a source whose index always gives the same example, or the splits would overlap. That "
            "rules out generators, Datasets, and a Sequence with `on_epoch_end`. Split the data that it is made from."
        )
    return options


class _FeedBuilder:
    """The epoch that is resumed and those after it are built from one feed, which looks at the source once."""

    def __init__(self, source: PythonSource, arguments: PythonOptions) -> None:
        self._source, self._arguments = source, arguments
        self._builds: dict[Epochs, Build] = {}
        self._draws_order = source.kind is Access.INDEXED and keras_flows.will_draw_its_order(source.value)
        self.seen: list[Any] = []

    def __call__(self, options: Options) -> Pipeline:
        if options.epochs in self._builds:
            return self._builds[options.epochs](options)
        if options.shard is not None and options.seed is None:
            # A source that shuffles itself has to do so alike for all shards, or they would overlap.
            options = dataclasses.replace(options, seed=0)
        if self._draws_order:
            # A backup builds the loader again with a seed, which then has to decide the flow's first order too.
            self._source.value.index_array = None
        with Budget(budget_bytes(options.memory_budget)) as budget:
            plan = planning.plan(self._source, self._arguments, options, budget)
            self.seen, before = list(plan.sample.elements.values()), budget.left
            build = _pipeline_builder(plan, budget)
            whole = build(options, budget)
            if options.seed is not None:  # Only a backup compares them, and it always gives a seed.
                whole = dataclasses.replace(whole, first_checksums=plan.sample.label_checksums())
            plan.fit_into(budget)
        if whole.length == 0:
            warn(
                f"{self._source.name}: the dataset is empty, because batch_size with drop_remainder, or shard, "
                f"leaves none of its {self._source.length():,} elements."
            )
        self._builds[options.epochs] = lambda resumed: build(resumed, Budget(before))
        return whole


def _pipeline_builder(plan: planning.PythonPlan, budget: Budget) -> Callable[[Options, Budget], Pipeline]:
    feed, workers = BatchFeed(plan.setup, plan.sample), plan.workers
    job, whole_steps, step_bytes = plan.setup.job, feed.steps(feed.first_length), plan.step_bytes
    bridge = Bridge(feed, job.source.name, plan.tree, job.tree, plan.setup.options)
    explanation = _explanation(plan, budget)

    def build(options: Options, room: Budget) -> Pipeline:
        skipped = options.first_epoch * (whole_steps or 0) + options.start_step
        feed.has_fixed_length |= bool(skipped)
        left = None if whole_steps is None else max(0, whole_steps - options.start_step)
        # A parallel map reads ahead, past the end of an epoch and while the user's own code draws random numbers.
        is_parallel = bool(workers) and not feed.is_one_stream
        is_parallel &= job.source.kind is not Access.INDEXED or options.repeat == 1
        size, settings = room.left, _settings(feed, options)

        def batches(is_direct: bool, room: Budget) -> tf.data.Dataset:
            stream = bridge.dataset(options, skipped, is_direct)
            return pipeline.transformed(stream, options, room if is_parallel else None, step_bytes, workers or 0)

        def checked() -> tf.data.Dataset:
            return pipeline.finish(batches(False, Budget(size)), left, feed.is_endless, settings, explanation).batches

        direct = batches(True, room)
        bridge.spec = direct.element_spec
        result = pipeline.finish(direct, left, feed.is_endless, settings, explanation)
        if left != 0:
            result = dataclasses.replace(result, batches=dataset_ops.keeping(direct, budget))
        return dataclasses.replace(result, feed=bridge, checked=checked)

    return build


def _explanation(plan: planning.PythonPlan, budget: Budget) -> Explanation:
    source, flows, options = plan.setup.job.source, plan.setup.job.flows, plan.setup.options
    way = "indexed" if source.kind is Access.INDEXED else "streamed"
    places = {None: "in this process, or in workers if that is faster", 0: "in this process", 1: "in one worker"}
    shuffle = "full" if options.shuffle else "none"
    if plan.setup.shuffle_bytes:
        shuffle = f"a buffer of {format_bytes(plan.setup.shuffle_bytes)}"
    place = places.get(plan.workers, f"in up to {plan.workers} workers")
    if source.kind is Access.ONE_SHOT:
        place = places[0]
    cache = "that of a flow, as below" if flows.notes else "none, because the source is Python"
    return Explanation(f"{source.name}, {way}, read by Python {place}", shuffle, cache, budget, flows.notes)


def _settings(feed: BatchFeed, options: Options) -> tf.data.Options:
    settings = pipeline.chain_settings(is_shard=options.shard is not None)
    if feed.is_one_stream:
        # What TensorFlow read ahead unasked would be lost with each iterator.
        settings.experimental_optimization.inject_prefetch = False
        settings.experimental_optimization.map_parallelization = False
    return settings
