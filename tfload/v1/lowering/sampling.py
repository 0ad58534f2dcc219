"""Estimate the size of a record from a few of them, for formats whose records differ in length."""

import contextlib
import os
from collections.abc import Sequence

from tfload.errors import DataError
from tfload.runtime.memory import GIB, KIB, MIB
from tfload.sources import compression
from tfload.sources.tfrecord.format import TFRecordFormat
from tfload.sources.variable_length.files import RecordFiles
from tfload.sources.variable_length.streamed import mean_lengths

_FILES, _PLACES, _PIECE_BYTES = 4, 8, 16 * KIB


def _spread(paths: Sequence[str], count: int) -> list[str]:
    return [path for path in paths[:: max(1, len(paths) // count)] if os.path.isfile(path)]


def file_bytes(paths: Sequence[str]) -> int | None:
    return max(map(os.path.getsize, _spread(paths, 100)), default=None)


def line_bytes(paths: Sequence[str]) -> int | None:
    """The mean length of a line, in that stretch of the files where it is greatest."""
    means = []
    for path in _spread(paths, _FILES):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            for place in range(_PLACES):
                file.seek(os.path.getsize(path) * place // _PLACES)
                piece = file.read(_PIECE_BYTES) + file.readline(16 * MIB)
                means.append(len(piece) // max(piece.count(b"\n"), 1))
    return max(means, default=None)


def tfrecord_bytes(paths: Sequence[str], codec: str) -> int | None:
    """The mean length of a record, in that stretch of the files where it is greatest."""
    means, tfrecords = [], TFRecordFormat()
    for path in _spread(paths, _FILES):
        # A damaged file is reported by whoever reads it.
        with contextlib.suppress(DataError, KeyError):
            file = compression.peek(path, codec)
            means += mean_lengths([RecordFiles(tfrecords, [file], GIB, None).first_records(file)])
            if not codec:
                means.append(tfrecords.longest_stretch(file))
    return max(means, default=None)
