"""A look at the first elements, for the signature. They are kept, and are the first elements of the first pass."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from tfload.errors import DataError, OptionError
from tfload.runtime.process import fork
from tfload.runtime.process.memory_usage import anonymous_bytes
from tfload.sources.python.elements.blocks import Failure, element_size, frozen, raised
from tfload.sources.python.read import backlog, read_ahead
from tfload.sources.python.read.reading import Cursor, Job, SourceReader, Task
from tfload.sources.python.sources import Access
from tfload.sources.python.state import arrangement, seeding, snapshot
from tfload.sources.python.state.keras_flows import FlowCounts
from tfload.sources.python.workers import trial
from tfload.sources.python.workers.checks import Checks

_MOST_TRIES = 256
_WORTH_A_SHORT_TRIAL_SECONDS = 0.02


@dataclasses.dataclass(frozen=True)
class Extent:
    """How much to look at."""

    elements: int
    most_bytes: int

    def is_reached(self, elements: int, size: int) -> bool:
        return elements >= self.elements or (elements >= 2 and size >= self.most_bytes)


@dataclasses.dataclass
class Sample:
    # The sound ones, by their place.
    elements: dict[str, Any] = dataclasses.field(default_factory=dict)
    # All that a sequence gave, or the generator that gave them.
    held: list[Any] = dataclasses.field(default_factory=list)
    cursor: Cursor | None = None
    # A sequence's state afterwards, unless that is too large, and whether elements after the first changed it.
    state: snapshot.Snapshot | None = None
    changes: bool = False
    # For a sequence that changes, or has no `state`.
    marks: arrangement.Marks | None = None
    writes: bool = False
    last_read: trial.KnownRead | None = None
    # Its length, and how often its `on_epoch_end` had run.
    length: int | None = None
    ends: int = 0
    # Whether it draws random numbers, and from which generators.
    draws: bool = True
    drawn: list[Any] = dataclasses.field(default_factory=list)
    counts: FlowCounts = dataclasses.field(default_factory=FlowCounts)
    # The time and the CPU time of the elements after the first, which pays for imports and caches, and their number.
    timing: tuple[float, float, int] = (0.0, 0.0, 0)
    # What the source kept of this look.
    grown: int = 0

    @property
    def element_bytes(self) -> int:
        return max(map(element_size, self.elements.values()), default=0)

    def label_checksums(self) -> tuple[int, ...]:
        """One for each element. Features are left out if there is more, as libraries augment them without a seed."""
        checksums = []
        for element in self.elements.values():
            if isinstance(element, tuple) and len(element) > 1:
                element = element[1:]
            checksums.append(sum(trial.checksums([element]).values()))
        return tuple(checksums)


class _Watch:
    """Times the reading, and notes whether it draws random numbers."""

    def __init__(self, sample: Sample, generators: list[Any]) -> None:
        self._sample, self._generators, self._before = sample, generators, anonymous_bytes()
        self.mark()

    def mark(self) -> None:
        self._states = list(map(seeding.fingerprint, self._generators))

    def timed(self, elements: Iterable[Any]) -> Iterator[Any]:
        for number, (element, seconds, cpu_seconds) in enumerate(read_ahead.timed(elements)):
            if number:
                total, cpu_total, count = self._sample.timing
                self._sample.timing = total + seconds, cpu_total + cpu_seconds, count + 1
            yield element

    def note_draws(self) -> None:
        """Of the generators that have changed since `mark`."""
        pairs = zip(self._generators, self._states, strict=True)
        self._sample.drawn += [generator for generator, state in pairs if seeding.fingerprint(generator) != state]
        self._sample.draws = bool(self._sample.drawn)

    def growth(self) -> int:
        return max(0, anonymous_bytes() - self._before - sum(map(element_size, self._sample.elements.values())))


def of_container(job: Job, extent: Extent) -> Sample:
    """The ends, and spread out between them, since sorted data is alike at its start."""
    values, sample = job.source.value, Sample(draws=False)
    spread = [len(values) * part // (extent.elements - 1) for part in range(1, extent.elements - 1)]
    for index in dict.fromkeys([0, len(values) - 1, *spread] if len(values) else []):
        sample.elements[job.source.place(0, index)] = frozen(values[index])
        if extent.is_reached(len(sample.elements), sample.element_bytes * len(sample.elements)):
            break
    return sample


def of_sequence(job: Job, order: Any, extent: Extent, state: snapshot.Snapshot) -> Sample:
    """Whole groups, from the start of `order`."""
    reader, sample, size = SourceReader(job), Sample(length=job.source.length(), draws=False), 0
    counts, watch = FlowCounts.now(state.flows), _Watch(sample, reader.randomness.generators)
    marks = arrangement.marks_of(job.source.value)
    indices = [int(index) for index in order[: _MOST_TRIES + job.group]]
    with reader.running_source(reader.rng_scope(None)):
        for count, element in enumerate(watch.timed(reader.items(Task(0, indices))), 1):
            sample.held.append(element := frozen(element))
            if count == 1:
                written = fork.bytes_written("thread-self")
            if count == 1 and state.checksum is not None:
                first_checksum = snapshot.checksum(job.source.state)
            if not isinstance(element, Failure):
                sample.elements[job.source.place(0, indices[count - 1])] = element
                size += element_size(element)
            elif not job.skip:
                break
            if not count % job.group or count == len(indices):
                # If nothing was drawn, the group's seed gives the same state again.
                watch.mark()
                reader.randomness.seed(indices[(count - 1) // job.group * job.group])
                watch.note_draws()
                if extent.is_reached(len(sample.elements), size) or count >= _MOST_TRIES:
                    break
    if sample.held and not sample.elements:
        raise DataError(sample.held[0].text)
    sample.writes = bool(sample.held) and fork.bytes_written("thread-self") > written
    sample.counts = counts.measured(len(sample.held) or 1)
    if sample.timing[0] > _WORTH_A_SHORT_TRIAL_SECONDS:
        start = (len(sample.held) - 1) // job.group * job.group
        task, checksums = Task(start, indices[start : len(sample.held)]), trial.checksums(sample.held[start:])
        sample.last_read = trial.KnownRead(dataclasses.replace(job, counts=sample.counts), task, checksums)
    if sample.held and state.checksum is not None:
        sample.state = snapshot.take(job.source.state)
        sample.changes = sample.state.sampled_checksum != first_checksum
    if sample.changes or sample.state is None or sample.state.checksum is None:
        sample.marks = arrangement.telling_marks(job.source.value, marks)
    sample.grown = watch.growth()
    return sample


def of_generator(job: Job, numbers: Iterable[int], extent: Extent, in_worker: bool = False) -> Sample:
    """Of the first of these shards that has elements."""
    sample = Sample()
    if job.source.kind is Access.ONE_SHOT and (release := backlog.of(job.source.value).release):
        release()
    for number in numbers:
        reader = SourceReader(job, in_worker)
        sample = Sample(cursor=(cursor := reader.open(number)))
        with reader.running_source(cursor.rng_scope):
            watch = _Watch(sample, reader.randomness.generators)
            cursor.context.run(_hold_first, job, cursor, extent, watch)
            watch.note_draws()
        held = itertools.islice(cursor.backlog.held, extent.elements)
        sample.elements = {cursor.place(at): value for at, value in enumerate(held) if not isinstance(value, Failure)}
        sample.grown = watch.growth()
        if sample.elements:
            break
        if cursor.backlog.held and (failure := cursor.backlog.held.pop()) is not backlog.END:
            raise DataError(failure.text)
    return sample


def _hold_first(job: Job, cursor: Cursor, extent: Extent, watch: _Watch) -> None:
    try:
        fresh, held = watch.timed(cursor.fresh()), cursor.backlog.held
        size = sum(map(element_size, held))
        while not extent.is_reached(len(held), size) and not (held and isinstance(held[-1], Failure)):
            held.append(frozen(next(fresh, backlog.END)))
            size += element_size(held[-1])
            if job.source.kind is Access.ONE_SHOT and len(held) == 1:
                cursor.backlog.note_position(job.source.value)
    except Exception as error:
        cursor.backlog.held.append(Failure(raised(cursor.place(len(cursor.backlog.held)), error), is_final=True))
    else:
        if job.source.kind is Access.ONE_SHOT:
            cursor.backlog.park(cursor.fresh(), job.source.value)


def of_restartable(job: Job, extent: Extent) -> Sample:
    sample, second = (of_generator(job, [number], extent) for number in (0, 1))
    if sample.elements and trial.checksums(sample.elements.values()) == trial.checksums(second.elements.values()):
        raise OptionError(
            f"{job.source.name} starts with the same {len(sample.elements)} elements whatever the seed, so "
            "restart=True would repeat them. Take the fixed seed out of it, or drop restart=True and pass shards=."
        )
    return dataclasses.replace(sample, cursor=None)


def in_a_trial(job: Job, numbers: list[int], extent: Extent, checks: Checks) -> Sample:
    """Read in a fork, which leaves the source as it is. It raises an Objection if workers would read it wrongly."""

    def read() -> list[Any]:
        return list(of_generator(job, numbers, extent, in_worker=True).elements.values())

    elements = trial.read_twice(job, checks, read, between=lambda: None)
    return Sample({job.source.place(numbers[0], at): element for at, element in enumerate(elements)})
