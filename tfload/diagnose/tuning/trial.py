"""One run of the user's command, and what the probe inside it reports."""

import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from tfload.diagnose.tuning import profile, settings
from tfload.diagnose.tuning.settings import Settings
from tfload.errors import Error
from tfload.resources import processes
from tfload.resources.cpus import Cpus, survey
from tfload.resources.memory import memory_left

_PROBE = Path(__file__).with_name("probe")
_WATCHED = (settings.INTRA, settings.INTER, *settings.READ_BY)
_TAIL_BYTES, _TAIL_LINES = 4096, 12


class TrialError(Error):
    """`summary` is for a table."""

    def __init__(self, summary: str, detail: str = "") -> None:
        super().__init__(f"{summary}. {detail}".strip())
        self.summary = summary


class OutOfTime(TrialError):
    pass


@dataclasses.dataclass(frozen=True)
class Override:
    variable: str
    value: str
    place: str


@dataclasses.dataclass(frozen=True)
class Trial:
    steps_per_second: float
    # What was timed, and whether it computes gradients.
    place: str
    trains: bool
    in_effect: Settings
    overrides: tuple[Override, ...]
    calls_tune_threads: bool
    program: str
    tensorflow: str
    cpus: Cpus
    # None if the build has no switch for it.
    onednn: bool | None = None
    openmp: bool = False
    is_on_cpu: bool = False


@dataclasses.dataclass(frozen=True)
class Timing:
    """In seconds: a turn, the warm-up before the first, what counts as a pause, and how long to look for gradients."""

    seconds: float
    warm_up: float
    pause: float
    patience: float


class Copy:
    """A run of the command that trains in turns, and is paused between them. With no `candidate`, it runs as it is."""

    def __init__(self, command: Sequence[str], candidate: Settings | None, timing: Timing) -> None:
        self._timing, self._turn = timing, 0
        self._temporary = tempfile.TemporaryDirectory(prefix="tfload-tune-", ignore_cleanup_errors=True)
        self._folder, forced = Path(self._temporary.name), candidate.variables() if candidate else {}
        orders = {
            "folder": str(self._folder),
            "variables": forced,
            "watched": _WATCHED,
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
        processes.each(self._paused, psutil.Process.resume)
        deadline = time.monotonic() + limit
        while True:
            status = self._process.poll()
            reports = [json.loads(path.read_bytes()) for path in sorted(self._folder.glob(f"turn{self._turn}-*.json"))]
            timed = next((report for report in reports if report["gaps"]), None)
            # A program that ends by itself reports first, and may then turn out to have failed.
            if timed and (timed["is_waiting"] or status == 0):
                self._turn, self._paused = self._turn + 1, processes.family(self._process)
                processes.each(self._paused, psutil.Process.suspend)
                return _trial(timed, self._environment, self._timing)
            if status == 0 and self._turn:
                return None
            if status is not None or time.monotonic() > deadline:
                raise _failure(status, reports, self._folder, limit)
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
        processes.kill(self._process, leads_group=True)
        processes.each(self._paused, psutil.Process.kill)
        self._process.wait()
        self._temporary.cleanup()


def steps_per_second(gaps: Sequence[float], pause: float) -> float:
    """A step longer than `pause`, and far longer than the rest, held a checkpoint, a validation or a new trace."""
    longest = max(pause, sum(gaps) / 5, 5 * statistics.median(gaps))
    usual = [gap for gap in gaps if gap <= longest]
    return len(usual) / sum(usual)


def _failure(status: int | None, reports: list[dict[str, Any]], folder: Path, limit: float) -> TrialError:
    with open(folder / "output", "rb") as output:
        output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        lines = output.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
    tail = "".join(f"\n    {line}" for line in lines)
    tail = tail and f" Its output ended with:{tail}"
    if status:
        ended = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
        return TrialError(f"The command {ended}", f"Get it to run by itself first.{tail}")
    if not any(folder.glob("started-*")):
        return TrialError(
            "The command started no Python that tfload can watch",
            f"It needs Python 3.7 or later, on this machine, with PYTHONPATH passed on and without -I, -E or -S.{tail}",
        )
    if status is None:
        return OutOfTime(f"The command's steps were not timed within {limit:.0f} s", f"Raise --time-limit.{tail}")
    seen = max((report["seen"] for report in reports), default=0)
    return TrialError(
        f"The command ended after {seen} training step{'s' * (seen != 1)}",
        f"It needs a dozen, on its main thread. If it resumes from a checkpoint, have each run start afresh.{tail}",
    )


def _trial(report: dict[str, Any], environment: Mapping[str, str], timing: Timing) -> Trial:
    # The program's Python may have no tfload, or another version.
    fields = {field.name for field in dataclasses.fields(Cpus)}
    cpus = Cpus(**report["cpus"]) if report.get("cpus", {}).keys() == fields else survey()
    values = {**environment, **report["counts"]}
    # TensorFlow takes anything else to mean all the CPUs in its mask.
    counts = (
        int(text) if (text := values.get(name, "")).isdecimal() else 0 for name in (settings.INTRA, settings.INTER)
    )
    intra_op, inter_op = (count or cpus.allowed for count in counts)
    given = {
        name: {"value": os.environ[name], "place": "Your environment"} for name in _WATCHED if os.environ.get(name)
    }
    return Trial(
        steps_per_second(report["gaps"], timing.pause),
        report["place"],
        report["trains"],
        Settings(intra_op, inter_op),
        tuple(Override(name, **found) for name, found in (given | report["overrides"]).items()),
        report["calls_tune_threads"],
        report["program"],
        report["tensorflow"],
        cpus,
        report.get("onednn"),
        report.get("openmp", False),
        report.get("is_on_cpu", False),
    )
