"""The loaders. Each checks its arguments, makes a source, and has the engine build the Dataset."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import tensorflow as tf

from tfload import progress
from tfload.engine.build import build
from tfload.engine.options import Options, Shared, SharedButShuffle, check_function, whole_number
from tfload.errors import LayoutError, OptionError
from tfload.runtime.memory import budget_bytes
from tfload.sources.arrays.source import ArraySource
from tfload.sources.arrays.structure import fields_of
from tfload.sources.compression import parse_compression
from tfload.sources.filesystem.paths import FolderRule, Paths, expand, select
from tfload.sources.fixed_length import source as fixed_length
from tfload.sources.fixed_length.catalog import survey
from tfload.sources.fixed_length.decode import DEFAULT_LABEL, decoder
from tfload.sources.fixed_length.layout import parse_layout
from tfload.sources.fixed_length.measuring import Framing, could_be_records
from tfload.sources.fixed_length.pairing import paired
from tfload.sources.images import options as image_options
from tfload.sources.images.listing import list_images
from tfload.sources.images.source import ImageFiles
from tfload.sources.python import loading
from tfload.sources.python.sources import PythonOptions, is_indexed
from tfload.sources.table import settings as table_settings
from tfload.sources.text.format import TextFormat
from tfload.sources.tfrecord.format import TFRecordFormat
from tfload.sources.variable_length import source as variable_length
from tfload.sources.whole_file import WholeFiles

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _file_options(shared: Shared, parse: object) -> Options:
    options = Options.for_files(shared)
    budget_bytes(options.memory_budget)
    check_function("parse", parse)
    return options


def _row_options(shared: Shared) -> Options:
    options = _file_options(shared, None)
    if options.shuffle_files:
        raise OptionError('shuffle="files" is for loaders of records. Give True or False.')
    return options


def _whole_file_options(shared: Shared, parse: object) -> Options:
    """Where a file is one example, shuffling the files is a full shuffle."""
    options = _file_options(shared, parse)
    return dataclasses.replace(options, shuffle=options.shuffle or options.shuffle_files, shuffle_files=False)


@progress.displayed()
def from_fixed_records(
    path: Paths,
    layout: object = None,
    *,
    label: str | None = DEFAULT_LABEL,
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
            shard=None, split=None, start_step=0, pad=False, bucket=False, balance=False, on_error="raise",
            cache="auto" and memory_budget=None.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = _file_options(shared, parse)
    if tail not in ("error", "drop"):
        raise OptionError(f'tail={tail!r} is not valid. Give "error" or "drop".')
    framing = Framing(
        None if layout is None else parse_layout(layout),
        whole_number("header_bytes", header_bytes, 0),
        whole_number("footer_bytes", footer_bytes, 0),
        None if hop_bytes is None else whole_number("hop_bytes", hop_bytes, 0),
        parse_compression(compression),
        drop_tail=tail == "drop",
        skip=options.skips_errors,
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
    decode = decoder(catalog, label, keeps_raw=parse is not None)
    return build(fixed_length.open_source(catalog, decode, options), parse, options)


@progress.displayed()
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
    options = _file_options(shared, parse)
    return build(variable_length.open_source(TFRecordFormat(), expand(path, FolderRule()), options), parse, options)


@progress.displayed()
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
    options = _file_options(shared, parse)
    text_format = TextFormat(whole_number("skip_header_lines", skip_header_lines, 0), bool(verbatim))
    paths = expand(path, FolderRule(note_endings=(".md", ".html"), could_be_data=lambda text: text.size > 0))
    return build(variable_length.open_source(text_format, paths, options), parse, options)


@progress.displayed()
def from_files(path: Paths, parse: Callable[..., Any] | None = None, **shared: "Unpack[Shared]") -> tf.data.Dataset:
    """Batches with one example from each file, as a plain Dataset that goes straight into Keras.

    >>> def parse(name, contents):
    ...     image = tf.image.resize(tf.io.decode_jpeg(contents, 3), (64, 64))
    ...     return image, tf.strings.regex_full_match(name, ".*/cats/.*")
    >>> model.fit(from_files("photos/", parse, shuffle=True), epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them. A folder includes its subfolders.
        parse: From a file's name and contents, as strings, to one example. Without it, the elements are those two.
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = _whole_file_options(shared, parse)
    return build(WholeFiles(expand(path, FolderRule(has_subfolders=True, note_endings=())), options), parse, options)


@progress.displayed()
def from_images(
    path: Paths,
    size: tuple[int, int] | int,
    *,
    labels: Any = "folders",
    class_names: Sequence[str] | None = None,
    masks: Paths | None = None,
    color: str = "rgb",
    augment: Callable[..., Any] | None = None,
    **shared: "Unpack[Shared]",
) -> tf.data.Dataset:
    """Batches of (image, label) or (image, mask) from image files, each of which is decoded only once.

    >>> data = from_images("photos", (224, 224), augment=Augment(rotation=20, flip="horizontal"), shuffle=True)
    >>> model.fit(data, epochs=3)

    Args:
        path: A folder of class folders, or any file, glob or URL, or a list of them.
        size: The (height, width) that each image is resized to. Images are uint8.
        labels: "folders" for int32 indices into the sorted names of the class folders, which the result has as
            `class_names`. Or one label for each listed file, or None for images alone.
        class_names: The classes, in order, such as those of the training data.
        masks: The masks' folder, glob or list. Each has its image's name, apart from the ending and a shared suffix.
        color: "rgb", "grayscale" or "rgba".
        augment: A `tfload.Augment`, which runs before any `transform`.
        **shared: As for `from_fixed_records`. The result's `file_paths` has its files in unshuffled order.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = image_options.with_augment(_whole_file_options(shared, None), augment)
    sides, color = image_options.checked_size(size), image_options.checked_color(color)
    images = list_images(path, labels, masks, image_options.checked_class_names(class_names))
    source = ImageFiles(images, sides, color, options)
    dataset = build(source, None, options)
    dataset.class_names, dataset.file_paths = images.class_names, [images.paths[row] for row in source.selected]
    return dataset


@progress.displayed()
def from_table(
    path: Paths,
    *,
    label: str | None = None,
    columns: Sequence[str] | Mapping[str, str | None] | None = None,
    class_names: Sequence[str] | None = None,
    names: Sequence[str] | None = None,
    header_line: int | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    quote: str | None = '"',
    decimal: str | None = None,
    missing: Sequence[str] = (),
    **shared: "Unpack[Shared]",
) -> tf.data.Dataset:
    """Batches of (dict of columns, label), or of the dict, from CSV, TSV or Parquet files. It needs pyarrow.

    >>> data = from_table("train.csv", label="species", shuffle=True)
    >>> model.fit(data, epochs=3)

    Args:
        path: A file, folder, glob or URL, or a list of them. They may be compressed.
        label: The label's column. Its names become indices into the result's `class_names`.
        columns: The features, if not all. A dict also gives their types: "int64", "float32", "float64", "string",
            or None to find it.
        class_names: The label's names, in order, such as those of the training data.
        names: Those of the columns, for a file that has none.
        header_line: The line that has them, counted from 1, if that is not clear.
        encoding: That of the text.
        separator, quote, decimal: The file's signs, if they are not clear. With quote=None, quotes are text.
        missing: Further marks of a missing number, such as "?".
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault in the files, which are read at the call.
    """
    if not table_settings.has_arrow():
        raise OptionError(table_settings.INSTALL)
    from tfload.sources.table.source import TableSource

    options = _row_options(shared)
    settings = table_settings.TableSettings(
        label, columns, class_names, names, header_line, encoding, separator, quote, decimal, missing
    )
    source = TableSource(expand(path, FolderRule(note_endings=(".md", ".html"))), settings, options)
    dataset = build(source, None, options)
    dataset.class_names = source.class_names
    return dataset


@progress.displayed()
def from_arrays(arrays: Any, **shared: "Unpack[Shared]") -> tf.data.Dataset:
    """Batches from arrays of any size, which are not copied.

    >>> model.fit(from_arrays((x, y), batch_size=256, shuffle=True), epochs=3)

    Args:
        arrays: An array, memmap, HDF5 dataset or Series, or tuples and dicts of them. A DataFrame, a loaded .npz and an
            HDF5 file are dicts. With pad=True or bucket=, a list's rows may differ in length.
        **shared: As for `from_fixed_records`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    options = _row_options(shared)
    return build(ArraySource(fields_of(arrays, options), options), None, options)


def from_generator(
    source: Any,
    *,
    shards: int | Iterable[Any] | None = None,
    workers: int | Literal["auto"] = 0,
    restart: bool = False,
    thread_safe: bool = False,
    keep_position: bool = False,
    signature: Any = None,
    shuffle: bool | Literal["auto"] = False,
    **shared: "Unpack[SharedButShuffle]",
) -> tf.data.Dataset:
    """A Python generator as a plain Dataset, in bounded memory, and in parallel where that is safe.

    >>> def examples(path):
    ...     for line in open(path):
    ...         yield parse(line)
    >>> data = from_generator(examples, shards=paths, workers=8, batch_size=64, shuffle=True, memory_budget="2GB")
    >>> model.fit(data, epochs=3)

    Args:
        source: A generator function, a generator, an iterator or an iterable. Anything with `__len__` and
            `__getitem__` is read as by `from_sequence`, and a tf.data.Dataset as it is.
        shards: A list, or a number for range(number). `source` is called with one of them at a time.
        workers: How many workers read the source. With 0, one thread of this process reads it ahead. "auto" starts
            so, and takes processes where they are faster and give the same. Without `shards` or `restart`, a
            generator function gets one at most.
        restart: Declares that `source` makes an endless random generator, which may be started any number of
            times with new seeds.
        thread_safe: Declares that several threads may read the source at once. Workers are then threads wherever
            processes would lose a change or cannot run.
        keep_position: Each iterator goes on where the last one stopped, as it always does with a generator object.
        signature: A tf.TensorSpec for each field of what the source yields. By default it is inferred from the
            first elements; "open" infers it too, but fixes only the last dimension of each field, and none of a
            row of integers.
        shuffle: True mixes the shards, and the elements in a buffer. "auto" shuffles only a source with an index.
        **shared: batch_size=None (the source yields batches), drop_remainder=False, repeat=1, seed=None,
            transform=None, shard=None, split=None, start_step=0, pad=False, bucket=False, on_error="raise" and
            memory_budget=None.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    arguments = PythonOptions(workers, thread_safe, keep_position, signature, shards, restart)
    return loading.load(source, arguments, {"shuffle": shuffle, **shared})


def from_sequence(
    source: Any,
    *,
    workers: int | Literal["auto"] = "auto",
    thread_safe: bool = False,
    keep_position: bool = False,
    signature: Any = None,
    shuffle: bool | Literal["auto"] = False,
    **shared: "Unpack[SharedButShuffle]",
) -> tf.data.Dataset:
    """Anything with `__len__` and `__getitem__` as a plain Dataset, with the same batches for any number of workers.

    >>> flow = ImageDataGenerator(rotation_range=20).flow_from_directory("train")
    >>> model.fit(from_sequence(flow, shuffle=True), epochs=3)

    Args:
        source: A Keras Sequence or PyDataset, an ImageDataGenerator flow, a list, or the like. Its `on_epoch_begin`
            and `on_epoch_end` are called around each pass.
        workers, thread_safe, keep_position, signature: As for `from_generator`.
        shuffle: True visits the indices in a new order in each pass.
        **shared: As for `from_generator`.

    Raises:
        tfload.Error: For any fault that can be found at the call.
    """
    if not is_indexed(source):
        raise OptionError(
            f"The source is a {type(source).__name__}, which lacks `__len__` or `__getitem__`. "
            "Use tfload.from_generator."
        )
    arguments = PythonOptions(workers, thread_safe, keep_position, signature, by_index=True)
    return loading.load(source, arguments, {"shuffle": shuffle, **shared})
