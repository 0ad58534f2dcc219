"""Find the lines in a stream of bytes, without TensorFlow."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from tfload.runtime.memory import format_bytes
from tfload.sources.variable_length.records import RecordBlock, too_large

_LF, _CR, _SPACE = b"\n\r "


def lines(path: str, pieces: Iterable[bytes], offset: int, most_bytes: int) -> Iterator[RecordBlock]:
    """Every line, without its LF and one CR before that. The stream starts at `offset` in the file.

    Damage takes no part of a line with it, since a last line without an end is given only when the stream has ended.
    """
    pending: list[bytes] = []
    held = 0
    for piece in pieces:
        end = piece.rfind(b"\n") + 1
        if end:
            data = b"".join([*pending, piece[:end]])
            yield _split(data, offset)
            pending, offset, held = [], offset + len(data), 0
        pending.append(piece[end:])
        held += len(piece) - end
        if held > most_bytes:
            raise too_large(path, f"the line at byte {offset:,} has more than {format_bytes(most_bytes)}", most_bytes)
    last = b"".join([*pending, b"\n"])
    if last not in (b"\n", b"\r\n"):
        yield _split(last, offset)


def _split(data: bytes, offset: int) -> RecordBlock:
    values = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(values == _LF).astype(np.int64)
    starts = np.concatenate([[0], ends[:-1] + 1])
    return RecordBlock(data, offset, starts, ends - starts - (values[ends - 1] == _CR))


def without_returns(block: RecordBlock) -> RecordBlock:
    """Drop any further CRs at the ends of lines. Python's csv module writes CR CR LF on Windows."""
    values, lengths = np.frombuffer(block.data, np.uint8), block.lengths.copy()
    for row in np.flatnonzero(values[block.starts + lengths - 1] == _CR).tolist():
        lengths[row] = len(block.data[block.starts[row] : block.starts[row] + lengths[row]].rstrip(b"\r"))
    return RecordBlock(block.data, block.offset, block.starts, lengths)


def is_blank(block: RecordBlock) -> NDArray[np.bool_]:
    """Whether each line is empty or holds only spaces."""
    values, stops = np.frombuffer(block.data, np.uint8), block.starts + block.lengths
    blank = block.lengths == 0
    for row in np.flatnonzero((values[block.starts] == _SPACE) & (values[stops - 1] == _SPACE)).tolist():
        blank[row] = not block.data[block.starts[row] : stops[row]].strip(b" ")
    return blank
