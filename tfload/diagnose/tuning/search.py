"""Which settings to try, in what order, and when one has really won.

Each candidate has a duel with the best so far. The last survivor then meets the default afresh, and only that final
decides, because the best of several noisy figures is partly luck.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable

from tfload.diagnose.tuning import profile
from tfload.diagnose.tuning.settings import ONEDNN, Settings, by_rule
from tfload.diagnose.tuning.trial import OutOfTime, Trial, TrialError
from tfload.diagnose.tuning.trial_pool import TrialPool

LEAST_GAIN = 1.03
_MOST_ROUNDS, _FINAL_RUNS = 24, 6
# A few unlucky rounds can agree, and so seem sure. A pair's rounds cost little beside its start.
_LEAST_PAIRED_ROUNDS = 8
# Student's t, one-sided at 99%, by the number of rounds. It is strict because it is applied after each.
_T = dict(enumerate([31.82, 6.96, 4.54, 3.75, 3.36, 3.14, 3.00, 2.90, 2.82, 2.76, 2.72], 2))


@dataclasses.dataclass(eq=False)
class Candidate:
    settings: Settings
    rates: list[float] = dataclasses.field(default_factory=list)
    # Over the default's, and for the finalist the factor within which that is known.
    speed: float | None = None
    margin: float | None = None
    failure: str | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates) if self.rates else 0.0

    @property
    def noise(self) -> float | None:
        return statistics.stdev(self.rates) / statistics.mean(self.rates) if self.rates[1:] else None


@dataclasses.dataclass
class _PairedRounds:
    """The logarithm of the challenger's speed over the holder's, in each round."""

    logs: list[float] = dataclasses.field(default_factory=list)

    @property
    def gain(self) -> float:
        return math.exp(statistics.mean(self.logs))

    def margin(self, t: float | None = None) -> float:
        if (rounds := len(self.logs)) < 2:
            return math.inf
        return math.exp((t or _T[min(rounds, max(_T))]) * statistics.stdev(self.logs) / rounds**0.5)

    @property
    def is_won(self) -> bool:
        return len(self.logs) > 1 and self.gain >= max(LEAST_GAIN, self.margin())

    @property
    def is_settled(self) -> bool:
        return len(self.logs) > 2 and (
            self.gain / self.margin() > LEAST_GAIN or self.gain * self.margin(2) < LEAST_GAIN
        )


@dataclasses.dataclass(frozen=True)
class SearchResult:
    first: Trial
    default: Candidate
    candidates: list[Candidate]
    winner: Candidate | None
    # Whether the time limit left candidates untried, and whether it left enough to decide on.
    is_cut_short: bool
    is_decided: bool

    @property
    def is_overridden(self) -> bool:
        """Whether the program's own settings stand in the way of the winner's."""
        wanted = self.winner.settings.variables() if self.winner else {}
        return any(wanted.get(override.variable, override.value) != override.value for override in self.first.overrides)

    def profile_entry(self) -> profile.ProfileEntry:
        first, best = self.first, self.winner or self.default
        gain = round(best.speed or 1.0, 3)
        return profile.ProfileEntry(first.program, profile.hardware(first.cpus), best.settings, first.tensorflow, gain)


class Search:
    def __init__(
        self,
        copies: TrialPool,
        limit: float,
        progress: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._copies, self._progress, self._clock = copies, progress, clock
        self._deadline = (start := clock()) + limit
        progress("Starting it as it is.")
        self._first = copies.turn(None, limit)
        self._run_seconds = clock() - start
        self._best = self._default = Candidate(self._first.in_effect, [self._first.steps_per_second], 1.0)
        self._candidates: list[Candidate] = []
        progress(f"{self._default.settings}: {self._default.rate:,.4g} steps/s.")

    def finish(self) -> SearchResult:
        is_cut_short, changes = False, _changes(self._first)
        for number, change in enumerate(changes):
            if (settings := change(self._best.settings)) in (
                row.settings for row in (self._default, *self._candidates)
            ):
                continue
            spare = self._runs_left() - (3 if self._copies.is_paired else _FINAL_RUNS) * bool(self._candidates)
            if is_cut_short := spare < 2 + self._copies.is_paired * bool(self._candidates):
                break
            self._candidates.append(row := Candidate(settings))
            self._challenge(
                row, _MOST_ROUNDS if self._copies.is_paired else max(1, spare // 2 // (len(changes) - number + 1))
            )
        winner, is_decided = None, any(row.speed for row in self._candidates)
        if (finalist := self._best) is not self._default:
            duel = self._duel(finalist, self._default, 2 * _MOST_ROUNDS)
            if is_decided := len(duel.logs) > 1:
                # Later candidates were measured against it.
                for row in self._candidates[self._candidates.index(finalist) + 1 :]:
                    row.speed = row.speed and row.speed * duel.gain / (finalist.speed or 1)
                finalist.speed, finalist.margin = duel.gain, min(duel.margin(), 100)
                winner = finalist if duel.is_won else None
        return SearchResult(self._first, self._default, self._candidates, winner, is_cut_short, is_decided)

    def _challenge(self, row: Candidate, rounds: int) -> None:
        holder = self._best
        duel = self._duel(row, holder, rounds)
        if duel.logs:
            row.speed = duel.gain * (holder.speed or 1)
            # A smaller lead is probably luck, and would add a setting that does nothing.
            if duel.gain >= max(LEAST_GAIN, duel.margin(1.5) if self._copies.is_paired else 1):
                self._best = row
        if holder.failure:
            self._best = self._default

    def _duel(self, row: Candidate, holder: Candidate, rounds: int) -> _PairedRounds:
        duel = _PairedRounds()
        # Both start afresh, since steps can grow faster or slower as a run goes on.
        self._copies.close()
        self._progress(
            f"Trying {row.settings} against {'the default' if holder is self._default else 'the best so far'}."
        )
        # This round does not count: a copy that has just started can be slower than one that has rested.
        if self._copies.is_paired and not all(map(self._measure, (row, holder))):
            rounds = 0
        least = _LEAST_PAIRED_ROUNDS if self._copies.is_paired else 0
        while len(duel.logs) < rounds and (len(duel.logs) < least or not duel.is_settled):
            # Each goes first as often as last, so that a drift in speed favours neither.
            if not all(map(self._measure, (row, holder)[:: -1 if len(duel.logs) % 2 else 1])):
                break
            duel.logs.append(math.log(row.rates[-1] / holder.rates[-1]))
            if not self._copies.is_paired:
                self._progress(
                    f"  Round {len(duel.logs)}: {row.rates[-1]:,.4g} against {holder.rates[-1]:,.4g} steps/s."
                )
                if duel.gain < 1 / LEAST_GAIN**4 or len(duel.logs) >= max(_T):
                    break
        if row.failure or holder.failure:
            self._progress(f"  {row.failure or holder.failure}.")
            return _PairedRounds()
        if duel.logs:
            self._progress(f"  {duel.gain:.2f} times as fast, over {len(duel.logs)} rounds.")
        return duel

    def _forced(self, row: Candidate) -> Settings | None:
        return None if row is self._default else row.settings

    def _runs_left(self) -> int:
        return int((self._deadline - self._clock()) / self._run_seconds)

    def _measure(self, row: Candidate) -> bool:
        """False if it failed, or the time is up."""
        left, patience = self._deadline - self._clock(), 5 * self._run_seconds + 20
        if left <= 0:
            return False
        try:
            row.rates.append(self._copies.turn(self._forced(row), min(left, patience)).steps_per_second)
        except TrialError as error:
            if isinstance(error, OutOfTime) and left < patience:
                return False
            if row is self._default:
                raise TrialError("It worked at first, but not later", str(error)) from None
            row.failure, row.speed = error.summary, None
        return not row.failure


def _changes(first: Trial) -> list[Callable[[Settings], Settings]]:
    """Each is made to the best so far. The likeliest gains come first."""

    def threads(intra_op: int, inter_op: int) -> Callable[[Settings], Settings]:
        return lambda best: Settings(intra_op, inter_op, best.environment)

    def variables(**added: str) -> Callable[[Settings], Settings]:
        return lambda best: dataclasses.replace(best, environment={**best.environment, **added})

    rule, allowed = by_rule(first.cpus), first.cpus.allowed
    cores, cpus = rule.intra_op, rule.inter_op
    counts = [(cores, cpus), (1, cpus), (cores, 1), (1, 1), (max(1, cores // 2), min(2, cpus)), (cores, 2)]
    # Under a quota, more threads can pay when they mostly wait. The rule comes twice, as oneDNN can change its worth.
    tried = [threads(*pair) for pair in dict.fromkeys([*counts, (allowed, allowed)])]
    return [
        *tried[:1] * (rule != first.in_effect),
        *[variables(**{ONEDNN: str(int(not first.onednn))})] * (first.onednn is not None),
        *tried,
        variables(OMP_NUM_THREADS="1"),
        *[variables(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0")] * first.openmp,
    ]
