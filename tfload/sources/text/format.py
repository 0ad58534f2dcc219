"""The format in which each line of a text is a record."""

import codecs
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfload.errors import DataError
from tfload.runtime import dataset_ops
from tfload.runtime.memory import KIB
from tfload.sources import compression, file_types, other_kinds
from tfload.sources.compression import Content
from tfload.sources.fixed_length.blocks import BlockReader
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import RecordFile
from tfload.sources.table import layout as table_layout
from tfload.sources.text import lines, scanning
from tfload.sources.text.encodings import ends_in_cr, head_text, normalised, utf8_mark_bytes, wide_encoding
from tfload.sources.variable_length.format import OnCorrupt, RecordFormat
from tfload.sources.variable_length.records import MOST_RECORD_BYTES, RecordBlock

_LEAST_PIECE_BYTES, _WHOLE_BYTES = 4 * KIB, 64 * KIB


@dataclasses.dataclass(frozen=True)
class TextFormat(RecordFormat):
    header_lines: int
    # Blank lines and any byte order mark stay, and nothing is recoded.
    is_verbatim: bool

    name, unit, frame_bytes = "text lines", "line", 1

    def look(self, path: str) -> Content:
        file = super().look(path)
        if self.is_verbatim:
            return file
        otherwise = "verbatim=True reads any bytes."
        allowed = [file_types.HTML] * file_types.is_named_as_page(compression.plain_name(path))
        other_kinds.refuse(file, "lines of text", allowed, otherwise)
        if not wide_encoding(file) and file_types.is_binary(file.head):
            raise DataError(
                f"{path}: this is not text, or it is UTF-16 with no byte order mark: it has many zeros or other "
                f"control bytes. Save it as UTF-8, or name only text files. {otherwise}"
            )
        if file.head == codecs.BOM_UTF8:
            return Content(path, file.compression, 0, b"")
        return file

    def is_recoded(self, file: Content) -> bool:
        return not self.is_verbatim and wide_encoding(file) is not None

    def scan(
        self, file: Content, pieces: Iterable[bytes], most_bytes: int, on_corrupt: OnCorrupt
    ) -> Iterator[RecordBlock]:
        return (block for block, _ in self._numbered(file, pieces, most_bytes))

    def locate(self, file: Content, row: int) -> str:
        pieces = compression.pieces(file.path, file.compression, known=file.status)
        for _, numbers in self._numbered(file, pieces, MOST_RECORD_BYTES):
            if row < len(numbers):
                return f"line {numbers[row]:,}"
            row -= len(numbers)
        return "a line that is gone"

    def remedy(self, file: Content) -> str | None:
        text = head_text(file)
        layout = table_layout.of_a_table(text[: max(text.rfind("\n"), text.rfind("\r")) + 1])
        if layout is None or (len(layout.names) < 2 and not layout.has_clear_header):
            return None
        lines = layout.skipped_lines
        if layout.has_clear_header and self.header_lines < lines:
            return f"Its rows start after line {lines}: pass skip_header_lines={lines}, or use tfload.from_table."
        return "Mend that, or use tfload.from_table, which reads a table as it was saved."

    def _numbered(
        self, file: Content, pieces: Iterable[bytes], most_bytes: int
    ) -> Iterator[tuple[RecordBlock, NDArray[np.int64]]]:
        """Blocks of the lines that are records, each with its line numbers."""
        if not self.is_verbatim:
            pieces = normalised(file, pieces, ends_in_cr(file))
        seen = 0
        for block in scanning.lines(file.path, pieces, self._mark_bytes(file), most_bytes):
            numbers = np.arange(seen + 1, seen + 1 + len(block.starts))
            seen += len(numbers)
            is_record = numbers > self.header_lines
            if not self.is_verbatim:
                block = scanning.without_returns(block)
                is_record &= ~scanning.is_blank(block)
            kept = RecordBlock(block.data, block.offset, block.starts[is_record], block.lengths[is_record])
            yield kept, numbers[is_record]

    def _mark_bytes(self, file: Content) -> int:
        return 0 if self.is_verbatim else utf8_mark_bytes(file)

    def ops_reader(self, files: Sequence[Content]) -> Callable[[tf.Tensor, tf.Tensor, int], tf.data.Dataset] | None:
        if not self.is_verbatim and any(map(ends_in_cr, files)):
            return None
        reader = BlockReader(list(map(self._as_bytes, files)))
        is_small = all(file.size <= _WHOLE_BYTES and not file.compression for file in files)

        def keep_records(seen: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, Any]:
            after = seen + tf.size(block, tf.int64)
            is_record = tf.range(seen, after) >= self.header_lines
            if not self.is_verbatim:
                block = tf.strings.regex_replace(block, r"\r+\z", "")
                is_record &= ~tf.strings.regex_full_match(block, " *")
            return after, tf.gather(block, tf.where(is_record)[:, 0])

        def read(file: tf.Tensor, rows: tf.Tensor, usual_bytes: int) -> tf.data.Dataset:
            if is_small:
                pieces = tf.data.Dataset.from_tensors(reader.whole_text(file))
            else:
                pieces = reader.pieces(file, tf.maximum(rows * (usual_bytes + 1), _LEAST_PIECE_BYTES))
            all_lines = lines.split(pieces, tf.gather(reader.names[:, 0], file))
            return dataset_ops.scan(all_lines, tf.constant(0, tf.int64), keep_records)

        return read

    def _as_bytes(self, file: Content) -> RecordFile:
        """The text as fixed-length records of one byte, so that it is read in blocks, and checked for its size."""
        mark = self._mark_bytes(file)
        return RecordFile(file.path, file.compression, file.size, parse_layout(1), mark, 1, file.size - mark)
