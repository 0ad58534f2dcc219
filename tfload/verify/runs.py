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
    """The new side raised an error, which is a finding. If the old side does, nothing can be compared."""


@dataclasses.dataclass
class Round:
    """Two runs of each side, each of `scale` times the data."""

    run: Run
    scale: int
    old: list[Recording]
    new: list[Recording]


@dataclasses.dataclass
class Runs:
    """Starts runs of either side, and holds what has been learnt about how to run them."""

    old: Side
    new: Side
    progress: Callable[[str], None]
    split: ExampleSplit = dataclasses.field(default_factory=ExampleSplit)
    # The old side repeats for ever, so both sides are given a last epoch.
    is_endless: bool = False

    def of(self, side: Side, run: Run, keeps_values: bool = False) -> Recording:
        try:
            return side.run(run, self.split, keeps_values)
        except WorkerError as error:
            if side is self.new and not isinstance(error, TimedOut):
                raise NewFailed(error) from error
            raise

    def of_both(self, run: Run, keeps_values: bool = False) -> tuple[Recording, Recording]:
        """Run the old and the new side at the same time."""
        pool = concurrent.futures.ThreadPoolExecutor(1)
        new_run = pool.submit(self.of, self.new, run, keeps_values)
        # After Ctrl-C, it ends when its process is killed.
        pool.shutdown(wait=False)
        try:
            return self.of(self.old, run, keeps_values), new_run.result()
        except WorkerError:
            concurrent.futures.wait([new_run])
            raise

    def scaled(self, scale: int) -> Run:
        """A run over `scale` times the data."""
        return Run(epochs=scale) if self.is_endless else Run(times=scale)

    def round(self, scale: int) -> Round:
        run = self.scaled(scale)
        old, new = self.of_both(run, keeps_values=True)
        old_again, new_again = self.of_both(run)
        return Round(run, scale, [old, old_again], [new, new_again])

    def ever_varies(self, side: Side, round_: Round, components: Sequence[int], tries: int) -> bool:
        """Whether the side's order differs between runs.

        Two files often come in the same order twice, so up to `tries` more runs of one step are made.
        """
        recordings = round_.old if side is self.old else round_.new
        first, second = (recording.identities(components) for recording in recordings)
        if not np.array_equal(first, second):
            return True
        one_step = dataclasses.replace(round_.run, steps=1)
        starts = (self.of(side, one_step).identities(components) for _ in range(tries))
        return any(not np.array_equal(start, first[: len(start)]) for start in starts)
