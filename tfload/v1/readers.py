"""Drop-ins for the readers."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import ConversionError, DataError, caller
from tfload.files.blocks import BlockReader, plan_blocks
from tfload.files.catalog import Framing, measure_all
from tfload.files.decode import as_strings
from tfload.files.layout import parse_layout
from tfload.pipeline import checks, lean
from tfload.pipeline.budget import Budget
from tfload.pipeline.options import whole_number
from tfload.v1 import fallback, lowering, plan
from tfload.v1.producers import FileQueue


class _Reader:
    """What all readers share. Anything but a `read` from our own producer goes to TensorFlow's reader."""

    def __init__(self, opener: plan.Opener, value_bytes: int, original: Callable[[], Any]) -> None:
        plan.require_graph_mode(type(self).__name__)
        self._opener, self._value_bytes, self._original = opener, value_bytes, original
        self._read_at: str | None = None
        self._real: Any = None

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The next record's (key, value)."""
        if self._real is not None or not isinstance(queue, FileQueue) or queue.real is not None:
            return self._as_real("its files come from a real queue").read(queue, name)
        self._require_unread()
        queue.require_unread()
        self._read_at = queue.read_at = caller()
        read = plan.Read(queue.producer, self._opener, self._value_bytes, self._read_at)
        with tf.name_scope(name or "ReaderRead"):
            read.outputs = tuple(lowering.next_record(read))
        plan.reads(read.outputs[0].graph).append(read)
        return lowering.Record(*read.outputs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(tf.compat.v1.ReaderBase, name):
            raise AttributeError(name)
        return getattr(self._as_real(f"its {name} is used"), name)

    def _as_real(self, reason: str) -> Any:
        if self._real is None:
            self._require_unread()
            fallback.announce(type(self).__name__, reason)
            self._real = self._original()
        return self._real

    def _require_unread(self) -> None:
        if self._read_at is not None:
            raise ConversionError(
                f"{caller()}: this reader is already read at {self._read_at}, and tfload.v1 cannot share "
                f"its position with a second use. Use tf.compat.v1.{type(self).__name__} for this one."
            )


class FixedLengthRecordReader(_Reader):
    """tf.FixedLengthRecordReader. As in TF1, a cut last record is dropped.

    >>> key, value = FixedLengthRecordReader(record_bytes=12).read(files)
    """

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        header = whole_number("header_bytes", header_bytes or 0, 0)
        footer = whole_number("footer_bytes", footer_bytes or 0, 0)
        hop = whole_number("hop_bytes", hop_bytes or 0, 0)
        # TensorFlow reads a file as it is under any other spelling, "gzip" included.
        compression = encoding if encoding in ("GZIP", "ZLIB") else ""
        framing = Framing(
            parse_layout(int(record_bytes)), header, footer, hop, compression, drop_tail=True, check_header=False
        )
        arguments = (record_bytes, header_bytes, footer_bytes, hop_bytes, name, encoding)
        super().__init__(
            _fixed_length_opener(framing),
            int(record_bytes),
            functools.partial(tf.compat.v1.FixedLengthRecordReader, *arguments),
        )


def _fixed_length_opener(framing: Framing) -> plan.Opener:
    @functools.cache
    def survey(names: tuple[bytes, ...]) -> Any:
        """The files, or the fault. TF1 reports that when the input runs, so a pipeline that never does is fine."""
        try:
            files = measure_all([os.path.abspath(os.fsdecode(name)) for name in names], framing)
        except DataError as error:
            return error
        if not any(file and file.count for file in files):
            return DataError(f"{os.fsdecode(names[0])}: there is no whole record in the producer's files.")
        return files

    def opener(names: Sequence[bytes], budget: Budget) -> Callable[[tf.Tensor], tf.data.Dataset]:
        files = survey(tuple(names))
        if isinstance(files, DataError):
            return lambda _: _failing(f"{files} (Files are checked when the graph is built.)")
        present = np.array([bool(file and file.count) for file in files])
        reader = BlockReader([file for file, used in zip(files, present, strict=True) if used])
        # A key and a value are a string object each.
        rows = plan_blocks([reader], 1, budget, extra_bytes=max(map(len, names)) + 64)

        def open_file(number: tf.Tensor) -> tf.data.Dataset:
            name = tf.gather(np.array(names, object), number)

            def keyed(first: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, Any]:
                stop = first + tf.shape(block, tf.int64)[0]
                return stop, (tf.strings.join([name, ":", tf.as_string(tf.range(first, stop))]), as_strings(block))

            blocks = reader.blocks(tf.gather(np.maximum(present.cumsum() - 1, 0), number), rows)
            return lean.scan(blocks, tf.constant(0, tf.int64), keyed).take(tf.gather(-present.astype(np.int64), number))

        return open_file

    return opener


def _failing(message: str) -> tf.data.Dataset:
    def fail(never: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.control_dependencies([checks.require(never, DataError, os.fsencode(message))]):
            return (tf.identity(tf.as_string([never])),) * 2

    return lean.apply(tf.data.Dataset.from_tensors(False), fail)
