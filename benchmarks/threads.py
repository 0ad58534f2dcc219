"""Where the choices of tune_threads() and `tfload tune` stand in a grid of all thread settings."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness, report
from tfload.diagnose.tuning.settings import ONEDNN, Settings, by_rule
from tfload.runtime.cpus import survey

PROGRAMS = ("dense", "convolutional", "input-bound")
_ASK = "from tensorflow.python.util import _pywrap_util_port as port; print(int(port.IsMklEnabled()))"


@contextlib.contextmanager
def one_cpu_quota() -> Iterator[bool]:
    """Moves this process into a new control group below its own, if it may, and back."""
    with contextlib.ExitStack() as undo:
        try:
            groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
            version_1 = next((name for name in groups if "cpu" in name.split(",")), "")
            home = Path("/sys/fs/cgroup", "cpu" if version_1 else "", groups[version_1].lstrip("/"))
            (group := home / f"tfload-benchmark-{os.getpid()}").mkdir()
            undo.callback(group.rmdir)
            (group / ("cpu.cfs_quota_us" if version_1 else "cpu.max")).write_text("100000")
            (group / "cgroup.procs").write_text(str(os.getpid()))
            undo.callback(_move_all, group, home)
        except (OSError, KeyError) as error:
            print(f"This machine allows no quota: {error}", file=sys.stderr)
        yield survey().quota == 1


def _move_all(group: Path, home: Path) -> None:
    for pid in (group / "cgroup.procs").read_text().split():
        with contextlib.suppress(OSError):
            (home / "cgroup.procs").write_text(pid)


def tuned(program: str) -> Settings:
    with tempfile.TemporaryDirectory() as folder:
        command = [
            "tune",
            "--json",
            "--profile",
            f"{folder}/profile",
            "--",
            sys.executable,
            "-m",
            "benchmarks.training",
        ]
        done = subprocess.run([sys.executable, "-m", "tfload", *command, program], stdout=subprocess.PIPE, check=False)
    result = json.loads(done.stdout)
    chosen = result["winner"] or result["default"]
    return Settings(chosen["intra_op"], chosen["inter_op"], chosen["environment"])


def compare(programs: list[str], place: str, onednn: str, rounds: int, seconds: float) -> None:
    def complete(settings: Settings) -> Settings:
        return Settings(settings.intra_op, settings.inter_op, {ONEDNN: onednn, **settings.environment})

    if not programs:
        return
    cpus = survey()
    counts = sorted({cpus.allowed, *(2**power for power in range(cpus.allowed.bit_length()))})
    grid = [Settings(*pair, {ONEDNN: on}) for pair in itertools.product(counts, counts) for on in "01"]
    fixed = {
        "TensorFlow's default": complete(Settings(cpus.allowed, cpus.allowed)),
        "1 and 1": complete(Settings(1, 1)),
        "tune_threads() alone": complete(by_rule(cpus)),
    }
    chosen = {program: complete(tuned(program)) for program in programs}
    everything = {str(each): each.variables() for each in (*grid, *fixed.values(), *chosen.values())}
    with harness.processes(everything) as started:
        for program in programs:
            entry = harness.Entry("benchmarks.training:steady", (program, seconds))
            runs = harness.alternate(dict.fromkeys(everything, entry), rounds, started)
            default = runs[str(fixed["TensorFlow's default"])]
            speed = {name: report.ratio(each, default) for name, each in runs.items()}
            print(*(f"  {name}: {ratio:.2f}" for name, ratio in speed.items()), sep="\n", file=sys.stderr)
            best = max(grid, key=lambda each: speed[str(each)])
            named = {**fixed, "After tfload tune": chosen[program], "The grid's best": best}
            head = [f"{program.capitalize()}, {place}", "Settings", *report.FIGURES, "Times default", "Of the best"]
            rows = (
                [
                    name,
                    str(each),
                    *report.figures(runs[str(each)]),
                    f"{speed[str(each)]:.2f}",
                    f"{speed[str(each)] / speed[str(best)]:.0%}",
                ]
                for name, each in named.items()
            )
            print(report.table(head, rows), flush=True)


def main() -> None:
    options = harness.case_options(__doc__, rounds=21, seconds=0.5)
    onednn = subprocess.run([sys.executable, "-c", _ASK], capture_output=True, text=True, check=True).stdout.strip()

    def wanted(place: str) -> list[str]:
        return [program for program in PROGRAMS if options.only in f"{program}, {place}"]

    compare(wanted("all CPUs"), "all CPUs", onednn, options.rounds, options.seconds)
    with one_cpu_quota() as is_limited:
        if is_limited:
            compare(wanted("one-CPU quota"), "one-CPU quota", onednn, options.rounds, options.seconds)


if __name__ == "__main__":
    main()
