"""Runs of both sides, scaled to a number of epochs that can be compared."""

import concurrent.futures
import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from tfload.errors import WorkerError
from tfload.verify.probe_client import TimedOut
from tfload.verify.recording import ExampleSplit, Recording
from tfload.verify.side import Run, Side


class NewFailed(Exception):
    """That is a finding. If the old side fails, there is nothing to compare with."""


@dataclasses.dataclass
class Round:
    """Two runs of each side, each of `scale` times the data."""

    run: Run
    scale: int
    old: list[Recording]
    new: list[Recording]


@dataclasses.dataclass
class Runs:
    old: Side
    new: Side
    say: Callable[[str], None]
    cutting: ExampleSplit = dataclasses.field(default_factory=ExampleSplit)
    # Whether the old side is, and so both are given a last epoch.
    is_endless: bool = False

    def of(self, side: Side, run: Run, keeps_values: bool = False) -> Recording:
        try:
            return side.run(run, self.cutting, keeps_values)
        except WorkerError as error:
            if side is self.new and not isinstance(error, TimedOut):
                raise NewFailed(error) from error
            raise

    def of_both(self, run: Run, keeps_values: bool = False) -> tuple[Recording, Recording]:
        pool = concurrent.futures.ThreadPoolExecutor(1)
        other = pool.submit(self.of, self.new, run, keeps_values)
        # After Ctrl-C, it ends when its process is killed.
        pool.shutdown(wait=False)
        try:
            return self.of(self.old, run, keeps_values), other.result()
        except WorkerError:
            concurrent.futures.wait([other])
            raise

    def scaled(self, scale: int) -> Run:
        return Run(epochs=scale) if self.is_endless else Run(times=scale)

    def round(self, scale: int) -> Round:
        run = self.scaled(scale)
        (old, new), again = self.of_both(run, True), self.of_both(run)
        return Round(run, scale, [old, again[0]], [new, again[1]])

    def ever_varies(self, side: Side, made: Round, components: Sequence[int], tries: int) -> bool:
        """Whether its order differs between runs. Two files often come in the same order twice."""
        first, second = (one.identities(components) for one in (made.old if side is self.old else made.new))
        opening = dataclasses.replace(made.run, steps=1)
        starts = (self.of(side, opening).identities(components) for _ in range(tries))
        return not np.array_equal(first, second) or any(not np.array_equal(one, first[: len(one)]) for one in starts)
