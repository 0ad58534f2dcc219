"""TF1 input functions as people wrote them, for benchmarks/native.py to migrate. They read legacy_inputs.py's files."""

import glob

import numpy as np
import tensorflow.compat.v1 as tf


def sensor(folder, batch):
    _, raw = tf.FixedLengthRecordReader(12).read(tf.train.string_input_producer([f"{folder}/sensor"]))
    floats = tf.decode_raw(raw, tf.float32)
    x, y = tf.strided_slice(floats, [0], [2]), tf.strided_slice(floats, [2], [3])
    x.set_shape([2])
    y.set_shape([1])
    return tf.train.shuffle_batch([x, y], batch, 20_000 + batch, 20_000, 16)


def csv(folder, batch):
    _, line = tf.TextLineReader().read(tf.train.string_input_producer(glob.glob(f"{folder}/csv*")))
    columns = tf.decode_csv(line, [[0.0]] * 8 + [[0]])
    return tf.train.shuffle_batch([tf.stack(columns[:8]), columns[8]], batch, 20_000 + batch, 20_000, 16)


def csv_unbatched(folder, batch):
    _, line = tf.TextLineReader().read(tf.train.string_input_producer(glob.glob(f"{folder}/csv*")))
    x = tf.stack(tf.decode_csv(line, [[0.0]] * 9))
    return x


def tfrecords(folder, batch):
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer(glob.glob(f"{folder}/tfrecord*")))
    features = {"x": tf.FixedLenFeature([8], tf.float32), "label": tf.FixedLenFeature([], tf.int64)}
    example = tf.parse_single_example(record, features)
    return tf.train.shuffle_batch([example["x"], example["label"]], batch, 20_000 + batch, 20_000, 16)


def cifar(folder, batch):
    _, raw = tf.FixedLengthRecordReader(3073).read(tf.train.string_input_producer([f"{folder}/cifar"]))
    values = tf.decode_raw(raw, tf.uint8)
    image = tf.cast(tf.transpose(tf.reshape(values[1:], [3, 32, 32]), [1, 2, 0]), tf.float32)
    image = tf.image.random_flip_left_right(tf.random_crop(image, [24, 24, 3]))
    image = tf.image.random_contrast(tf.image.random_brightness(image, 63), 0.2, 1.8)
    image = tf.image.per_image_standardization(image)
    return tf.train.shuffle_batch([image, tf.cast(values[0], tf.int32)], batch, 2000 + 3 * batch, 2000, 16)


def jpeg(folder, batch):
    _, contents = tf.WholeFileReader().read(tf.train.string_input_producer(glob.glob(f"{folder}/jpeg*")))
    image = tf.image.resize_images(tf.image.decode_jpeg(contents, 3), [224, 224]) / 255
    return tf.train.shuffle_batch([image], batch, 100 + batch, 100, 16)


def slices(folder, batch):
    paths = glob.glob(f"{folder}/face*")
    path, label = tf.train.slice_input_producer([paths, list(range(len(paths)))])
    image = tf.image.resize_images(tf.image.decode_jpeg(tf.read_file(path), 3), [64, 64]) / 255
    return tf.train.batch([image, label], batch, 16)


def arrays(folder, batch):
    records = np.fromfile(f"{folder}/cifar", "uint8").reshape(-1, 3073)
    image, label = tf.train.slice_input_producer([records[:, 1:785], records[:, 0]])
    return tf.train.shuffle_batch([image, label], batch, 2000 + batch, 2000, 16)
