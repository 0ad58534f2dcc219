"""One run of the user's command, with the probe inside it."""

import dataclasses
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil

from tfload.diagnose.tuning import profile, trial
from tfload.diagnose.tuning.settings import Settings
from tfload.diagnose.tuning.trial import Trial, TrialError
from tfload.runtime import child_process
from tfload.runtime.memory import memory_left

_PROBE = Path(__file__).with_name("probe")
_TAIL_BYTES, _TAIL_LINES = 4096, 12


@dataclasses.dataclass(frozen=True)
class TurnDurations:
    """In seconds: a turn, the warm-up before the first, what counts as a pause, and how long to look for gradients."""

    seconds: float
    warm_up: float
    pause: float
    patience: float


class TrialProcess:
    """A run of the command that trains in turns, and is paused between them. With no `candidate`, it runs as it is."""

    def __init__(self, command: Sequence[str], candidate: Settings | None, timing: TurnDurations) -> None:
        self._timing, self._turn = timing, 0
        self._temporary = tempfile.TemporaryDirectory(prefix="tfload-tune-", ignore_cleanup_errors=True)
        self._folder, forced = Path(self._temporary.name), candidate.variables() if candidate else {}
        orders = {
            "folder": str(self._folder),
            "variables": forced,
            "watched": trial.WATCHED,
            "tuner": os.getpid(),
            **dataclasses.asdict(timing),
        }
        path = os.pathsep.join(filter(None, [str(_PROBE), os.environ.get("PYTHONPATH")]))
        added = {"PYTHONPATH": path, "TFLOAD_TRIAL": json.dumps(orders), profile.VARIABLE: ""}
        self._environment = {**os.environ, **forced, **added}
        self._paused: list[psutil.Process] = []
        with open(self._folder / "output", "wb") as output:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                # A group in our session: if we are killed while it is paused, the system hangs it up.
                self._process = subprocess.Popen(
                    command, env=self._environment, preexec_fn=getattr(os, "setpgrp", None), **streams
                )
            except OSError as error:
                self._temporary.cleanup()
                raise TrialError(
                    f"{command[0]} cannot be run: {error.strerror}",
                    "Give the whole command: tfload tune -- python train.py",
                ) from None

    def turn(self, limit: float) -> Trial | None:
        """None if the program has come to its end, after an earlier turn."""
        (self._folder / f"go{self._turn}").touch()
        child_process.each(self._paused, psutil.Process.resume)
        deadline = time.monotonic() + limit
        while True:
            status = self._process.poll()
            reports = [json.loads(path.read_bytes()) for path in sorted(self._folder.glob(f"turn{self._turn}-*.json"))]
            timed = next((report for report in reports if report["gaps"]), None)
            # A program that ends by itself reports first, and may then turn out to have failed.
            if timed and (timed["is_waiting"] or status == 0):
                self._turn, self._paused = self._turn + 1, child_process.family(self._process)
                child_process.each(self._paused, psutil.Process.suspend)
                return trial.from_report(timed, self._environment, self._timing.pause)
            if status == 0 and self._turn:
                return None
            if status is not None or time.monotonic() > deadline:
                has_probe = any(self._folder.glob("started-*"))
                raise trial.failure(status, has_probe, reports, self._last_lines(), limit)
            time.sleep(0.02)

    def has_room_for_another(self) -> bool:
        """Whether a second copy would find memory, and none of its ports taken."""
        try:
            used = sum(member.memory_info().rss for member in self._paused)
            ports = [each for member in self._paused for each in member.net_connections() if each.status == "LISTEN"]
        except (psutil.Error, AttributeError):
            return False
        return not ports and 0 < 2 * used < memory_left()

    def end(self) -> None:
        child_process.kill(self._process, leads_group=True)
        child_process.each(self._paused, psutil.Process.kill)
        self._process.wait()
        self._temporary.cleanup()

    def _last_lines(self) -> list[str]:
        with open(self._folder / "output", "rb") as output:
            output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return output.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
