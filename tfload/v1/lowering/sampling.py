"""Estimate the size of a record from a few of them, for formats whose records differ in length."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tfload.runtime.memory import KIB, MIB

_FILES, _RECORDS, _PLACES, _PIECE_BYTES = 4, 256, 8, 16 * KIB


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


def tfrecord_bytes(paths: Sequence[str], compression: str) -> int | None:
    """The mean length of the first records, in that file where it is greatest."""
    lengths = [list(_first_lengths(path, compression)) for path in _spread(paths, _FILES)]
    return max((sum(found) // len(found) for found in lengths if found), default=None)


def _first_lengths(path: str, compression: str) -> Iterator[int]:
    total = 0
    # A damaged file is reported by whoever reads it.
    with contextlib.suppress(tf.errors.OpError, UnicodeError):
        records = tf.compat.v1.io.tf_record_iterator(path, tf.io.TFRecordOptions(compression))
        for record in itertools.islice(records, _RECORDS):
            yield len(record)
            if (total := total + len(record)) > 8 * MIB:
                return
