"""TFRecord framing, read without TensorFlow: a length and its checksum, then the record and its checksum."""

import struct
from collections.abc import Callable, Iterable, Iterator

import google_crc32c

from tfload.errors import DataError

HEADER_BYTES, FRAME_BYTES = 12, 16
# A protocol buffer cannot be larger.
MOST_BYTES = 2**31
_HEADER = struct.Struct("<QI")
_AGAIN = "Fetch or write the file again"


def _checksum(data: bytes) -> int:
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def starts_with_record(head: bytes) -> bool:
    return len(head) >= HEADER_BYTES and _HEADER.unpack_from(head)[1] == _checksum(head[:8])


def _refuse(error: DataError) -> None:
    raise error


def records(
    path: str, pieces: Iterable[bytes], on_corrupt: Callable[[DataError], None] = _refuse, most_bytes: int = MOST_BYTES
) -> Iterator[tuple[int, bytes]]:
    """Each record with its offset. One that fails its checksum goes to `on_corrupt`, and worse damage is raised."""
    source, data, start, passed = iter(pieces), b"", 0, 0

    def have(count: int) -> bool:
        nonlocal data, start, passed
        parts, held = [data[start:]], len(data) - start
        while held < count and (piece := next(source, b"")):
            parts.append(piece)
            held += len(piece)
        data, passed, start = b"".join(parts), passed + start, 0
        return held >= count

    while len(data) - start >= HEADER_BYTES or have(HEADER_BYTES):
        length, stored = _HEADER.unpack_from(data, start)
        offset = passed + start
        if stored != _checksum(data[start : start + 8]):
            raise DataError(f"{path}: the length of the record at byte {offset:,} is corrupt. {_AGAIN}.")
        if length > most_bytes:
            raise DataError(
                f"{path}: the record at byte {offset:,} claims {length:,} bytes, and at most {most_bytes:,} can be "
                f"held. {_AGAIN}, or if that is its size, raise memory_budget."
            )
        if len(data) - start < length + FRAME_BYTES and not have(length + FRAME_BYTES):
            break
        stop = start + HEADER_BYTES + length
        record, start = data[start + HEADER_BYTES : stop], stop + 4
        if int.from_bytes(data[stop:start], "little") == _checksum(record):
            yield offset, record
        else:
            on_corrupt(DataError(f"{path}: the record at byte {offset:,} is corrupt. {_AGAIN}."))
    if start < len(data):
        raise DataError(f"{path}: the file is cut off inside the record at byte {passed + start:,}. {_AGAIN}.")
