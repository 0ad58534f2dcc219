"""Draw a contact sheet: a grid of pictures for each image field, captioned with record numbers and labels."""

import math
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tfload import atomic
from tfload.errors import DataError, cause
from tfload.inspection.pictures import SIDE, Gallery, Picture

COLUMNS, GAP, LINE = 8, 6, 16
_PAPER, _INK = (48, 52, 64), (255, 255, 255)


def write(gallery: Gallery, source: str, path: str) -> None:
    if not gallery.fields:
        raise DataError(
            f"{path}: not written, because no field of {source} looks like an image. "
            'Give one its shape, as in --layout "label:uint8,image:uint8[28,28]".'
        )
    if os.path.exists(path) and os.path.exists(source) and os.path.samefile(path, source):
        raise DataError(f"{path}: not written, because it is the file being inspected. Give the sheet another name.")
    if os.path.isdir(source) and Path(path).resolve().is_relative_to(Path(source).resolve()):
        raise DataError(
            f"{path}: not written, because it would be one of the folder's images. Put it outside {source}."
        )
    if os.path.exists(path) and not os.path.isfile(path):
        raise DataError(f"{path}: not written, because it is not a regular file. Give a name such as sheet.png.")
    grids = [_grid(name, pictures) for name, pictures in gallery.fields.items()]
    sheet, top = Image.new("RGB", (grids[0].width, sum(grid.height for grid in grids))), 0
    for grid in grids:
        sheet.paste(grid, (0, top))
        top += grid.height
    try:
        with atomic.replacing(path) as file:
            sheet.save(file, "PNG")
    except OSError as error:
        raise DataError(
            f"{path}: cannot be written ({cause(error)}). Check that its folder exists, is writable and has room."
        ) from error


def _grid(name: str, pictures: list[Picture]) -> Image.Image:
    across, down = SIDE + GAP, SIDE + LINE + GAP
    size = GAP + COLUMNS * across, GAP + LINE + math.ceil(len(pictures) / COLUMNS) * down
    grid = Image.new("RGB", size, _PAPER)
    draw, (low, high) = ImageDraw.Draw(grid), _levels(pictures)
    draw.text((GAP, GAP // 2), f"{name[:60]!a}: black is {low:.6g}, white is {high:.6g}", _INK)
    for number, picture in enumerate(pictures):
        left, top = GAP + number % COLUMNS * across, GAP + LINE + number // COLUMNS * down
        grid.paste(_tile(picture, low, high), (left, top))
        caption = f"#{picture.record}"
        if picture.label is not None:
            caption += f": {picture.label}"
        draw.text((left, top + SIDE + 1), caption[:17], _INK)
    return grid


def _levels(pictures: list[Picture]) -> tuple[float, float]:
    """The values to draw as black and white. They hold for the whole field, so that a dark picture looks dark."""
    finite = [values for picture in pictures if (values := picture.pixels[np.isfinite(picture.pixels)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    high = max((float(values.max()) for values in finite), default=0)
    return (0, 255) if pictures[0].pixels.dtype == np.uint8 and 127 < high <= 255 else (low, high)


def _tile(picture: Picture, low: float, high: float) -> Image.Image:
    with np.errstate(all="ignore"):
        shades = np.nan_to_num((picture.pixels.astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
    pixels = np.broadcast_to((shades * 255).round().astype(np.uint8), (*shades.shape[:2], 3))
    height, width = (max(1, side * SIDE // max(shades.shape[:2])) for side in shades.shape[:2])
    method = Image.Resampling.NEAREST if width >= shades.shape[1] else Image.Resampling.BOX
    return Image.fromarray(np.ascontiguousarray(pixels)).resize((width, height), method)
