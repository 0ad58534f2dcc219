"""How many training processes share this host, as their launcher tells them."""

import os
import re

from tfload.errors import OptionError
from tfload.runtime import tf_config

_LOCAL_SIZES = (
    *("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"),
    *("HOROVOD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"),
)
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[::1\]")


def neighbours() -> tuple[int, str]:
    """The number of training processes on this host, this one included, and the variable that says so."""
    counts = {name: int(value) for name in _LOCAL_SIZES if (value := os.environ.get(name, "")).isdecimal()}
    counts |= {"SLURM_STEP_TASKS_PER_NODE": _slurm(), tf_config.VARIABLE: _tasks_on_this_host()}
    return next(((count, name) for name, count in counts.items() if count > 1), (1, ""))


def synchronous_workers() -> list[str]:
    """The addresses in TF_CONFIG that all run this same program. Under a parameter server only one does."""
    config = _config().with_chief()
    if config.jobs.get("ps") or config.is_evaluator:
        return []
    return [address for job in ("chief", "worker") for address in config.jobs.get(job, {}).values()]


def _slurm() -> int:
    """This node's tasks, from a list such as 4(x2),3. Only `srun` sets it: a plain batch script is alone."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    nodes = [int(tasks) for tasks, times in runs for _ in range(int(times or 1))]
    node = os.environ.get("SLURM_NODEID", "0")
    return nodes[int(node)] if node.isdecimal() and int(node) < len(nodes) else 1


def _config() -> tf_config.TfConfig:
    """No strategy can start from a TF_CONFIG that cannot be read, so the process is then alone."""
    try:
        return tf_config.read()
    except OptionError:
        return tf_config.TfConfig({}, None)


def _tasks_on_this_host() -> int:
    config = _config()
    if config.address is None:
        return 1
    # A parameter server mostly waits.
    hosts = [_host(address) for job, tasks in config.jobs.items() if job != "ps" for address in tasks.values()]
    return hosts.count(_host(config.address))


def _host(address: str) -> str:
    host = address.rpartition(":")[0].lower()
    return "localhost" if _LOOPBACK.fullmatch(host) else host
