"""Reads a pass where `placement` wants it, and moves it whenever that changes."""

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Generator

from tfload.engine.budget import Budget
from tfload.errors import log, warn
from tfload.runtime.memory import format_bytes
from tfload.runtime.process import fork
from tfload.sources.python import sampling
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read.leak_monitor import LeakMonitor
from tfload.sources.python.read.placement import Growth, Placement, Workers, holding
from tfload.sources.python.read.read_ahead import ReadTiming, timed
from tfload.sources.python.read.reading import QUICK_SECONDS, Cursor, Job, Schedule, SourceReader
from tfload.sources.python.read.replay import resumed
from tfload.sources.python.sampling import Extent, Sample
from tfload.sources.python.sources import Access
from tfload.sources.python.state import seeding, snapshot
from tfload.sources.python.state.snapshot import Snapshot
from tfload.sources.python.workers import sizes, thread_pool, trial
from tfload.sources.python.workers.checks import Checks
from tfload.sources.python.workers.objections import Objection, Reason
from tfload.sources.python.workers.process_pool import DEPTH, ProcessPool

Blocks = Generator[Block, None, None]
_LEAST_TASK_SECONDS, _MOST_TASK_SECONDS = 0.03, 0.5
STALL_SECONDS = 120.0
# Workers are renewed at this age, so that they also get the changes which a snapshot does not show.
_MOST_AGE_SECONDS = 15.0


