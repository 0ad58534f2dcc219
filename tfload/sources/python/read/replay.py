"""Takes up a generator where a dead worker left it, by running it again, and checks that it ran the same way."""

import zlib
from collections.abc import Iterator

from tfload.errors import WorkerError
from tfload.sources.python.elements.arrays import STRING, Array
from tfload.sources.python.elements.blocks import Block
from tfload.sources.python.elements.signature import fields
from tfload.sources.python.read.reading import SourceReader, Task
from tfload.sources.python.sources import Access

# Enough to tell one element from another, and no cost beside copying it.
_VALUES_A_ROW = 64


def resumed(reader: SourceReader, task: Task) -> Iterator[Block]:
    """The blocks that are still due, each with its `digest`."""
    if reader.job.source.kind not in (Access.SHARDED, Access.REPEATABLE):
        yield from reader.blocks(task)
        return
    taken, digest = 0, [0] * len(list(fields(reader.job.tree)))
    for block in reader.blocks(task):
        block.digest = digest = list(map(_digested, block.columns, digest))
        if taken >= task.delivered or block.error:
            yield block
        elif (taken + block.taken == task.delivered and digest != task.digest) or block.is_last:
            raise WorkerError(
                f"{reader.job.source.place(task.numbers[0], task.delivered)}: a worker ended, and its work cannot "
                "be redone, because the source gave other elements the second time. Draw its random numbers from "
                "`random` or `np.random`, which tfload seeds."
            )
        taken += block.taken


def _digested(column: Array | list[Array], digest: int) -> int:
    """A checksum that does not depend on where blocks are cut."""
    for rows in (array[None] for array in column) if isinstance(column, list) else [column]:
        if rows.size:
            values = rows.reshape(len(rows), -1)
            values = values[:, :: values.shape[1] // _VALUES_A_ROW | 1]
            digest = zlib.crc32(b"".join(values.flat) if rows.dtype == STRING else values.tobytes(), digest)
    return digest
