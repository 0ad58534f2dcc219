"""The photographs of the image benchmark, and the loaders that tfload's is held against."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from benchmarks.consumers import Run

SIZE, BATCH = (224, 224), 32
AUGMENTING = {
    "rotation_range": 20,
    "width_shift_range": 0.1,
    "height_shift_range": 0.1,
    "zoom_range": 0.1,
    "horizontal_flip": True,
}


def write_photos(folder: Path, count: int) -> None:
    """JPEG files of 500 x 375 in four class folders. They have detail at three scales, and so a photograph's 56 KB."""
    rng = np.random.default_rng(0)

    def layer(side: int) -> np.ndarray:
        noise = Image.fromarray(rng.integers(0, 256, (side, side, 3), np.uint8))
        return np.asarray(noise.resize((500, 375), Image.Resampling.BICUBIC), np.float32)

    pictures = [(0.6 * layer(6) + 0.25 * layer(40) + 0.15 * layer(200)).astype(np.uint8) for _ in range(16)]
    for number in range(count):
        (folder / f"class-{number % 4}").mkdir(parents=True, exist_ok=True)
        pixels = np.roll(pictures[number % 16], number // 16, 1)
        Image.fromarray(pixels).save(folder / f"class-{number % 4}/{number}.jpg", quality=90)


@functools.cache
def _opencv() -> Any:
    import cv2

    cv2.setNumThreads(1)
    return cv2


def _matrix() -> np.ndarray:
    angle, zoom, right, down, flip = np.random.uniform(-1, 1, 5)
    matrix = _opencv().getRotationMatrix2D((SIZE[1] / 2, SIZE[0] / 2), 20 * angle, 1 + zoom / 10)
    matrix[:, 2] += right * SIZE[1] / 10, down * SIZE[0] / 10
    if flip > 0:
        matrix[0] = [0, 0, SIZE[1] - 1] - matrix[0]
    return matrix


def _warped(image: np.ndarray) -> np.ndarray:
    cv2 = _opencv()
    return cv2.warpAffine(image, _matrix(), SIZE[::-1], borderMode=cv2.BORDER_REPLICATE)


def _listed(folder: Path) -> tuple[list[str], list[int]]:
    paths = sorted(folder.glob("*/*.jpg"))
    return list(map(str, paths)), [int(path.parent.name[-1]) for path in paths]


class Photos:
    def __init__(self, folder: Path) -> None:
        self.paths, self.labels = _listed(folder)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        cv2 = _opencv()
        return _warped(cv2.resize(cv2.imread(self.paths[index], cv2.IMREAD_COLOR_RGB), SIZE[::-1])), self.labels[index]


def data_loader(folder: Path, workers: int) -> Run:
    import torch

    torch.set_num_threads(1)
    settings = {"persistent_workers": True, "multiprocessing_context": "fork"} if workers else {}
    loader = torch.utils.data.DataLoader(Photos(folder), BATCH, shuffle=True, num_workers=workers, **settings)
    return lambda: sum(len(labels) for _, labels in loader)


def grain_loader(folder: Path, threads: int) -> Run:
    import grain

    examples = grain.MapDataset.source(Photos(folder)).shuffle(seed=0)
    batches = examples.to_iter_dataset(grain.ReadOptions(threads, 2 * BATCH * bool(threads))).batch(BATCH)
    return lambda: sum(len(labels) for _, labels in batches)


def tf_data(folder: Path, warp: str) -> tf.data.Dataset:
    """With `cache()`, which keeps the decoded images in memory."""

    def decode(path: tf.Tensor, label: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.cast(tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), SIZE), tf.uint8), label

    def with_opencv(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        warped = tf.numpy_function(lambda batch: np.stack(list(map(_warped, batch))), [images], tf.uint8)
        return tf.ensure_shape(warped, images.shape), labels

    def with_tensorflow(images: tf.Tensor, labels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        noise = tf.random.uniform([tf.shape(images)[0], 8], -1, 1) * [0.1, 0.3, 22, 0.3, 0.1, 22, 0, 0]
        settings = {"output_shape": SIZE, "fill_value": 0, "interpolation": "BILINEAR", "fill_mode": "NEAREST"}
        transforms = noise + tf.constant([1.0, 0, 0, 0, 1, 0, 0, 0])
        return tf.raw_ops.ImageProjectiveTransformV3(images=images, transforms=transforms, **settings), labels

    decoded = tf.data.Dataset.from_tensor_slices(_listed(folder)).map(decode, tf.data.AUTOTUNE).cache()
    batches = decoded.shuffle(len(decoded)).batch(BATCH)
    return batches.map(with_opencv if warp == "OpenCV" else with_tensorflow, tf.data.AUTOTUNE).prefetch(2)
