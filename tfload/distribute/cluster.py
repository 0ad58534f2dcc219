"""Addresses, and a cluster's description as a short spec or as TF_CONFIG."""

import dataclasses
import ipaddress
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfload.errors import OptionError

_ADDRESS = re.compile(r"(?:grpc://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})")
_JOBS = ("chief", "worker", "ps")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: object) -> "Address":
        found = _ADDRESS.fullmatch(text) if isinstance(text, str) else None
        if not found or not 0 < int(found[2]) < 2**16:
            raise OptionError(f'{text!r} is not an address. Give a host and a port, such as "localhost:2222".')
        return cls(found[1], int(found[2]))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclasses.dataclass(frozen=True)
class Cluster:
    jobs: dict[str, list[Address]]
    # This process's job and index.
    task: tuple[str, int] | None

    def __post_init__(self) -> None:
        everyone = [address for addresses in self.jobs.values() for address in addresses]
        if twice := [address for address in everyone if everyone.count(address) > 1]:
            raise OptionError(f"The cluster has {twice[0]} twice. Give each task a port of its own.")
        # TensorFlow lets a coordinator leave itself out.
        if self.task and self.task != ("chief", 0) and not 0 <= self.task[1] < len(self.jobs.get(self.task[0], ())):
            sizes = ", ".join(f"{len(addresses)} {job}" for job, addresses in self.jobs.items())
            raise OptionError(f"The cluster has no task {self.task[0]}:{self.task[1]}. It has {sizes}, counted from 0.")

    @property
    def own(self) -> Address | None:
        return self.jobs[self.task[0]][self.task[1]] if self.task and self.task[0] in self.jobs else None

    @property
    def as_dict(self) -> dict[str, list[str]]:
        return {job: list(map(str, addresses)) for job, addresses in self.jobs.items()}

    @classmethod
    def parse(cls, spec: str | Mapping[str, Sequence[str]], task: str | None) -> "Cluster":
        """From text such as "worker=a:2222,b:2222 ps=c:2222", and "worker:1"."""
        if isinstance(spec, str):
            parts = [part.partition("=") for part in re.sub(r",\s+", ",", spec).split()]
            pairs = [(job, addresses.split(",")) for job, _, addresses in parts]
        else:
            pairs = [(job, [given] if isinstance(given, str) else list(given)) for job, given in spec.items()]
        jobs: dict[str, list[Address]] = {}
        for job, addresses in pairs:
            if job not in _JOBS:
                raise OptionError(f'{job!r} is not a job. Write a cluster as "worker=a:2222,b:2222 ps=c:2222".')
            jobs.setdefault(job, []).extend(map(Address.parse, addresses))
        found = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", task) if isinstance(task, str) else None
        if task is not None and not found:
            raise OptionError(f'task={task!r} is not valid. Give a job and an index, such as "worker:0".')
        return cls(jobs, (found[1], int(found[2] or 0)) if found else None)

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            if not config.get("cluster"):
                return None
            task = config.get("task")
            jobs = {job: list(map(Address.parse, addresses)) for job, addresses in config["cluster"].items()}
            return cls(jobs, (task["type"], int(task.get("index", 0))) if task else None)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            example = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'
            raise OptionError(f"TF_CONFIG cannot be read ({error}). It should look like {example}.") from None

    def publish(self) -> None:
        """For TensorFlow, and for the loaders, which divide the CPUs and agree on their seeds by it."""
        job, index = self.task or ("chief", 0)
        os.environ["TF_CONFIG"] = json.dumps({"cluster": self.as_dict, "task": {"type": job, "index": index}})
