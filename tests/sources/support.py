"""The same numbers as TFRecord files, as text, or as one file each."""

import bz2
import gzip
import lzma
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfload
from tfload.sources.compression import zstd

PACK = {"": bytes, "gz": gzip.compress, "zlib": zlib.compress, "bz2": bz2.compress, "xz": lzma.compress}
PACK["zst"] = zstd.compress


def tfrecord_bytes(folder, records):
    """As TensorFlow writes them."""
    scratch = Path(folder, ".scratch")
    with tf.io.TFRecordWriter(str(scratch)) as writer:
        for record in records:
            writer.write(record)
    return scratch.read_bytes()


def number(text):
    return tf.strings.to_number(text, tf.int64)


def written(kind, folder, counts, pack=""):
    """Files that hold the numbers from 0, in order."""
    Path(folder).mkdir(exist_ok=True)
    parts = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1])
    for index, part in enumerate([[one] for one in range(sum(counts))] if kind == "files" else parts):
        texts = [b"%d" % one for one in part]
        data = tfrecord_bytes(folder, texts) if kind == "tfrecords" else b"\n".join(texts)
        data = np.array(part, "<i8").tobytes() if kind == "fixed" else data
        Path(folder, f"{index:05}").write_bytes(PACK[pack](data))
    return folder


def loaded(kind, path, parse=number, **options):
    if kind == "fixed":
        return tfload.from_fixed_records(path, "<i8", **options)
    if kind == "files":
        return tfload.from_files(path, lambda _, contents: parse(contents), **options)
    return {"tfrecords": tfload.from_tfrecords, "text": tfload.from_text_lines}[kind](path, parse, **options)


def values(dataset):
    return [value for batch in dataset.as_numpy_iterator() for value in np.atleast_1d(batch).tolist()]


def stream_large_files(monkeypatch):
    """Treat all data as too large to be read at the call."""
    monkeypatch.setattr("tfload.sources.variable_length.source.MOST_SCANNED_BYTES", 0)
