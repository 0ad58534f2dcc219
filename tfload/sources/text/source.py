"""`from_text_lines`."""

import codecs
import functools
import itertools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options, Shared, check_function, whole_number
from tfload.errors import DataError
from tfload.runtime import dataset_ops, py_dataset
from tfload.sources import compression, file_types, other_kinds, variable_length
from tfload.sources.compression import Content
from tfload.sources.filesystem.paths import FolderRule, Paths, expand
from tfload.sources.filesystem.storage import is_outage
from tfload.sources.fixed_length.blocks import BlockReader
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import RecordFile
from tfload.sources.text import lines
from tfload.sources.text.encodings import ends_in_cr, normalised, utf8_mark_bytes, wide_encoding

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FOLDER_RULE = FolderRule(note_endings=(".md", ".html"), could_be_data=lambda text: text.size > 0)


def from_text_lines(
    path: Paths,
    parse: Callable[..., Any] | None = None,
    *,
    skip_header_lines: int = 0,
    verbatim: bool = False,
    **shared: "Unpack[Shared]",
) -> tf.data.Dataset:
    """Batches from the lines of text files, as a plain Dataset that goes straight into Keras.

    >>> def parse(line):
    ...     *x, label = tf.io.decode_csv(line, [0.0] * 5)
    ...     return tf.stack(x), label
    >>> model.fit(from_text_lines("train.csv", parse, skip_header_lines=1, shuffle=True), epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them.
        parse: From one line, without its end, to one example. Blank lines are left out.
        skip_header_lines: Lines to leave out at the start of each file.
        verbatim: Give the lines as TF1's reader did: blank ones too, with any byte order mark, and never recoded.
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = Options.for_files(shared)
    check_function("parse", parse)
    header, paths = whole_number("skip_header_lines", skip_header_lines, 0), expand(path, _FOLDER_RULE)
    tally = Tally() if options.on_error == "skip" else None
    files = variable_length.survey(paths, lambda name: _look(name, tally is not None, verbatim), tally)
    with_cr = {file.path for file in files if not verbatim and ends_in_cr(file)}
    recoded = with_cr or (not verbatim and any(map(wide_encoding, files)))

    def whole_lines(file: Content) -> Iterator[bytes]:
        stored = compression.unchanged(file)
        return _whole_lines(stored if verbatim else normalised(file, stored, file.path in with_cr))

    if tally is None and not recoded and all(map(variable_length.is_native, files)):
        pieces = functools.partial(_by_ops, files, verbatim)
    else:
        pieces = functools.partial(_in_python, files, whole_lines, tally)

    def first(file: Content) -> Iterator[bytes]:
        found = (line for piece in whole_lines(file) for line in piece.splitlines())
        return (line for line in itertools.islice(found, header, None) if verbatim or line.strip(b" "))

    def opener(number: tf.Tensor, rows: int, record_bytes: int) -> tf.data.Dataset:
        def kept(seen: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, Any]:
            numbers = seen + 1 + tf.range(tf.size(block, tf.int64))
            wanted = numbers > header
            chosen = tf.where(wanted if verbatim else wanted & ~tf.strings.regex_full_match(block, " *"))[:, 0]
            return seen + tf.size(block, tf.int64), (tf.gather(numbers, chosen), tf.gather(block, chosen))

        return dataset_ops.scan(lines.split(pieces(number, rows * record_bytes)), tf.constant(0, tf.int64), kept)

    return variable_length.load(files, variable_length.Format("line", first, opener), parse, options, tally)


def _look(path: str, in_python: bool, verbatim: bool) -> Content:
    file = variable_length.opened(compression.peek(path, "AUTO"), in_python)
    if verbatim:
        return file
    otherwise = "verbatim=True reads any bytes."
    allowed = [file_types.HTML] if file_types.is_named_as_page(compression.plain_name(path)) else []
    other_kinds.refuse(file, "lines of text", allowed, otherwise)
    if not wide_encoding(file) and file_types.is_binary(file.head):
        raise DataError(
            f"{path}: this is not text, or it is UTF-16 with no byte order mark: it has many zeros or other control "
            f"bytes. Save it as UTF-8, or name only text files. {otherwise}"
        )
    return Content(path, file.compression, 0, b"") if file.head == codecs.BOM_UTF8 else file


def _by_ops(files: Sequence[Content], verbatim: bool, number: tf.Tensor, length: int) -> tf.data.Dataset:
    marks = (0 if verbatim else utf8_mark_bytes(file) for file in files)
    byte = parse_layout(1)
    reader = BlockReader(
        [
            RecordFile(one.path, one.compression, one.size, byte, mark, 1, one.size - mark)
            for one, mark in zip(files, marks, strict=True)
        ]
    )
    if all(file.size <= length and not file.compression for file in files):
        return tf.data.Dataset.from_tensors(reader.whole_text(number))
    return reader.pieces(number, length)


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Pieces that end where a line does, so that damage takes no part of a line with it."""
    unfinished = b""
    for piece in pieces:
        done, end, unfinished = (unfinished + piece).rpartition(b"\n")
        yield from [done + end] if end else []
    yield from [unfinished] if unfinished else []


def _in_python(
    files: Sequence[Content],
    read: Callable[[Content], Iterator[bytes]],
    tally: Tally | None,
    number: tf.Tensor,
    length: int,
) -> tf.data.Dataset:
    def pieces(index: int) -> Generator[Any, None, None]:
        try:
            for text in read(files[index]):
                yield np.array([text[start : start + length] for start in range(0, len(text), length)], object)
        except DataError as error:
            if tally is None or is_outage(error):
                raise
            tally.rest_of_file(files[index].path, error)

    found = dataset_ops.unbatch(py_dataset.stream(pieces, [number], tf.TensorSpec([None], tf.string)))
    return dataset_ops.restructured(found, found.element_spec[0])
