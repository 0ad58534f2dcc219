"""TFRecord files of several gzip members, as `cat` makes them. TensorFlow's reader can stop at a join in silence."""

import contextlib
import functools
import itertools
import operator
import os
import re
import zlib
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import GIB, KIB, MIB
from tfload.sources import compression
from tfload.sources.tfrecord import framing
from tfload.sources.variable_length.files import string_blocks
from tfload.v1.lowering.stream import Opener

# Up to this much is searched as the graph is built, which leaves the graph free of Python. The rest, when it is read.
_SEARCHED_BYTES = GIB
_HEADER, _TRIAL_BYTES = re.compile(rb"\x1f\x8b\x08[\0-\x1f]"), 4 * KIB


def opener(by_ops: Opener, likely: Sequence[str], is_certain: bool, rows: int) -> Opener:
    """From a name to blocks of records: `by_ops`, except that Python reads a file that has joins."""
    local = [name for name in likely if os.path.isfile(name)]
    sizes = itertools.accumulate(map(os.path.getsize, local))
    searched = [name for name, size in zip(local, sizes, strict=True) if size <= _SEARCHED_BYTES]
    single = np.array([os.fsencode(name) for name in searched if not _has_joins(name)], object)
    if is_certain and len(single) == len(likely):
        return by_ops

    def blocks(name: tf.Tensor) -> tf.data.Dataset:
        is_known = tf.reduce_any(tf.equal(tf.constant(single, tf.string), name))
        asked = dataset_ops.evaluate(lambda: py_dataset.call(_is_joined, [name], tf.TensorSpec([], tf.bool)))
        answer = dataset_ops.only_if(~is_known, asked).concatenate(tf.data.Dataset.from_tensors((False,))).take(1)

        def read(has_joins: tf.Tensor) -> tf.data.Dataset:
            spec, only = tf.TensorSpec([None], tf.string), operator.itemgetter(0)
            in_python = py_dataset.stream(_read_joined, lambda: [name, rows], spec, pack=only)
            return dataset_ops.only_if(~has_joins, by_ops(name)).concatenate(dataset_ops.only_if(has_joins, in_python))

        return dataset_ops.flat_map(answer, read)

    return blocks


def _read_joined(name: bytes, rows: int) -> Generator[Any, None, None]:
    path = os.fsdecode(name)
    return string_blocks(framing.blocks(path, compression.pieces(path, "GZIP")), rows, MIB)


def _is_joined(name: bytes) -> bool:
    return _has_joins(os.fsdecode(name))


def _has_joins(path: str) -> bool:
    try:
        status = tf.io.gfile.stat(path)
        return _search(path, (status.length, status.mtime_nsec))
    except (tf.errors.OpError, DataError, UnicodeError):  # TensorFlow's reader reports it.
        return False


@functools.lru_cache(2**16)
def _search(path: str, _version: tuple[int, int]) -> bool:
    """Much quicker than inflating the file. A false find only means that Python reads it."""
    held, first = b"", 1
    with contextlib.closing(compression.pieces(path, "")) as pieces:
        for piece in itertools.chain(pieces, [b""]):
            held += piece
            # A header near the end is tried when more has come.
            stop = max(first, len(held) - _TRIAL_BYTES * bool(piece))
            starts = (match.start() for match in _HEADER.finditer(held, first))
            if any(_inflates(held[start : start + _TRIAL_BYTES]) for start in starts if start < stop):
                return True
            held, first = held[stop:], 0
    return False


def _inflates(data: bytes) -> bool:
    try:
        zlib.decompressobj(16 + zlib.MAX_WBITS).decompress(data)
    except zlib.error:
        return False
    return True
