"""Compare the content of a round, in the strongest way that the old side allows."""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from tfload.verify import content, distributions, order
from tfload.verify.recording import Recording
from tfload.verify.report import VerifyReport
from tfload.verify.runs import Round, Runs

LEAST_STEPS = 8
_SAMPLE_EXAMPLES, _SAMPLE_BATCHES = 3000, 400
# Two files come in the same order 20 times running once in half a million.
_OPENINGS, _FEW_OPENINGS = 18, 6
# On a busy machine, one reader can get through this many before the next has started.
_HEAD_START_EXAMPLES = 5000


class Undecided(Exception):
    """The runs differ by no more than a dropped last batch could explain."""


class ContentCheck:
    def __init__(self, runs: Runs, made: Round, report: VerifyReport, is_last: bool) -> None:
        self._runs, self._round, self._report, self._is_last = runs, made, report, is_last
        self._old, self._new = old, new = made.old[0], made.new[0]
        self._facts, self._all = old.opening, range(len(old.opening.components))
        self._is_rounded = content.forgive_rounding(old, new, made.new[1:])
        batch, passes = runs.cutting.batch, new.closing.passes
        drops = old.closing.has_ended and len(set(old.sizes)) == 1 and batch > 1 and made.scale % batch > 0
        # By how many examples two runs can differ through their last batches alone. Each pass drops its own.
        self._slack = max(batch - 1, 0) * (1 + passes) * (drops or passes > 1)
        changes = [content.distance(*(one.digests[:, number] for one in made.old)) for number in self._all]
        if not is_last and 0 < max(changes) <= self._slack and len(old.sizes) < LEAST_STEPS:
            raise Undecided
        # The components that two runs of the old side agree on.
        self._steady = [number for number in self._all if changes[number] <= self._slack]

    def judge(self) -> None:
        old, facts, steady, report = self._old, self._facts, self._steady, self._report
        is_all_steady = len(steady) == len(self._all)
        varies = (
            facts.pool
            or facts.shuffles
            or facts.races
            or self._runs.ever_varies(self._runs.old, self._round, steady, 0)
        )
        if not old.closing.has_ended and (varies or not is_all_steady):
            report.doubt("content", "The old side is random, and cannot be made to end. Give it a last epoch.")
            return
        difference = None if varies else self._in_sequence()
        if difference and old.closing.has_ended and not self._distance(steady):
            varies = self._runs.ever_varies(self._runs.old, self._round, steady, _FEW_OPENINGS)
        name, difference = ("multiset", self._in_multiset()) if varies else ("sequence", difference)
        free = self._with_free_draws() if old.closing.draws or not is_all_steady else None
        random = self._random(free) if free else []
        if free and difference and self._lies_in(random):
            if self._compare_distributions(free, random):
                report.doubt(name, f"They differ when all random draws are fixed, but may draw alike. {difference}")
            return
        if steady:
            which = "" if is_all_steady else f", in {self._listed(steady)}"
            how = ", within rounding" * self._is_rounded + ", with random draws fixed" * bool({*random} & {*steady})
            if not report.add(name, f"{len(old.digests):,} examples{which}{how}", difference):
                return
            if varies:
                self._compare_shuffling()
        elif facts.batch and not self._runs.cutting.batch:
            report.doubt(name, "No output has a row for each example. Verify the batch call's own result.")
        if free and random:
            self._compare_distributions(free, random)

    def _listed(self, numbers: Sequence[int]) -> str:
        return ", ".join(str(self._facts.components[number]) for number in numbers)

    def _distance(self, components: Sequence[int]) -> int:
        return content.distance(self._old.identities(components), self._new.identities(components))

    def _in_sequence(self) -> str | None:
        found = (content.first_in_sequence(self._old, one, self._steady) for one in self._round.new)
        return next(filter(None, found), None)

    def _in_multiset(self) -> str | None:
        old, new, scale = self._old, self._new, self._round.scale
        values, before, after = content.counts(old.identities(self._steady), new.identities(self._steady))
        gaps = np.abs(before - after)
        suspects = gaps > 0
        if 0 < gaps.sum() <= self._slack:
            is_rare = np.maximum(before, after) <= 2 * scale * (self._facts.epochs or 1)
            suspects = (np.minimum(before, after) == 0) | ((gaps >= scale) & is_rare & (new.closing.passes == 1))
            if not self._is_last and (suspects.any() or scale == 1):
                raise Undecided
        return content.first_in_multiset(old, new, self._steady, values[suspects]) if suspects.any() else None

    def _compare_shuffling(self) -> None:
        facts, runs, made = self._facts, self._runs, self._round
        # Threads that race vary the order too, and that need not be kept.
        only_races = facts.races and not facts.pool
        old, new = ([one.identities(self._steady) for one in side] for side in (made.old, made.new))
        if only_races:
            alone = runs.of(runs.old, dataclasses.replace(made.run, branches=1)).identities(self._steady)
            tries = _FEW_OPENINGS if len(alone) < _HEAD_START_EXAMPLES * made.scale else 0
            more = (runs.of(runs.old, made.run).identities(self._steady) for _ in range(tries))
            difference = order.lost_interleaving(alone, itertools.chain(old, more), new[0])
        else:
            difference = order.difference(old, new, may_mix=facts.pool)
        if only_races and not facts.shuffles:
            self._report.add("shuffling", "The old readers race, so the exact order is not compared.", difference)
            return
        is_fixed = not difference and not runs.ever_varies(runs.new, made, self._steady, _OPENINGS)
        if is_fixed and (only_races or runs.ever_varies(runs.old, made, self._steady, _OPENINGS)):
            difference = "The old side's order changes from run to run, and the new one's never does."
        self._report.add("shuffling", "The new side mixes about as widely as the old, or more.", difference)

    def _with_free_draws(self) -> tuple[Recording, Recording]:
        self._runs.say("Reading it with its random draws")
        old, made = self._old, self._round
        wanted = _SAMPLE_BATCHES / len(old.sizes) if self._facts.draws_by_batch else _SAMPLE_EXAMPLES / len(old.digests)
        scale = max(made.scale * math.ceil(wanted), 2) if old.closing.has_ended else 1
        run = dataclasses.replace(self._runs.scaled(scale), pinned=False, steps=made.run.steps)
        return self._runs.of_both(run, keeps_values=True)

    def _random(self, free: tuple[Recording, Recording]) -> list[int]:
        """The components that depend on a draw, on either side."""
        content.forgive_rounding(self._old, free[1])
        pairs = (self._old, free[0]), (self._new, free[1])
        most = min(0.2, max(self._slack / len(self._old.digests), 1e-9))
        return [
            number
            for number in self._all
            if number not in self._steady
            or any(np.mean(~np.isin(one.digests[:, number], fixed.digests[:, number])) > most for fixed, one in pairs)
        ]

    def _lies_in(self, random: list[int]) -> bool:
        """Whether the sides differ in the values of random components, and nowhere else."""
        others = [number for number in self._steady if number not in random]
        changed = (self._distance([number]) > self._slack for number in random if number in self._steady)
        return self._distance(others) <= self._slack and any(changed)

    def _compare_distributions(self, free: tuple[Recording, Recording], random: list[int]) -> bool:
        content.forgive_rounding(*free)
        stride = max(self._runs.cutting.batch * self._facts.draws_by_batch, 1)
        same = f"{self._listed(random)}, alone and against the other outputs, in {len(free[0].digests):,} examples"
        return self._report.add("distributions", same, distributions.difference(*free, random, stride))
