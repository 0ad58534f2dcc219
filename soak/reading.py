"""Faults that strike during an epoch. Every example must come once, or an error must say what happened."""

import contextlib
import gc
import os
import shutil
import threading
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import numpy as np
import psutil
import tensorflow as tf

from soak.loaders import LOADERS, numbers

Fault = Iterator[Callable[[Random], str]]
# Enough that a small budget cannot read them all ahead.
_FILE_SIZES = {
    "from_fixed_records, 12 B": 2_000_000,
    "from_fixed_records, 3,073 B": 10_000,
    "from_fixed_records, gzip": 2_000_000,
    "from_tfrecords": 100_000,
    "from_text_lines": 200_000,
    "from_files": 600,
}


def _kill_a_worker(rng: Random, is_over: threading.Event) -> None:
    """As soon as there is one. Each pass has its own."""
    while not is_over.wait(0.005):
        if workers := psutil.Process().children():
            with contextlib.suppress(psutil.NoSuchProcess):
                rng.choice(workers).kill()
            return


@contextlib.contextmanager
def killed_worker(folder: Path) -> Fault:
    def do(rng: Random) -> str:
        size, batch = 1600, rng.choice([8, 50])
        options = {"batch_size": batch, "shuffle": rng.random() < 0.5, "seed": 1, "pause": 0.0005}
        epoch = LOADERS[rng.choice(["from_sequence", "from_generator"])].load(folder, size, **options)
        killer = threading.Timer(rng.uniform(0.1, 0.5), _kill_a_worker, [rng, is_over := threading.Event()])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            killer.start()
            epochs = [[number for each in epoch() for number in numbers(each).tolist()] for _ in range(2)]
        is_over.set()
        killer.join()
        for found in epochs:
            assert (sorted(found) if options["shuffle"] else found) == list(range(size))
        del epoch
        gc.collect()
        return "redone with a warning" if any("worker" in str(each.message) for each in caught) else "idle already"

    yield do


@contextlib.contextmanager
def truncated_file(folder: Path) -> Fault:
    warnings.filterwarnings("ignore", ".*shuffle")
    for name, size in _FILE_SIZES.items():
        (folder / name).mkdir()
        LOADERS[name].write(folder / name, size)

    def do(rng: Random) -> str:
        name, size = rng.choice(list(_FILE_SIZES.items()))
        loader, copy = LOADERS[name], folder / "copy"
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(folder / name, copy)
        victim = rng.choice(sorted(copy.iterdir()))
        whole = victim.stat().st_size
        length = rng.choice([0, whole - 1, rng.randrange(whole), rng.randrange(whole) // 4096 * 4096])
        epoch = loader.load(copy, size, batch_size=loader.batch, shuffle=rng.random() < 0.5, memory_budget="48MB")
        counts, moment = np.zeros(size, int), rng.choice([0, rng.randrange(size // loader.batch // 2)])
        try:
            batches = epoch()
            for step in range(size):
                if step == moment:
                    os.truncate(victim, length)
                if (batch := next(batches, None)) is None:
                    break
                np.add.at(counts, numbers(batch), 1)
        except tf.errors.OpError as error:
            assert str(victim) in error.message and counts.max() <= 1, (name, error.message)
            return "an error that names the file"
        assert counts.min() == counts.max() == 1, (name, whole, length)
        return "read whole before the cut"

    yield do
