"""From the name of an image, and of its mask, to arrays of one size, within a share of the memory budget."""

import contextlib
import dataclasses
import functools
import threading
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfload.errors import DataError, MemoryBudgetError
from tfload.runtime.memory import format_bytes
from tfload.runtime.numpy_function import NumpyFunction
from tfload.sources.filesystem import storage
from tfload.sources.images import decoding
from tfload.sources.images.decoding import Size
from tfload.sources.python.elements.arrays import Array

# As decoded, and once more as turned or converted.
_BYTES_A_PIXEL = 8
# All small pictures together take at most this part of the share, and the large ones take turns.
_SMALL_SHARE = 8
_large_picture = threading.Lock()


def share_of(budget_total: int) -> int:
    """For pictures at their full size."""
    return min(budget_total // 3, decoding.MOST_PIXELS * _BYTES_A_PIXEL)


def contents(path: str, status: storage.Status | None = None) -> bytes:
    with storage.reading(path), storage.open_file(path, status) as file:
        return file.read()


@dataclasses.dataclass(frozen=True)
class ImageReader:
    height: int
    width: int
    color: str
    mask_dtype: str | None
    most_bytes: int
    threads: int

    @property
    def specs(self) -> list[tf.TensorSpec]:
        specs = [tf.TensorSpec([self.height, self.width, Image.getmodebands(decoding.MODES[self.color])], tf.uint8)]
        if self.mask_dtype:
            specs.append(tf.TensorSpec([self.height, self.width, 1], self.mask_dtype))
        return specs

    def read(self, paths: list[str], statuses: dict[str, storage.Status]) -> list[Array]:
        """`paths` has the image's, and then any mask's. `statuses` has those of remote files that are known."""
        size, path = (self.height, self.width), paths[0]
        with decoding.opened(path, contents(path, statuses.get(path))) as image:
            width, height = decoding.upright_size(image) if self.mask_dtype else image.size
            is_turned, box = (width, height) != image.size, decoding.reduce_scale(image, size)
            with self._room_for(path, image):
                pixels = _resized(decoding.pixels(path, image, size, self.color, box), size)
                image.close()
        if not self.mask_dtype:
            return [pixels]
        mask_path = paths[1]
        data = contents(mask_path, statuses.get(mask_path))
        with decoding.opened(mask_path, data) as mask, self._room_for(mask_path, mask):
            labels = decoding.labels(mask_path, mask, size, np.dtype(self.mask_dtype))
            mask_size = decoding.upright_size(mask)
            mask.close()
        if width != height and mask_size == (height, width):
            remedy = "Turn one of them."
            if is_turned:
                remedy = "That image's EXIF turns it on its side. Turn the mask too, or remove the EXIF orientation."
            raise DataError(f"{mask_path}: the mask is {height} x {width}, and {path} is {width} x {height}. {remedy}")
        return [pixels, labels]

    def _room_for(self, path: str, image: Image.Image) -> contextlib.AbstractContextManager[Any]:
        size = image.width * image.height * _BYTES_A_PIXEL
        if size > self.most_bytes:
            raise MemoryBudgetError(
                f"{path}: decoding its {image.width:,} x {image.height:,} pixels takes {format_bytes(size)}, and a "
                f'third of memory_budget is for that. Pass memory_budget="{3 * size // 10**6 + 1}MB" or more, or make '
                "the image smaller."
            )
        return _large_picture if size * self.threads * _SMALL_SHARE > self.most_bytes else contextlib.nullcontext()


def _resized(pixels: Array, size: Size) -> Array:
    if pixels.shape[:2] == size:
        return pixels
    return (_resizer(size, pixels.shape[2])(pixels[np.newaxis])[0] + np.float32(0.5)).astype(np.uint8)


@functools.lru_cache(32)
def _resizer(size: Size, channels: int) -> NumpyFunction:
    """tf.image.resize takes half the time of Pillow's."""
    resize = functools.partial(tf.raw_ops.ResizeBilinear, size=size, half_pixel_centers=True)
    return NumpyFunction(lambda images: resize(images=images), tf.TensorSpec([1, None, None, channels], tf.uint8))
