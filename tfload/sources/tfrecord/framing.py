"""TFRecord framing, read without TensorFlow: a length and its checksum, then the record and its checksum."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from tfload.errors import DataError
from tfload.sources.variable_length.records import MOST_RECORD_BYTES, RecordBlock, too_large

HEADER_BYTES, FRAME_BYTES = 12, 16
_LENGTH, _HEADER = struct.Struct("<Q"), struct.Struct("<QI")
_MASK_DELTA, _ALL_ONES = 0xA282EAD8, 0xFFFFFFFF
# These four bytes take the CRC's register from zero to all ones, which is how it starts.
_RESTART = 0x641F6454
# With fewer records than this in a block, each one's own checksum is quicker than one for all.
_MANY = 64
# The upper half of a length, and a checksum that is not zero.
_MAY_BE_HEADER = re.compile(rb"(?=\0{4}[^\0]{2})")
_AGAIN = "Fetch or write the file again"


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _ALL_ONES


def starts_with_record(head: bytes, at: int = 0) -> bool:
    return len(head) >= at + HEADER_BYTES and _HEADER.unpack_from(head, at)[1] == _checksum(head[at : at + 8])


def lengths_within(piece: bytes) -> list[int]:
    """The lengths of the records that start in a piece from anywhere in a file."""
    candidates = (match.start() - 4 for match in _MAY_BE_HEADER.finditer(piece, 4))
    first = next((at for at in candidates if starts_with_record(piece, at)), len(piece))
    return [_LENGTH.unpack_from(piece, at)[0] for at in _headers(piece, first)[0]]


def _headers(data: bytes, position: int = 0) -> tuple[list[int], int]:
    """Return where each whole header starts, if the lengths are right, and where the next one does."""
    positions, unpack, last = [], _LENGTH.unpack_from, len(data) - HEADER_BYTES
    while position <= last:
        positions.append(position)
        position += unpack(data, position)[0] + FRAME_BYTES
    return positions, position


def _numbers_at(data: Any, dtype: str) -> NDArray[Any]:
    """A view whose element k is the number that starts at byte k."""
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def _sound_headers(data: bytes, positions: NDArray[np.int64]) -> int:
    """How many of the first headers have the right checksum."""
    lengths, places = np.unique(_numbers_at(data, "<u8")[positions], return_inverse=True)
    expected = np.array([_checksum(_LENGTH.pack(length)) for length in lengths.tolist()], np.uint32)[places]
    wrong = np.flatnonzero(_numbers_at(data, "<u4")[positions + 8] != expected)
    return int(wrong[0]) if len(wrong) else len(positions)


def _are_all_sound(block: RecordBlock) -> bool:
    """Verify all records by one CRC.

    A record followed by its own register leaves the register at zero, and zeros keep it there. So a copy with the
    frames rewritten in that way ends at zero, unless a record is damaged.
    """
    stops = block.starts + block.lengths
    copy = bytearray(memoryview(block.data)[: stops[-1] + 4])
    words = _numbers_at(copy, "<u4")
    rotated = words[stops] - np.uint32(_MASK_DELTA)
    words[stops] = ~(rotated >> 17 | rotated << 15)
    _numbers_at(copy, "<u8")[block.starts - HEADER_BYTES] = 0
    words[block.starts - 4] = _RESTART
    return google_crc32c.extend(_ALL_ONES, bytes(copy)) == _ALL_ONES


def _verified(path: str, block: RecordBlock, on_corrupt: Callable[[DataError], None] | None) -> Iterator[RecordBlock]:
    if len(block.starts) >= _MANY and _are_all_sound(block):
        yield block
        return
    stored = _numbers_at(block.data, "<u4")[block.starts + block.lengths]
    first = 0
    for row in np.flatnonzero(stored != list(map(_checksum, block.records()))).tolist():
        yield RecordBlock(block.data, block.offset, block.starts[first:row], block.lengths[first:row])
        offset, first = block.offset + block.starts[row] - HEADER_BYTES, row + 1
        error = DataError(f"{path}: the record at byte {offset:,} is corrupt. {_AGAIN}.")
        if on_corrupt is None:
            raise error
        on_corrupt(error)
    yield RecordBlock(block.data, block.offset, block.starts[first:], block.lengths[first:])


def blocks(
    path: str,
    pieces: Iterable[bytes],
    on_corrupt: Callable[[DataError], None] | None = None,
    most_bytes: int = MOST_RECORD_BYTES,
) -> Iterator[RecordBlock]:
    """A record that fails its checksum goes to `on_corrupt`, if there is one. Worse damage is raised."""
    pending: list[bytes] = []
    offset, held, needed = 0, 0, HEADER_BYTES
    for piece in pieces:
        pending.append(piece)
        held += len(piece)
        if held < needed:
            continue
        data = b"".join(pending)
        positions, end = _headers(data)
        sound = _sound_headers(data, np.array(positions, np.int64))
        whole = min(sound, len(positions) - (end > len(data)))
        edges = np.array([*positions, min(end, len(data))][: whole + 1], np.int64)
        if whole:
            block = RecordBlock(data, offset, edges[:-1] + HEADER_BYTES, np.diff(edges) - FRAME_BYTES)
            yield from _verified(path, block, on_corrupt)
        if sound < len(positions):
            raise DataError(f"{path}: the length of the record at byte {offset + edges[-1]:,} is corrupt. {_AGAIN}.")
        used = int(edges[-1])
        pending, offset, held, needed = [data[used:]], offset + used, len(data) - used, max(end - used, HEADER_BYTES)
        if needed - FRAME_BYTES > most_bytes:
            raise too_large(path, f"the record at byte {offset:,} claims {needed - FRAME_BYTES:,} bytes", most_bytes)
    if held:
        raise DataError(f"{path}: the file is cut off inside the record at byte {offset:,}. {_AGAIN}.")


def records(
    path: str, pieces: Iterable[bytes], on_corrupt: Callable[[DataError], None] | None = None
) -> Iterator[tuple[int, bytes]]:
    """Each record, with the offset of its frame."""
    for block in blocks(path, pieces, on_corrupt):
        yield from zip((block.offset + block.starts - HEADER_BYTES).tolist(), block.records(), strict=True)
