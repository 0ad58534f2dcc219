"""TF1 input functions, written once for both APIs, and the files that they read."""

import types
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import tfload

QUEUES = types.SimpleNamespace(**{**vars(tf), **vars(tf.train)})
APIS = {"queues": QUEUES, "tfload": tfload.v1}
POOL = 20_000


def write_files(folder: Path, scale: float = 1.0) -> None:
    rng, count = np.random.default_rng(0), round(100_000 * scale)
    rng.random((count, 3), "float32").tofile(folder / "sensor")
    rng.integers(0, 10, (count // 5, 3073), "uint8").tofile(folder / "cifar")
    values = rng.random((count, 8)).round(4)
    for part, rows in enumerate(np.split(values, 4)):
        (folder / f"csv-{part}").write_text("".join(f"{','.join(map(str, row))},1\n" for row in rows))
        with tf.io.TFRecordWriter(str(folder / f"tfrecord-{part}")) as writer:
            for row in rows:
                features = {
                    "x": {"float_list": {"value": row}},
                    "y": {"int64_list": {"value": range(1 + int(row[0] * 9))}},
                }
                features["label"] = {"int64_list": {"value": [1]}}
                features = {name: tf.train.Feature(**lists) for name, lists in features.items()}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())
    for number in range(max(count // 500, 2)):
        for name, shape in (("jpeg", (375, 500)), ("face", (218, 178))):
            image = tf.cast(tf.image.resize(rng.integers(0, 256, (40, 40, 3)), shape), tf.uint8)
            tf.io.write_file(str(folder / f"{name}-{number}"), tf.io.encode_jpeg(image, quality=90))


def write_small_files(folder: Path) -> None:
    for number in range(300):
        (folder / f"small-{number}").write_text("1")


def _files(api: Any, folder: Path, kind: str) -> Any:
    return api.string_input_producer(sorted(map(str, folder.glob(f"{kind}*"))))


def sensor(api: Any, folder: Path, batch: int, threads: int) -> Any:
    """As examples/legacy/sensor."""
    floats = tf.decode_raw(api.FixedLengthRecordReader(12).read(_files(api, folder, "sensor"))[1], tf.float32)
    x, y = tf.strided_slice(floats, [0], [2]), tf.strided_slice(floats, [2], [3])
    x.set_shape([2])
    y.set_shape([1])
    return api.shuffle_batch([x, y], batch, POOL + batch, POOL, threads)


def _csv_example(api: Any, files: Any) -> list[Any]:
    *columns, label = tf.decode_csv(api.TextLineReader().read(files)[1], [[0.0]] * 8 + [[0]])
    return [tf.stack(columns), label]


def csv(api: Any, folder: Path, batch: int, threads: int) -> Any:
    return api.shuffle_batch(_csv_example(api, _files(api, folder, "csv")), batch, POOL + batch, POOL, threads)


def csv_join(api: Any, folder: Path, batch: int, threads: int) -> Any:
    files = _files(api, folder, "csv")
    return api.shuffle_batch_join([_csv_example(api, files) for _ in range(4)], batch, POOL + batch, POOL)


def csv_unbatched(api: Any, folder: Path, batch: int, threads: int) -> Any:
    return _csv_example(api, _files(api, folder, "csv"))


def _parsed(api: Any, folder: Path, **features: Any) -> Any:
    return tf.parse_single_example(api.TFRecordReader().read(_files(api, folder, "tfrecord"))[1], features)


def tfrecords(api: Any, folder: Path, batch: int, threads: int) -> Any:
    example = _parsed(api, folder, x=tf.FixedLenFeature([8], tf.float32), label=tf.FixedLenFeature([], tf.int64))
    return api.shuffle_batch([example["x"], tf.cast(example["label"], tf.int32)], batch, POOL + batch, POOL, threads)


def padded(api: Any, folder: Path, batch: int, threads: int) -> Any:
    example = _parsed(api, folder, y=tf.FixedLenSequenceFeature([], tf.int64, allow_missing=True))
    return api.batch([example["y"]], batch, threads, capacity=4 * batch, dynamic_pad=True)


def sparse(api: Any, folder: Path, batch: int, threads: int) -> Any:
    return api.batch(_parsed(api, folder, y=tf.VarLenFeature(tf.int64)), batch, threads, capacity=4 * batch)["y"].values


def read_up_to(api: Any, folder: Path, batch: int, threads: int) -> Any:
    _, records = api.TFRecordReader().read_up_to(_files(api, folder, "tfrecord"), 1024)
    examples = tf.parse_example(records, {"x": tf.FixedLenFeature([8], tf.float32)})
    return api.shuffle_batch([examples["x"]], batch, POOL + 4096, POOL, threads, enqueue_many=True)


def python(api: Any, folder: Path, batch: int, threads: int) -> Any:
    _, line = api.TextLineReader().read(_files(api, folder, "csv"))
    return api.batch([tf.py_func(len, [line], tf.int64)], batch, threads, capacity=4 * batch, shapes=[[]])


def cifar(api: Any, folder: Path, batch: int, threads: int, summary: bool = False) -> Any:
    raw = tf.decode_raw(api.FixedLengthRecordReader(3073).read(_files(api, folder, "cifar"))[1], tf.uint8)
    image = tf.cast(tf.transpose(tf.reshape(raw[1:], [3, 32, 32]), [1, 2, 0]), tf.float32)
    image = tf.image.random_flip_left_right(tf.random_crop(image, [24, 24, 3]))
    image = tf.image.random_contrast(tf.image.random_brightness(image, 63), 0.2, 1.8)
    if summary:
        tf.summary.image("augmented", image[tf.newaxis])
    example = [tf.image.per_image_standardization(image), tf.cast(raw[0], tf.int32)]
    return api.shuffle_batch(example, batch, 2000 + 3 * batch, 2000, threads)


def paired_files(api: Any, folder: Path, batch: int, threads: int) -> Any:
    names = sorted(map(str, folder.glob("small-*")))
    _, whole = api.WholeFileReader().read(api.string_input_producer(names, seed=1))
    _, line = api.TextLineReader().read(api.string_input_producer(names, seed=1))
    return api.batch([whole, line], batch, threads)


def ready_batch(api: Any, folder: Path, batch: int, threads: int) -> Any:
    """No input at all: what `Session.run` costs for a batch of `sensor` that is there already."""
    ready = tf.data.Dataset.from_tensors((tf.zeros([batch, 2]), tf.zeros([batch, 1]))).repeat()
    return sensor(api, folder, batch, threads) if api is QUEUES else tfload.get_next(ready)


def cifar_summary(api: Any, folder: Path, batch: int, threads: int) -> Any:
    return cifar(api, folder, batch, threads, summary=True)


def jpeg(api: Any, folder: Path, batch: int, threads: int, kind: str = "jpeg", side: int = 224) -> Any:
    image = tf.image.decode_jpeg(api.WholeFileReader().read(_files(api, folder, kind))[1], 3)
    return api.shuffle_batch([tf.image.resize_images(image, [side, side]) / 255], batch, 100 + batch, 100, threads)


def small_jpeg(api: Any, folder: Path, batch: int, threads: int) -> Any:
    return jpeg(api, folder, batch, threads, "face", 64)
