"""Sources that several test files use."""

import os
import random
import signal
from pathlib import Path

import numpy as np

SCALE = 1
kept = []


class Items:
    """A sequence of `function(index)`."""

    def __init__(self, length, function):
        self.length, self.function = length, function

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


class Augmenting:
    """Draws from the global generators, and from each kind that a source can own."""

    def __init__(self, length=24):
        self.length = length
        self.rng, self.state, self.python = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        generators = (random, np.random, self.rng, self.state, self.python)
        return index, np.array([each.random() for each in generators])

    def shard(self, number):
        for index in range(3 * number, 3 * number + 3):
            yield self[index]

    def endless(self):
        while True:
            yield self[0]


def scaled(index):
    return index * SCALE


def leak(size):
    block = np.ones(size, np.uint8)
    kept.append(block)


def die_once(marker):
    if not Path(marker).exists():
        Path(marker).touch()
        die()


def die():
    os.kill(os.getpid(), signal.SIGKILL)
