"""From an image file's bytes to upright pixels, with Pillow."""

import contextlib
import functools
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from tfload.errors import DataError, Error, cause

# Just below the size at which Pillow itself refuses a picture, unless the program has told it not to.
MOST_PIXELS = 175_000_000
MODES = {"rgb": "RGB", "grayscale": "L", "rgba": "RGBA"}
# Not all of Pillow's: for EPS it would run Ghostscript. The last two need a recent Pillow, or a plugin.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "JPEG2000", "AVIF", "HEIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ON_ITS_SIDE = (5, 6, 7, 8)
# From this many times the size, bilinear sampling would pass over most pixels.
_LARGE = 4
Size = tuple[int, int]
Box = tuple[float, float, float, float]


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def is_image(file: BinaryIO) -> bool:
    """By its header."""
    try:
        Image.open(file, formats=_formats())
    except Image.DecompressionBombError:
        return True
    except Exception:
        return False
    return True


@contextlib.contextmanager
def opened(path: str, data: bytes) -> Iterator[Image.Image]:
    """The picture, not yet decoded. Whatever fails inside the block is a DataError with its name."""
    too_large = f"{path}: it has more than the {MOST_PIXELS:,} pixels that tfload decodes. Make it smaller."
    try:
        with Image.open(io.BytesIO(data), formats=_formats()) as image:
            if image.width * image.height > MOST_PIXELS:
                raise DataError(too_large)
            yield image
    except Error:
        raise
    except Image.DecompressionBombError:
        raise DataError(too_large) from None
    except UnidentifiedImageError:
        problem = "it is no image of a kind that Pillow can read" if data else "the file is empty"
        raise DataError(f"{path}: {problem}. Convert, replace or remove it.") from None
    except Exception as error:  # Each of Pillow's decoders has errors of its own.
        raise DataError(f"{path}: the image is damaged ({cause(error)}). Replace or remove it.") from None


def reduce_scale(image: Image.Image, size: Size) -> Box | None:
    """Have a JPEG decoded at the smallest scale that is still `size` or more, whichever way up it is.

    If that is less than its own, return the box that the picture then fills, which may end within a pixel.
    """
    stored = image.size
    drafted = image.draft(None, (max(size), max(size)))
    return drafted[1] if drafted and image.size != stored else None


def pixels(path: str, image: Image.Image, size: Size, color: str, box: Box | None) -> NDArray[np.uint8]:
    """Upright, and with a channel axis. A large picture is averaged down to `size`, and another keeps its own."""
    image.load()
    orientation = _orientation(image)
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(path, image)
    if "transparency" in image.info:
        image = image.convert("RGBA")
    if image.mode != MODES[color]:
        image = image.convert(MODES[color])
    width, height = size if orientation in _ON_ITS_SIDE else size[::-1]
    if box or image.width >= _LARGE * width or image.height >= _LARGE * height:
        image = image.resize((width, height), Image.Resampling.BILINEAR, box, reducing_gap=2)
    return np.atleast_3d(np.asarray(_turned(image, orientation)))


def _eight_bits(path: str, image: Image.Image) -> Image.Image:
    # Pillow also calls the 16 bits of a PPM, and once those of a PNG, "I".
    if image.mode == "F" or (image.mode == "I" and image.format not in ("PPM", "PNG")):
        raise DataError(
            f"{path}: its pixels are floats, signed or of 32 bits, with no fixed range. Save it with 8 or 16 bits."
        )
    return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))


def has_wide_labels(mask: Image.Image) -> bool:
    return mask.mode.startswith("I")


def labels(path: str, mask: Image.Image, size: Size, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A mask's values, or its palette's indices, at `size` and with a channel axis."""
    mask.load()
    mask = _turned(mask, _orientation(mask)).resize(size[::-1], Image.Resampling.NEAREST)
    values = np.atleast_3d(np.asarray(mask))
    if mask.mode in ("LA", "PA", "RGBA") and (values[..., -1] == 255).all():
        values = values[..., :-1]
    if (values != values[..., :1]).any():
        raise DataError(
            f"{path}: the mask has colours or transparency, and not one label for each pixel. "
            "Save the masks with a palette, or in grey."
        )
    result = values[..., :1].astype(dtype)
    if (result != values[..., :1]).any():
        raise DataError(f"{path}: the mask has labels that are not {dtype}, as the first mask's are. Save all alike.")
    return result


def upright_size(image: Image.Image) -> Size:
    """Width and height. Pillow knows those of a TIFF by itself."""
    if image.format != "TIFF" and _orientation(image) in _ON_ITS_SIDE:
        return image.height, image.width
    return image.size


def _orientation(image: Image.Image) -> object:
    """Pillow turns a TIFF as it decodes it, and then forgets its orientation."""
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Viewers, too, show a picture whose EXIF is damaged.
        return None


def _turned(image: Image.Image, orientation: object) -> Image.Image:
    turn = _TURNS.get(orientation)  # type: ignore[call-overload]
    return image if turn is None else image.transpose(turn)
