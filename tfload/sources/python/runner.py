"""Chooses where a pass is read: in this process, in forked workers or in threads. It may move in mid-pass.

Unless the user has asked for workers, or the source outgrows its budget, they are used only while every check holds.
"""

import collections
import contextlib
import dataclasses
import enum
import time
from collections.abc import Callable, Generator, Iterator

from tfload.engine.budget import Budget
from tfload.errors import WorkerError, log, warn
from tfload.runtime import fork
from tfload.runtime.cpus import available_cpus
from tfload.runtime.memory import format_bytes
from tfload.sources.python import sampling, seeding, snapshot
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.leak_monitor import LeakMonitor
from tfload.sources.python.read_ahead import Pace
from tfload.sources.python.reading import QUICK_SECONDS, Cursor, Job, Schedule, SourceReader
from tfload.sources.python.replay import resumed
from tfload.sources.python.sampling import Extent, Sample
from tfload.sources.python.snapshot import Snapshot
from tfload.sources.python.sources import Access
from tfload.sources.python.workers import sizes, thread_pool, trial
from tfload.sources.python.workers.checks import Checks
from tfload.sources.python.workers.objections import Objection, Reason
from tfload.sources.python.workers.process_pool import DEPTH, ProcessPool

_MOST_AUTOMATIC = 16
# Workers pay if a step takes this long to read, and this much work is left. The last is the least to measure.
_SLOW_STEP_SECONDS, _WORK_SECONDS, _EVIDENCE_SECONDS = 0.002, 0.3, 0.1
_LEAST_TASK_SECONDS, _MOST_TASK_SECONDS = 0.03, 2.0
STALL_SECONDS = 120.0
# Workers are renewed at this age, so that they also get the changes which a snapshot does not show.
_MOST_AGE_SECONDS = 15.0
# After this many objections of one kind in quick succession, forking again is no use.
_TRIES = 3


class _Growth(enum.Enum):
    NONE = enum.auto()
    # Enough to move it to workers, if every check holds there.
    SOME = enum.auto()
    # So much that it has to move, even if what it changes is lost.
    TOO_MUCH = enum.auto()


@dataclasses.dataclass(frozen=True)
class Workers:
    """What the user has asked for."""

    # None for "auto".
    count: int | None
    is_thread_safe: bool = False
    has_seed: bool = False


