"""`tfload.Augment`."""

import dataclasses
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfload.errors import OptionError
from tfload.sources.images import warp

_FLIPS = (None, "horizontal", "vertical", "both")
# What each example draws, from -1 to 1. The first two are for its colours.
_DRAWS = ("brightness", "contrast", "rotation", "shear", "zoom", "down", "right", "top", "left", "flip", "upend")
_BOUNDS = {"rotation": 360, "shift": 1, "zoom": 0.99, "shear": 89, "brightness": 1, "contrast": 1}


@dataclasses.dataclass(frozen=True)
class Augment:
    """Random changes to a batch of images, with a draw for each example. A mask gets its image's warp.

    >>> augment = Augment(rotation=20, shift=0.1, flip="horizontal")
    >>> data = from_images("photos", (224, 224), augment=augment, shuffle=True)
    >>> data = from_fixed_records("cifar/data_batch_*.bin", transform=lambda x, y: (augment(x) / 255, y))

    Args:
        rotation: Up to this many degrees, either way.
        shift: Up to this fraction of the width, and of the height.
        zoom: The picture's size is multiplied by 1 - zoom to 1 + zoom.
        shear: Up to this many degrees.
        flip: "horizontal", "vertical" or "both". Each is done to half of the examples.
        crop: A window at a random place. (height, width) in pixels gives images of that size. With a fraction of each
            side, the window is enlarged to the size of the image.
        brightness: The values are multiplied by 1 - brightness to 1 + brightness.
        contrast: So are their distances from the image's mean.
        fill: What lies beyond the edge: "nearest", "reflect", "wrap", or "constant" for zeros.

    Raises:
        tfload.OptionError: If an argument is out of range.
    """

    rotation: float = 0
    shift: float = 0
    zoom: float = 0
    shear: float = 0
    flip: str | None = None
    crop: float | tuple[int, int] | None = None
    brightness: float = 0
    contrast: float = 0
    fill: str = "nearest"

    def __post_init__(self) -> None:
        for name, most in _BOUNDS.items():
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= most:
                kind = "a fraction" if most <= 1 else "degrees"
                raise OptionError(f"{name}={value!r} is not valid. Give {kind} from 0 to {most}.")
            object.__setattr__(self, name, float(value))
        if self.flip not in _FLIPS:
            raise OptionError(f'flip={self.flip!r} is not valid. Give "horizontal", "vertical", "both" or None.')
        if self.fill not in warp.FILLS:
            raise OptionError(f'fill={self.fill!r} is not valid. Give "nearest", "reflect", "wrap" or "constant".')
        object.__setattr__(self, "crop", _checked_crop(self.crop))

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def __call__(self, images: Any, *others: Any) -> Any:
        """Return the images, with their dtype, or if there are `others`, a tuple of all.

        Of the others, those of the images' height and width are masks. Labels and weights are passed on as they are.
        """
        with tf.device("CPU:0"):
            images = _as_images(images)
            is_single = _is_single(images.shape.as_list())
            parts = [images, *tf.nest.flatten(others)]
            places = [0, *(place for place in range(1, len(parts)) if _is_mask(parts[place], images, is_single))]
            batches = [_as_batch(tf.convert_to_tensor(parts[place]), is_single) for place in places]
            for place, result in zip(places, self._augmented(batches), strict=True):
                if len(parts[place].shape) + is_single == 3:
                    result = result[..., 0]
                parts[place] = result[0] if is_single else result
        if not others:
            return parts[0]
        return parts[0], *tf.nest.pack_sequence_as(others, parts[1:])

    def _augmented(self, batches: list[tf.Tensor]) -> list[tf.Tensor]:
        _, height, width, _ = batches[0].shape.as_list()
        if isinstance(self.crop, tuple) and (self.crop[0] > height or self.crop[1] > width):
            raise OptionError(f"crop={self.crop} is larger than the images, of {height} x {width}. Make it smaller.")
        draws = tf.random.uniform([tf.shape(batches[0])[0], len(_DRAWS)], -1.0, 1.0)
        return warp.in_chunks(_compiled(self), [draws, *batches], warp.chunk_rows(height, width))


def _checked_crop(crop: Any) -> float | tuple[int, int] | None:
    if crop is None:
        return None
    if isinstance(crop, numbers.Real) and not isinstance(crop, bool) and 0 < float(crop) <= 1:
        return float(crop)
    sides = crop if isinstance(crop, tuple | list) else (crop, crop)
    if len(sides) != 2 or not all(isinstance(side, numbers.Integral) and int(side) > 1 for side in sides):
        raise OptionError(f"crop={crop!r} is not valid. Give (height, width) in pixels, or a fraction such as 0.9.")
    return int(sides[0]), int(sides[1])


def _as_images(images: Any) -> tf.Tensor:
    if isinstance(images, dict | tuple):
        kind = type(images).__name__
        raise OptionError(f"Augment got a {kind}. Call it on the images, and give any masks after them.")
    images = tf.convert_to_tensor(images)
    if images.shape.rank not in (2, 3, 4) or not (images.dtype.is_integer or images.dtype.is_floating):
        raise OptionError(
            f"Augment got {images.dtype.name} values of shape {images.shape}. Give it numbers of the shape "
            "[batch, height, width, channels]."
        )
    if images.shape.rank == 2 and images.shape.as_list()[0] is None:
        raise OptionError(f"Augment got flat rows, of shape {images.shape}. Reshape them to images first.")
    return images


