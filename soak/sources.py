"""Python sources of numbered examples."""

import time
from collections.abc import Iterator

import numpy as np


class Numbered:
    """Eight floats that follow from the number, and the number."""

    def __init__(self, length: int, pause: float = 0.0) -> None:
        self.length, self.pause = length, pause

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        if self.pause:
            time.sleep(self.pause)
        return np.full(8, index % 251, np.float32), index

    def shards(self, size: int) -> list[range]:
        return [range(start, min(start + size, self.length)) for start in range(0, self.length, size)]

    def shard(self, indices: range) -> Iterator[tuple[np.ndarray, int]]:
        for index in indices:
            yield self[index]
