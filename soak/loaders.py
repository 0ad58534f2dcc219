"""Every loader over numbered examples: each is (values, number), and all its values are its number modulo 251."""

import dataclasses
import gzip
import io
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

import tfload
from soak.sources import Numbered

Batches = Iterator[tuple[np.ndarray, np.ndarray]]
_BLOCK_BYTES = 2**24


@dataclasses.dataclass(frozen=True)
class Loader:
    # As many examples as its benchmark reads.
    size: int
    batch: int
    write: Callable[[Path, int], None]
    # Given the folder, the number of examples and the shared options, it returns a function that starts an epoch.
    load: Callable[..., Callable[[], Batches]]
    # A queue's pool mixes the end of one pass with the start of the next.
    mixes_passes: bool = False


def numbers(batch: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    values, found = batch
    rows = values.reshape(len(found), -1)
    assert (rows[:, [0, -1]] == found[:, None] % 251).all(), "an example's values are not those of its number"
    return found


def _parts(folder: Path, count: int, files: int) -> Iterator[tuple[Path, range]]:
    edges = [count * part // files for part in range(files + 1)]
    return ((folder / f"{part:04}", range(*pair)) for part, pair in enumerate(itertools.pairwise(edges)))


def _layout(size: int) -> np.dtype:
    return np.dtype([("label", "<i4"), ("x", "u1", size - 4)])


def _fixed(size: int, files: int = 1, is_packed: bool = False) -> tuple[Any, Any]:
    def write(folder: Path, count: int) -> None:
        step = _BLOCK_BYTES // size
        for path, part in _parts(folder, count, files):
            with gzip.open(path, "wb", 1) if is_packed else open(path, "wb") as file:
                for start in part[::step]:
                    block = np.empty(min(step, part.stop - start), _layout(size))
                    block["label"] = np.arange(start, start + len(block))
                    block["x"] = block["label"][:, None] % 251
                    file.write(block.data)

    return (
        write,
        lambda folder, _, **options: tfload.from_fixed_records(folder, _layout(size), **options).as_numpy_iterator,
    )


def _write_tfrecords(folder: Path, count: int) -> None:
    example = tf.train.Example()
    x, label = example.features.feature["x"].float_list.value, example.features.feature["label"].int64_list.value
    for path, part in _parts(folder, count, 4):
        with tf.io.TFRecordWriter(str(path)) as writer:
            for number in part:
                x[:], label[:] = [number % 251] * 8, [number]
                writer.write(example.SerializeToString())


def _parse_example(record: tf.Tensor) -> Any:
    features = {"x": tf.io.FixedLenFeature([8], tf.float32), "label": tf.io.FixedLenFeature([], tf.int64)}
    example = tf.io.parse_single_example(record, features)
    return example["x"], example["label"]


def _write_lines(folder: Path, count: int) -> None:
    starts = [f"{value}," * 8 for value in range(251)]
    for path, part in _parts(folder, count, 4):
        with path.open("w") as file:
            file.writelines(f"{starts[number % 251]}{number}\n" for number in part)


def _parse_line(line: tf.Tensor) -> Any:
    *columns, number = tf.io.decode_csv(line, [0.0] * 8 + [np.int64(0)])
    return tf.stack(columns), number


def _write_images(folder: Path, count: int) -> None:
    for grey in range(min(count, 251)):
        Image.new("L", (178, 218), grey).save(image := io.BytesIO(), "JPEG", quality=100)
        for number in range(grey, count, 251):
            (folder / f"{number:08}").write_bytes(image.getvalue())


def _parse_image(name: tf.Tensor, contents: tf.Tensor) -> Any:
    image = tf.image.resize(tf.io.decode_jpeg(contents, 3), (64, 64))
    return image, tf.strings.to_number(tf.strings.substr(name, -8, 8), tf.int64)


def _parsed(loader: Any, parse: Any) -> Any:
    return lambda folder, _, **options: loader(folder, parse, **options).as_numpy_iterator


def _sequence(_: Path, count: int, pause: float = 0.0, **options: Any) -> Callable[[], Batches]:
    return tfload.from_sequence(Numbered(count, pause), workers=2, **options).as_numpy_iterator


def _generator(_: Path, count: int, pause: float = 0.0, **options: Any) -> Callable[[], Batches]:
    source = Numbered(count, pause)
    shards = source.shards(min(4096, count // 16))
    return tfload.from_generator(source.shard, shards=shards, workers=2, **options).as_numpy_iterator


def _queues(api: Any, folder: Path, batch_size: int, repeat: int | None = 1, **_: Any) -> Any:
    files = api.string_input_producer(sorted(map(str, folder.iterdir())), num_epochs=repeat)
    raw = api.FixedLengthRecordReader(12).read(files)[1]
    example = [
        tf.reshape(tf.io.decode_raw(raw, tf.uint8), [12])[4:],
        tf.reshape(tf.io.decode_raw(raw, tf.int32), [3])[0],
    ]
    pool = 5 * batch_size
    return tuple(api.shuffle_batch(example, batch_size, pool + batch_size, pool, 16, allow_smaller_final_batch=True))


def _queue_pipeline(folder: Path, _: int, memory_budget: Any = None, **options: Any) -> Callable[[], Batches]:
    def build() -> Any:
        return _queues(tfload.v1, folder, **options)

    return tfload.from_queue_pipeline(build, memory_budget=memory_budget).as_numpy_iterator


def _drop_ins(folder: Path, _: int, **options: Any) -> Callable[[], Batches]:
    with tf.Graph().as_default() as graph:
        batch, start = _queues(tfload.v1, folder, **options), tf.compat.v1.local_variables_initializer()

    def epoch() -> Batches:
        session = tf.compat.v1.Session(graph=graph)
        try:
            session.run(start)
            while True:
                yield session.run(batch)
        except tf.errors.OutOfRangeError:
            return
        finally:
            session.close()

    return epoch


def _nothing(folder: Path, count: int) -> None:
    pass


LOADERS = {
    "from_fixed_records, 12 B": Loader(5_000_000, 5000, *_fixed(12)),
    "from_fixed_records, 3,073 B": Loader(200_000, 200, *_fixed(3073)),
    "from_fixed_records, gzip": Loader(5_000_000, 5000, *_fixed(12, 4, is_packed=True)),
    "from_tfrecords": Loader(400_000, 1000, _write_tfrecords, _parsed(tfload.from_tfrecords, _parse_example)),
    "from_text_lines": Loader(400_000, 1000, _write_lines, _parsed(tfload.from_text_lines, _parse_line)),
    "from_files": Loader(800, 32, _write_images, _parsed(tfload.from_files, _parse_image)),
    "from_sequence": Loader(2**20, 1024, _nothing, _sequence),
    "from_generator": Loader(2**20, 1024, _nothing, _generator),
    "from_queue_pipeline": Loader(100_000, 1000, _fixed(12)[0], _queue_pipeline, mixes_passes=True),
    "tfload.v1": Loader(100_000, 1000, _fixed(12)[0], _drop_ins, mixes_passes=True),
}
