"""The random parameters of a batch, from the very numbers that the flow would draw, and the warps that they mean."""

from typing import Any

import numpy as np

from tfload.sources.python.elements.arrays import Array

# By Keras's names. Each has one value for each image, and those that the generator does not use are left out.
Parameters = dict[str, Array]
_AFFINE = ("theta", "tx", "ty", "shear", "zx", "zy")


def drawn(generator: Any, shape: tuple[int, ...], count: int) -> Parameters:
    """`shape` is an image's. Shifts in whole pixels take an uneven count of numbers, so Keras draws those."""
    shifts = generator.height_shift_range, generator.width_shift_range
    if any(shift and not isinstance(shift, float) for shift in shifts):
        return _one_by_one(generator, shape, count)
    ranges = _ranges(generator)
    numbers = np.random.random((count, len(ranges)))
    parameters = {name: low + (high - low) * numbers[:, at] for at, (name, (low, high)) in enumerate(ranges.items())}
    for name, shift, axis in zip(("tx", "ty"), shifts, (generator.row_axis, generator.col_axis), strict=True):
        if shift and shift < 1:
            parameters[name] *= shape[axis - 1]
    for name, is_on in (("flip_horizontal", generator.horizontal_flip), ("flip_vertical", generator.vertical_flip)):
        is_flipped = parameters.pop(name) < 0.5
        if is_on:
            parameters[name] = is_flipped
    return parameters


def _ranges(generator: Any) -> dict[str, Any]:
    """In the order in which Keras draws from them. It draws for the flips even if they are off."""
    limits = {
        "theta": generator.rotation_range,
        "tx": generator.height_shift_range,
        "ty": generator.width_shift_range,
        "shear": generator.shear_range,
    }
    ranges: dict[str, Any] = {name: (-limit, limit) for name, limit in limits.items() if limit}
    if tuple(generator.zoom_range) != (1, 1):
        ranges["zx"] = ranges["zy"] = generator.zoom_range
    ranges["flip_horizontal"] = ranges["flip_vertical"] = 0, 1
    if generator.channel_shift_range:
        ranges["channel_shift_intensity"] = -generator.channel_shift_range, generator.channel_shift_range
    if generator.brightness_range is not None:
        ranges["brightness"] = generator.brightness_range
    return ranges


def _one_by_one(generator: Any, shape: tuple[int, ...], count: int) -> Parameters:
    rows = [generator.get_random_transform(shape) for _ in range(count)]
    return {name: np.array([row[name] for row in rows]) for name, value in rows[0].items() if value is not None}


def is_affine(parameters: Parameters) -> bool:
    return not parameters.keys().isdisjoint(_AFFINE)


def matrices(parameters: Parameters, height: int, width: int) -> Array | None:
    """For `warp`. None if no image is moved or flipped."""
    flips = parameters.get("flip_vertical"), parameters.get("flip_horizontal")
    if not is_affine(parameters) and all(flip is None for flip in flips):
        return None
    theta, shear = (np.deg2rad(parameters.get(name, 0.0)) for name in ("theta", "shear"))
    tx, ty = (parameters.get(name, 0.0) for name in ("tx", "ty"))
    zx, zy = (parameters.get(name, 1.0) for name in ("zx", "zy"))
    cos, sin = np.cos(theta), np.sin(theta)
    # Keras multiplies rotation, shift, shear and zoom for (column, row), but takes their centre as (row, column).
    centre_x, centre_y = height / 2 - 0.5, width / 2 - 0.5
    lines = [
        (np.cos(theta + shear) * zy, sin * zx, sin * tx + cos * ty + centre_y),
        (-np.sin(theta + shear) * zy, cos * zx, cos * tx - sin * ty + centre_x),
    ]
    result = np.empty((len(next(iter(parameters.values()))), 2, 3))
    for axis, (by_row, by_column, offset) in enumerate(lines):
        result[:, axis, 0], result[:, axis, 1] = by_row, by_column
        result[:, axis, 2] = offset - by_row * centre_y - by_column * centre_x
    for axis, (flip, side) in enumerate(zip(flips, (height, width), strict=True)):
        if flip is not None:
            flipped = flip.astype(bool)[:, np.newaxis]
            result[:, :, 2] += flipped * result[:, :, axis] * (side - 1)
            result[:, :, axis] *= 1 - 2 * flipped
    return result.astype(np.float32)
