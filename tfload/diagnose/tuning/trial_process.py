"""One run of the user's command, with the probe inside it."""

import contextlib
import dataclasses
import json
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from tfload.diagnose.tuning import profile, trial
from tfload.diagnose.tuning.settings import Settings
from tfload.diagnose.tuning.trial import Trial, TrialError
from tfload.runtime.memory import memory_left
from tfload.runtime.process.child_process import CapturedOutput, ChildProcess

_PROBE = Path(__file__).with_name("probe")
_TAIL_LINES = 12


@dataclasses.dataclass(frozen=True)
class TurnDurations:
    """In seconds: a turn, the warm-up before the first, what counts as a pause, and how long to look for gradients."""

    seconds: float
    warm_up: float
    pause: float
    patience: float


class TrialProcess:
    """A run of the command that trains in turns, and is paused between them. With no `candidate`, it runs as it is.

    The probe waits for a file `go<turn>` in a shared folder, and answers with `turn<turn>-<pid>.json`.
    """

    def __init__(self, command: Sequence[str], candidate: Settings | None, timing: TurnDurations) -> None:
        self._timing = timing
        self._turn = 0
        self._resources = contextlib.ExitStack()
        folder = tempfile.TemporaryDirectory(prefix="tfload-tune-", ignore_cleanup_errors=True)
        self._folder = Path(self._resources.enter_context(folder))
        self._output = self._resources.enter_context(contextlib.closing(CapturedOutput()))
        variables = candidate.variables() if candidate else {}
        config = {"folder": folder.name, "variables": variables, "watched": trial.WATCHED, "tuner": os.getpid()}
        self._environment = {
            **os.environ,
            **variables,
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_PROBE), os.environ.get("PYTHONPATH")])),
            "TFLOAD_TRIAL": json.dumps(config | dataclasses.asdict(timing)),
            profile.VARIABLE: "",
        }
        log = self._output.file
        try:
            self._child = ChildProcess(command, "group", env=self._environment, stdout=log, stderr=log)
        except OSError as error:
            self.close()
            remedy = "Give the whole command: tfload tune -- python train.py"
            raise TrialError(f"{command[0]} cannot be run: {error.strerror}", remedy) from None
        self._resources.callback(self._child.close)

    def turn(self, limit: float) -> Trial | None:
        """Let it train for one turn, and pause it. Returns None if it has finished since an earlier turn."""
        (self._folder / f"go{self._turn}").touch()
        self._child.resume()
        deadline = time.monotonic() + limit
        while True:
            status = self._child.poll()
            reports = [json.loads(path.read_bytes()) for path in sorted(self._folder.glob(f"turn{self._turn}-*.json"))]
            timed = next((report for report in reports if report["gaps"]), None)
            # A program that ends by itself reports first, and may then turn out to have failed.
            if timed and (timed["is_waiting"] or status == 0):
                self._turn += 1
                self._child.pause()
                return trial.from_report(timed, self._environment, self._timing.pause)
            if status == 0 and self._turn:
                return None
            if status is not None or time.monotonic() > deadline:
                has_probe = any(self._folder.glob("started-*"))
                raise trial.failure(status, has_probe, reports, self._output.last_lines(_TAIL_LINES), limit)
            time.sleep(0.02)

    def has_room_for_another(self) -> bool:
        """Whether a second copy would find memory, and none of its ports taken."""
        processes = self._child.paused
        try:
            used = sum(process.memory_info().rss for process in processes)
            states = {connection.status for process in processes for connection in process.net_connections()}
        except (psutil.Error, AttributeError):
            return False
        return "LISTEN" not in states and 0 < 2 * used < memory_left()

    def close(self) -> None:
        self._resources.close()
