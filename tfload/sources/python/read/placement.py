"""Decides where a source is read: by one thread, by forked workers or by several threads.

Unless the user has asked for workers, or the source outgrows its budget, they are used only while every check holds.
"""

import collections
import dataclasses
import enum

from tfload.errors import WorkerError
from tfload.runtime.cpus import available_cpus
from tfload.runtime.process import fork
from tfload.sources.python.read.read_ahead import ReadTiming
from tfload.sources.python.sources import Access
from tfload.sources.python.state.snapshot import Snapshot
from tfload.sources.python.workers.objections import Objection, Reason

_MOST_AUTOMATIC = 16
# Workers pay if a step takes this long to read, and this much work is left. The last is the least to measure.
_SLOW_STEP_SECONDS, _WORK_SECONDS, _EVIDENCE_SECONDS = 0.002, 0.3, 0.1
# After this many objections in quick succession, forking again is no use: for this pass, and for good.
_TRIES = 3
_FINAL = {Reason.UNSEEDED: 1, Reason.OPS: 1, Reason.DIES: 1, Reason.STALLS: 2, Reason.IMPORTS: 10}


class Growth(enum.Enum):
    NONE = enum.auto()
    # Enough to move it to workers, if every check holds there.
    SOME = enum.auto()
    # So much that it has to move, even if what it changes is lost.
    TOO_MUCH = enum.auto()

    @classmethod
    def of(cls, share_of_budget: float) -> "Growth":
        if share_of_budget > 0.4:
            return cls.TOO_MUCH
        return cls.SOME if share_of_budget > 0.125 else cls.NONE


@dataclasses.dataclass(frozen=True)
class Workers:
    """What the user has asked for."""

    # None for "auto".
    count: int | None
    is_thread_safe: bool = False
    has_seed: bool = False


class Placement:
    """What has been learnt about a source, and what follows from it."""

    def __init__(self, kind: Access, workers: Workers, timing: ReadTiming) -> None:
        self._kind, self._workers, self._timing = kind, workers, timing
        self.count = min(available_cpus(), _MOST_AUTOMATIC) if workers.count is None else workers.count
        self.is_asked = bool(workers.count)
        # Why there can be no forks, and no threads, for good.
        self.no_forks = None if fork.is_possible() else "worker processes need Linux"
        self.no_threads: str | None = None
        # Reading may change the source, which the next task here will show, and it does so in this pass.
        self.may_change = self.changes = self.writes = False
        # The user has been told that its changes stay in the workers.
        self.is_unchecked = False
        self.draws, self.growth, self.seconds_here = True, Growth.NONE, 0.0
        self.objections: collections.Counter[Reason] = collections.Counter()
        # How far the source had grown when it was refused workers for this pass.
        self.refused_at: Growth | None = None

    def begin_pass(self) -> None:
        """A source that filled a cache in the last one may leave it alone now, so it gets one more try."""
        self.refused_at = None
        self.may_change |= self.changes or self.writes
        self.changes = self.writes = False
        for reason in (Reason.CHANGES, Reason.WRITES, Reason.STALE):
            self.objections[reason] = min(self.objections[reason], _TRIES - 1)

    @property
    def wants_forks(self) -> bool:
        """Whatever the source's speed."""
        return self.is_asked and not self._workers.is_thread_safe and self.no_forks is None

    @property
    def must_fork(self) -> bool:
        """Even if the checks do not hold."""
        return self.wants_forks or self.growth is Growth.TOO_MUCH

    @property
    def must_watch(self) -> bool:
        return self.may_change and not self.is_unchecked

    def wants_workers(self, left: int) -> bool:
        """`left` elements of a sequence's pass are still to be read."""
        timing = self._timing
        if not self.count or self.refused_at is self.growth:
            return False
        if self.growth is not Growth.NONE:
            return True
        if self.is_asked:
            return timing.is_slow or not self._workers.is_thread_safe
        is_awaited = timing.waited > max(_EVIDENCE_SECONDS, timing.elapsed / 4)
        return self.count > 1 and self._has_work(left) and (self._is_cpu_bound() or is_awaited)

    def prefers_forks(self, left: int) -> bool:
        return self.growth is not Growth.NONE or (self._is_cpu_bound() and self._has_work(left))

    def _has_work(self, left: int) -> bool:
        timing = self._timing
        if timing.seconds < _EVIDENCE_SECONDS or timing.element_seconds * timing.step_size < _SLOW_STEP_SECONDS:
            return False
        if self._kind is Access.INDEXED:
            return timing.element_seconds * left > _WORK_SECONDS
        return self.seconds_here > _WORK_SECONDS

    def _is_cpu_bound(self) -> bool:
        """Then a thread may hold the interpreter's lock, which slows the training step."""
        return self._timing.cpu_seconds * self._timing.step_size > _SLOW_STEP_SECONDS * self._timing.elements

    def doubt(self, state: Snapshot, task_seconds: float) -> Reason | None:
        """Why forks cannot be shown to give what a plain loop gives."""
        if self.changes or self.is_unchecked or self.objections[Reason.CHANGES] >= _TRIES:
            return Reason.CHANGES
        if (self.writes or self.objections[Reason.WRITES] >= _TRIES) and not self.wants_forks:
            return Reason.WRITES
        if self.objections[Reason.STALE] >= _TRIES:
            return Reason.STALE
        if state.checksum is None or state.seconds > task_seconds / 8:
            return Reason.TOO_LARGE
        return Reason.OPAQUE if state.opaque else None

    def thread_obstacle(self, state: Snapshot) -> str | None:
        if self.no_threads or self.count < 2:
            return self.no_threads or "there is one worker at most"
        has_seeded_flow = any(flow.seed is not None for flow in state.flows)
        if self.draws and (self._workers.has_seed or has_seeded_flow or not self._workers.is_thread_safe):
            return Reason.DRAWS.value
        if self._workers.is_thread_safe:
            return None
        if not self.is_asked or self.changes or self.writes or self.is_unchecked or state.checksum is None:
            return "it is not known to be safe in threads"
        return holding(state.unsafe_in_threads)

    def heed(self, objection: Objection) -> None:
        reason = objection.reason
        if reason is Reason.DIES and self.must_fork:
            raise WorkerError(
                f"{objection.detail}. The source may crash there, or the system may be out of memory. "
                "To debug it, pass workers=0."
            )
        self.objections[reason] += 1
        self.may_change |= reason in (Reason.CHANGES, Reason.WRITES)
        if reason is Reason.DRAWS:
            self.no_threads = reason.value
        elif self.objections[reason] == _FINAL.get(reason):
            self.rule_out_forks(reason)

    def rule_out_forks(self, reason: Reason) -> None:
        self.no_forks = reason.value
        # A generator may so far have been watched only by its workers.
        self.may_change |= self._kind is not Access.INDEXED
        if reason is not Reason.OPS and not self._workers.is_thread_safe:
            self.no_threads = reason.value


def holding(kinds: set[type]) -> str | None:
    names = sorted(kind.__name__ for kind in kinds)
    return f"it holds a {names[0]}" if names else None
