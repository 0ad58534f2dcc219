"""One run of the user's command, which is stopped as soon as its steps are timed."""

import contextlib
import dataclasses
import json
import os
import signal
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
from tfload.resources.cpus import Cpus, survey

_PROBE = Path(__file__).with_name("probe")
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


def run(command: Sequence[str], candidate: Settings | None, seconds: float, limit: float, any_step: bool) -> Trial:
    """With no `candidate`, the command runs as it is, but for any saved profile."""
    forced = candidate.variables() if candidate else {}
    with tempfile.TemporaryDirectory(prefix="tfload-tune-", ignore_cleanup_errors=True) as name:
        watched = [settings.INTRA, settings.INTER, *settings.READ_BY]
        orders = {"folder": name, "seconds": seconds, "any_step": any_step, "variables": forced, "watched": watched}
        path = os.pathsep.join(filter(None, [str(_PROBE), os.environ.get("PYTHONPATH")]))
        added = {"PYTHONPATH": path, "TFLOAD_TRIAL": json.dumps(orders), profile.VARIABLE: ""}
        environment = {**os.environ, **forced, **added}
        return _trial(_watch(command, environment, Path(name), limit), environment)


def steps_per_second(gaps: Sequence[float]) -> float:
    """Among many steps, one that takes a fifth of the time was a checkpoint, a validation or a new trace."""
    longest = sum(gaps) / 5
    usual = [gap for gap in gaps if gap < longest] if len(gaps) >= 20 else gaps
    return len(usual) / sum(usual)


def _watch(command: Sequence[str], environment: Mapping[str, str], folder: Path, limit: float) -> dict[str, Any]:
    with open(folder / "output", "wb") as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment, start_new_session=True
            )
        except OSError as error:
            raise TrialError(
                f"{command[0]} cannot be run: {error.strerror}",
                "Give the whole command: tfload tune -- python train.py",
            ) from None
    deadline = time.monotonic() + limit
    try:
        while True:
            status = process.poll()
            reports = [json.loads(path.read_bytes()) for path in sorted(folder.glob("steps-*.json"))]
            timed = next((report for report in reports if report["gaps"]), None)
            # A program that ends by itself reports first, and may then turn out to have failed.
            if timed and (timed["is_waiting"] or status == 0):
                return timed
            if status is not None or time.monotonic() > deadline:
                raise _failure(status, reports, folder, limit)
            time.sleep(0.1)
    finally:
        _end(process)


def _end(process: "subprocess.Popen[bytes]") -> None:
    family = []
    with contextlib.suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    with contextlib.suppress(AttributeError, OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
    process.wait()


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


def _trial(report: dict[str, Any], environment: Mapping[str, str]) -> Trial:
    cpus = Cpus(**report["cpus"]) if report.get("cpus", {}).keys() == vars(survey()).keys() else survey()
    values = {**environment, **report["counts"]}
    # TensorFlow takes anything else to mean all the CPUs in its mask.
    counts = (
        int(text) if (text := values.get(name, "")).isdecimal() else 0 for name in (settings.INTRA, settings.INTER)
    )
    intra_op, inter_op = (count or cpus.allowed for count in counts)
    return Trial(
        steps_per_second(report["gaps"]),
        report["place"],
        report["trains"],
        Settings(intra_op, inter_op),
        tuple(Override(name, **found) for name, found in report["overrides"].items()),
        report["calls_tune_threads"],
        report["program"],
        report["tensorflow"],
        cpus,
        report.get("onednn"),
        report.get("openmp", False),
    )
