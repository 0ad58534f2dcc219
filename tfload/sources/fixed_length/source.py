"""`from_fixed_records`."""

import bisect
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from tfload.engine import checks
from tfload.engine.budget import Budget
from tfload.engine.dataset import recipes
from tfload.engine.map.block_map import Parsing, Records
from tfload.engine.map.parser import Parser
from tfload.engine.map.skip_counter import Tally
from tfload.engine.options import Options, Shared, check_function, whole_number
from tfload.engine.pipeline import Extent, Pipeline, batch_chunks, finish
from tfload.errors import DataError, LayoutError, OptionError, warn
from tfload.runtime import dataset_ops
from tfload.runtime.memory import budget_bytes
from tfload.sources.compression import parse_compression
from tfload.sources.filesystem.paths import FolderRule, Paths, select
from tfload.sources.filesystem.storage import is_url
from tfload.sources.fixed_length import ranges
from tfload.sources.fixed_length.catalog import Catalog, survey
from tfload.sources.fixed_length.decode import as_strings, decode_fields
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.mapped import can_map, mapped_chunks
from tfload.sources.fixed_length.measuring import Framing, RecordFile, could_be_records
from tfload.sources.fixed_length.pairing import paired
from tfload.sources.fixed_length.ranged import ranged_chunks
from tfload.sources.fixed_length.streamed import streamed_chunks

if TYPE_CHECKING:
    from typing_extensions import Unpack


class _IfPresent(str):
    """The default label, which a layout may lack. One that the user names has to be there."""


_LABEL = _IfPresent("label")
_SAMPLED_FILES, _SAMPLED_RECORDS = 4, 8


