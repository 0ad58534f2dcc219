"""Addresses, and a cluster's description as a short spec or as TF_CONFIG."""

import dataclasses
import ipaddress
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfload.errors import OptionError
from tfload.runtime import tf_config

_ADDRESS = re.compile(r"(?:grpc://)?(\[[0-9a-fA-F:.]+\]|[\w.-]+):([0-9]{1,5})")
_JOBS = ("chief", "worker", "ps")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: object) -> "Address":
        match = _ADDRESS.fullmatch(text) if isinstance(text, str) else None
        if not match or not 0 < int(match[2]) < 2**16:
            raise OptionError(f'{text!r} is not an address. Give a host and a port, such as "localhost:2222".')
        return cls(match[1], int(match[2]))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclasses.dataclass(frozen=True)
class Cluster:
    # Each job's addresses, by index.
    jobs: dict[str, dict[int, Address]]
    # This process's job and index.
    task: tuple[str, int] | None

    def __post_init__(self) -> None:
        addresses = self.addresses
        if duplicates := [address for address in addresses if addresses.count(address) > 1]:
            raise OptionError(f"The cluster has {duplicates[0]} twice. Give each task a port of its own.")
        # TensorFlow lets a coordinator or an evaluator leave itself out.
        if self.task and self.task != ("chief", 0) and not self.is_evaluator and self.own_address is None:
            sizes = ", ".join(f"{len(tasks)} {job}" for job, tasks in self.jobs.items())
            raise OptionError(f"The cluster has no task {self.task[0]}:{self.task[1]}. It has {sizes}, counted from 0.")

    @property
    def addresses(self) -> list[Address]:
        return [address for tasks in self.jobs.values() for address in tasks.values()]

    @property
    def own_address(self) -> Address | None:
        return self.jobs.get(self.task[0], {}).get(self.task[1]) if self.task else None

    @property
    def is_evaluator(self) -> bool:
        return self.task is not None and self.task[0] == "evaluator"

    def for_training(self) -> dict[str, list[str]]:
        """Each job's addresses, as a strategy takes them. Refuses unknown jobs and missing tasks."""
        for job, tasks in self.jobs.items():
            if job not in (*_JOBS, "evaluator"):
                raise OptionError(f"TF_CONFIG has the job {job!r}, which no strategy takes. Use chief, worker and ps.")
            if missing := set(range(len(tasks))) - set(tasks):
                raise OptionError(
                    f"TF_CONFIG leaves out {job}:{min(missing)}, and a strategy has to reach every task. List them all."
                )
        return {job: list(map(str, tasks.values())) for job, tasks in self.jobs.items()}

    @classmethod
    def parse(cls, spec: str | Mapping[str, Sequence[str]], task: str | None) -> "Cluster":
        """Read a `spec` such as "worker=a:2222,b:2222 ps=c:2222", and a `task` such as "worker:1"."""
        if isinstance(spec, str):
            parts = [part.partition("=") for part in re.sub(r",\s+", ",", spec).split()]
            pairs = [(job, addresses.split(",")) for job, _, addresses in parts]
        else:
            pairs = [(job, [hosts] if isinstance(hosts, str) else list(hosts)) for job, hosts in spec.items()]
        jobs: dict[str, list[Address]] = {}
        for job, addresses in pairs:
            if job not in _JOBS:
                raise OptionError(f'{job!r} is not a job. Write a cluster as "worker=a:2222,b:2222 ps=c:2222".')
            jobs.setdefault(job, []).extend(map(Address.parse, addresses))
        numbered = {job: dict(enumerate(addresses)) for job, addresses in jobs.items()}
        if task is None:
            return cls(numbered, None)
        match = re.fullmatch(r"([a-z]+)(?::([0-9]+))?", task) if isinstance(task, str) else None
        if not match:
            raise OptionError(f'task={task!r} is not valid. Give a job and an index, such as "worker:0".')
        return cls(numbered, (match[1], int(match[2] or 0)))

    @classmethod
    def from_environment(cls) -> "Cluster | None":
        config = tf_config.read().with_chief()
        if not any(config.jobs.values()):
            return None
        try:
            jobs = {
                job: {index: Address.parse(address) for index, address in tasks.items()}
                for job, tasks in config.jobs.items()
                if tasks
            }
        except OptionError as error:
            raise OptionError(f"TF_CONFIG: {error}") from None
        return cls(jobs, config.task)

    def publish(self) -> None:
        """Write TF_CONFIG, for TensorFlow and for the loaders, which divide CPUs and agree on seeds by it."""
        tf_config.publish(self.for_training(), *(self.task or ("chief", 0)))
