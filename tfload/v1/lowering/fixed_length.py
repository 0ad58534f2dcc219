"""FixedLengthRecordReader's records, read in blocks. That takes a file's size, which no TensorFlow op can tell."""

import functools
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.budget import Budget
from tfload.engine.plan.streams import plan_block_rows
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.runtime.memory import KIB, MIB
from tfload.sources.filesystem.storage import is_url
from tfload.sources.fixed_length.blocks import BlockReader
from tfload.sources.fixed_length.decode import as_strings
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import Framing, RecordFile, measure_all
from tfload.v1.graph.names import FileNames
from tfload.v1.lowering.stream import Opener


def opener(settings: Mapping[str, Any], names: FileNames, budget: Budget) -> Opener:
    """The function from a name to that file's blocks of records, as strings."""
    record = settings["record_bytes"]
    # TensorFlow reads a file as it is under any other spelling, "gzip" included.
    compression = settings["encoding"].decode() if settings["encoding"] in (b"GZIP", b"ZLIB") else ""
    layout = parse_layout(record)
    edges = {name: settings[name] for name in ("header_bytes", "footer_bytes", "hop_bytes")}
    framing = Framing(layout, **edges, compression=compression, drop_tail=True, check_header=False)
    blank = RecordFile("", compression, record, layout, 0, framing.hop_bytes or record, 1)
    try:
        files = [_measured(name, framing) for name in names.likely if names.certain]
    except (DataError, OSError):  # It may be there by the time it is read, and TF1 would not complain before then.
        files = []
    known = [file for file in files if file and file.count]
    all_known = bool(known) and len(known) == len(files)
    reader = BlockReader(known if all_known else [blank])
    # A key and a value are a string object each.
    extra = max(map(len, names.likely), default=100) + 64
    # Each block passes several functions, so one of a few large records is stretched, where that is cheap.
    stretch = 4 if record >= KIB and budget.left >= 256 * MIB else 1
    rows = plan_block_rows(2**31, reader.span + extra, 1, budget, stretch)
    if all_known:
        return _from_table(reader, known, rows)
    return _measuring(reader, framing, rows)


def _measured(name: str, framing: Framing) -> RecordFile | None:
    if is_url(name):
        raise DataError(f"{name}: tfload.v1.FixedLengthRecordReader reads local files. Use TensorFlow's for this one.")
    status = os.stat(name)
    return _measured_as(name, framing, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(2**14)
def _measured_as(name: str, framing: Framing, _version: tuple[int, ...]) -> RecordFile | None:
    return measure_all([name], framing)[0]


def _from_table(reader: BlockReader, files: list[RecordFile], rows: int) -> Opener:
    sizes = np.array([os.path.getsize(file.path) for file in files], np.int64)
    small = (
        not files[0].compression and max(file.count for file in files) <= rows and sizes.max() <= 2 * rows * reader.span
    )

    def blocks(name: tf.Tensor) -> tf.data.Dataset:
        number = tf.where(tf.equal(reader.names[:, 0], name))[0, 0]
        if small:
            return tf.data.Dataset.from_tensors(as_strings(reader.whole(number)))
        unchanged = _require_size(name, tf.gather(sizes, number))
        return dataset_ops.flat_map(unchanged, lambda _: reader.strings(number, rows))

    return blocks


def _require_size(name: tf.Tensor, size: tf.Tensor) -> tf.data.Dataset:
    """One element, if the file is stored in `size` bytes. A compressed one that shrinks may have more records."""

    def verify(is_sound: tf.Tensor, _: tf.Tensor) -> tf.Operation:
        text = ": its size has changed since the graph was built. Write it before that."
        return error_handling.require(is_sound, DataError, name, text)

    # All bytes but one count as a footer, so exactly one arrives. Asking for two checks that no other follows.
    first_bytes = dataset_ops.fixed_pieces(name, 0, 1, size - 1, 1)
    return error_handling.require_count(1, first_bytes, verify).batch(2)


def _measuring(reader: BlockReader, framing: Framing, rows: int) -> Opener:
    """For names that are not known yet, Python measures each file as it is opened."""

    def measure(name: Any) -> tuple[Any, bool, bytes]:
        try:
            file = _measured(os.fsdecode(bytes(name)), framing)
        except OSError:  # Opening it has raised that already, in TensorFlow's words.
            file = None
        except DataError as error:
            return reader.numbers[0], False, os.fsencode(str(error))
        if file is None or not file.count:
            return reader.numbers[0], False, b""
        return np.array([file.header_bytes, file.count, file.size, file.end], np.int64), True, b""

    def blocks(name: tf.Tensor) -> tf.data.Dataset:
        specs = tf.TensorSpec([4], tf.int64), tf.TensorSpec([], tf.bool), dataset_ops.STRING
        numbers, has_records, fault = py_dataset.call(measure, [name], *specs)
        with tf.control_dependencies([error_handling.require(tf.equal(fault, ""), DataError, fault)]):
            blocks = reader.strings_of(tf.stack([name, framing.compression]), tf.identity(numbers), rows)
        return dataset_ops.only_if(has_records, blocks)

    return lambda name: dataset_ops.flat_map(error_handling.require_file(name), blocks)
