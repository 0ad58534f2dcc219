"""Whether tfload can make a flow's batches: by its settings, and by a trial against the flow itself."""

import copy
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.runtime.keras import keras_images
from tfload.runtime.keras.keras_images import MakeBatch
from tfload.sources.images import warp
from tfload.sources.python.state import seeding

_TRIAL_ROWS = 2
# Of the largest value. A few values may differ by more, where a place is rounded to the other side of an edge.
_TOLERANCE, _MOST_OUTLIERS = 1e-3, 0.01
_RANGES = ("rotation_range", "height_shift_range", "width_shift_range", "shear_range", "channel_shift_range")


def obstacle(flow: Any) -> str | None:
    """Why it has to run as it is. A callback may change its settings, so this is asked for each batch."""
    generator, module = flow.image_data_generator, keras_images.module_of(flow)
    for name in ("get_random_transform", "apply_transform"):
        if not keras_images.is_from(getattr(generator, name, None), module):
            return f"its generator's {name} is not Keras's"
    if flow.save_to_dir:
        return "it has save_to_dir"
    if generator.fill_mode not in warp.FILLS:
        return f"it has fill_mode={generator.fill_mode!r}"
    if generator.interpolation_order not in (0, 1):
        return f"it has interpolation_order={generator.interpolation_order!r}"
    if flow.data_format != generator.data_format:
        return "it and its generator differ in data_format"
    if flow.data_format == "channels_first" and generator.brightness_range is not None:
        return "it has brightness_range with channels first"
    if np.dtype(flow.dtype) != np.float32 or keras_images.float_type(flow) != "float32":
        return "its floats are not float32"
    if keras_images.reads_files(flow) and keras_images.image_loader(flow) is None:
        return "the program has replaced load_img"
    return None


def image_shape(flow: Any) -> tuple[int, ...]:
    return tuple(flow.image_shape if keras_images.reads_files(flow) else flow.x.shape[1:])


def kind(flow: Any) -> object:
    """One trial holds for all flows of a kind."""
    generator = flow.image_data_generator
    ranges = tuple(bool(getattr(generator, name)) for name in _RANGES)
    modes = generator.fill_mode, generator.interpolation_order, generator.brightness_range is None
    return type(flow), image_shape(flow), flow.data_format, getattr(flow, "class_mode", None), ranges, modes


def trial(flow: Any, rows: Any, original: MakeBatch, lowered: MakeBatch) -> str | None:
    """Make a short batch both ways, from the same random numbers and without the user's function."""
    twin = copy.copy(flow)
    twin.image_data_generator = copy.copy(flow.image_data_generator)
    twin.image_data_generator.standardize = lambda image: image
    twin.image_data_generator.preprocessing_function = twin.seed = None
    state, results = np.random.get_state(legacy=False), []
    for make in (original, lowered):
        try:
            results.append((make(twin, rows[:_TRIAL_ROWS]), seeding.fingerprint(seeding.NUMPYS)))
        finally:
            np.random.set_state(state)
    (expected, expected_state), (actual, actual_state) = results
    expected, actual = tf.nest.flatten(expected), tf.nest.flatten(actual)
    if expected_state == actual_state and len(expected) == len(actual) and all(map(_agree, expected, actual)):
        return None
    return "a trial gave other batches than its own"


def _agree(expected: Any, actual: Any) -> bool:
    if expected.shape != actual.shape or expected.dtype != actual.dtype:
        return False
    if expected.dtype.kind != "f" or not expected.size:
        return repr(expected.tolist()) == repr(actual.tolist())
    is_close = np.isclose(actual, expected, 0, _TOLERANCE * np.abs(np.nan_to_num(expected)).max(), equal_nan=True)
    return bool(is_close.mean() >= 1 - _MOST_OUTLIERS)
