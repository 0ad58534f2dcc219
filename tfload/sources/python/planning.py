"""Looks at a source, and settles its signature, how it is read, and where the budget goes."""

import contextlib
import dataclasses
import itertools
import math
from typing import Any

from tfload.engine import buckets
from tfload.engine.budget import Budget
from tfload.engine.options import Options
from tfload.errors import DataError, OptionError, warn
from tfload.runtime.memory import MIB
from tfload.runtime.process import fork, malloc_trim
from tfload.sources.images.flows.lowering import FlowLowering
from tfload.sources.python import bridge, sampling
from tfload.sources.python.elements import shuffling
from tfload.sources.python.elements.blocks import WHOLE
from tfload.sources.python.elements.inference import Samples, infer
from tfload.sources.python.elements.signature import Tree, fields
from tfload.sources.python.hooks import Hooks
from tfload.sources.python.passes import Setup, order_of, own_generators
from tfload.sources.python.read import backlog
from tfload.sources.python.read.placement import Workers
from tfload.sources.python.read.read_ahead import ReadTiming
from tfload.sources.python.read.reading import Job
from tfload.sources.python.read.runner import Runner
from tfload.sources.python.sampling import Extent, Sample
from tfload.sources.python.sources import Access, PythonOptions, PythonSource
from tfload.sources.python.state import seeding, snapshot
from tfload.sources.python.state.snapshot import Snapshot
from tfload.sources.python.workers import sizes, trial

# Being filled, handed to TensorFlow, and the last one, which TensorFlow frees late.
_BATCHES_HELD = 3
# As in old Keras.
_STEPS_AHEAD = 10
_MOST_BLOCK_ROWS, _MOST_BLOCK_BYTES = 4096, MIB // 8
_MOST_GROUP_ROWS = 64
_MOST_SEARCHED_GENERATORS = 2000
# How many elements to look at, if they are examples, ready batches of a generator, or those of a sequence.
_EXAMPLES, _BATCHES, _INDEXED_BATCHES = 32, 8, 4
_MOST_SAMPLE_BYTES = 64 * MIB


