"""The MNIST reader of TensorFlow's tutorials: tensorflow.examples.tutorials.mnist.input_data."""

import collections
import gzip
import os
from typing import Any

import numpy as np
import requests

from tfload import atomic

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
Datasets = collections.namedtuple("Datasets", ["train", "validation", "test"])


class DataSet:
    """Images and labels, dealt out in batches that run on from one epoch into the next."""

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = "float32",
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if fake_data:
            images, labels = np.full((10000, 28, 28, 1), 255, np.uint8), np.zeros(10000, np.uint8)
            labels = dense_to_one_hot(labels, 10) if one_hot else labels
        if len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images and {len(labels)} labels. Give one label an image.")
        if reshape:
            images = images.reshape(len(images), int(np.prod(images.shape[1:])))
        if np.dtype(getattr(dtype, "as_numpy_dtype", dtype)) == np.float32:
            images = images.astype(np.float32) * np.float32(1 / 255)
        if seed is not None:
            np.random.seed(seed % (2**31 - 1))
        self._images, self._labels, self._num_examples = images, labels, len(images)
        self._epochs_completed = self._index_in_epoch = 0

    images = property(lambda self: self._images)
    labels = property(lambda self: self._labels)
    num_examples = property(lambda self: self._num_examples)
    epochs_completed = property(lambda self: self._epochs_completed)

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[Any, Any]:
        start, stop = self._index_in_epoch, self._index_in_epoch + batch_size
        if shuffle and not start and not self._epochs_completed:
            self._shuffle()
        images, labels = self._images[start:stop], self._labels[start:stop]
        if stop > self._num_examples:
            self._epochs_completed += 1
            stop -= self._num_examples
            if shuffle:
                self._shuffle()
            images, labels = (
                np.concatenate([images, self._images[:stop]]),
                np.concatenate([labels, self._labels[:stop]]),
            )
        self._index_in_epoch = stop
        return images, labels

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def dense_to_one_hot(labels_dense: Any, num_classes: int) -> Any:
    return np.eye(num_classes)[labels_dense.ravel()]


def extract_images(f: Any) -> Any:
    return _idx(f, 3)[..., None]


def extract_labels(f: Any, one_hot: bool = False, num_classes: int = 10) -> Any:
    labels = _idx(f, 1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def _idx(file: Any, rank: int) -> Any:
    data = gzip.decompress(file.read())
    if data[:4] != bytes([0, 0, 8, rank]):
        raise ValueError(f"{file.name}: this is not MNIST's {'images' if rank > 1 else 'labels'}. Fetch it again.")
    return np.frombuffer(data, np.uint8, offset=4 + 4 * rank).reshape(np.frombuffer(data, ">u4", rank, 4))


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    path = os.path.join(work_directory, filename)
    if not os.path.exists(path):
        reply = requests.get(source_url, timeout=60)
        reply.raise_for_status()
        os.makedirs(work_directory or ".", exist_ok=True)
        with atomic.replacing(path) as file:
            file.write(reply.content)
    return path


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = "float32",
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = DEFAULT_SOURCE_URL,
) -> Datasets:
    """From the four gzip files in `train_dir`. Those that are not there are fetched."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype) for _ in range(3)))

    def read(part: str) -> tuple[Any, Any]:
        names = f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"
        paths = [maybe_download(name, train_dir, (source_url or DEFAULT_SOURCE_URL) + name) for name in names]
        with open(paths[0], "rb") as images, open(paths[1], "rb") as labels:
            return extract_images(images), extract_labels(labels, one_hot)

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size={validation_size} is not between 0 and the {len(images)} training images.")
    train, validation = (
        (images[rows], labels[rows]) for rows in (slice(validation_size, None), slice(validation_size))
    )
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in (train, validation, test)))
