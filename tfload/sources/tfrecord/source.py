"""`from_tfrecords`."""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options, Shared, check_function
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset, tf_internals
from tfload.runtime.memory import budget_bytes
from tfload.sources import compression, other_kinds, variable_length
from tfload.sources.compression import Content
from tfload.sources.filesystem.paths import FolderRule, Paths, expand
from tfload.sources.filesystem.storage import is_outage
from tfload.sources.tfrecord import framing

if TYPE_CHECKING:
    from typing_extensions import Unpack

_BLOCK = (tf.TensorSpec([None], tf.int64), tf.TensorSpec([None], tf.string))


def from_tfrecords(path: Paths, parse: Callable[..., Any] | None = None, **shared: "Unpack[Shared]") -> tf.data.Dataset:
    """Batches from TFRecord files, compressed or not, as a plain Dataset that goes straight into Keras.

    >>> def parse(record):
    ...     example = tf.io.parse_single_example(record, features)
    ...     return example["x"], example["label"]
    >>> model.fit(from_tfrecords("train-*.tfrecord", parse, batch_size=256, shuffle=True), epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them.
        parse: From one record, as a string, to one example. Without it, the elements are the records.
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = Options.for_files(shared)
    check_function("parse", parse)
    paths, most = expand(path, FolderRule()), min(budget_bytes(options.memory_budget), framing.MOST_BYTES)
    tally = Tally() if options.on_error == "skip" else None
    files = variable_length.survey(paths, lambda name: _look(name, tally is not None, most), tally)

    def first(file: Content) -> Iterator[bytes]:
        return (record for _, record in _records(file, most))

    native = tally is None and all(map(variable_length.is_native, files))
    opener = functools.partial(_by_ops, files) if native else functools.partial(_in_python, files, tally, most)
    return variable_length.load(files, variable_length.Format("record", first, opener), parse, options, tally)


def _look(path: str, in_python: bool, most_bytes: int) -> Content:
    # A record's length may look like the start of a compressed stream, but then its checksum follows.
    file = compression.peek(path, "")
    if not framing.starts_with_record(file.head):
        file = variable_length.opened(compression.recognised(file), in_python)
    if file.head and not framing.starts_with_record(file.head):
        other_kinds.refuse(file, "a TFRecord file")
        raise DataError(
            f"{path}: this is not a TFRecord file, or it is damaged at byte 0. Name only TFRecord files, as with "
            "a glob. `tfload inspect` shows what a file is."
        )
    # TensorFlow would make room for it before it found that the file is shorter.
    if (length := int.from_bytes(file.head[:8], "little")) > most_bytes:
        raise DataError(
            f"{path}: the record at byte 0 claims {length:,} bytes, and at most {most_bytes:,} can be held. "
            "Write the file again, or if that is its size, raise memory_budget."
        )
    return file


def _records(file: Content, most_bytes: int = framing.MOST_BYTES, **handler: Any) -> Iterator[tuple[int, bytes]]:
    return framing.records(file.path, compression.unchanged(file), most_bytes=most_bytes, **handler)


def _by_ops(files: Sequence[Content], number: tf.Tensor, rows: int, _: int) -> tf.data.Dataset:
    names = np.array([(os.fsencode(file.path), file.compression.encode()) for file in files], object)
    name, kind = tf.unstack(tf.gather(names, number))
    size = tf.gather(np.array([file.size for file in files], np.int64), number)
    read = tf_internals.new_variable(tf.constant(0, tf.int64))

    def count(block: tf.Tensor, records: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        lengths = tf.cast(tf.strings.length(records), tf.int64) + framing.FRAME_BYTES
        tf.raw_ops.AssignAddVariableOp(resource=read, value=tf.reduce_sum(lengths))
        return block * rows + tf.range(tf.size(records, tf.int64)), records

    def explain(index: Any) -> Any:
        file = files[int(index)]
        collections.deque(_records(file), maxlen=0)
        raise DataError(f"{file.path}: it has changed since the dataset was made, or could not be read for a time.")

    buffer = tf.minimum(size + 1, variable_length.BUFFER_BYTES)
    variant = tf.raw_ops.TFRecordDataset(filenames=name, compression_type=kind, buffer_size=buffer)
    blocks = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string)).batch(rows)
    # TensorFlow's errors name no file, and some damage just ends the stream. So errors are dropped, and the bytes
    # counted. The counter runs out on a file that fails to open for ever.
    blocks = tf.data.Dataset.zip(tf.data.Dataset.range(size // (framing.FRAME_BYTES * rows) + 2), blocks)
    return error_handling.followed_by(
        dataset_ops.apply(blocks.ignore_errors(), count),
        lambda: py_dataset.call(explain, [number], tf.TensorSpec([], tf.int64), rarely=True)[0],
        lambda: tf.reshape(tf.not_equal(tf.raw_ops.ReadVariableOp(resource=read, dtype=tf.int64), size), []),
    )


def _in_python(
    files: Sequence[Content], tally: Tally | None, most_bytes: int, number: tf.Tensor, rows: int, _: int
) -> tf.data.Dataset:
    def numbered(file: Content) -> Iterator[tuple[int, bytes]]:
        numbers = itertools.count()

        def skip(error: DataError) -> None:
            assert tally is not None
            next(numbers)
            tally.records([file.path], str(error), sound=1)

        try:
            for _offset, record in _records(file, most_bytes, **({"on_corrupt": skip} if tally else {})):
                yield next(numbers), record
        except DataError as error:
            if tally is None or is_outage(error):
                raise
            tally.rest_of_file(file.path, error)

    def blocks(index: int) -> Generator[Any, None, None]:
        found = numbered(files[index])
        while block := list(itertools.islice(found, rows)):
            numbers, records = zip(*block, strict=True)
            yield np.array(numbers, np.int64), np.array(records, object)

    return py_dataset.stream(blocks, [number], *_BLOCK)
