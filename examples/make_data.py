"""Write small, made-up data for the programs in legacy/ and migrated/ into the working folder."""

import runpy
from pathlib import Path

import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)


def pictures(labels, side):
    """Noise, which is brighter in the channel that the label names."""
    noise = rng.integers(0, 128, (len(labels), side, side, 3))
    return (noise + 100 * np.eye(3, dtype=int)[labels][:, None, None]).astype("uint8")


def cifar10():
    Path("cifar").mkdir(exist_ok=True)
    for number in range(1, 6):
        labels = rng.integers(0, 3, 100)
        planes = pictures(labels, 32).transpose(0, 3, 1, 2).reshape(100, -1)
        np.column_stack([labels, planes]).astype("uint8").tofile(f"cifar/data_batch_{number}.bin")


def tfrecords():
    for part in range(2):
        labels = rng.integers(0, 3, 200)
        with tf.io.TFRecordWriter(f"train-{part}.tfrecord") as writer:
            for label, image in zip(labels, pictures(labels, 8), strict=True):
                features = {"image": {"bytes_list": {"value": [image.tobytes()]}}}
                features["label"] = {"int64_list": {"value": [label]}}
                features = {name: tf.train.Feature(**lists) for name, lists in features.items()}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def csv():
    x = rng.uniform(-1, 1, (500, 2))
    np.savetxt("houses.csv", np.column_stack([x, x @ [3, -2]]), "%.4f", ",", header="area,age,price", comments="")


def images():
    for label, name in enumerate(("cats", "dogs")):
        for number, image in enumerate(pictures([label] * 40, 40)):
            tf.io.write_file(f"photos/{name}/{number}.jpg", tf.io.encode_jpeg(image))


if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).parent / "legacy/sensor/make_data.py"))
    for write in (cifar10, tfrecords, csv, images):
        write()