@dataclasses.dataclass(frozen=True)
class PythonPlan:
    setup: Setup
    sample: Sample
    # The signature. That of the job, by which elements are read, has more sizes open.
    tree: Tree
    step_bytes: int
    wanted_steps: int
    # How many the user has asked for, or None for "auto".
    workers: int | None

    def fit_into(self, budget: Budget) -> None:
        """The read-ahead and the workers take what is left."""
        timing = self.setup.timing
        spare = budget.left - bool(self.workers) * sizes.least_bytes(self.step_bytes)
        timing.most_steps = max(0, min(self.wanted_steps, spare // 4 // self.step_bytes))
        # Later batches may be larger than the first.
        timing.most_bytes = max(0, min(spare // 4, 4 * timing.most_steps * self.step_bytes + MIB))
        if timing.most_steps:
            budget.reserve(timing.most_bytes, f"reading up to {timing.most_steps} batches ahead")
        malloc_trim.between_epochs(budget, budget.total - budget.left, spare=budget.total // 4)
        self.setup.runner.fit_into(budget, self.sample, self.step_bytes)
        self.sample.elements.clear()


def plan(source: PythonSource, arguments: PythonOptions, options: Options, budget: Budget) -> PythonPlan:
    if options.shuffle and source.kind is Access.INDEXED and source.length() is None:
        raise OptionError(f"{source.name} is endless, so its indices cannot be shuffled. Pass shuffle=False.")
    workers = Workers(arguments.worker_count, arguments.thread_safe, options.seed is not None)
    signature, is_iterator = arguments.signature, source.kind is Access.ONE_SHOT
    state = Snapshot() if source.is_container else snapshot.take(source.state)
    seeds_own = not is_iterator and (workers.count != 0 or workers.has_seed or source.kind is Access.RESTARTABLE)
    flows = FlowLowering(options.cache, budget.total)
    job = Job(
        source,
        seeding.Keys.from_seed(options.seed),
        flows,
        is_seeded_here=workers.has_seed or not is_iterator,
        generators=own_generators(state) if seeds_own else (),
        group=min(options.step_size, _MOST_GROUP_ROWS) if source.kind is Access.INDEXED else 1,
        rows=options.step_size,
        pad=options.pad,
        skip=options.skips_errors,
        share=options.shard if options.shard and source.kind in (Access.REPEATABLE, Access.ONE_SHOT) else (0, 1),
    )
    declared = None
    if signature is not WHOLE and signature not in (None, "open"):
        declared = bridge.as_tree(signature)
    timing, hooks = ReadTiming(options.step_size), Hooks(job, workers.has_seed)
    runner, sample = Runner(job, workers, timing), Sample()
    if declared is None or workers.count != 0 or source.kind is Access.RESTARTABLE:
        job, sample = _look(job, options, budget, state, runner, hooks, seeds_own and workers.has_seed)
    timing.add_reading(*sample.timing)
    # Reading may have made random generators, or opened a connection.
    later = sample.state or state
    if sample.cursor and state.checksum is not None:
        later = snapshot.take((source.state, sample.cursor.fresh()))
    if seeds_own and source.kind is Access.INDEXED:
        job = dataclasses.replace(job, generators=seeding.distinct([*job.generators, *own_generators(later)]))
    flows.look_at([*state.flows, *later.flows])
    if is_iterator and (workers.count or 0) > 1:
        job, sample = _in_parallel(job, sample, workers, later)
        runner = Runner(job, dataclasses.replace(workers, is_thread_safe=False), timing)
    job = _with_seeding_settled(job, sample, workers, later)
    if job.is_seeded_here or sample.draws:
        timing.shared_generators = [*seeding.global_generators(), *job.generators]

    tree, open_tree = (declared, declared) if declared else _trees(source, sample, signature, options)
    if options.batch_size is not None and bridge.has_composites(tree):
        raise OptionError(f"{source.name} gives sparse or ragged values. Have it yield whole batches instead.")
    static = sum(math.prod(size or 1 for size in field.shape) * field.dtype.itemsize for field in fields(tree))
    element_bytes = max(sample.element_bytes, static, 1)
    step_bytes = element_bytes * options.step_size
    budget.reserve_batches(_BATCHES_HELD, step_bytes)
    if flows.held_bytes:
        budget.reserve(flows.held_bytes, "a flow's images, and its cache's index")
    window_rows = _plan_buckets(open_tree, element_bytes, options, budget)
    shuffle_bytes = 0
    if options.shuffle and source.kind is not Access.INDEXED:
        # The same for any number of workers, since the order depends on it.
        shuffle_bytes = max(budget.total // 3, 4 * element_bytes + 1024)
        budget.reserve(shuffle_bytes, "the shuffle buffer", "pass shuffle=False")
        shuffling.announce(source.name, list(fields(open_tree)), shuffle_bytes, element_bytes)

    # What a generator has taken from an iterator that outlives it would be lost with a pass that is left early.
    borrows = state.has_iterators and source.kind in (Access.REPEATABLE, Access.SHARDED)
    most_rows = min(_MOST_BLOCK_ROWS if options.batch_size else _STEPS_AHEAD, _MOST_BLOCK_BYTES // element_bytes)
    # A generator's next batch may wait for the consumer to use this one.
    if borrows or (options.batch_size is None and source.kind is not Access.INDEXED):
        most_rows = 1
    job = dataclasses.replace(job, tree=open_tree, most_rows=most_rows, counts=sample.counts)
    # A connection of sqlite3 serves only the thread that made it. And only NumPy has a lock with which to keep the
    # program's draws from coming between a seed and its use.
    is_on_demand = borrows or later.holds("sqlite3") or _may_seed_others(later, sample)
    setup = Setup(
        job, options, runner, timing, hooks, shuffle_bytes, window_rows, arguments.keep_position or is_iterator
    )
    return PythonPlan(setup, sample, tree, step_bytes, 0 if is_on_demand else _STEPS_AHEAD, workers.count)


def _plan_buckets(tree: Tree, element_bytes: int, options: Options, budget: Budget) -> int | None:
    if not options.bucket:
        return None
    if all(field.fixed for field in fields(tree)):
        raise OptionError(buckets.NO_LENGTH)
    return buckets.plan_window(element_bytes, options, budget)


def _with_seeding_settled(job: Job, sample: Sample, workers: Workers, state: Snapshot) -> Job:
    job = dataclasses.replace(job, reseeds=state.seeds or state.seeds_numpy)
    if job.source.kind is Access.RESTARTABLE or sample.draws or workers.has_seed or job.generators:
        return job
    if sample.cursor is not None:
        sample.cursor.rng_scope = contextlib.nullcontext()
    return dataclasses.replace(job, is_seeded_here=False)


def _may_seed_others(state: Snapshot, sample: Sample) -> bool:
    """Python's or PyTorch's global generator."""
    draws_from_python = any(generator is seeding.PYTHONS for generator in sample.drawn)
    return sample.draws and (state.seeds_others or (state.seeds and draws_from_python and not state.seeds_numpy))


def _trees(source: PythonSource, sample: Sample, signature: Any, options: Options) -> tuple[Tree, Tree]:
    """The signature, and one with the sizes open that may vary later."""
    if signature is WHOLE:
        return WHOLE, WHOLE
    tree = _inferred(source, sample.elements, options, signature == "open")
    # Examples of other shapes cannot share a batch, and the shuffle buffer is best with fixed ones.
    if options.batch_size is None or (options.batch_size == 1 and not options.shuffle):
        return tree, bridge.opened(tree, None)
    if options.pad:
        return tree, bridge.opened(tree, 1)
    return tree, tree


def _look(
    job: Job, options: Options, budget: Budget, state: Snapshot, runner: Runner, hooks: Hooks, finds_generators: bool
) -> tuple[Job, Sample]:
    """With `finds_generators`, the job gets all random generators that the first elements draw from."""
    source, count = job.source, _EXAMPLES
    if options.batch_size is None:
        count = _INDEXED_BATCHES if source.kind is Access.INDEXED else _BATCHES
    extent = Extent(count, min(budget.total // 8, _MOST_SAMPLE_BYTES))
    if source.is_container:
        return job, sampling.of_container(job, extent)
    if source.kind is Access.RESTARTABLE:
        return job, sampling.of_restartable(job.of_epoch(0), extent)
    if source.kind is not Access.INDEXED:
        # A reader whose shard= leaves it nothing still needs a signature.
        numbers = [int(number) for number in itertools.chain(order_of(job, options, 0), range(len(source.shards)))]
        sample = None
        if source.kind is not Access.ONE_SHOT:
            sample = runner.look_in_a_fork(job.of_epoch(0), numbers, extent, state)
        return job, sample or sampling.of_generator(job.of_epoch(0), numbers, extent)

    hooks.begin(0)
    order = order_of(job, options, 0)

    def look(generators: list[Any]) -> Sample:
        seeded = dataclasses.replace(job, generators=[*job.generators, *generators]).of_epoch(0)
        return sampling.of_sequence(seeded, order if len(order) else range(source.length() or 0), extent, state)

    candidates = seeding.distinct(seeding.all_generators(), job.generators) if finds_generators else []
    if len(candidates) > _MOST_SEARCHED_GENERATORS:
        candidates = []
    sample = look(candidates)
    used = [generator for generator in candidates if any(generator is drawn for drawn in sample.drawn)]
    if used and len(candidates) > 1 and not sample.changes:
        # Their seeds must not depend on which other generators the program has.
        sample.counts.place(0)
        sample = look(used)
    sample.ends = hooks.ends
    if not len(order):
        sample.held.clear()
    return dataclasses.replace(job, generators=[*job.generators, *used]), sample


def _in_parallel(job: Job, sample: Sample, workers: Workers, state: Snapshot) -> tuple[Job, Sample]:
    """An iterator in the two ways in which old Keras's workers read it rightly."""
    source = job.source
    if fork.is_possible() and not state.unforkable and source.length() is None and job.share == (0, 1):
        copied = dataclasses.replace(job, generators=own_generators(state), is_seeded_here=True)
        if trial.is_memoryless(copied):
            # Behind another iterator, or each copy would start with the elements in its backlog.
            restartable = PythonSource(lambda: itertools.chain(source.open(0)), Access.RESTARTABLE, source.name)
            return dataclasses.replace(copied, source=restartable), dataclasses.replace(sample, cursor=None)
    if backlog.own_locks(source.value) and not (workers.has_seed and sample.draws):
        return dataclasses.replace(job, calls=workers.count or 1), sample
    if job.flows.beats(workers.count or 0):
        return job, sample
    warn(
        f"{source.name} is read by one thread and not by {workers.count} workers, since copies of an iterator that "
        "keeps a position would repeat one another. To use more, pass the function that makes it, with shards=, "
        "or with restart=True if it is endless and random."
    )
    return job, sample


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
