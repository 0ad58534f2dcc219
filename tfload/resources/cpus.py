"""How many CPUs this process can really use. TensorFlow's own count ignores a container's quota."""

import math
import os
from pathlib import Path

from tfload.resources import cgroups


def available_cpus(root: Path = Path("/")) -> int:
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        for quota, period in cgroups.settings(root, "cpu", *names):
            if quota.isdigit():
                counts.append(math.ceil(int(quota) / int(period)))
    return max(1, min(counts))