class Runner:
    def __init__(self, job: Job, workers: Workers, timing: ReadTiming) -> None:
        self._name, self._kind, self._workers, self._timing = job.source.name, job.source.kind, workers, timing
        self._flows = job.flows
        self._placement = Placement(self._kind, workers, timing)
        # The doubts that a trial has looked into.
        self._tried: set[Reason | None] = set()
        self._awaits_failure = self._trusts_failures = False
        self._said: set[str] = set()
        self._generators: list[object] = []
        self._next_search = 0.0

    def look_in_a_fork(self, job: Job, numbers: list[int], extent: Extent, state: Snapshot) -> Sample | None:
        """A generator's first elements. None if it is going to be read here."""
        placement = self._placement
        placement.no_forks = placement.no_forks or holding(state.unforkable)
        if not placement.wants_forks:
            return None
        self._tried.add(None)
        try:
            return sampling.in_a_trial(job, numbers, extent, self._checks(job, state))
        except Objection as objection:
            placement.rule_out_forks(objection.reason)
            return None

    def fit_into(self, budget: Budget, sample: Sample, step_bytes: int) -> None:
        """Takes what is left of the budget."""
        placement, least = self._placement, sizes.least_bytes(step_bytes)
        self._total, self._size = budget.total, budget.left
        self._step_bytes, self._sample_growth = step_bytes, sample.grown
        is_unwatched_generator = self._kind is not Access.INDEXED and not placement.wants_forks
        placement.may_change = sample.changes or sample.writes or is_unwatched_generator
        placement.draws, self._last_read = sample.draws, sample.last_read
        if self._kind is Access.ONE_SHOT or (self._size < least and not placement.is_asked):
            placement.count = 0
        if self._kind is Access.REPEATABLE and placement.count > 1:
            if placement.is_asked:
                warn(
                    f"{self._name} runs in 1 worker and not {placement.count}, since copies of a generator would "
                    "repeat one another. To use more, pass shards=, or restart=True if it is endless and random."
                )
            placement.count = 1
        self._monitor = LeakMonitor(budget.total, bool(placement.count), self._timing, len(sample.elements))
        if placement.is_asked and placement.count:
            budget.reserve(least, "one worker's batches and growth", "pass workers=0")
            if self._size >= least and (fit := self._sizes().workers) < placement.count:
                warn(
                    f"{self._name} runs in {fit} workers and not {placement.count}, since each needs "
                    f"{format_bytes(least)} of the budget. "
                    f"{budget.raised_to(budget.total * (placement.count + 1) // fit)} to use them all."
                )

    def blocks(self, job: Job, schedule: Schedule, cursor: Cursor | None = None) -> Blocks:
        """`cursor` is a generator of this pass that has been started here."""
        self._placement.begin_pass()
        self._awaits_failure = False
        reader = SourceReader(job)
        cursors = [cursor] if cursor else []
        while schedule.left:
            in_workers = None
            if not (cursors or self._placement.must_watch) and self._wants_workers(schedule):
                in_workers = self._in_workers(job, schedule)
            try:
                yield from in_workers or self._monitor.watched(self._here(reader, schedule, cursors), job.source)
            except Objection as objection:
                self._placement.heed(objection)
                self._awaits_failure = objection.reason is Reason.FAILS
                if objection.reason is Reason.IMPORTS:
                    self._next_search = 0.0

    def _wants_workers(self, schedule: Schedule) -> bool:
        self._placement.growth = Growth.of(self._monitor.blamed / self._total)
        if self._placement.growth is Growth.NONE and self._flows.beats(self._placement.count):
            return False
        return not schedule.is_at_returned_task and self._placement.wants_workers(schedule.left)

    def _here(self, reader: SourceReader, schedule: Schedule, cursors: list[Cursor]) -> Blocks:
        """At least one task, and then until workers are wanted."""
        job, placement, rows = reader.job, self._placement, reader.job.rows
        while schedule.left:
            is_watched = placement.must_watch and self._wants_workers(schedule)
            task, cursor = schedule.take(rows), None
            if cursors and cursors[0].number == task.numbers[0]:
                cursor = cursors.pop()
            before = snapshot.checksum(job.source.state) if is_watched else None
            blocks = resumed(reader, task) if task.delivered else reader.blocks(task, cursor)
            written = fork.bytes_written("thread-self") if is_watched else 0
            for block, seconds, cpu_seconds in timed(blocks):
                placement.seconds_here += seconds
                self._timing.add_reading(seconds, cpu_seconds, block.taken)
                if is_watched and block.is_last:
                    placement.may_change, placement.changes = False, snapshot.checksum(job.source.state) != before
                    placement.writes = fork.bytes_written("thread-self") > written
                if self._awaits_failure and (block.error or block.skipped):
                    self._awaits_failure, self._trusts_failures = False, True
                yield block
            if self._awaits_failure and not schedule.is_at_returned_task:
                self._awaits_failure = False
                placement.rule_out_forks(Reason.FAILS)
            if self._timing.element_seconds * rows < QUICK_SECONDS and 2 * rows <= job.most_rows:
                rows *= 2
            elif self._timing.element_seconds * rows > 4 * QUICK_SECONDS:
                rows = job.rows
            if not placement.must_watch and self._wants_workers(schedule):
                return

    def _in_workers(self, job: Job, schedule: Schedule) -> Blocks | None:
        """None if the source has to stay here for this pass."""
        placement = self._placement
        with job.lock():
            state = snapshot.take(job.source.state)
        rows = self._task_rows(job, state)
        doubt = placement.doubt(state, max(_LEAST_TASK_SECONDS, rows * self._timing.element_seconds))
        no_forks, no_threads = placement.no_forks or holding(state.unforkable), placement.thread_obstacle(state)
        forks_are_best = not doubt and (no_threads or placement.prefers_forks(schedule.left))
        if not no_forks and (placement.must_fork or forks_are_best):
            self._try(job, schedule, state, doubt)
            if not (no_forks := placement.no_forks):
                return self._in_forks(job, schedule, state, rows, doubt)
            no_threads = placement.thread_obstacle(state)
        if not no_threads:
            return self._monitor.watched(self._in_threads(job, schedule, state), job.source)
        placement.refused_at = placement.growth
        why = no_forks or holding(state.opaque) or (doubt.value if doubt else no_threads)
        message = f"{self._name} is read by one thread and not by workers, because {why}."
        if placement.is_asked and not self._workers.is_thread_safe:
            message += " If several threads may read it at once, pass thread_safe=True."
        self._say(message, warn if placement.is_asked else log.info)
        return None

    def _task_rows(self, job: Job, state: Snapshot) -> int:
        """Enough that sending a task, and checking the state after it, take little of the time."""
        seconds = min(_MOST_TASK_SECONDS, max(_LEAST_TASK_SECONDS, 20 * state.seconds))
        steps = round(seconds / max(self._timing.element_seconds * job.rows, 1e-5))
        return job.rows * max(1, min(steps, self._sizes().arena_bytes // (2 * DEPTH * self._step_bytes)))

    def _checks(self, job: Job, state: Snapshot) -> Checks:
        # Searching the whole program for each of many short passes would take much of their time.
        if time.monotonic() > self._next_search:
            self._generators, self._next_search = seeding.all_generators(), time.monotonic() + 3
        unseeded = seeding.distinct([*self._generators, *state.generators], job.generators)
        return Checks(unseeded, self._workers.has_seed, trusts_failures=self._trusts_failures)

    def _try(self, job: Job, schedule: Schedule, state: Snapshot, doubt: Reason | None) -> None:
        """A trial, which may rule out forks."""
        is_indexed = self._kind is Access.INDEXED
        if doubt in self._tried or (self._tried and not is_indexed):
            return
        self._tried.add(doubt)
        checks = functools.partial(self._checks, job, state)
        try:
            if not is_indexed:
                sampling.in_a_trial(job, [int(schedule.order[0])], Extent(8, self._step_bytes), checks())
            elif doubt or self._last_read is None or not self._last_read.repeats_in_a_fork(meanwhile=checks):
                trial.try_sequence(job, checks(), schedule.peek(1), bool(doubt))
        except Objection as objection:
            # If it dies, the workers will say where.
            if objection.reason is not Reason.DIES:
                self._placement.rule_out_forks(objection.reason)

    def _in_forks(self, job: Job, schedule: Schedule, state: Snapshot, rows: int, doubt: Reason | None) -> Blocks:
        placement, is_indexed = self._placement, self._kind is Access.INDEXED
        if doubt is Reason.CHANGES or (doubt and not placement.wants_forks):
            placement.is_unchecked = True
            self._warn_of_lost_changes()
        is_watched = doubt in (None, Reason.STALE, Reason.OPAQUE) and self._kind is not Access.RESTARTABLE
        is_frozen = is_watched and is_indexed
        checks = self._checks(job, state)
        checks = dataclasses.replace(checks, watches_state=is_watched, watches_writes=not placement.must_fork)
        pool = ProcessPool(job, checks, self._sizes(), rows, STALL_SECONDS + 20 * rows * self._timing.element_seconds)
        log.info(f"{self._name} is read by {pool.count} worker processes.")
        delay = 1.0 if doubt is Reason.STALE else 0.0
        has_changed, start = _watcher(job, state, delay, is_frozen), time.monotonic()

        def may_deal() -> bool:
            if (age := time.monotonic() - start) > 2:
                placement.objections.clear()
            if has_changed():
                raise Objection(Reason.STALE)
            return not is_indexed or age < _MOST_AGE_SECONDS + pool.count

        self._timing.is_in_workers = True
        try:
            with contextlib.closing(pool.blocks(schedule, may_deal)) as blocks:
                for block in blocks:
                    if pool.has_changed_source:
                        self._warn_of_lost_changes()
                    yield block
        finally:
            self._timing.is_in_workers, placement.count = False, pool.count

    def _in_threads(self, job: Job, schedule: Schedule, state: Snapshot) -> Blocks:
        placement, is_declared = self._placement, self._workers.is_thread_safe
        generators = []
        if self._workers.has_seed or not is_declared:
            generators += [*seeding.global_generators(), *job.generators]
        if self._workers.has_seed:
            generators += self._checks(job, state).other_generators
        states, has_changed, growth = seeding.fingerprint(*generators), _watcher(job, state), placement.growth
        count = self._sizes().workers
        log.info(f"{self._name} is read by {count} threads.")

        def may_deal() -> bool:
            if seeding.fingerprint(*generators) != states:
                raise Objection(Reason.DRAWS)
            placement.may_change |= not is_declared and has_changed()
            return Growth.of(self._monitor.blamed / self._total) is growth and not placement.must_watch

        yield from thread_pool.blocks(job, count, schedule, may_deal)

    def _warn_of_lost_changes(self) -> None:
        if self._placement.growth is Growth.TOO_MUCH:
            what = "is outgrowing memory_budget, so it now runs in workers that can be replaced"
            remedy = "raise memory_budget, or pass workers=0"
        else:
            what, remedy = "changes as it is read", "pass workers=0, or thread_safe=True if threads may share it"
        lost = "What reading changes stays in the workers' copies"
        self._say(f"{self._name} {what}. {lost}. If the program needs it, {remedy}.", warn)

    def _say(self, message: str, say: Callable[[str], None]) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def _sizes(self) -> sizes.Sizes:
        # A quarter more, for what it has read since the last look at the memory.
        spent = max(self._sample_growth, self._monitor.blamed) * 5 // 4
        return sizes.divide(self._size, self._placement.count, self._step_bytes, spent)


def _watcher(job: Job, state: Snapshot, delay: float = 0.0, is_frozen: bool = False) -> Callable[[], bool]:
    """Tells whether the source has changed since `state`. With `is_frozen`, workers have frozen its large arrays."""
    checksum, due = state.sampled_checksum, time.monotonic() + delay

    def has_changed() -> bool:
        nonlocal due
        if checksum is None or time.monotonic() < due:
            return False
        start = time.thread_time()
        is_changed = snapshot.checksum(job.source.state) != checksum
        is_changed |= is_frozen and fork.has_written_to(state.large_arrays)
        # A thirtieth of the time, or up to an eighth where changes would otherwise be seen late.
        seconds = time.thread_time() - start
        due = time.monotonic() + min(30 * seconds, max(0.2, 8 * seconds))
        return is_changed

    return has_changed
