"""The sources that benchmarks/generators.py reads. Spawned peers import this, so it needs nothing but NumPy."""

import itertools
import time
from collections.abc import Iterator

import numpy as np


class Small:
    """Eight floats and a label, which cost next to nothing."""

    title, batch = "Small examples", 128

    def __init__(self, length: int = 2**20) -> None:
        self.length, self.rows = length, list(np.random.default_rng(0).random((256, 8), np.float32))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.rows[index % 256], index

    def __repr__(self) -> str:
        return self.title

    def examples(self) -> Iterator[tuple[np.ndarray, int]]:
        for index, row in zip(range(self.length), itertools.cycle(self.rows)):
            yield row, index


class Costly(Small):
    """About two milliseconds of Python for each small image."""

    title, batch = "CPU-bound examples", 32

    def __init__(self, length: int = 2**20) -> None:
        self.length = length

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        value = int(index)
        for _ in range(30_000):
            value = (value * 75 + 74) % 65537
        return np.full((32, 32, 3), value, np.float32), index

    def examples(self) -> Iterator[tuple[np.ndarray, int]]:
        for index in range(self.length):
            yield self[index]


class Images(Costly):
    """A crop of a stored photograph, scaled to floats. A batch is 19 MB."""

    title = "Large image batches"

    def __init__(self, length: int = 2**20) -> None:
        self.length, self.photos = length, np.random.default_rng(0).integers(0, 256, (16, 256, 256, 3), np.uint8)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        top, left = index % 31, index % 29
        return self.photos[index % 16, top : top + 224, left : left + 224] * np.float32(1 / 255), index


def count_examples(source: Small, seconds: float) -> int:
    """What a process can make when it sends nothing."""
    stop = time.perf_counter() + seconds
    return next(count for count, _ in enumerate(source.examples(), 1) if time.perf_counter() > stop)
