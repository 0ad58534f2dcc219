"""A flow's images after their random transforms and their normalisation."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.runtime.numpy_function import NumpyFunction
from tfload.sources.images import warp
from tfload.sources.images.flows.draws import Parameters
from tfload.sources.python.elements.arrays import Array


def move(generator: Any, images: Array, matrices: Array | None, is_affine: bool, rows: int, out: Array) -> None:
    """Warp and flip up to `rows` images into `out`. Both have their channels last."""
    if matrices is None:
        out[...] = images
        return
    if len(images) < rows:
        filled = np.arange(rows) % len(images)
        images, matrices = images[filled], matrices[filled]
    is_nearest = generator.interpolation_order == 0 or not is_affine
    compiled = _compiled(images.shape, images.dtype, generator.fill_mode, is_nearest, float(generator.cval))
    out[...] = compiled(images, matrices)[: len(out)]


def recolour(generator: Any, images: Array, parameters: Parameters) -> None:
    """In place."""
    if "channel_shift_intensity" in parameters:
        for image, intensity in zip(images, parameters["channel_shift_intensity"].tolist(), strict=True):
            np.clip(image + np.float32(intensity), image.min(), image.max(), out=image)
    if "brightness" in parameters:
        for image, factor in zip(images, parameters["brightness"].tolist(), strict=True):
            _brighten(generator, image, factor)


@functools.lru_cache(32)
def _compiled(
    shape: tuple[int, ...], dtype: np.dtype[Any], fill: str, is_nearest: bool, constant: float
) -> NumpyFunction:
    def warped(images: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
        to_floats = functools.partial(tf.cast, dtype=tf.float32)
        return warp.warp(images, matrices, (shape[1], shape[2]), fill, is_nearest, constant, to_floats)

    return NumpyFunction(warped, tf.TensorSpec(shape, dtype), tf.TensorSpec([shape[0], 2, 3]), is_compiled=True)


def _brighten(generator: Any, image: Array, factor: float) -> None:
    """Keras does it through Pillow, which cuts off the fractions before and after."""
    if image.shape[-1] not in (1, 3) or image.min() < 0 or image.max() > 255:
        image[...] = generator.apply_transform(image.copy(), {"brightness": factor})
        return
    np.floor(image, out=image)
    image *= np.float32(factor)
    np.floor(image, out=image).clip(0, 255, out=image)


def standardize(generator: Any, images: Array, has_function: bool) -> None:
    """In place. `has_function` says that it runs the user's code."""
    by_sample = generator.samplewise_center or generator.samplewise_std_normalization or generator.zca_whitening
    if not (by_sample or has_function):
        generator.standardize(images)
        return
    for image in images:
        # The user's function may keep what it gets.
        image[...] = generator.standardize(image.copy(order="K"))