class Runner:
    def __init__(self, job: Job, workers: Workers, pace: Pace) -> None:
        self._name, self._kind, self._workers, self._pace = job.source.name, job.source.kind, workers, pace
        self._count = min(available_cpus(), _MOST_AUTOMATIC) if workers.count is None else workers.count
        self._is_asked = bool(workers.count)
        # Why there can be no forks, and no threads, for good.
        self._no_forks = None if fork.is_possible() else "worker processes need Linux"
        self._no_threads: str | None = None
        # The doubt about a sequence that its last trial has looked into.
        self._tried_with: str | None = None
        self._has_passed_trial = self._trusts_failures = self._is_unchecked = False
        # Reading may change the source, which the next task here will show, and it does so in this pass.
        self._may_change = self._changes = False
        self._objections: collections.Counter[Reason] = collections.Counter()
        # How far the source had grown when it was refused workers for this pass.
        self._refused: _Growth | None = None
        self._awaits_failure = False
        self._said: set[str] = set()
        self._seconds_here = self._next_search = 0.0
        self._generators: list[object] = []

    @property
    def wants_forks(self) -> bool:
        """Whatever the source's speed."""
        return self._is_asked and not self._workers.is_thread_safe and self._no_forks is None

    def look_in_a_fork(self, job: Job, numbers: list[int], extent: Extent, state: Snapshot) -> Sample | None:
        """A generator's first elements. None if it has to be read here."""
        if state.unforkable:
            self._no_forks = _holding(state.unforkable)
            return None
        try:
            sample = sampling.in_a_trial(job, numbers, extent, self._checks(job, state))
        except Objection as objection:
            self._rule_out_forks(objection.reason)
            return None
        self._has_passed_trial = True
        return sample

    def fit_into(self, budget: Budget, sample: Sample, step_bytes: int) -> None:
        """Takes what is left of the budget."""
        self._total, self._size = budget.total, budget.left
        self._step_bytes, self._sample_growth = step_bytes, sample.grown
        self._may_change = sample.changes or (self._kind is not Access.INDEXED and not self.wants_forks)
        self._draws = sample.draws
        least = sizes.least_bytes(step_bytes)
        if self._kind is Access.ONE_SHOT:
            self._count = 0
        if self._kind is Access.REPEATABLE and self._count > 1:
            if self._is_asked:
                warn(
                    f"{self._name} runs in 1 worker and not {self._count}, since copies of a generator would repeat "
                    "one another. To use more, pass shards=, or restart=True if it is endless and random."
                )
            self._count = 1
        if self._is_asked and self._count:
            budget.reserve(least, "one worker's batches and growth", "pass workers=0")
        elif self._size < least:
            self._count = 0
        self._monitor = LeakMonitor(budget.total, bool(self._count), self._pace)
        if self._is_asked and self._size >= least and (fit := self._sizes().workers) < self._count:
            warn(
                f"{self._name} runs in {fit} workers and not {self._count}, since each needs {format_bytes(least)} "
                f"of the budget. {budget.raised_to(budget.total * (self._count + 1) // fit)} to use them all."
            )

    def blocks(self, job: Job, schedule: Schedule, cursor: Cursor | None = None) -> Generator[Block, None, None]:
        """`cursor` is a generator of this pass that has been started here."""
        self._refused, self._awaits_failure = None, False
        for reason in (Reason.CHANGES, Reason.STALE):
            self._objections[reason] = min(self._objections[reason], _TRIES - 1)
        self._may_change, self._changes = self._may_change or self._changes, False
        reader, cursors = SourceReader(job), [cursor] if cursor else []
        while schedule.left:
            is_settled = not (cursors or schedule.is_at_returned_task or self._must_watch())
            if is_settled and self._wants_workers(schedule) and (in_workers := self._in_workers(job, schedule)):
                try:
                    yield from in_workers
                except Objection as objection:
                    self._heed(objection)
            else:
                yield from self._monitor.watched(self._here(reader, schedule, cursors), job.source)

    def _here(self, reader: SourceReader, schedule: Schedule, cursors: list[Cursor]) -> Generator[Block, None, None]:
        """At least one task, and then until workers are wanted."""
        job = reader.job
        rows = job.rows
        while schedule.left:
            is_watched = self._must_watch() and not schedule.is_at_returned_task and self._wants_workers(schedule)
            task, cursor = schedule.take(rows), None
            if cursors and cursors[0].number == task.numbers[0]:
                cursor = cursors.pop()
            before = snapshot.checksum(job.source.state) if is_watched else None
            blocks = (block for block, _ in resumed(reader, task)) if task.delivered else reader.blocks(task, cursor)
            for block in self._timed(blocks):
                if is_watched and block.is_last:
                    self._may_change, self._changes = False, snapshot.checksum(job.source.state) != before
                if self._awaits_failure and (block.error or block.skipped):
                    self._awaits_failure, self._trusts_failures = False, True
                yield block
            if schedule.is_at_returned_task:
                continue
            if self._awaits_failure:
                self._awaits_failure = False
                self._rule_out_forks(Reason.FAILS)
            if self._pace.element_seconds * rows < QUICK_SECONDS and 2 * rows <= job.most_rows:
                rows *= 2
            elif self._pace.element_seconds * rows > 4 * QUICK_SECONDS:
                rows = job.rows
            if not self._must_watch() and self._wants_workers(schedule):
                return

    def _timed(self, blocks: Iterator[Block]) -> Iterator[Block]:
        start, cpu_start = time.perf_counter(), time.thread_time()
        for block in blocks:
            self._seconds_here += (seconds := time.perf_counter() - start)
            self._pace.add_reading(seconds, time.thread_time() - cpu_start, block.taken)
            yield block
            start, cpu_start = time.perf_counter(), time.thread_time()

    def _must_watch(self) -> bool:
        return self._may_change and not self._is_unchecked

    @property
    def _growth(self) -> _Growth:
        if self._monitor.blamed > 0.4 * self._total:
            return _Growth.TOO_MUCH
        return _Growth.SOME if self._monitor.blamed > self._total / 8 else _Growth.NONE

    @property
    def _must_fork(self) -> bool:
        """Even if the checks do not hold."""
        return self.wants_forks or self._growth is _Growth.TOO_MUCH

    def _wants_workers(self, schedule: Schedule) -> bool:
        if not self._count or self._refused is self._growth:
            return False
        pace = self._pace
        if self._growth is not _Growth.NONE:
            return True
        if self._is_asked:
            return pace.is_slow or not self._workers.is_thread_safe
        is_awaited = pace.waited > max(_EVIDENCE_SECONDS, pace.elapsed / 4)
        return self._count > 1 and self._has_work(schedule) and (self._is_cpu_bound or is_awaited)

    def _has_work(self, schedule: Schedule) -> bool:
        pace = self._pace
        if pace.seconds < _EVIDENCE_SECONDS or pace.element_seconds * pace.step_size < _SLOW_STEP_SECONDS:
            return False
        if self._kind is Access.INDEXED:
            return pace.element_seconds * schedule.left > _WORK_SECONDS
        return self._seconds_here > _WORK_SECONDS

    @property
    def _is_cpu_bound(self) -> bool:
        """Then a thread holds the interpreter's lock, and slows the training step."""
        return self._pace.cpu_seconds * self._pace.step_size > _SLOW_STEP_SECONDS * self._pace.elements

    def _in_workers(self, job: Job, schedule: Schedule) -> Iterator[Block] | None:
        """None if the source has to stay here for this pass."""
        with job.lock.held():
            state = snapshot.take(job.source.state)
        rows = self._task_rows(job, state)
        doubt = self._doubt(state, rows)
        no_forks = self._no_forks or _holding(state.unforkable)
        no_threads = self._thread_obstacle(state)
        needs_forks = self._growth is not _Growth.NONE or (self._is_cpu_bound and self._has_work(schedule))
        if not no_forks and (self._must_fork or (not doubt and (needs_forks or no_threads))):
            checks = self._checks(job, state)
            if not (no_forks := self._try(job, schedule, checks, doubt)):
                return self._in_forks(job, schedule, checks, state, rows, doubt)
        if not no_threads:
            return self._monitor.watched(self._in_threads(job, schedule, state), job.source)
        self._refused = self._growth
        message = f"{self._name} is read by one thread and not by workers, because {no_forks or doubt or no_threads}."
        if self._is_asked and not self._workers.is_thread_safe:
            message += " If several threads may read it at once, pass thread_safe=True."
        self._say(message, warn if self._is_asked else log.info)
        return None

    def _doubt(self, state: Snapshot, rows: int) -> str | None:
        """Why workers cannot be shown to leave the source as it is."""
        if self._changes or self._is_unchecked or self._objections[Reason.CHANGES] >= _TRIES:
            return Reason.CHANGES.value
        if self._objections[Reason.STALE] >= _TRIES:
            return Reason.STALE.value
        if state.checksum is None or state.seconds > max(_LEAST_TASK_SECONDS, rows * self._pace.element_seconds) / 4:
            return "it holds too many objects to check after each task"
        return _holding(state.opaque)

    def _thread_obstacle(self, state: Snapshot) -> str | None:
        if self._no_threads or self._count < 2:
            return self._no_threads or "one thread is all that was asked for"
        has_seeded_flow = any(flow.seed is not None for flow in state.flows)
        if self._draws and (self._workers.has_seed or has_seeded_flow or not self._workers.is_thread_safe):
            return Reason.DRAWS.value
        if self._workers.is_thread_safe:
            return None
        if not self._is_asked or self._changes or self._is_unchecked or state.checksum is None:
            return "it is not known to be safe in threads"
        return _holding(state.unsafe_in_threads)

    def _task_rows(self, job: Job, state: Snapshot) -> int:
        """Enough that sending a task, and checking the state after it, take little of the time."""
        seconds = min(_MOST_TASK_SECONDS, max(_LEAST_TASK_SECONDS, 20 * state.seconds))
        steps = round(seconds / max(self._pace.element_seconds * job.rows, 1e-5))
        return job.rows * max(1, min(steps, self._sizes().arena_bytes // (2 * DEPTH * self._step_bytes)))

    def _checks(self, job: Job, state: Snapshot) -> Checks:
        # Searching the whole program for each of many short passes would take much of their time.
        if time.monotonic() > self._next_search:
            self._generators, self._next_search = seeding.all_generators(), time.monotonic() + 3
        return Checks(seeding.distinct([*self._generators, *state.generators], job.generators), self._workers.has_seed)

    def _try(self, job: Job, schedule: Schedule, checks: Checks, doubt: str | None) -> str | None:
        """Why a trial rules out forks."""
        try:
            if self._kind is Access.INDEXED:
                if (doubt and doubt != Reason.STALE.value and self._tried_with != doubt) or not self._has_passed_trial:
                    trial.try_sequence(job, checks, schedule.peek(1), bool(doubt))
            elif not self._has_passed_trial:
                sampling.in_a_trial(job, [int(schedule.order[0])], Extent(8, self._step_bytes), checks)
        except Objection as objection:
            # If it dies, the workers will say where.
            if objection.reason is not Reason.DIES:
                self._rule_out_forks(objection.reason)
        self._has_passed_trial, self._tried_with = True, doubt or self._tried_with
        return self._no_forks

    def _in_forks(
        self, job: Job, schedule: Schedule, checks: Checks, state: Snapshot, rows: int, doubt: str | None
    ) -> Generator[Block, None, None]:
        if doubt == Reason.CHANGES.value or (doubt and not self.wants_forks):
            self._is_unchecked = True
            self._warn_of_lost_changes()
        is_checked = state.checksum is not None and (doubt is None or self._kind is not Access.INDEXED)
        is_checked &= self._kind is not Access.RESTARTABLE
        checks = dataclasses.replace(checks, watches_state=is_checked, trusts_failures=self._trusts_failures)
        patience = STALL_SECONDS + 20 * rows * self._pace.element_seconds
        pool = ProcessPool(job, checks, self._sizes(), rows, patience)
        log.info(f"{self._name} is read by {pool.count} worker processes.")
        has_changed, start = _watcher(job, state, float(doubt == Reason.STALE.value)), time.monotonic()

        def may_deal() -> bool:
            age = time.monotonic() - start
            if age > 2:
                self._objections.clear()
            if has_changed():
                raise Objection(Reason.STALE)
            return self._kind is not Access.INDEXED or age < _MOST_AGE_SECONDS + pool.count

        self._pace.is_in_workers = True
        try:
            with contextlib.closing(pool.blocks(schedule, may_deal)) as blocks:
                for block in blocks:
                    if pool.has_changed_source:
                        self._warn_of_lost_changes()
                    yield block
        finally:
            self._pace.is_in_workers, self._count = False, pool.count

    def _in_threads(self, job: Job, schedule: Schedule, state: Snapshot) -> Generator[Block, None, None]:
        is_declared, growth = self._workers.is_thread_safe, self._growth
        generators = [*seeding.GLOBAL_GENERATORS, *job.generators] * (self._workers.has_seed or not is_declared)
        if self._workers.has_seed:
            generators += self._checks(job, state).other_generators
        states, has_changed = seeding.fingerprint(*generators), _watcher(job, state, 0.0)
        count = self._sizes().workers
        log.info(f"{self._name} is read by {count} threads.")

        def may_deal() -> bool:
            if seeding.fingerprint(*generators) != states:
                self._no_threads = Reason.DRAWS.value
                raise Objection(Reason.DRAWS)
            if not is_declared and has_changed():
                self._may_change = True
                return False
            return self._growth is growth and not self._must_watch()

        yield from thread_pool.blocks(job, count, schedule, may_deal)

    def _heed(self, objection: Objection) -> None:
        reason = objection.reason
        self._objections[reason] += 1
        self._awaits_failure = reason is Reason.FAILS
        if reason is Reason.IMPORTS:
            self._next_search = 0.0
        self._may_change |= reason is Reason.CHANGES
        if reason is Reason.DIES and self._must_fork:
            raise WorkerError(
                f"{objection.detail}. The source may crash there, or the system may be out of memory. "
                "To debug it, pass workers=0."
            )
        most = {Reason.UNSEEDED: 1, Reason.OPS: 1, Reason.DIES: 1, Reason.STALLS: 2, Reason.IMPORTS: 10}
        if self._objections[reason] == most.get(reason):
            self._rule_out_forks(reason)

    def _rule_out_forks(self, reason: Reason) -> None:
        self._no_forks = reason.value
        # A generator has so far been watched only by its workers.
        is_in_doubt = reason is not Reason.OPS or (self._kind is not Access.INDEXED and self._has_passed_trial)
        if is_in_doubt and not self._workers.is_thread_safe:
            self._no_threads = reason.value

    def _warn_of_lost_changes(self) -> None:
        if self._growth is _Growth.TOO_MUCH:
            what = "is outgrowing memory_budget, so it now runs in workers that can be replaced"
            remedy = "raise memory_budget, or pass workers=0"
        else:
            what, remedy = "changes as it is read", "pass workers=0, or thread_safe=True if threads may share it"
        self._say(
            f"{self._name} {what}. What reading changes stays in the workers' copies. "
            f"If the program needs it, {remedy}.",
            warn,
        )

    def _say(self, message: str, say: Callable[[str], None]) -> None:
        if message not in self._said:
            self._said.add(message)
            say(message)

    def _sizes(self) -> sizes.Sizes:
        spent = self._sample_growth + self._monitor.blamed
        return sizes.divide(self._size, self._count, self._step_bytes, spent)


def _holding(kinds: set[type]) -> str | None:
    names = sorted(kind.__name__ for kind in kinds)
    return f"it holds a {names[0]}" if names else None


def _watcher(job: Job, state: Snapshot, delay: float) -> Callable[[], bool]:
    """Tells whether the source has changed since `state`. It takes a thirtieth of the time at most."""
    checksum, due = state.sampled_checksum, time.monotonic() + delay

    def has_changed() -> bool:
        nonlocal due
        if checksum is None or time.monotonic() < due:
            return False
        start = time.thread_time()
        is_changed = snapshot.checksum(job.source.state) != checksum
        due = time.monotonic() + 30 * (time.thread_time() - start)
        return is_changed

    return has_changed