def _is_single(shape: list[int | None]) -> bool:
    """Whether this is one image, and not a batch."""
    if len(shape) != 3:
        return len(shape) == 2
    if shape[2] in (1, 3, 4):
        return True
    if shape[0] is None or shape[0] != shape[1] == shape[2]:
        return False
    raise OptionError(
        f"Augment got the shape {shape}, which may be one image with {shape[2]} channels or a batch of grey ones. "
        "Give it four axes: [batch, height, width, channels]."
    )


def _is_mask(value: Any, images: tf.Tensor, is_single: bool) -> bool:
    shape, first = tf.TensorShape(getattr(value, "shape", ())), int(not is_single)
    if shape.rank is not None and shape.rank < first + 2:
        return False
    sides = slice(first, first + 2)
    if shape.rank is None or shape.rank > first + 3 or shape.as_list()[sides] != images.shape.as_list()[sides]:
        raise OptionError(
            f"Augment got values of shape {shape} with images of shape {images.shape}. They are neither labels nor "
            "masks of that size. Resize a mask, and leave anything else out of the call."
        )
    return True


def _as_batch(images: tf.Tensor, is_single: bool) -> tf.Tensor:
    if is_single:
        images = images[tf.newaxis]
    if images.shape.rank == 3:
        images = images[..., tf.newaxis]
    if not images.shape[1:].is_fully_defined():
        raise OptionError(f"Augment needs images of a fixed size, and got the shape {images.shape}. Resize them first.")
    return images


@functools.lru_cache(64)
def _compiled(settings: Augment) -> Callable[..., list[tf.Tensor]]:
    def augment(draws: tf.Tensor, images: tf.Tensor, *masks: tf.Tensor) -> list[tf.Tensor]:
        drawn = dict(zip(_DRAWS, tf.unstack(draws, axis=1), strict=True))
        shape = tuple(images.shape.as_list()[1:3])
        size = settings.crop if isinstance(settings.crop, tuple) else shape
        matrices = _matrices(settings, drawn, shape, size)
        # Flips and whole-pixel crops keep every value.
        is_exact = not (settings.rotation or settings.shift or settings.zoom or settings.shear)
        is_exact &= not isinstance(settings.crop, float)
        adjust = functools.partial(_recoloured, settings, drawn, images)
        warped = warp.warp(images, matrices, size, settings.fill, is_exact, adjust=adjust)
        return [warped, *(warp.warp(mask, matrices, size, settings.fill, is_nearest=True) for mask in masks)]

    return tf.function(augment, jit_compile=True, autograph=False)


def _matrices(
    settings: Augment, drawn: dict[str, tf.Tensor], shape: tuple[int, ...], size: tuple[int, ...]
) -> tf.Tensor:
    """From a result's pixel back through the flips, the crop, and then the rest about the image's centre."""
    window: tuple[float, ...] = size
    if isinstance(settings.crop, float):
        window = tuple(settings.crop * side for side in shape)
    scales, offsets = [], []
    for axis, (place, flip, name) in enumerate([("top", "upend", "vertical"), ("left", "flip", "horizontal")]):
        spare = shape[axis] - window[axis]
        offset = drawn[place] * spare / 2
        if isinstance(settings.crop, tuple):
            offset = tf.minimum(tf.floor((drawn[place] + 1) / 2 * (spare + 1)), spare) - spare / 2
        sign = tf.where((drawn[flip] < 0) & (settings.flip in (name, "both")), -1.0, 1.0)
        scales.append(sign * window[axis] / size[axis])
        shift = drawn[("down", "right")[axis]] * settings.shift * shape[axis]
        offsets.append(offset + shift - scales[axis] * (size[axis] - 1) / 2)
    angle = drawn["rotation"] * math.radians(settings.rotation)
    slant = tf.tan(drawn["shear"] * math.radians(settings.shear))
    zoom = 1 + drawn["zoom"] * settings.zoom
    cos, sin = tf.cos(angle) / zoom, tf.sin(angle) / zoom
    lines = []
    for (by_row, by_column), side in zip([(cos - sin * slant, -sin), (sin + cos * slant, cos)], shape, strict=True):
        start = by_row * offsets[0] + by_column * offsets[1] + (side - 1) / 2
        lines.append(tf.stack([by_row * scales[0], by_column * scales[1], start], 1))
    return tf.stack(lines, 1)


def _recoloured(settings: Augment, drawn: dict[str, tf.Tensor], images: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """The warped `values`, in the dtype of the `images`. An alpha channel keeps its values."""
    if values.dtype == images.dtype and not (settings.brightness or settings.contrast):
        return values
    values = tf.cast(values, tf.float32)
    is_colour = tf.constant([1.0, 1.0, 1.0, 0.0]) if images.shape.as_list()[-1] == 4 else 1.0

    def change(name: str) -> tf.Tensor:
        return tf.reshape(drawn[name], [-1, 1, 1, 1]) * getattr(settings, name) * is_colour

    if settings.contrast:
        values += (values - tf.reduce_mean(tf.cast(images, tf.float32), [1, 2], keepdims=True)) * change("contrast")
    if settings.brightness:
        values *= 1 + change("brightness")
    if images.dtype.is_integer:
        return tf.saturate_cast(tf.floor(values + 0.5), images.dtype)
    return tf.cast(values, images.dtype)
