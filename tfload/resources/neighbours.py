"""How many training processes share this host, as their launcher tells them."""

import json
import os
import re

_LOCAL_SIZES = (
    *("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "MV2_COMM_WORLD_LOCAL_SIZE"),
    *("HOROVOD_LOCAL_SIZE", "LOCAL_WORLD_SIZE"),
)
_LOOPBACK = re.compile(r"localhost|127\.[\d.]+|\[::1\]")


def neighbours() -> tuple[int, str]:
    """The count, with this process, and the variable that gave it."""
    counts = {name: int(value) for name in _LOCAL_SIZES if (value := os.environ.get(name, "")).isdecimal()}
    counts |= {"SLURM_STEP_TASKS_PER_NODE": _slurm(), "TF_CONFIG": _tf_config()}
    return next(((count, name) for name, count in counts.items() if count > 1), (1, ""))


def synchronous_workers() -> list[str]:
    """The addresses in TF_CONFIG that all run this same program. Under a parameter server only one does."""
    try:
        cluster = json.loads(os.environ["TF_CONFIG"])["cluster"]
        return [] if cluster.get("ps") else [str(one) for job in ("chief", "worker") for one in cluster.get(job, ())]
    except (KeyError, ValueError, TypeError, AttributeError):
        return []


def _slurm() -> int:
    """From a list such as 4(x2),3. Only `srun` sets it: a batch script that runs one program is alone."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    nodes = [int(tasks) for tasks, times in runs for _ in range(int(times or 1))]
    node = os.environ.get("SLURM_NODEID", "0")
    return nodes[int(node)] if node.isdecimal() and int(node) < len(nodes) else 1


def _tf_config() -> int:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        jobs = {
            job: {
                str(index): address for index, address in (each.items() if isinstance(each, dict) else enumerate(each))
            }
            for job, each in config["cluster"].items()
        }
        own = _host(jobs[config["task"]["type"]][str(config["task"].get("index", 0))])
        # A parameter server mostly waits.
        return sum(_host(address) == own for job, each in jobs.items() if job != "ps" for address in each.values())
    except (KeyError, ValueError, TypeError, AttributeError):
        return 1


def _host(address: str) -> str:
    host = address.rpartition(":")[0].lower()
    return "localhost" if _LOOPBACK.fullmatch(host) else host
