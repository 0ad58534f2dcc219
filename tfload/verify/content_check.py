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
_RESTARTS, _FEW_RESTARTS = 18, 6
# On a busy machine, one reader can get through this many before the next has started.
_HEAD_START_EXAMPLES = 5000


class Undecided(Exception):
    """The runs differ by no more than a dropped last batch could explain."""


class ContentCheck:
    """Compares the values of one round: as a sequence if the old order is fixed, and else as a multiset.

    Components that are random even with pinned draws are compared as distributions. Unless `is_last`, it raises
    Undecided where a round over more data could decide.
    """

    def __init__(self, runs: Runs, round_: Round, report: VerifyReport, is_last: bool) -> None:
        self._runs, self._round, self._report, self._is_last = runs, round_, report, is_last
        old, old_again = round_.old
        self._old, self._new = old, round_.new[0]
        self._header = old.header
        self._all = range(len(old.header.components))
        self._is_rounded = content.forgive_rounding(old, self._new, round_.new[1:])
        batch, passes = runs.split.batch, self._new.trailer.passes
        drops_remainder = old.trailer.has_ended and len(set(old.sizes)) == 1 and batch > 1 and round_.scale % batch > 0
        # By how many examples two runs can differ through their last batches alone. Each pass drops its own.
        self._slack = 0
        if drops_remainder or passes > 1:
            self._slack = max(batch - 1, 0) * (1 + passes)
        changes = [content.distance(old.digests[:, index], old_again.digests[:, index]) for index in self._all]
        if not is_last and 0 < max(changes) <= self._slack and len(old.sizes) < LEAST_STEPS:
            raise Undecided
        # The components that two runs of the old side agree on.
        self._steady = [index for index in self._all if changes[index] <= self._slack]

    def judge(self) -> None:
        old, header, steady, report, runs = self._old, self._header, self._steady, self._report, self._runs
        is_all_steady = len(steady) == len(self._all)
        varies = header.pool or header.shuffles or header.races or runs.ever_varies(runs.old, self._round, steady, 0)
        if not old.trailer.has_ended and (varies or not is_all_steady):
            report.doubt("content", "The old side is random, and cannot be made to end. Give it a last epoch.")
            return

        if not varies:
            check, difference = "sequence", self._in_sequence()
            if difference and old.trailer.has_ended and not self._distance(steady):
                # The same examples came in another order, so the old one may only have seemed fixed.
                varies = runs.ever_varies(runs.old, self._round, steady, _FEW_RESTARTS)
        if varies:
            check, difference = "multiset", self._in_multiset()

        unpinned = self._run_unpinned() if old.trailer.draws or not is_all_steady else None
        random = self._random_components(unpinned) if unpinned else []
        if unpinned and difference and self._differs_only_in(random):
            if self._compare_distributions(unpinned, random):
                report.doubt(check, f"They differ when all random draws are fixed, but may draw alike. {difference}")
            return
        if steady:
            if not report.add(check, self._what_was_compared(random), difference):
                return
            if varies:
                self._compare_shuffling()
        elif header.batch and not runs.split.batch:
            report.doubt(check, "No output has a row for each example. Verify the batch call's own result.")
        if unpinned and random:
            self._compare_distributions(unpinned, random)

    def _what_was_compared(self, random: list[int]) -> str:
        text = f"{len(self._old.digests):,} examples"
        if len(self._steady) < len(self._all):
            text += f", in {self._listed(self._steady)}"
        if self._is_rounded:
            text += ", within rounding"
        if set(random) & set(self._steady):
            text += ", with random draws fixed"
        return text

    def _listed(self, components: Sequence[int]) -> str:
        return ", ".join(str(self._header.components[index]) for index in components)

    def _distance(self, components: Sequence[int]) -> int:
        return content.distance(self._old.identities(components), self._new.identities(components))

    def _in_sequence(self) -> str | None:
        differences = (content.first_in_sequence(self._old, new, self._steady) for new in self._round.new)
        return next(filter(None, differences), None)

    def _in_multiset(self) -> str | None:
        old, new, scale = self._old, self._new, self._round.scale
        values, before, after = content.counts(old.identities(self._steady), new.identities(self._steady))
        gaps = np.abs(before - after)
        suspects = gaps > 0
        if 0 < gaps.sum() <= self._slack:
            is_rare = np.maximum(before, after) <= 2 * scale * (self._header.epochs or 1)
            suspects = (np.minimum(before, after) == 0) | ((gaps >= scale) & is_rare & (new.trailer.passes == 1))
            if not self._is_last and (suspects.any() or scale == 1):
                raise Undecided
        if not suspects.any():
            return None
        return content.first_in_multiset(old, new, self._steady, values[suspects])

    def _compare_shuffling(self) -> None:
        header, runs, round_ = self._header, self._runs, self._round
        # Threads that race vary the order too, and that need not be kept.
        only_races = header.races and not header.pool
        old = [recording.identities(self._steady) for recording in round_.old]
        new = [recording.identities(self._steady) for recording in round_.new]
        if only_races:
            alone = runs.of(runs.old, dataclasses.replace(round_.run, branches=1)).identities(self._steady)
            tries = _FEW_RESTARTS if len(alone) < _HEAD_START_EXAMPLES * round_.scale else 0
            more = (runs.of(runs.old, round_.run).identities(self._steady) for _ in range(tries))
            difference = order.lost_interleaving(alone, itertools.chain(old, more), new[0])
        else:
            difference = order.difference(old, new, may_mix=header.pool)
        if only_races and not header.shuffles:
            self._report.add("shuffling", "The old readers race, so the exact order is not compared.", difference)
            return
        is_fixed = not difference and not runs.ever_varies(runs.new, round_, self._steady, _RESTARTS)
        if is_fixed and (only_races or runs.ever_varies(runs.old, round_, self._steady, _RESTARTS)):
            difference = "The old side's order changes from run to run, and the new one's never does."
        self._report.add("shuffling", "The new side mixes about as widely as the old, or more.", difference)

    def _run_unpinned(self) -> tuple[Recording, Recording]:
        """Run both sides with their real random draws, for long enough to compare distributions."""
        self._runs.progress("Reading it with its random draws")
        old = self._old
        if not old.trailer.has_ended:
            scale = 1
        elif self._header.draws_by_batch:
            scale = max(self._round.scale * math.ceil(_SAMPLE_BATCHES / len(old.sizes)), 2)
        else:
            scale = max(self._round.scale * math.ceil(_SAMPLE_EXAMPLES / len(old.digests)), 2)
        run = dataclasses.replace(self._runs.scaled(scale), pinned=False, steps=self._round.run.steps)
        return self._runs.of_both(run, keeps_values=True)

    def _random_components(self, unpinned: tuple[Recording, Recording]) -> list[int]:
        """The components that depend on a draw, on either side."""
        content.forgive_rounding(self._old, unpinned[1])
        tolerance = min(0.2, max(self._slack / len(self._old.digests), 1e-9))

        def has_new_values(index: int) -> bool:
            pairs = zip((self._old, self._new), unpinned, strict=True)
            is_new = (~np.isin(free.digests[:, index], pinned.digests[:, index]) for pinned, free in pairs)
            return any(mask.mean() > tolerance for mask in is_new)

        return [index for index in self._all if index not in self._steady or has_new_values(index)]

    def _differs_only_in(self, random: list[int]) -> bool:
        """Whether the sides differ in the values of random components, and nowhere else."""
        deterministic = [index for index in self._steady if index not in random]
        changed = (self._distance([index]) > self._slack for index in random if index in self._steady)
        return self._distance(deterministic) <= self._slack and any(changed)

    def _compare_distributions(self, unpinned: tuple[Recording, Recording], random: list[int]) -> bool:
        content.forgive_rounding(*unpinned)
        stride = max(self._runs.split.batch, 1) if self._header.draws_by_batch else 1
        examples = len(unpinned[0].digests)
        detail = f"{self._listed(random)}, alone and against the other outputs, in {examples:,} examples"
        return self._report.add("distributions", detail, distributions.difference(*unpinned, random, stride))
