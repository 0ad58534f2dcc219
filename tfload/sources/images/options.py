"""The arguments of `from_images`, checked at the call."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Set
from typing import Any

import tensorflow as tf

from tfload.engine.options import Options, check_function
from tfload.errors import OptionError
from tfload.sources.images.decoding import MODES, Size

_GREYS = ("gray", "grey", "greyscale")


def checked_size(size: Any) -> Size:
    sides = size if isinstance(size, tuple | list | tf.TensorShape) else (size, size)
    if len(sides) != 2 or not all(isinstance(side, numbers.Integral) and int(side) > 0 for side in sides):
        raise OptionError(f"size={size!r} is not valid. Give (height, width), such as (224, 224).")
    return int(sides[0]), int(sides[1])


def checked_color(color: object) -> str:
    name = str(color).lower()
    if name in _GREYS:
        return "grayscale"
    if name not in MODES:
        raise OptionError(f'color={color!r} is not valid. Give "rgb", "grayscale" or "rgba".')
    return name


def checked_class_names(names: Any) -> list[str] | None:
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str | Set) else [None]
    if not all(isinstance(name, str) for name in listed) or len(set(listed)) < len(listed):
        raise OptionError(f"class_names={names!r} is not valid. Give a list that has each name once.")
    return list(map(str, listed))


def with_augment(options: Options, augment: Callable[..., Any] | None) -> Options:
    """Both get a batch's parts as their arguments."""
    check_function("augment", augment)
    if hasattr(augment, "trainable_weights"):
        raise OptionError(
            "augment= gets images and labels, and a Keras layer takes only images. Give a tfload.Augment, or pass "
            "transform=lambda images, labels: (layer(images, training=True), labels)."
        )
    transform = options.transform
    if augment is None or transform is None:
        return dataclasses.replace(options, transform=augment or transform)

    def both(*batch: Any) -> Any:
        augmented = augment(*batch)
        return transform(*augmented) if isinstance(augmented, tuple) else transform(augmented)

    return dataclasses.replace(options, transform=both)
