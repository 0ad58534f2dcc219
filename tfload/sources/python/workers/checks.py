"""What a worker process does so that its elements, and the source's state, are those of a plain loop."""

import dataclasses
import itertools
import sys
import time
from collections.abc import Sequence
from typing import Any

from tfload.runtime.process import fork
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.read.reading import Job
from tfload.sources.python.sources import Access
from tfload.sources.python.state import seeding, snapshot
from tfload.sources.python.workers.objections import Reason

_workers = itertools.count()


@dataclasses.dataclass(frozen=True)
class Checks:
    # All random generators of the program that are not seeded for each element.
    other_generators: Sequence[Any]
    has_seed: bool
    watches_state: bool = False
    # Two workers might use one scratch file.
    watches_writes: bool = False
    # Whether the main process has seen the source fail too.
    trusts_failures: bool = False
    worker_number: int = 0

    def for_a_new_worker(self) -> "Checks":
        return dataclasses.replace(self, worker_number=next(_workers))

    def separate_generators(self, job: Job) -> None:
        """Or all workers would draw the same. With a `seed` that is no help, and a draw from one is an objection."""
        if not self.has_seed:
            seeding.Randomness(job.keys.of("worker", self.worker_number), self.other_generators).seed(0)


class Checker:
    def __init__(self, checks: Checks, job: Job) -> None:
        checks.separate_generators(job)
        self._checks, self._source = checks, job.source
        self._is_indexed = job.source.kind is Access.INDEXED
        self._modules, self._due = len(sys.modules), 0.0
        self._other_states = self._fingerprint()
        self._checksum, self._written = None, fork.bytes_written("self")
        if checks.watches_state:
            state = snapshot.take(job.source.state)
            self._checksum = state.checksum if self._is_indexed else state.sampled_checksum
            if self._is_indexed:
                fork.freeze_memory(state.large_arrays)

    def objection_to(self, block: Block) -> Reason | None:
        """Why the main process should read this block itself."""
        has_imported, self._modules = len(sys.modules) > self._modules, len(sys.modules)
        # The program's objects are frozen, so this finds only those that were made here.
        if has_imported and seeding.all_generators():
            return Reason.IMPORTS
        if self._fingerprint() != self._other_states:
            return Reason.UNSEEDED
        if self._checks.watches_writes and fork.bytes_written("self") != self._written:
            return Reason.WRITES
        if self._is_indexed and (block.error or block.skipped) and not self._checks.trusts_failures:
            return Reason.FAILS
        if self._is_indexed and self._checks.watches_state:
            checksum = snapshot.take(self._source.state).checksum
            if checksum is None or checksum != self._checksum:
                return Reason.CHANGES
        return None

    def has_changed_too_late(self) -> bool:
        """At the end of a generator's task, whose blocks are gone already."""
        if self._is_indexed or not self._checks.watches_state or (start := time.monotonic()) < self._due:
            return False
        checksum = snapshot.checksum(self._source.state)
        self._due = start + 20 * (time.monotonic() - start)
        return checksum != self._checksum

    def _fingerprint(self) -> bytes:
        return seeding.fingerprint(*self._checks.other_generators) if self._checks.has_seed else b""
