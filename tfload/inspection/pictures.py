"""Recognise images among a record's values, and keep small copies of some."""

import dataclasses
import io
import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

MOST_PICTURES, MOST_FIELDS, SIDE = 64, 4, 96
_LEAST_SIDE, _MOST_PIXELS = 8, 2**24
_ENCODED = ("PNG", "JPEG", "GIF", "BMP", "WEBP")


@dataclasses.dataclass(frozen=True)
class Picture:
    # Height, width and channels, in the file's own values.
    pixels: NDArray[Any]
    record: int
    label: object


@dataclasses.dataclass
class Gallery:
    """Small pictures by field name, for the contact sheet. It keeps none unless they are `wanted`."""

    wanted: bool
    fields: dict[str, list[Picture]] = dataclasses.field(default_factory=dict)

    def _has_room(self, name: str) -> bool:
        return self.wanted and (name in self.fields or len(self.fields) < MOST_FIELDS)

    def add_array(self, name: str, values: Any, shape: tuple[int, ...], record: int, label: object) -> None:
        if self._has_room(name) and (pixels := _as_image(np.asarray(values), shape)) is not None:
            self.add_picture(name, pixels, record, label)

    def add_picture(self, name: str, pixels: NDArray[Any], record: int, label: object) -> None:
        step = math.ceil(max(pixels.shape[:2]) / (2 * SIDE))
        channels = 3 if pixels.shape[2] >= 3 else 1
        small = pixels[::step, ::step, :channels].copy()
        self.fields.setdefault(name, []).append(Picture(small, record, label))

    def add_bytes(self, name: str, data: bytes, record: int, label: object) -> None:
        if not self._has_room(name):
            return
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                with Image.open(io.BytesIO(data), formats=_ENCODED) as image:
                    if image.width * image.height > _MOST_PIXELS:
                        return
                    small = image.convert("F" if image.mode.startswith("I") else "RGB")
            small.thumbnail((SIDE, SIDE))
            self.fields.setdefault(name, []).append(Picture(np.atleast_3d(np.asarray(small)), record, label))
        except UnidentifiedImageError:
            # Raw pixels, unless it is text whose length is a square by chance.
            if not data.decode("latin-1").replace("\n", "").isprintable():
                self.add_array(name, np.frombuffer(data, np.uint8), (len(data),), record, label)
        except Exception:  # Pillow's decoders each have errors of their own for a damaged image.
            return


def _as_image(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any] | None:
    if values.dtype.kind not in "iufb":
        return None
    sides = tuple(count for count in shape if count > 1)
    if len(sides) == 1:
        return _from_flat(values)
    if len(sides) == 2 and min(sides) >= _LEAST_SIDE:
        return values.reshape(*sides, 1)
    if len(sides) == 3 and sides[2] in (3, 4) and min(sides[:2]) >= _LEAST_SIDE:
        return values.reshape(sides)
    if len(sides) == 3 and sides[0] in (3, 4) and min(sides[1:]) >= _LEAST_SIDE:
        return values.reshape(sides).transpose(1, 2, 0)
    return None


def _from_flat(values: NDArray[Any]) -> NDArray[Any] | None:
    """A square of grey or of colour, with the colours in whichever order gives the smoother picture."""
    for channels in (1, 3):
        side = math.isqrt(values.size // channels)
        if side >= _LEAST_SIDE and side * side * channels == values.size:
            choices = values.reshape(side, side, channels), values.reshape(channels, side, side).transpose(1, 2, 0)
            return min(choices, key=_roughness)
    return None


def _roughness(pixels: NDArray[Any]) -> float:
    with np.errstate(all="ignore"):
        middle = pixels[len(pixels) // 4 :][: 2 * SIDE].astype(np.float32)
        return sum(float(np.abs(np.diff(middle, axis=axis)).mean()) for axis in (0, 1))
