"""How many CPUs this process can really use. TensorFlow's own count ignores a container's quota."""

import dataclasses
import functools
import math
import os
import re
from pathlib import Path

import psutil

from tfload.runtime import cgroups
from tfload.runtime.local_workers import neighbours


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
    """The tightest CPU quota of the process's groups, in CPUs, or None."""
    shares = []
    for group in cgroups.folders(root, "cpu"):
        # A group has the first file or the other two. With no quota, only the period is a number.
        names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
        match [number for name in names for number in cgroups.numbers(group / name)]:
            case [quota, period]:
                shares.append(quota / period)
    return min(shares, default=None)


def _container(root: Path) -> int:
    """The size of the widest cpuset below the machine's own, or 0. Slurm has one a job, and one a task inside it."""
    names = "cpuset.cpus.effective", "cpuset.effective_cpus"
    groups = cgroups.folders(root, "cpuset")
    sizes = {_count(ranges) for group in groups for name in names for ranges in cgroups.words(group / name)}
    return max(sizes - {os.cpu_count()}, default=0)


def _count(ranges: str) -> int:
    """The number of CPUs in a list such as 0-3,8."""
    return sum(int(last or first) - int(first) + 1 for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges))


@functools.cache
def _cores(root: Path, mask: frozenset[int]) -> int:
    try:
        folder = root / "sys/devices/system/cpu"
        return len({(folder / f"cpu{number}/topology/thread_siblings_list").read_text() for number in mask})
    except OSError:
        return min(len(mask), psutil.cpu_count(logical=False) or len(mask))
