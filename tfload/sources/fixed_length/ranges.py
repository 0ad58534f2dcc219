"""Read records of a fixed length by their numbers, in Python: from a URL, from a Fortran-order array, or to resume."""

import concurrent.futures
import contextlib
import itertools
import math
from collections.abc import Callable, Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from tfload.errors import DataError
from tfload.runtime.memory import KIB, MIB
from tfload.sources import compression
from tfload.sources.filesystem import storage
from tfload.sources.fixed_length.measuring import RecordFile

Rows = NDArray[np.uint8]

# Reading through a gap of this size is cheaper than another request.
_GAP_BYTES, _REMOTE_GAP_BYTES = 16 * KIB, 256 * KIB
RUN_BYTES, THREADS = MIB, 8


def _changed(file: RecordFile, offset: int) -> DataError:
    return DataError(
        f"{file.path}: reading failed at byte {offset:,} of {file.size:,}. The file was whole when the dataset was "
        "made, and has been cut or changed since. Restore it, and make the dataset again."
    )


def _spaced(data: bytes | memoryview, file: RecordFile, count: int) -> Rows:
    return np.ndarray((count, file.layout.record_bytes), np.uint8, data, strides=(file.hop_bytes, 1))


@contextlib.contextmanager
def _reader(file: RecordFile) -> Iterator[Callable[[int, int], bytes | memoryview]]:
    """A function from an offset and a length to those bytes."""
    if (copy := file.local_copy) is not None:
        yield lambda offset, length: copy[offset : offset + length]
        return
    with storage.reading(file.path), storage.open_file(file.path, file.status) as stream:

        def read(offset: int, length: int) -> bytes:
            stream.seek(offset)
            if len(data := stream.read(length)) < length:
                raise _changed(file, offset + len(data))
            return data

        yield read


def _runs(file: RecordFile, numbers: NDArray[np.int64]) -> Rows:
    """These records of an uncompressed file, in ascending order, read in as few requests as pays."""
    if file.local_copy is not None and not file.by_column:
        return _spaced(memoryview(file.local_copy)[file.header_bytes :], file, file.count)[numbers]
    record, field = file.layout.record_bytes, file.layout.fields[0]
    step = field.dtype.itemsize if file.by_column else file.hop_bytes
    gap = (_REMOTE_GAP_BYTES if storage.is_url(file.path) else _GAP_BYTES) // step + 1
    breaks = (np.diff(numbers) > gap) | (np.diff(numbers // max(1, RUN_BYTES // step)) > 0)
    edges = [0, *np.flatnonzero(breaks) + 1, len(numbers)]
    rows = np.empty((len(numbers), record), np.uint8)
    with _reader(file) as read:
        for start, stop in itertools.pairwise(edges):
            first, wanted = int(numbers[start]), numbers[start:stop] - numbers[start]
            count = int(wanted[-1]) + 1
            if not file.by_column:
                data = read(file.header_bytes + first * step, (count - 1) * step + record)
                rows[start:stop] = _spaced(data, file, count)[wanted]
                continue
            # Each value of a row lies in a column of its own, and the columns are in Fortran order too.
            places = np.arange(math.prod(field.shape)).reshape(field.shape).ravel("F").tolist()
            values = rows[start:stop].view(f"V{step}")
            for column, place in enumerate(places):
                data = read(file.header_bytes + (column * file.count + first) * step, count * step)
                values[:, place] = np.frombuffer(data, f"V{step}")[wanted]
    return rows


def gather(files: tuple[RecordFile, ...], starts: list[int], numbers: NDArray[np.int64]) -> Rows:
    """The records with these numbers, where `starts` has the number of each file's first."""
    order = np.argsort(numbers, kind="stable")
    ordered, rows = numbers[order], np.empty((len(numbers), files[0].layout.record_bytes), np.uint8)
    owners = np.searchsorted(starts, ordered, "right") - 1
    remote = storage.is_url(files[0].path)
    # Requests wait more than they work, so even one file is shared out.
    shares = np.arange(len(numbers)) * (THREADS if remote else 1) // max(len(numbers), 1)
    edges = [0, *np.flatnonzero(np.diff(owners) | np.diff(shares)) + 1, len(numbers)] if len(numbers) else []

    def fill(start: int, stop: int) -> None:
        rows[order[start:stop]] = _runs(files[owners[start]], ordered[start:stop] - starts[owners[start]])

    with concurrent.futures.ThreadPoolExecutor(THREADS if remote else 1) as pool:
        list(pool.map(fill, edges[:-1], edges[1:]))
    return rows


def first_rows(file: RecordFile, most: int) -> Rows:
    count = min(most, file.count)
    if not file.is_sequential:
        return _runs(file, np.arange(count))
    end = file.header_bytes + (count - 1) * file.hop_bytes + file.layout.record_bytes
    start = compression.first_bytes(file.content, end)
    return _spaced(start[file.header_bytes : end], file, count)


def blocks(file: RecordFile, rows: int) -> Generator[Rows, None, None]:
    """All records in order, `rows` to a block. The first block takes the odd ones, as with TensorFlow's reader."""
    edges = [0, *range((file.count - 1) % rows + 1, file.count + 1, rows)]
    if file.by_column:
        yield from (_runs(file, np.arange(start, stop)) for start, stop in itertools.pairwise(edges))
        return
    held, passed = bytearray(), 0
    with contextlib.closing(compression.pieces(file.path, file.compression, known=file.status)) as pieces:
        for start, stop in itertools.pairwise(edges):
            first = file.header_bytes + start * file.hop_bytes
            last = first + (stop - start - 1) * file.hop_bytes + file.layout.record_bytes
            while True:
                dropped = min(first - passed, len(held))
                del held[:dropped]
                passed += dropped
                if passed + len(held) >= last:
                    break
                if not (piece := next(pieces, b"")):
                    raise _changed(file, passed + len(held))
                held += piece
            # The checksum comes before the last block is given, since Keras asks for no more.
            if stop == file.count and (size := passed + len(held) + sum(map(len, pieces))) != file.size:
                raise _changed(file, min(size, file.size))
            yield _spaced(bytes(held[: last - passed]), file, stop - start).copy()
