"""Reading a source in a fork that is then thrown away, to see whether copies of it give the right elements."""

import contextlib
import dataclasses
import functools
import socket
import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import cloudpickle
import numpy as np

from tfload.errors import Error
from tfload.runtime.process.fork import Fork
from tfload.sources.python.elements.blocks import frozen, leaves
from tfload.sources.python.read.read_lock import Lock
from tfload.sources.python.read.reading import Job, SourceReader, Task
from tfload.sources.python.state import seeding, snapshot
from tfload.sources.python.workers.channel import Channel
from tfload.sources.python.workers.checks import Checks
from tfload.sources.python.workers.objections import Objection, Reason, await_message

_PATIENCE = 600.0
T = TypeVar("T")
Checksums = dict[int, int]


def in_a_fork(lock: Lock, function: Callable[[], T], meanwhile: Callable[[], object] = lambda: None) -> T:
    """Its result. It raises an Objection if the fork dies or hangs."""

    def main(connection: socket.socket) -> None:
        channel = Channel(connection)
        try:
            channel.send("result", cloudpickle.dumps(function()))
        except Error as error:
            channel.send("failed", error)
        except Exception:
            channel.send("objection", Reason.FAILS)
        channel.receive(_PATIENCE)

    with lock():
        fork = Fork(main)
    with contextlib.closing(fork):
        meanwhile()
        result: T = cloudpickle.loads(await_message(fork, Channel(fork.connection), _PATIENCE)[1])
    return result


def read_twice(job: Job, checks: Checks, read: Callable[[], list[Any]], between: Callable[[], object]) -> list[Any]:
    """What `read` gives in a fork. It raises an Objection unless a second `read` there gives the same."""

    def trial(worker_checks: Checks) -> tuple[list[Any], Checksums, Checksums]:
        worker_checks.separate_generators(job)
        elements = read()
        between()
        # They are wanted only for a signature.
        kept = elements if job.tree is None else []
        return kept, checksums(elements), checksums(read())

    elements, first, second = in_a_fork(job.lock, functools.partial(trial, checks.for_a_new_worker()))
    if first != second:
        # A field that also differs between two forks holds new randomness, which does no harm.
        _, again, _ = in_a_fork(job.lock, functools.partial(trial, checks.for_a_new_worker()))
        if any(first.get(field) == again.get(field) != second.get(field) for field in first.keys() | second):
            raise Objection(Reason.HISTORY)
    return elements


@dataclasses.dataclass(frozen=True)
class KnownRead:
    """A task of a sequence that was read in the main process."""

    job: Job
    task: Task
    checksums: Checksums

    def repeats_in_a_fork(self, meanwhile: Callable[[], object]) -> bool:
        """The shortest trial, which most sequences pass."""

        def read() -> Checksums:
            return checksums(map(frozen, SourceReader(self.job, in_worker=True).items(self.task)))

        return in_a_fork(self.job.lock, read, meanwhile) == self.checksums


def try_sequence(job: Job, checks: Checks, task: Task, is_changing: bool) -> None:
    job = job.of_epoch(-1)

    def read(part: Task = task) -> list[Any]:
        return list(map(frozen, SourceReader(job, in_worker=True).items(part)))

    def read_the_ends() -> None:
        """That is where a sequence reshuffles itself."""
        if is_changing:
            read(Task(0, [0]))
            read(Task(0, [(job.source.length() or 1) - 1]))

    read_twice(job, checks, read, read_the_ends)


def is_memoryless(job: Job) -> bool:
    """Whether an iterator's next element, and its state after that, depend on the random numbers alone."""

    def trial() -> bool:
        iterator, randomness = job.source.open(0), seeding.Randomness(job.keys, job.generators)
        results = []
        for seed in (0, 1, 0):
            randomness.seed(seed)
            element = frozen(next(iterator))
            results.append((checksums([element]), snapshot.take(job.source.state, by_address=False).sampled_checksum))
        return results[0] == results[2] and results[0][0] != results[1][0] and results[0][1] is not None

    try:
        return in_a_fork(job.lock, trial)
    except Objection:
        return False


def checksums(elements: Iterable[Any]) -> Checksums:
    """One for each field."""
    result: Checksums = {}
    for element in elements:
        for field, leaf in enumerate(leaves(element)):
            if isinstance(leaf, np.ndarray):
                data: Any = np.ascontiguousarray(leaf).reshape(-1).view(np.uint8).data
            else:
                data = repr(leaf).encode()
            result[field] = zlib.crc32(data, result.get(field, 0))
    return result
