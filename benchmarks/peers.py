"""The contestants. Each gives shuffled batches of (x, label) with the file's own values.

`threads=None` leaves tf.data's autotuner on; a number turns it off and fixes the parallelism.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

import tfload
from benchmarks.workloads import Workload

POOL = 20_000
MIB = 2**20


def tfload_records(work: Workload, repeat: int | None) -> tf.data.Dataset:
    return tfload.from_fixed_records(work.paths, work.dtype, batch_size=work.batch, shuffle=True, repeat=repeat)


def tutorial(work: Workload, repeat: int | None, threads: int | None) -> tf.data.Dataset:
    records = tf.data.FixedLengthRecordDataset(work.paths, work.record_bytes).repeat(repeat)
    examples = records.map(lambda record: _parse(work, record), threads or tf.data.AUTOTUNE)
    return _prefetched(examples.shuffle(POOL).batch(work.batch), threads)


def hand_tuned(work: Workload, repeat: int | None, threads: int | None, readers: int | None = None) -> tf.data.Dataset:
    records = tf.data.FixedLengthRecordDataset(
        work.paths, work.record_bytes, buffer_size=MIB, compression_type=work.compression, num_parallel_reads=readers
    )
    batches = records.repeat(repeat).shuffle(POOL).batch(work.batch)
    return _prefetched(batches.map(lambda batch: _parse(work, batch), threads or tf.data.AUTOTUNE), threads)


def numpy_generator(work: Workload, repeat: int | None, threads: int | None) -> tf.data.Dataset:
    def batches() -> Iterator[tuple[Any, Any]]:
        for rows in numpy_gather(work, repeat):
            records = rows.view(work.dtype)[:, 0]
            yield records["x"], records["label"]

    parts = (work.dtype[name] for name in ("x", "label"))
    signature = tuple(tf.TensorSpec([None, *part.shape], part.base) for part in parts)
    return _prefetched(tf.data.Dataset.from_generator(batches, output_signature=signature), threads)


def block_windows(work: Workload, repeat: int | None, threads: int | None) -> tf.data.Dataset:
    """Read 256 KiB blocks as records, and permute a window of them with one gather. Odd last records are lost."""
    rows = min(256 * 1024 // work.record_bytes, work.records)
    odd = work.records % rows * work.record_bytes
    blocks = tf.data.FixedLengthRecordDataset(work.paths, rows * work.record_bytes, footer_bytes=odd, buffer_size=MIB)

    def permute(window: tf.Tensor) -> Any:
        records = tf.reshape(tf.io.decode_raw(window, _unit(work)), [-1, work.record_bytes // _unit(work).size])
        return _split(work, tf.gather(records, tf.random.shuffle(tf.range(tf.shape(records)[0]))))

    windows = blocks.repeat(repeat).batch(-(-POOL // rows)).map(permute, threads or tf.data.AUTOTUNE)
    return _prefetched(windows, threads).rebatch(work.batch)


def mapped_gather(work: Workload, repeat: int | None, threads: int | None, batches: int) -> tf.data.Dataset:
    """Map the file, and gather `batches` at a time by a permutation of the whole."""
    shape = [work.records, work.record_bytes // _unit(work).size]
    table = tf.raw_ops.ImmutableConst(dtype=_unit(work), shape=shape, memory_region_name=work.paths[0])
    orders = tf.data.Dataset.from_tensors(work.records).repeat(repeat).map(lambda n: tf.random.shuffle(tf.range(n)))
    indices = orders.prefetch(1).rebatch(work.batch * batches)
    chunks = indices.map(lambda index: _split(work, tf.gather(table, index)), threads or tf.data.AUTOTUNE)
    return _prefetched(chunks, threads).rebatch(work.batch)


def constant(work: Workload, repeat: int | None, threads: int | None, batches: int) -> tf.data.Dataset:
    batch = np.zeros(work.batch * batches, work.dtype)
    dataset = tf.data.Dataset.from_tensors((batch["x"], batch["label"])).repeat(repeat)
    dataset = dataset.rebatch(work.batch) if batches > 1 else dataset
    return dataset if threads is None else _untuned(dataset)


def numpy_gather(work: Workload, repeat: int | None, batches: int = 1) -> Iterator[Any]:
    rows = np.asarray(np.memmap(work.paths[0], np.uint8, "r", shape=(work.records, work.record_bytes)))
    step = work.batch * batches
    for _ in itertools.islice(itertools.count(), repeat):
        order = np.random.default_rng().permutation(work.records)
        for start in range(0, work.records - step + 1, step):
            yield rows.take(order[start : start + step], 0)


def queue_runners(work: Workload, drop_ins: bool, threads: int) -> Any:
    """The same TF1 code on real queues or on tfload.v1, in the current graph."""
    train, readers = (tfload.v1, tfload.v1) if drop_ins else (tf.compat.v1.train, tf.compat.v1)
    _, record = readers.FixedLengthRecordReader(work.record_bytes).read(train.string_input_producer(list(work.paths)))
    shapes = [work.dtype[name].shape for name in ("x", "label")]
    example = list(map(tf.ensure_shape, _parse(work, record), shapes))
    return train.shuffle_batch(example, work.batch, POOL + 3 * work.batch, POOL, threads)


def _unit(work: Workload) -> tf.DType:
    return tf.as_dtype(work.dtype["x"].base)


def _parse(work: Workload, records: tf.Tensor) -> Any:
    return _split(work, tf.io.decode_raw(records, _unit(work)))


def _split(work: Workload, values: tf.Tensor) -> Any:
    parts = tf.split(values, [shape[0] for _, _, shape in work.fields], -1)
    named = dict(zip(work.dtype.names, parts, strict=True))
    return named["x"], named["label"]


def _prefetched(dataset: tf.data.Dataset, threads: int | None) -> tf.data.Dataset:
    return dataset.prefetch(tf.data.AUTOTUNE) if threads is None else _untuned(dataset.prefetch(2))


def _untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
