"""Drop-ins for the readers."""

import collections
import functools
from typing import Any

import tensorflow as tf

from tfload.engine.options import whole_number
from tfload.errors import ConversionError, caller
from tfload.v1.api.queues import HandBuilt
from tfload.v1.api.stand_in import QueueStandIn
from tfload.v1.graph import fallback, names, plan, queue_ops
from tfload.v1.graph.fallback import NotConvertible
from tfload.v1.wiring import Wiring

Record = collections.namedtuple("Record", ["key", "value"])
Records = collections.namedtuple("Records", ["keys", "values"])


class _ReaderBase:
    """What all readers share. Anything but reading from a converted queue goes to TensorFlow's reader."""

    def __init__(self, original: type, **call: Any) -> None:
        self._kind = original.__name__
        fallback.require_graph_mode(self._kind)
        self._reader = queue_ops.reader(fallback.dry_run(original, call)[0].reader_ref.op)
        self._original = functools.partial(original, **call)
        self._node: plan.Read | None = None
        self._read_at = ""
        self._wiring = Wiring.of()
        self._real: Any = None

    def read(self, queue: Any, name: str | None = None) -> Any:
        """The next record's (key, value)."""
        tensors = self._take(queue, None, name or "ReaderRead")
        if tensors is None:
            return self._real.read(queue, name)
        return Record(*tensors)

    def read_up_to(self, queue: Any, num_records: Any, name: str | None = None) -> Any:
        """The (keys, values) of the next records. There are fewer at the end of a file."""
        tensors = self._take(queue, num_records, name or "ReaderReadUpTo")
        if tensors is None:
            return self._real.read_up_to(queue, num_records, name)
        return Records(*tensors)

    def _take(self, queue: Any, count: Any, name: str) -> list[tf.Tensor] | None:
        if self._real is not None:
            return None
        try:
            count = None if count is None else fallback.whole_number(count, "num_records")
            source = queue.converted() if isinstance(queue, QueueStandIn | HandBuilt) else None
            if source is None or [spec.dtype for spec in source.specs] != [tf.string]:
                raise NotConvertible("its files come from a real queue")
            if self._reader.kind == "FixedLengthRecord" and names.has_urls(source):
                raise NotConvertible("its files are not local")
            node = plan.Read(source, self._reader, count)
            if self._reader.has_position and self._node not in (None, node):
                raise NotConvertible("it is read in two different ways")
            self._wiring.require_exact([node])
        except NotConvertible as reason:
            self._as_real(str(reason))
            return None
        self._node, self._read_at = node, caller()
        if isinstance(queue, QueueStandIn):
            queue.note_use()
        return self._wiring.take(node, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(tf.compat.v1.ReaderBase, name):
            raise AttributeError(name)
        return getattr(self._as_real(f"its {name} is used"), name)

    def _as_real(self, reason: str) -> Any:
        if self._real is None:
            if self._node is not None:
                raise ConversionError(
                    f"{caller()}: this needs a real reader, because {reason}, but it already runs on tf.data for "
                    f"{self._read_at}. Use tf.compat.v1.{self._kind} for this one."
                )
            self._wiring.announce(self._kind, reason)
            self._real = self._original()
        return self._real


class FixedLengthRecordReader(_ReaderBase):
    """tf.FixedLengthRecordReader. A key is path:index. As in TF1, a cut last record is dropped.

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
        sizes = {"header_bytes": header_bytes, "footer_bytes": footer_bytes, "hop_bytes": hop_bytes}
        for option, size in sizes.items():
            whole_number(option, size or 0, 0)
        original = tf.compat.v1.FixedLengthRecordReader
        super().__init__(original, record_bytes=record_bytes, name=name, encoding=encoding, **sizes)


class TFRecordReader(_ReaderBase):
    """tf.TFRecordReader. A key is path:offset.

    >>> key, serialized = TFRecordReader().read(files)
    """

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        super().__init__(tf.compat.v1.TFRecordReader, name=name, options=options)


class TextLineReader(_ReaderBase):
    """tf.TextLineReader. A key is path:line.

    >>> key, line = TextLineReader(skip_header_lines=1).read(files)
    """

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        whole_number("skip_header_lines", int(skip_header_lines or 0), 0)
        super().__init__(tf.compat.v1.TextLineReader, skip_header_lines=skip_header_lines, name=name)


class WholeFileReader(_ReaderBase):
    """tf.WholeFileReader. A key is the path.

    >>> path, contents = WholeFileReader().read(files)
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(tf.compat.v1.WholeFileReader, name=name)


class IdentityReader(_ReaderBase):
    """tf.IdentityReader. The key and the value are both the queue's string.

    >>> path, _ = IdentityReader().read(files)
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(tf.compat.v1.IdentityReader, name=name)
