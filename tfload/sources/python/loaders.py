"""`from_generator` and `from_sequence`."""

import dataclasses
import functools
import itertools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import tensorflow as tf

from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes, wrapper
from tfload.engine.dataset.epochs import TRANSFORM, Epochs
from tfload.engine.options import Options, SharedButShuffle
from tfload.engine.pipeline import Build, Pipeline, chain_settings, user_map
from tfload.errors import DataError, OptionError, warn
from tfload.runtime import dataset_ops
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
from tfload.sources.python.sources import Access, PythonSource, classify, is_indexed

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Being filled, handed to TensorFlow, and the last one, which TensorFlow frees late.
_BATCHES_HELD = 3
_MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES = 4096, MIB // 8
_MOST_SAMPLE_BYTES = 64 * MIB


def from_generator(
    source: Any,
    *,
    shards: int | Iterable[Any] | None = None,
    workers: int | Literal["auto"] = 0,
    restart: bool = False,
    signature: Any = None,
    shuffle: bool | Literal["auto"] = False,
    **shared: "Unpack[SharedButShuffle]",
) -> tf.data.Dataset:
    """A Python generator as a plain Dataset, in bounded memory, and in parallel where that is safe.

    >>> def examples(path):
    ...     for line in open(path):
    ...         yield parse(line)
    >>> data = from_generator(examples, shards=paths, workers=8, batch_size=64, shuffle=True, memory_budget="2GB")
    >>> model.fit(data, epochs=3)

    Args:
        source: A generator function, a generator, an iterator or an iterable. Anything with `__len__` and
            `__getitem__` is read as by `from_sequence`, and a tf.data.Dataset as it is.
        shards: A list, or a number for range(number). `source` is called with one of them at a time.
        workers: How many processes run the source, or "auto" to decide by measuring. With 0 it runs in this one.
            Without `shards` or `restart`, a generator gets one process at most.
        restart: Declares that `source` makes an endless random generator, which may be started any number of
            times with new seeds.
        signature: A tf.TensorSpec for each field of what the source yields. By default it is inferred from the
            first elements; "open" infers it too, but fixes only the last dimension of each field, and none of a
            row of integers.
        shuffle: True mixes the shards, and the elements in a buffer. "auto" shuffles only a source with an index.
        **shared: batch_size=None (the source yields batches), drop_remainder=False, repeat=1, seed=None,
            transform=None, shard=None, start_step=0, pad=False, on_error="raise" and memory_budget=None.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    if restart not in (True, False):
        raise OptionError(f"restart={restart!r} is not valid. Give True or False.")
    if isinstance(source, tf.data.Dataset) and shards is None and not restart:
        if signature not in (None, "open"):
            raise OptionError("signature= is for Python sources. A Dataset has its own.")
        return native.with_options(source, _options(shared, shuffle, False))
    known = classify(source, shards, restart)
    options = _options(shared, shuffle, known.kind is Access.INDEXED and known.length() is not None)
    build = _Builder(known, _workers(workers), signature)
    # Ready batches cannot be divided before they are made, and a generator only by running all of it.
    is_divisible = options.batch_size is not None and known.kind in (Access.INDEXED, Access.SHARDED, Access.RESTARTABLE)
    is_divisible &= known.kind is not Access.SHARDED or len(known.shards) >= recipes.workers()
    if is_divisible:
        dataset = recipes.made(build, options, has_parts=False, can_count=False)
    else:
        dataset, _ = wrapper.loaded(build, recipes.agreed(options), can_count=False)
    steps.remember(dataset, options.batch_size, build.seen, known.length() if known.kind is Access.INDEXED else None)
    return dataset


def from_sequence(
    source: Any,
    *,
    workers: int | Literal["auto"] = "auto",
    signature: Any = None,
    shuffle: bool | Literal["auto"] = False,
    **shared: "Unpack[SharedButShuffle]",
) -> tf.data.Dataset:
    """Anything with `__len__` and `__getitem__` as a plain Dataset, with the same batches for any number of workers.

    >>> flow = ImageDataGenerator(rotation_range=20).flow_from_directory("train")
    >>> model.fit(from_sequence(flow, shuffle=True), epochs=3)

    Args:
        source: A Keras Sequence or PyDataset, an ImageDataGenerator flow, a list, or the like. Its `on_epoch_begin`
            and `on_epoch_end` are called around each pass.
        workers: How many processes run the source, or "auto" to decide by measuring. With 0 it runs in this one.
        signature: As for `from_generator`.
        shuffle: True visits the indices in a new order in each pass.
        **shared: As for `from_generator`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    if not is_indexed(source):
        raise OptionError(
            f"The source is a {type(source).__name__}, which lacks `__len__` or `__getitem__`. "
            "Use tfload.from_generator."
        )
    return from_generator(source, workers=workers, signature=signature, shuffle=shuffle, **shared)


def _options(shared: Mapping[str, Any], shuffle: Any, has_index: bool) -> Options:
    shuffle = has_index if shuffle == "auto" else shuffle
    return Options.from_keywords({"batch_size": None, "shuffle": shuffle, **shared})


def _workers(workers: Any) -> int | None:
    if workers == "auto":
        return None
    if not isinstance(workers, numbers.Integral):
        raise OptionError(f'workers={workers!r} is not valid. Give a whole number, or "auto".')
    # Keras ran a source in the main process for any number below one.
    return max(0, int(workers))


class _Builder:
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
        skip=options.on_error == "skip",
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
        budget.reserve(_BATCHES_HELD * step_bytes, f"{_BATCHES_HELD} batches of {format_bytes(step_bytes)} in flight")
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
            if options.transform is not None:
                threads_in = room if is_parallel else None
                batches = user_map(batches, options.transform, TRANSFORM, options, threads_in, step_bytes, workers or 0)
            left = None if feed.steps is None else max(0, feed.steps - options.start_step)
            return Pipeline.of(dataset_ops.keeping(batches, budget), left, feed.endless, _settings(kind, options))

        before = budget.left
        whole = build(options, budget)
        runner.fit_into(budget)
    if feed.steps == 0:
        warn(
            f"{source.name}: the dataset is empty, because batch_size with drop_remainder, or shard, "
            f"leaves none of its {source.length():,} elements."
        )
    return whole, lambda resumed: build(resumed, Budget(before)), seen


def _settings(kind: Access, options: Options) -> tf.data.Options:
    settings = chain_settings(is_shard=options.shard is not None)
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
            found = tree({place: samples[place] for place in places})
        except DataError:
            return False
        # Examples of different shapes cannot share a batch.
        is_stacked = options.step_size > 1 and not options.pad and not open_inner
        return not is_stacked or all(field.fixed for field in fields(found))

    if options.on_error == "skip" and not agree(*samples):
        # The largest group of like elements is taken to be the sound ones.
        groups = ([other for other in samples if agree(place, other)] for place in samples)
        samples = {place: samples[place] for place in max(groups, key=len)} or samples
    return tree(samples)
