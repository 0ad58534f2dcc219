"""Which settings to try, in what order, and when one has really won.

Each candidate runs once. The best then run again, in turn with the default, and only those runs decide: the best of
several noisy figures is partly luck.
"""

import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Iterator

from tfload.diagnose.tuning.settings import ONEDNN, Settings, by_rule
from tfload.diagnose.tuning.trial import OutOfTime, Trial, TrialError

LEAST_GAIN = 1.03
_LEAST_ROUNDS, _MOST_ROUNDS, _FINALISTS = 3, 12, 2
# Student's t, one-sided at 99%, by the number of rounds. It is strict because two finalists are tested after each.
_T = dict(enumerate([31.82, 6.96, 4.54, 3.75, 3.36, 3.14, 3.00, 2.90, 2.82, 2.76, 2.72], 2))

# From settings, or None for the default, and a time limit.
Run = Callable[[Settings | None, float], Trial]


@dataclasses.dataclass(eq=False)
class Row:
    settings: Settings
    rates: list[float] = dataclasses.field(default_factory=list)
    # Its speed over the default's, in each round of the final.
    ratios: list[float] = dataclasses.field(default_factory=list)
    failure: str | None = None

    @property
    def rate(self) -> float:
        return statistics.median(self.rates) if self.rates and not self.failure else 0.0

    @property
    def noise(self) -> float | None:
        return statistics.stdev(self.rates) / statistics.mean(self.rates) if self.rates[1:] else None

    @property
    def gain(self) -> float:
        return statistics.geometric_mean(self.ratios)

    @property
    def margin(self) -> float:
        """The factor within which `gain` is known."""
        if len(self.ratios) < 2:
            return math.inf
        return math.exp(_T[len(self.ratios)] * statistics.stdev(map(math.log, self.ratios)) / len(self.ratios) ** 0.5)

    @property
    def wins(self) -> bool:
        return not self.failure and len(self.ratios) > 1 and self.gain >= max(LEAST_GAIN, self.margin)

    @property
    def is_out(self) -> bool:
        return bool(self.failure) or (len(self.ratios) > 1 and (self.gain < 1 or self.gain * self.margin < LEAST_GAIN))


@dataclasses.dataclass(frozen=True)
class Result:
    first: Trial
    default: Row
    candidates: list[Row]
    # Whether the time limit left candidates untried, or the final undecided.
    is_cut_short: bool
    is_decided: bool

    @property
    def winner(self) -> Row | None:
        return max((row for row in self.candidates if row.wins), key=lambda row: row.gain, default=None)


class Race:
    def __init__(self, run: Run, limit: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._run, self._clock = run, clock
        self._deadline = (start := clock()) + limit
        self._first = run(None, limit)
        self._costs = [clock() - start]
        self._default = Row(self._first.in_effect, [self._first.steps_per_second])
        self._candidates: list[Row] = []

    def finish(self) -> Result:
        is_cut_short = False
        for candidate in self._proposals():
            if candidate in (row.settings for row in (self._default, *self._candidates)):
                continue
            if is_cut_short := self._runs_left() < 1 + 2 * _LEAST_ROUNDS * bool(self._candidates):
                break
            self._candidates.append(row := Row(candidate))
            self._measure(row)
        finalists = sorted((row for row in self._candidates if row.rate), key=lambda row: -row.rate)
        finalists = finalists[: _FINALISTS if self._runs_left() >= (_FINALISTS + 1) * (_LEAST_ROUNDS + 1) else 1]
        open_ = self._final(finalists)
        is_decided = bool(self._candidates) and all(len(row.ratios) > 1 for row in open_)
        return Result(self._first, self._default, self._candidates, is_cut_short or bool(open_), is_decided)

    def _proposals(self) -> Iterator[Settings]:
        """One kind of setting at a time, each on top of the best so far."""
        first, rule = self._first, by_rule(self._first.cpus)
        yield rule
        if first.onednn is not None:
            yield dataclasses.replace(self._best(), environment={ONEDNN: str(int(not first.onednn))})
        environment, cores, cpus = self._best().environment, rule.intra_op, rule.inter_op
        counts = [(1, cpus), (cores, 1), (1, 1), (max(1, cores // 2), min(2, cpus)), (cores, min(2, cpus))]
        # Under a quota, more threads can pay when they mostly wait.
        for intra_op, inter_op in (*counts, (cores, max(2, cpus)), (first.cpus.allowed, first.cpus.allowed)):
            yield Settings(intra_op, inter_op, environment)
        waiting = {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0"}
        for variables in ({"OMP_NUM_THREADS": "1"}, *[waiting] * first.openmp):
            yield dataclasses.replace(best := self._best(), environment={**best.environment, **variables})

    def _best(self) -> Settings:
        return max((self._default, *self._candidates), key=lambda row: row.rate).settings

    def _final(self, rows: list[Row]) -> list[Row]:
        """Returns those that time left undecided."""
        for number in range(_MOST_ROUNDS):
            rows = [row for row in rows if not row.is_out]
            leader = max(rows, key=lambda row: row.gain) if number and rows else None
            if not rows or (leader and leader.wins and number >= _LEAST_ROUNDS):
                return []
            rows = [leader] if leader and self._runs_left() < len(rows) + 1 else rows
            # The default runs next to each, and first as often as last, so that a drift in speed favours neither.
            order = [rows[0], self._default, *rows[1:]][:: -1 if number % 2 else 1]
            if self._runs_left() < len(order) or not all([self._measure(row) for row in order]):
                return [row for row in rows if not row.wins and not row.is_out]
            for row in rows:
                if not row.failure:
                    row.ratios.append(row.rates[-1] / self._default.rates[-1])
        return []

    def _runs_left(self) -> int:
        return int((self._deadline - self._clock()) / statistics.median(self._costs))

    def _measure(self, row: Row) -> bool:
        """False if the time is up."""
        start = self._clock()
        left, patience = self._deadline - start, 3 * max(self._costs) + 10
        try:
            trial = self._run(None if row is self._default else row.settings, min(left, patience))
        except TrialError as error:
            if isinstance(error, OutOfTime) and left < patience:
                return False
            if row is self._default:
                raise TrialError(f"It worked in the first run, but not in a later one. {error}".rstrip(".")) from None
            row.failure = error.summary
            return True
        row.rates.append(trial.steps_per_second)
        self._costs.append(self._clock() - start)
        return True
