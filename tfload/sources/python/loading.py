"""From a Python source and options to a Dataset."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfload.engine import pipeline
from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes, wrapper
from tfload.engine.dataset.epochs import Epochs
from tfload.engine.explain import Explanation
from tfload.engine.options import Options
from tfload.engine.pipeline import Build, Pipeline
from tfload.engine.read.selection import select
from tfload.errors import DataError, OptionError, warn
from tfload.runtime.memory import MIB, budget_bytes, format_bytes
from tfload.sources.python import bridge, native, steps
from tfload.sources.python.elements import shuffling
from tfload.sources.python.elements.inference import Samples, infer
from tfload.sources.python.elements.signature import Tree, fields
from tfload.sources.python.feed import BatchFeed, job_for, order_of
from tfload.sources.python.reading import Job, Task
from tfload.sources.python.runner import Runner
from tfload.sources.python.sampling import Sample, sample
from tfload.sources.python.seeding import Keys
from tfload.sources.python.sources import Access, PythonSource, classify

# Being filled, handed to TensorFlow, and the last one, which TensorFlow frees late.
_BATCHES_HELD = 3
_MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES = 4096, MIB // 8
_MOST_SAMPLE_BYTES = 64 * MIB


def load(
    value: Any, shards: Any, workers: Any, restart: bool, signature: Any, keywords: Mapping[str, Any]
) -> tf.data.Dataset:
    if isinstance(value, tf.data.Dataset) and shards is None and not restart:
        if signature not in (None, "open"):
            raise OptionError("signature= is for Python sources. A Dataset has its own.")
        return native.with_options(value, _options(keywords, None))
    source = classify(value, shards, restart)
    length = source.length() if source.kind is Access.INDEXED else None
    options = _options(keywords, value if length is not None else None)
    build = _FeedBuilder(source, _workers(workers), signature)
    # Ready batches cannot be divided before they are made, and a generator only by running all of it.
    is_divisible = options.batch_size is not None and source.kind in (
        Access.INDEXED,
        Access.SHARDED,
        Access.RESTARTABLE,
    )
    is_divisible &= source.kind is not Access.SHARDED or len(source.shards) >= recipes.workers()
    if is_divisible:
        dataset = recipes.make_dataset(build, options, has_one_order=False, can_count=False)
    else:
        dataset, _ = wrapper.make_dataset(build, recipes.with_common_seed(options), can_count=False)
    if length is not None and options.split:
        length = len(select([0, length], dataclasses.replace(options, shard=None)))
    steps.remember(dataset, options.batch_size, build.seen, length)
    return dataset


def _options(keywords: Mapping[str, Any], sequence: Any) -> Options:
    """`sequence` is the source, if that has an index and a length."""
    shuffle = sequence is not None if keywords["shuffle"] == "auto" else keywords["shuffle"]
    options = Options.from_keywords({"batch_size": None, **keywords, "shuffle": shuffle})
    if options.cache_folder:
        raise OptionError("cache= is for the file loaders. Nothing that Python computes is cached.")
    if options.split and (sequence is None or _may_reorder_itself(sequence)):
        raise OptionError(
            "split= needs a source whose index always gives the same example, or the splits would overlap. That "
            "rules out generators, Datasets, and a Sequence with `on_epoch_end`. Split the data that it is made from."
        )
    return options


def _may_reorder_itself(sequence: Any) -> bool:
    hooks = [getattr(sequence, name, None) for name in ("on_epoch_begin", "on_epoch_end")]
    owners = {getattr(hook, "__qualname__", "").rpartition(".")[0] for hook in hooks if hook is not None}
    return not owners <= {"PyDataset", "Sequence"}


def _workers(workers: Any) -> int | None:
    if workers == "auto":
        return None
    if not isinstance(workers, numbers.Integral):
        raise OptionError(f'workers={workers!r} is not valid. Give a whole number, or "auto".')
    # Keras ran a source in the main process for any number below one.
    return max(0, int(workers))


class _FeedBuilder:
    """The epoch that is resumed and those after it are built from one Feed, which looks at the source once."""

    def __init__(self, source: PythonSource, workers: int | None, signature: Any) -> None:
        self._prepare = functools.partial(_prepared, source, workers, signature)
        self._builds: dict[Epochs, Build] = {}
        self.seen = Sample(flow_stride=1)

    def __call__(self, options: Options) -> Pipeline:
        if options.epochs in self._builds:
            return self._builds[options.epochs](options)
        whole, self._builds[options.epochs], self.seen = self._prepare(options)
        return whole


def _prepared(
    source: PythonSource, workers: int | None, signature: Any, options: Options
) -> tuple[Pipeline, Build, Sample]:
    """The pipeline for whole epochs, the way to one for the rest of an epoch, and what was seen of the source."""
    if options.shard is not None and options.seed is None:
        # A source that shuffles itself has to do so alike for all shards, or they would overlap.
        options = dataclasses.replace(options, seed=0)
    kind, keys = source.kind, Keys.from_seed(options.seed)
    if options.shuffle and kind is Access.INDEXED and source.length() is None:
        raise OptionError(f"{source.name} is endless, so its indices cannot be shuffled. Pass shuffle=False.")
    job = Job(
        source,
        keys=None if kind is Access.ONE_SHOT and options.seed is None else keys,
        reseed_owned=kind is not Access.ONE_SHOT
        and (workers != 0 or options.seed is not None or kind is Access.RESTARTABLE),
        pad=options.pad,
        skip=options.skips_errors,
        share=options.shard if options.shard and kind in (Access.REPEATABLE, Access.ONE_SHOT) else (0, 1),
    )
    budget = Budget(budget_bytes(options.memory_budget))
    tree = None if signature in (None, "open") else bridge.as_tree(signature)
    seen = Sample(flow_stride=1)
    if tree is None or workers != 0 or kind is Access.RESTARTABLE:
        # The first pass can go on from the look only if that was at its first shard.
        numbers = order_of(len(source.shards), options, keys, 0) if kind is Access.SHARDED else ()
        for first in map(Task, map(int, itertools.chain(numbers, range(len(source.shards) or 1)))):
            most = min(budget.total // 8, _MOST_SAMPLE_BYTES)
            if (seen := sample(job_for(job, 0), first, options.batch_size is None, most, workers != 0)).elements:
                break
    tree = tree or _inferred(source, seen.elements, options, signature == "open")
    static = sum(math.prod(size or 1 for size in field.shape) * field.dtype.itemsize for field in fields(tree))
    element_bytes = max(seen.element_bytes, static, 1)
    step_bytes = element_bytes * options.step_size
    reads_ahead = options.batch_size is not None and not seen.borrows
    most_rows = min(_MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES // element_bytes) if reads_ahead else 1
    job = dataclasses.replace(job, tree=tree, rows=options.step_size, most_rows=most_rows, draws=seen.draws)

    with budget:
        budget.reserve_batches(_BATCHES_HELD, step_bytes)
        buffer = 0
        if options.shuffle and kind is not Access.INDEXED:
            # The same for any number of workers, since the order depends on it.
            buffer = max(budget.total // 3, 4 * element_bytes + 1024)
            budget.reserve(buffer, "the shuffle buffer", "pass shuffle=False")
            shuffling.announce(source.name, list(fields(tree)), buffer, element_bytes)
        runner = Runner(job, workers, seen, step_bytes)
        feed = BatchFeed(job, options, keys, runner, buffer, seen.flow_stride)
        # A parallel map reads ahead, past the end of an epoch and while the user's own code draws random numbers.
        is_parallel = runner.in_workers and (kind is not Access.INDEXED or options.repeat == 1)

        def build(options: Options, room: Budget) -> Pipeline:
            skipped = options.first_epoch * (feed.steps or 0) + options.start_step
            batches = bridge.as_dataset(feed, tree, options, skipped)
            batches = pipeline.transformed(batches, options, room if is_parallel else None, step_bytes, workers or 0)
            left = None if feed.steps is None else max(0, feed.steps - options.start_step)
            explanation = _explanation(source, options, workers, buffer, budget)
            return pipeline.finish(batches, left, feed.endless, _settings(kind, options), explanation)

        before = budget.left
        whole = build(options, budget)
        runner.fit_into(budget)
    if feed.steps == 0:
        warn(
            f"{source.name}: the dataset is empty, because batch_size with drop_remainder, or shard, "
            f"leaves none of its {source.length():,} elements."
        )
    return whole, lambda resumed: build(resumed, Budget(before)), seen


def _explanation(
    source: PythonSource, options: Options, workers: int | None, buffer: int, budget: Budget
) -> Explanation:
    way = "indexed" if source.kind is Access.INDEXED else "streamed"
    places = {None: "in this process, or in workers if that is faster", 0: "in this process", 1: "in one worker"}
    shuffle = "full" if options.shuffle else "none"
    if buffer:
        shuffle = f"a buffer of {format_bytes(buffer)}"
    place = places.get(workers, f"in up to {workers} workers")
    return Explanation(
        f"{source.name}, {way}, read by Python {place}", shuffle, "none, because the source is Python", budget
    )


def _settings(kind: Access, options: Options) -> tf.data.Options:
    settings = pipeline.chain_settings(is_shard=options.shard is not None)
    if kind is Access.ONE_SHOT:
        # What TensorFlow read ahead unasked would be lost with each iterator.
        settings.experimental_optimization.inject_prefetch = False
        settings.experimental_optimization.map_parallelization = False
    return settings


def _inferred(source: PythonSource, samples: Samples, options: Options, open_inner: bool) -> Tree:
    if not samples:
        spent = ", or is spent" if source.kind is Access.ONE_SHOT else ""
        raise DataError(f"{source.name} has no elements{spent}, so there is nothing to infer a signature from.")

    def tree(chosen: Samples) -> Tree:
        return infer(chosen, options.batch_size is None, options.pad, open_inner)

    def agree(*places: str) -> bool:
        try:
            inferred = tree({place: samples[place] for place in places})
        except DataError:
            return False
        # Examples of different shapes cannot share a batch.
        is_stacked = options.step_size > 1 and not options.pad and not open_inner
        return not is_stacked or all(field.fixed for field in fields(inferred))

    if options.skips_errors and not agree(*samples):
        # The largest group of like elements is taken to be the sound ones.
        groups = ([candidate for candidate in samples if agree(place, candidate)] for place in samples)
        samples = {place: samples[place] for place in max(groups, key=len)} or samples
    return tree(samples)
