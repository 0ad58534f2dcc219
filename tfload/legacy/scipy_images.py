"""The image functions of `scipy.misc`, on Pillow. As there, values that are not bytes are stretched to 0..255."""

import importlib
import numbers
from typing import Any

import numpy as np
from PIL import Image, ImageFilter

_RESAMPLING = {
    "nearest": Image.Resampling.NEAREST,
    "lanczos": Image.Resampling.LANCZOS,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "cubic": Image.Resampling.BICUBIC,
}
_MODES_BY_CHANNELS = {3: ("RGB", "YCbCr"), 4: ("RGBA", "CMYK")}


def bytescale(data: Any, cmin: Any = None, cmax: Any = None, high: int = 255, low: int = 0) -> Any:
    """Map `cmin..cmax`, by default the data's own range, to `low..high` as uint8. uint8 data stays as it is."""
    if data.dtype == np.uint8:
        return data
    if not 0 <= low <= high <= 255:
        raise ValueError(f"low and high must be in order and within 0..255, not {low} and {high}")
    cmin, cmax = _limits(data, cmin, cmax)
    if cmax < cmin:
        raise ValueError(f"cmax, {cmax}, is below cmin, {cmin}")
    if data.dtype.kind != "f":
        data = data.astype(np.float64)
    scaled = (data - cmin) * ((high - low) / (cmax - cmin or 1)) + low
    return (scaled.clip(low, high) + 0.5).astype(np.uint8)


def _limits(data: Any, cmin: Any, cmax: Any) -> tuple[float, float]:
    return float(data.min() if cmin is None else cmin), float(data.max() if cmax is None else cmax)


def toimage(
    arr: Any,
    high: int = 255,
    low: int = 0,
    cmin: Any = None,
    cmax: Any = None,
    pal: Any = None,
    mode: str | None = None,
    channel_axis: int | None = None,
) -> Image.Image:
    """A Pillow image of an array with two axes, or with a third of 3 or 4 channels."""
    data = np.asarray(arr)
    if data.dtype.kind == "c":
        raise ValueError("an image cannot hold complex numbers")
    if data.ndim != 2:
        return _color_image(bytescale(data, cmin, cmax, high, low), mode, channel_axis)
    if mode == "F":
        return Image.fromarray(data.astype(np.float32))
    if mode == "1":
        return Image.fromarray(data > high)
    if mode == "I":
        cmin, cmax = _limits(data, cmin, cmax)
        return Image.fromarray(((data * 1.0 - cmin) * (high - low) / (cmax - cmin) + low).astype(np.int32))
    if mode not in (None, "L", "P"):
        raise ValueError(f"mode {mode!r} does not suit an array of shape {data.shape}")
    image = Image.frombytes("L", (data.shape[1], data.shape[0]), bytescale(data, cmin, cmax, high, low).tobytes())
    if pal is None and mode == "P":
        pal = np.arange(256).repeat(3)
    if pal is not None:
        image.putpalette(np.asarray(pal, np.uint8).tobytes())
    return image


def _color_image(data: Any, mode: str | None, channel_axis: int | None) -> Image.Image:
    if channel_axis is None:
        channel_axis = next((data.shape.index(count) for count in (3, 4) if count in data.shape), None)
    if data.ndim != 3 or channel_axis is None or data.shape[channel_axis] not in _MODES_BY_CHANNELS:
        raise ValueError(f"an image needs two axes, or a third with 3 or 4 channels, not the shape {data.shape}")
    modes = _MODES_BY_CHANNELS[data.shape[channel_axis]]
    if mode not in (None, *modes):
        raise ValueError(f"mode {mode!r} does not suit an array of shape {data.shape}")
    pixels = np.moveaxis(data, channel_axis, -1)
    return Image.frombytes(mode or modes[0], (pixels.shape[1], pixels.shape[0]), pixels.tobytes())


def fromimage(im: Image.Image, flatten: bool = False, mode: str | None = None) -> Any:
    """The pixels of a Pillow image. `flatten` gives gray floats."""
    if mode is None and im.mode == "P":
        mode = "RGBA" if "transparency" in im.info else "RGB"
    elif mode is None and im.mode == "I;16" and im.format == "PNG":
        mode = "I"  # As Pillow read it then.
    if mode not in (None, im.mode):
        im = im.convert(mode)
    if flatten:
        im = im.convert("F")
    return np.array(im.convert("L") if im.mode == "1" else im)


def imread(name: Any = None, flatten: bool = False, mode: str | None = None, fname: Any = None) -> Any:
    """`fname` is what `scipy.ndimage.imread` called the file."""
    with Image.open(fname if name is None else name) as image:
        return fromimage(image, flatten, mode)


def imsave(name: Any, arr: Any, format: str | None = None) -> None:
    toimage(arr, channel_axis=2).save(name, format)


def imresize(arr: Any, size: Any, interp: str = "bilinear", mode: str | None = None) -> Any:
    """`size` is (height, width), an integer percentage, or a float fraction."""
    image = toimage(arr, mode=mode)
    if isinstance(size, numbers.Real):
        fraction = float(size) / 100 if isinstance(size, numbers.Integral) else float(size)
        size = (image.height * fraction, image.width * fraction)
    return fromimage(image.resize((int(size[1]), int(size[0])), _RESAMPLING[interp]))


def imrotate(arr: Any, angle: float, interp: str = "bilinear") -> Any:
    """Counterclockwise, in degrees."""
    return fromimage(toimage(arr).rotate(angle, _RESAMPLING[interp]))


def imfilter(arr: Any, ftype: str) -> Any:
    """`ftype` names one of Pillow's fixed filters, such as "blur"."""
    return fromimage(toimage(arr).filter(getattr(ImageFilter, ftype.upper())))


def imshow(arr: Any) -> None:
    toimage(arr).show()


def as_image(array: Any) -> Any:
    """The bytes that imageio and scikit-image wrote for floats: black to white is 0 to 1, or else their range."""
    array = np.asarray(array)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.dtype.kind == "u" and array.dtype.itemsize <= 2:
        return array
    least, most = float(array.min()), float(array.max())
    if array.dtype.kind in "fb" and least >= 0 and most <= 1:
        least, most = 0, 1
    elif array.dtype.kind != "f" and least >= 0 and most <= 255:
        return array.astype(np.uint8)
    return ((array - least) / ((most - least) or 1) * 255 + 0.499999999).astype(np.uint8)


def rescale(image: Any, scale: Any, *arguments: Any, multichannel: bool | None = None, **keywords: Any) -> Any:
    """scikit-image's, which took a third axis for the channels unless it was told otherwise."""
    if multichannel is None:
        multichannel = np.ndim(image) == 3
    transform = importlib.import_module("skimage.transform")
    return transform.rescale(image, scale, *arguments, channel_axis=-1 if multichannel else None, **keywords)
