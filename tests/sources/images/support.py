"""Pictures with known pixels."""

import numpy as np
from PIL import Image


def noise(seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save(path, pixels, format=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, format, **options)
    return str(path)


def numbered_classes(folder, counts, shape=(4, 4, 3)):
    """Class folders of PNG files. Each is filled with its number, counting on from class to class."""
    labels = np.repeat(np.arange(len(counts)), counts)
    for number, label in enumerate(labels):
        save(folder / f"class {label}/{number:03}.png", np.full(shape, number, np.uint8))
    return labels


def numbers(images):
    return np.asarray(images)[:, 0, 0, 0].astype(int).tolist()
