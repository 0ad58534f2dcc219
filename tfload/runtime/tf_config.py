"""The TF_CONFIG variable, read as TensorFlow's TFConfigClusterResolver and ClusterSpec read it."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

from tfload.errors import OptionError

VARIABLE = "TF_CONFIG"
_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclasses.dataclass(frozen=True)
class TfConfig:
    # Each job's addresses, by index and in that order. A job may leave some of its tasks out.
    jobs: dict[str, dict[int, str]]
    # This process's job and index, which the cluster need not list.
    task: tuple[str, int] | None

    @property
    def address(self) -> str | None:
        if self.task is None:
            return None
        job, index = self.task
        return self.jobs.get(job, {}).get(index)

    @property
    def is_evaluator(self) -> bool:
        """An evaluator takes no part in training."""
        return self.task is not None and self.task[0] == "evaluator"

    def with_chief(self) -> "TfConfig":
        """With the job `master`, of older launchers, under the name that tf.distribute requires."""
        if "master" not in self.jobs or "chief" in self.jobs:
            return self
        jobs = dict(self.jobs)
        jobs["chief"] = jobs.pop("master")
        if self.task and self.task[0] == "master":
            return TfConfig(jobs, ("chief", self.task[1]))
        return TfConfig(jobs, self.task)


def read() -> TfConfig:
    """Parse TF_CONFIG. If it is not set, there are no jobs and no task."""
    try:
        config = _loaded()
        jobs = {job: _tasks(job, tasks) for job, tasks in (config.get("cluster") or {}).items()}
        task = _section(config.get("task"))
        if "type" not in task:
            return TfConfig(jobs, None)
        return TfConfig(jobs, (str(task["type"]), int(task.get("index", 0))))
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise OptionError(f"{VARIABLE} cannot be read ({error}). It should look like {_EXAMPLE}.") from None


def publish(cluster: Mapping[str, object], job: str, index: int) -> None:
    """Set the cluster and this process's place in it. All other keys stay."""
    try:
        config = _loaded()
    except ValueError:
        config = {}
    task = _section(config.get("task")) | {"type": job, "index": index}
    os.environ[VARIABLE] = json.dumps(config | {"cluster": cluster, "task": task})


def _loaded() -> dict[str, Any]:
    return _section(json.loads(os.environ.get(VARIABLE) or "{}"))


def _section(value: object) -> dict[str, Any]:
    """TensorFlow takes a list or a string for a section with no keys."""
    return value if isinstance(value, dict) else {}


def _tasks(job: str, tasks: object) -> dict[int, str]:
    if isinstance(tasks, list):
        tasks = dict(enumerate(tasks))
    if not isinstance(tasks, dict):
        raise TypeError(f"the job {job!r} is no list of addresses")
    addresses = {int(index): address for index, address in tasks.items()}
    if not all(isinstance(address, str) for address in addresses.values()):
        raise TypeError(f"an address of the job {job!r} is not text")
    return dict(sorted(addresses.items()))
