"""Decides where a pass is read: in this process or in workers."""

from collections.abc import Generator, Iterator

from tfload.generators.blocks import Block
from tfload.generators.reading import Job, Reader, Task
from tfload.generators.sampling import Sample


class Runner:
    def __init__(self, job: Job, workers: int | None, sample: Sample, step_bytes: int) -> None:
        self._cursor = sample.cursor
        self.in_workers = False

    def fit_into(self, budget: object) -> None:
        pass

    def blocks(self, job: Job, tasks: Iterator[Task]) -> Generator[Block, None, None]:
        reader = Reader(job)
        cursor, self._cursor = self._cursor, None
        for task in tasks:
            yield from reader.blocks(task, cursor)
