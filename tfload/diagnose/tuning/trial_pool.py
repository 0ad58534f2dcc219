"""The copies of the user's command that are alive.

A shared machine's speed changes from one second to the next, by more than most settings gain. So two copies take
short turns, with the other paused. Where a second copy is not safe, each turn is a run of its own.
"""

import dataclasses
from collections.abc import Callable, Sequence

from tfload.diagnose.tuning.settings import Settings
from tfload.diagnose.tuning.trial import OutOfTime, Trial, TrialError
from tfload.diagnose.tuning.trial_process import TrialProcess, TurnDurations

_TURNS_A_RUN = 8


class TrialPool:
    def __init__(self, command: Sequence[str], seconds: float, may_pair: bool, progress: Callable[[str], None]) -> None:
        self._command, self._progress = command, progress
        self._timing = TurnDurations(seconds, seconds / 3, seconds / 5, 10 * seconds)
        self._alive: dict[str, TrialProcess] = {}
        self._is_first = True
        self.is_paired = may_pair

    def turn(self, candidate: Settings | None, limit: float) -> Trial:
        """Time one turn of the command under `candidate`, or as it is for None, within `limit` seconds."""
        try:
            return self._turn(candidate, limit)
        except TrialError as error:
            had_company = bool(self._alive.keys() - {str(candidate)})
            self.close()
            if not had_company or isinstance(error, OutOfTime):
                raise
        self._go_alone("it failed while another copy was alive")
        return self._turn(candidate, limit)

    def close(self) -> None:
        """End all copies. The next turn starts a new one."""
        while self._alive:
            self._alive.popitem()[1].close()

    def _turn(self, candidate: Settings | None, limit: float) -> Trial:
        name, trial = str(candidate), None
        while trial is None:
            if name not in self._alive:
                timing = self._timing
                if self.is_paired:
                    timing = dataclasses.replace(timing, seconds=timing.seconds / _TURNS_A_RUN)
                self._alive[name] = TrialProcess(self._command, candidate, timing)
            if (trial := self._alive[name].turn(limit)) is None:
                self._alive.pop(name).close()
        if self._is_first:
            self._is_first = False
            if not trial.trains:
                self._timing = dataclasses.replace(self._timing, patience=0)
            if self.is_paired and not trial.is_on_cpu:
                self._go_alone("it may use a GPU")
            elif self.is_paired and not self._alive[name].has_room_for_another():
                self._go_alone("it is too short, has a port open, or needs too much memory for two")
        if not self.is_paired:
            self.close()
        return trial

    def _go_alone(self, reason: str) -> None:
        self.is_paired = False
        self._progress(f"One copy at a time, which is slower and noisier, because {reason}.")
