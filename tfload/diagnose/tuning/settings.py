"""What can be set, and the choice that the hardware alone suggests."""

import dataclasses
from collections.abc import Mapping

from tfload.runtime.cpus import Cpus

INTRA, INTER = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"
ONEDNN = "TF_ENABLE_ONEDNN_OPTS"
# The variables that a profile may set, and the library whose import reads each.
READ_BY = {ONEDNN: "tensorflow", "OMP_NUM_THREADS": "numpy", "OMP_WAIT_POLICY": "numpy", "KMP_BLOCKTIME": "numpy"}


@dataclasses.dataclass(frozen=True)
class Settings:
    intra_op: int
    inter_op: int
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def variables(self) -> dict[str, str]:
        return {INTRA: str(self.intra_op), INTER: str(self.inter_op), **self.environment}

    def __str__(self) -> str:
        parts = [f"intra-op {self.intra_op}", f"inter-op {self.inter_op}"]
        for name, value in self.environment.items():
            if name == ONEDNN:
                parts.append("oneDNN on" if value == "1" else "oneDNN off")
            else:
                parts.append(f"{name}={value}")
        return ", ".join(parts)


def by_rule(cpus: Cpus) -> Settings:
    # Two threads of one op on the same core compete for its vector units.
    cores = cpus.cores if cpus.usable == cpus.allowed else max(1, cpus.cores // cpus.workers)
    return Settings(min(cpus.usable, cores), cpus.usable)


def why(cpus: Cpus) -> str:
    """Explain the choice of `by_rule`."""
    limits = []
    if cpus.allowed < cpus.machine:
        limits.append(f"its affinity mask has {cpus.allowed}")
    if cpus.quota and cpus.quota < cpus.allowed:
        limits.append(f"its container has a quota of {cpus.quota:.3g}")
    if cpus.workers > 1:
        limits.append(f"{cpus.launcher} puts {cpus.workers} workers on this host")
    text = f"This process may use {cpus.usable} of the machine's {cpus.machine} CPUs"
    text += f": {', and '.join(limits)}." if limits else "."
    cores = by_rule(cpus).intra_op
    if cores < cpus.usable:
        text += f" They are {cores} cores, and one op gets a thread for each."
    return text