def from_fixed_records(
    path: Paths,
    layout: object = None,
    *,
    label: str | None = _LABEL,
    label_files: Paths | None = None,
    header_bytes: int = 0,
    footer_bytes: int = 0,
    hop_bytes: int | None = None,
    compression: str | None = "auto",
    tail: str = "error",
    parse: Callable[..., Any] | None = None,
    **shared: "Unpack[Shared]",
) -> tf.data.Dataset:
    """Batches from files of fixed-length records, as a plain Dataset that goes straight into Keras.

    >>> data = from_fixed_records("train.dat", "x:float32[2],label:float32[1]", batch_size=256, shuffle=True)
    >>> model.fit(data, epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them.
        layout: What a record holds: text as above, a dict such as {"x": ("float32", 2)}, a NumPy dtype, or a
            size in bytes. Leave it out for IDX, .npy, fvecs, CIFAR, and files from `write_fixed_records`.
        label: The field that makes elements (features, label). None makes every field a feature.
        label_files: Files of labels that describe themselves, one for each data file. Two lists pair by their
            order. With a folder or glob the names have to agree, as x_1.npy and y_1.npy do.
        header_bytes: Bytes to skip at the start of each data file.
        footer_bytes: Bytes to skip at its end.
        hop_bytes: From the start of one record to the start of the next, if that is not the record's size.
        compression: "auto", "gzip", "zlib", "bz2", "xz", "zstd" or None.
        tail: "error", or "drop" to ignore a cut last record.
        parse: A function of one example, applied before batching. With a size for a layout, it gets the
            record as a string.
        **shared: batch_size=32, drop_remainder=False, repeat=1, shuffle=False, seed=None, transform=None,
            shard=None, start_step=0, pad=False, on_error="raise" and memory_budget=None.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = Options.for_files(shared)
    budget_bytes(options.memory_budget)
    check_function("parse", parse)
    if tail not in ("error", "drop"):
        raise OptionError(f'tail={tail!r} is not valid. Give "error" or "drop".')
    framing = Framing(
        None if layout is None else parse_layout(layout),
        whole_number("header_bytes", header_bytes, 0),
        whole_number("footer_bytes", footer_bytes, 0),
        None if hop_bytes is None else whole_number("hop_bytes", hop_bytes, 0),
        parse_compression(compression),
        drop_tail=tail == "drop",
        skip=options.on_error == "skip",
    )
    if layout is None and (header_bytes or footer_bytes or hop_bytes):
        raise LayoutError(
            "header_bytes, footer_bytes and hop_bytes need a layout. "
            "Give one, or leave them out for a file that describes itself."
        )
    data = select(path, FolderRule(could_be_data=lambda text: could_be_records(text, framing)), "path")
    label_paths = None
    if label_files is not None:
        label_paths = paired(data, select(label_files, FolderRule(), "label_files"))
    catalog = survey(data.paths, framing, label_paths)
    decode = _decoder(catalog, label, raw=parse is not None)
    skipped = 0 if options.repeat == 1 else options.start_step
    if dataclasses.replace(options, start_step=skipped).steps(catalog.total) == 0:
        warn(
            f"{catalog.parts[0][0].path}: the dataset is empty, because batch_size with drop_remainder, shard or "
            f"start_step leaves none of the {catalog.total:,} records. Lower it."
        )
    read = streamed_chunks if catalog.is_native or catalog.is_sequential else ranged_chunks
    read = mapped_chunks if can_map(catalog) else read

    def build(options: Options) -> Pipeline:
        with Budget(budget_bytes(options.memory_budget)) as budget:
            if parse is not None and (parser := _parser(parse, catalog, decode, is_needed=framing.skip)):
                return _parsed(catalog, read, decode, parser, options, budget)
            batches = batch_chunks(read(catalog, decode, options, budget), parse, options, budget, catalog.row_bytes)
            extent = Extent(catalog.total, catalog.row_bytes, catalog.total * catalog.row_bytes)
            return finish(batches, extent, options, budget, is_url(catalog.parts[0][0].path))

    return recipes.made(build, options, can_map(catalog) or not (options.shuffle or options.start_step))


def _parser(parse: Callable[..., Any], catalog: Catalog, decode: Callable[..., Any], is_needed: bool) -> Parser | None:
    """None for a result that only Dataset.map takes, such as one with None in it."""
    rows = [tf.TensorSpec([None, file.layout.record_bytes], tf.uint8) for file in catalog.parts[0]]
    chunk = dataset_ops.trace(decode, *rows)[1]
    example = tf.nest.map_structure(lambda spec: tf.TensorSpec(spec.shape[1:], spec.dtype), chunk)

    def nested(*flat: tf.Tensor) -> Any:
        given = tf.nest.pack_sequence_as(example, flat)
        return parse(*given) if isinstance(given, tuple) else parse(given)

    try:
        return Parser(nested, tf.nest.flatten(example))
    except OptionError:
        if is_needed:
            raise
        return None


def _parsed(
    catalog: Catalog,
    read: Callable[..., tf.data.Dataset],
    decode: Callable[..., Any],
    parser: Parser,
    options: Options,
    budget: Budget,
) -> Pipeline:
    tally, starts = Tally() if options.on_error == "skip" else None, catalog.starts

    def placed(*columns: tf.Tensor) -> tuple[tf.Tensor, ...]:
        *rows, numbers = columns
        return numbers, *tf.nest.flatten(decode(*rows))

    def locate(number: int) -> tuple[str, str]:
        part = bisect.bisect(starts, number) - 1
        return catalog.parts[part][0].path, f", record {number - starts[part]:,}"

    def samples() -> Iterator[tuple[tf.Tensor, ...]]:
        for part in catalog.parts[:: len(catalog.parts) // _SAMPLED_FILES + 1]:
            rows = [tf.constant(ranges.first_rows(file, _SAMPLED_RECORDS)) for file in part]
            yield from zip(*tf.nest.flatten(decode(*rows)), strict=True)

    # What `parse` leaves out is not known before it has run, so then it is batches that are passed over.
    reading = dataclasses.replace(options, start_step=0) if tally else options
    chunks = read(dataclasses.replace(catalog, is_numbered=True), placed, reading, budget)
    parsing = Parsing(parser, Records(catalog.row_bytes, samples, locate, tally), options, budget)
    blocks = dataset_ops.apply(chunks, lambda *block: tuple(dataset_ops.copied(*block)))
    batches = parsing.batches(blocks.take(-1 if options.share(catalog.total) else 0), is_resumed=True)
    all_bytes = catalog.total * (catalog.row_bytes + parsing.example_bytes)
    extent = Extent(None if tally else catalog.total, parsing.example_bytes, all_bytes)
    return finish(batches, extent, options, budget, is_url(catalog.parts[0][0].path))


def _decoder(catalog: Catalog, label: str | None, raw: bool) -> Callable[..., Any]:
    """The function from a chunk's rows, and its label files' rows if any, to the elements."""
    data, *labels = catalog.parts[0]
    holder = labels[0] if labels else data
    names = holder.layout.names
    if labels and label in data.layout.names:
        raise LayoutError(
            f"{data.path} has a field {label!r}, and label_files gives labels too. "
            "Drop label_files, or pass label=None to keep that field as a feature."
        )
    if label not in (None, *names) and label is not _LABEL and not (labels and label == _LABEL):
        raise LayoutError(
            f"{holder.path}: label={label!r} is not a field of the layout {holder.layout}. "
            "Name one of its fields, or pass label=None."
        )
    chosen = [label] if label is not None and label in names else names if labels else []
    features = data.layout.names
    if chosen and not labels:
        features = [name for name in features if name not in (label, *data.layout.labels)]
        if not features:  # A file of labels alone.
            features, chosen = chosen, []

    def decode(*rows: tf.Tensor) -> Any:
        rows = tuple(_marked(part, file) for part, file in zip(rows, catalog.parts[0], strict=True))
        opaque = raw and data.layout.opaque
        values = as_strings(rows[0]) if opaque else decode_fields(rows[0], data.layout, features)
        return (values, decode_fields(rows[-1], holder.layout, chosen)) if chosen else values

    return decode


def _marked(rows: tf.Tensor, file: RecordFile) -> tf.Tensor:
    """The rows, once each is seen to start as the format has it."""
    if not (marker := file.layout.marker):
        return rows
    sound = tf.reduce_all(tf.equal(rows[:, : len(marker)], tf.constant(list(marker), tf.uint8)))
    text = ", or a file after it: a vector is not as long as the first. Pad them to one length."
    with tf.control_dependencies([checks.require(sound, DataError, os.fsencode(file.path), text)]):
        return tf.identity(rows)
