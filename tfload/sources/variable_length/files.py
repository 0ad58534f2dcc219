"""The files of one loader, and reading them from front to back in Python."""

import contextlib
import dataclasses
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import numpy as np

from tfload.engine.map.skip_counter import SkipCounter
from tfload.errors import DataError
from tfload.runtime.memory import MIB
from tfload.sources import compression
from tfload.sources.compression import Content
from tfload.sources.filesystem import storage
from tfload.sources.variable_length.format import RecordFormat
from tfload.sources.variable_length.records import MOST_RECORD_BYTES, RecordBlock

_SAMPLED_RECORDS, _SAMPLED_BYTES = 256, 4 * MIB


@dataclasses.dataclass(frozen=True)
class RecordFiles:
    format: RecordFormat
    contents: list[Content]
    budget_bytes: int
    skipped: SkipCounter | None
    # One iterator makes several passes, so there is no moment between them at which a file could be written anew.
    is_repeated: bool = False

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.contents]

    def scan(self, file: Content, pieces: Iterable[bytes] | None = None) -> Iterator[RecordBlock]:
        """Damage is a DataError, or under on_error="skip" is counted and left out."""
        skipped, most_bytes = self.skipped, min(self.budget_bytes, MOST_RECORD_BYTES)
        if pieces is None:
            pieces = compression.unchanged(file)
        if skipped is None:
            yield from self.format.scan(file, pieces, most_bytes, None)
            return
        try:
            yield from self.format.scan(
                file, pieces, most_bytes, lambda error: skipped.records([file.path], str(error), sound=1)
            )
        except DataError as error:
            if storage.is_outage(error):
                raise
            skipped.rest_of_file(file.path, error)

    def first_records(self, file: Content) -> list[bytes]:
        records: list[bytes] = []
        size, strict = 0, dataclasses.replace(self, skipped=None)
        # Damage is reported, or skipped, when its turn comes.
        with ignoring_damage():
            for block in strict.scan(file):
                records += block.records()
                size += len(block.data)
                if len(records) >= _SAMPLED_RECORDS or size > _SAMPLED_BYTES:
                    break
        return records[:_SAMPLED_RECORDS]

    def locate(self, file: int, row: int) -> str:
        return f"{self.contents[file].path}, {self.format.locate(self.contents[file], row)}"


@contextlib.contextmanager
def ignoring_damage() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        if storage.is_outage(error):
            raise


def string_blocks(blocks: Iterable[RecordBlock], rows: int, most_bytes: int) -> Generator[Any, None, None]:
    """The records as arrays of `rows` strings, or of fewer where those would pass `most_bytes`."""
    pending: list[bytes] = []
    for block in blocks:
        pending += block.records()
        whole = len(pending) - len(pending) % rows
        if sum(map(len, pending[whole:])) > most_bytes:
            whole = len(pending)
        for start in range(0, whole, rows):
            yield np.array(pending[start : start + rows], object)
        del pending[:whole]
    if pending:
        yield np.array(pending, object)
