"""How many CPUs this process can really use. TensorFlow's own count ignores a container's quota."""

import dataclasses
import functools
import math
import os
from pathlib import Path

import psutil

from tfload.resources import cgroups
from tfload.resources.neighbours import neighbours


@dataclasses.dataclass(frozen=True)
class Cpus:
    machine: int
    # Those in the affinity mask, which is TensorFlow's count, and the physical cores that they make up.
    allowed: int
    cores: int
    quota: float | None
    # The training processes on this host, this one included, and the variable that says so.
    workers: int
    launcher: str
    usable: int


def survey(root: Path = Path("/")) -> Cpus:
    machine = os.cpu_count() or 1
    mask = frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(machine))
    quota, (workers, launcher) = _quota(root), neighbours()
    # The workers divide all that the container has. One that its launcher has pinned has its part already.
    shared = min(_container(root) or max(machine, len(mask)), math.ceil(quota or machine))
    usable = max(1, min(len(mask), shared // workers))
    return Cpus(machine, len(mask), _cores(root, mask), quota, workers, launcher, usable)


def available_cpus(root: Path = Path("/")) -> int:
    return survey(root).usable


def _quota(root: Path) -> float | None:
    shares = [
        int(quota) / int(period)
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
        for quota, period in cgroups.settings(root, "cpu", *names)
        if quota.isdigit()
    ]
    return min(shares, default=None)


def _container(root: Path) -> int:
    """The size of the widest cpuset below the machine's own, or 0. Slurm has one a job, and one a task inside it."""
    lists = (cgroups.settings(root, "cpuset", name) for name in ("cpuset.cpus.effective", "cpuset.effective_cpus"))
    sizes = {_count(words[0]) for found in lists for words in found if words}
    return max(sizes - {os.cpu_count()}, default=0)


def _count(ranges: str) -> int:
    """Of a list such as 0-3,8."""
    return sum(int(part.rpartition("-")[2]) - int(part.partition("-")[0]) + 1 for part in ranges.split(","))


@functools.cache
def _cores(root: Path, mask: frozenset[int]) -> int:
    try:
        folder = root / "sys/devices/system/cpu"
        return len({(folder / f"cpu{number}/topology/thread_siblings_list").read_text() for number in mask})
    except OSError:
        return min(len(mask), psutil.cpu_count(logical=False) or len(mask))
