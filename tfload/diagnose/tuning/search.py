"""Which settings to try, in what order, and when one has really won.

Each candidate is compared with the best so far. The last survivor then meets the default afresh, and only that final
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
        return _stdev(self.rates) / statistics.fmean(self.rates) if len(self.rates) > 1 else None


@dataclasses.dataclass
class _PairedRounds:
    """The logarithm of the challenger's speed over the holder's, in each round."""

    logs: list[float] = dataclasses.field(default_factory=list)

    @property
    def gain(self) -> float:
        return math.exp(statistics.fmean(self.logs))

    def margin(self, t: float | None = None) -> float:
        if (rounds := len(self.logs)) < 2:
            return math.inf
        return math.exp((t or _T[min(rounds, max(_T))]) * _stdev(self.logs) / rounds**0.5)

    @property
    def is_won(self) -> bool:
        return len(self.logs) > 1 and self.gain >= max(LEAST_GAIN, self.margin())

    @property
    def is_settled(self) -> bool:
        if len(self.logs) <= 2:
            return False
        return self.gain / self.margin() > LEAST_GAIN or self.gain * self.margin(2) < LEAST_GAIN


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
        pool: TrialPool,
        limit: float,
        progress: Callable[[str], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._pool, self._progress, self._clock = pool, progress, clock
        start = clock()
        self._deadline = start + limit
        progress("Starting it as it is.")
        self._first = pool.turn(None, limit)
        self._run_seconds = clock() - start
        self._best = self._default = Candidate(self._first.in_effect, [self._first.steps_per_second], 1.0)
        self._candidates: list[Candidate] = []
        progress(f"{self._default.settings}: {self._default.rate:,.4g} steps/s.")

    def finish(self) -> SearchResult:
        is_cut_short = not self._try_candidates()
        is_decided = any(candidate.speed for candidate in self._candidates)
        finalist, winner = self._best, None
        if finalist is not self._default:
            final = self._compare(finalist, self._default, 2 * _MOST_ROUNDS)
            is_decided = len(final.logs) > 1
            if is_decided:
                # Later candidates were measured against it.
                for later in self._candidates[self._candidates.index(finalist) + 1 :]:
                    later.speed = later.speed and later.speed * final.gain / (finalist.speed or 1)
                finalist.speed, finalist.margin = final.gain, min(final.margin(), 100)
                winner = finalist if final.is_won else None
        return SearchResult(self._first, self._default, self._candidates, winner, is_cut_short, is_decided)

    def _try_candidates(self) -> bool:
        """Compare each change with the best so far. Returns False if the time ran out first."""
        changes = _changes(self._first)
        for number, change in enumerate(changes):
            settings = change(self._best.settings)
            if any(settings == tried.settings for tried in (self._default, *self._candidates)):
                continue
            is_paired, spare_runs = self._pool.is_paired, self._runs_left()
            if self._candidates:
                # These are kept for the final.
                spare_runs -= 3 if is_paired else _FINAL_RUNS
            if spare_runs < (3 if is_paired and self._candidates else 2):
                return False
            rounds = _MOST_ROUNDS
            if not is_paired:
                rounds = max(1, spare_runs // 2 // (len(changes) - number + 1))
            self._candidates.append(Candidate(settings))
            self._challenge(self._candidates[-1], rounds)
        return True

    def _challenge(self, candidate: Candidate, rounds: int) -> None:
        holder = self._best
        comparison = self._compare(candidate, holder, rounds)
        if comparison.logs:
            candidate.speed = comparison.gain * (holder.speed or 1)
            # A smaller lead is probably luck, and would add a setting that does nothing.
            noise = comparison.margin(1.5) if self._pool.is_paired else 1
            if comparison.gain >= max(LEAST_GAIN, noise):
                self._best = candidate
        if holder.failure:
            self._best = self._default

    def _compare(self, candidate: Candidate, holder: Candidate, rounds: int) -> _PairedRounds:
        comparison = _PairedRounds()
        # Both start afresh, since steps can grow faster or slower as a run goes on.
        self._pool.close()
        opponent = "the default" if holder is self._default else "the best so far"
        self._progress(f"Trying {candidate.settings} against {opponent}.")
        # This round does not count: a copy that has just started can be slower than one that has rested.
        if self._pool.is_paired and not all(map(self._measure, (candidate, holder))):
            rounds = 0
        least = _LEAST_PAIRED_ROUNDS if self._pool.is_paired else 0
        while len(comparison.logs) < rounds and (len(comparison.logs) < least or not comparison.is_settled):
            # Each goes first as often as last, so that a drift in speed favours neither.
            pair = (holder, candidate) if len(comparison.logs) % 2 else (candidate, holder)
            if not all(map(self._measure, pair)):
                break
            comparison.logs.append(math.log(candidate.rates[-1] / holder.rates[-1]))
            if not self._pool.is_paired:
                rates = f"{candidate.rates[-1]:,.4g} against {holder.rates[-1]:,.4g}"
                self._progress(f"  Round {len(comparison.logs)}: {rates} steps/s.")
                if comparison.gain < 1 / LEAST_GAIN**4 or len(comparison.logs) >= max(_T):
                    break
        if candidate.failure or holder.failure:
            self._progress(f"  {candidate.failure or holder.failure}.")
            return _PairedRounds()
        if comparison.logs:
            self._progress(f"  {comparison.gain:.2f} times as fast, over {len(comparison.logs)} rounds.")
        return comparison

    def _runs_left(self) -> int:
        return int((self._deadline - self._clock()) / self._run_seconds)

    def _measure(self, candidate: Candidate) -> bool:
        """Time one turn. Returns False if it failed, or the time is up."""
        left, patience = self._deadline - self._clock(), 5 * self._run_seconds + 20
        if left <= 0:
            return False
        forced = None if candidate is self._default else candidate.settings
        try:
            candidate.rates.append(self._pool.turn(forced, min(left, patience)).steps_per_second)
        except TrialError as error:
            if isinstance(error, OutOfTime) and left < patience:
                return False
            if candidate is self._default:
                raise TrialError("It worked at first, but not later", str(error)) from None
            candidate.failure, candidate.speed = error.summary, None
        return not candidate.failure


def _changes(first: Trial) -> list[Callable[[Settings], Settings]]:
    """Changes to make to the best settings so far, the likeliest gains first."""

    def threads(intra_op: int, inter_op: int) -> Callable[[Settings], Settings]:
        return lambda best: Settings(intra_op, inter_op, best.environment)

    def variables(**added: str) -> Callable[[Settings], Settings]:
        return lambda best: dataclasses.replace(best, environment={**best.environment, **added})

    rule, allowed = by_rule(first.cpus), first.cpus.allowed
    cores, cpus = rule.intra_op, rule.inter_op
    counts = [(cores, cpus), (1, cpus), (cores, 1), (1, 1), (max(1, cores // 2), min(2, cpus)), (cores, 2)]
    # Under a quota, more threads can pay when they mostly wait. The rule comes twice, as oneDNN can change its worth.
    tried = [threads(*pair) for pair in dict.fromkeys([*counts, (allowed, allowed)])]
    changes = tried[:1] if rule != first.in_effect else []
    if first.onednn is not None:
        changes.append(variables(**{ONEDNN: "0" if first.onednn else "1"}))
    changes += [*tried, variables(OMP_NUM_THREADS="1")]
    if first.openmp:
        changes.append(variables(OMP_WAIT_POLICY="PASSIVE", KMP_BLOCKTIME="0"))
    return changes


def _stdev(values: list[float]) -> float:
    # statistics.stdev computes in exact fractions, which is a hundred times slower.
    mean = statistics.fmean(values)
    return math.sqrt(sum((value - mean) ** 2 for value in values) / (len(values) - 1))
