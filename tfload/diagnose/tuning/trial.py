"""What the probe's reports mean: a timed turn, or why there was none."""

import dataclasses
import os
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from tfload.diagnose.tuning import settings
from tfload.diagnose.tuning.settings import Settings
from tfload.errors import Error
from tfload.runtime.cpus import Cpus, survey
from tfload.terminal import counted

WATCHED = (settings.INTRA, settings.INTER, *settings.READ_BY)


class TrialError(Error):
    """A run of the command gave no timing. `summary` is short enough for a table."""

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
    onednn: bool | None
    openmp: bool
    is_on_cpu: bool = False


def steps_per_second(gaps: Sequence[float], pause: float) -> float:
    """A step longer than `pause`, and far longer than the rest, held a checkpoint, a validation or a new trace."""
    longest = max(pause, sum(gaps) / 5, 5 * statistics.median(gaps))
    usual = [gap for gap in gaps if gap <= longest]
    return len(usual) / sum(usual)


def failure(
    status: int | None, has_probe: bool, reports: list[dict[str, Any]], lines: list[str], limit: float
) -> TrialError:
    """Explain a run that gave no timing. `status` is None if it still runs, and `lines` end its output."""
    tail = "".join(f"\n    {line}" for line in lines)
    tail = tail and f" Its output ended with:{tail}"
    if status:
        ended = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
        return TrialError(f"The command {ended}", f"Get it to run by itself first.{tail}")
    if not has_probe:
        return TrialError(
            "The command started no Python that tfload can watch",
            f"It needs Python 3.7 or later, on this machine, with PYTHONPATH passed on and without -I, -E or -S.{tail}",
        )
    if status is None:
        return OutOfTime(f"The command's steps were not timed within {limit:.0f} s", f"Raise --time-limit.{tail}")
    seen = max((report["seen"] for report in reports), default=0)
    return TrialError(
        f"The command ended after {counted(seen, 'training step')}",
        f"It needs a dozen, on its main thread. If it resumes from a checkpoint, have each run start afresh.{tail}",
    )


def from_report(report: dict[str, Any], environment: Mapping[str, str], pause: float) -> Trial:
    # The program's Python may have no tfload, or another version.
    fields = {field.name for field in dataclasses.fields(Cpus)}
    cpus = Cpus(**report["cpus"]) if report.get("cpus", {}).keys() == fields else survey()
    values = {**environment, **report["counts"]}

    def thread_count(variable: str) -> int:
        text = values.get(variable, "")
        count = int(text) if text.isdecimal() else 0
        # TensorFlow takes anything else to mean all the CPUs in its mask.
        return count or cpus.allowed

    overrides = {
        name: {"value": os.environ[name], "place": "Your environment"} for name in WATCHED if os.environ.get(name)
    }
    return Trial(
        steps_per_second(report["gaps"], pause),
        report["place"],
        report["trains"],
        Settings(thread_count(settings.INTRA), thread_count(settings.INTER)),
        tuple(Override(name, **override) for name, override in (overrides | report["overrides"]).items()),
        report["calls_tune_threads"],
        report["program"],
        report["tensorflow"],
        cpus,
        report.get("onednn"),
        report.get("openmp", False),
        report.get("is_on_cpu", False),
    )
