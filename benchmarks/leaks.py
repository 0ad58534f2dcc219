"""Shows that Python sources stay within their memory. The exit status is 1 if one does not.

python -m benchmarks.leaks leak [--gigabytes 10] [--budget 512MB]
python -m benchmarks.leaks flat [--examples 1000000] [--epochs 200]
"""

import argparse
import contextlib
import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import tfload
from benchmarks.harness import family_bytes
from benchmarks.report import table
from tfload.runtime.memory import budget_bytes

MB = 10**6
_FLAT_BYTES = 8 * MB
_kept = []


class Leaky:
    """Keeps a megabyte for each example."""

    def __init__(self, length: int, shard_length: int) -> None:
        self.length, self.shard_length = length, shard_length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        _kept.append(np.full(MB // 8, index))
        return _kept[-1][:1024], index

    def shard(self, start: int) -> Iterator[tuple[np.ndarray, int]]:
        for index in range(start, min(start + self.shard_length, self.length)):
            yield self[index]


@contextlib.contextmanager
def _peak_growth() -> Iterator[list[int]]:
    start, peak, done = family_bytes(), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            # If a worker ends during a reading, the shares of the pages that it had are counted again for the others.
            peak[0] = max(peak[0], min(family_bytes(), family_bytes()) - start)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        done.set()


def leak(gigabytes: float, budget: str) -> Iterator[tuple[list[str], bool]]:
    source = Leaky(int(gigabytes * 1000), budget_bytes(budget) // 10 // MB)
    shards = range(0, len(source), source.shard_length)
    for name, given, options in (
        ("A sequence, 2 workers", source, {"workers": 2}),
        ('A sequence, workers="auto"', source, {"workers": "auto"}),
        ("Shuffled shards, 2 workers", source.shard, {"workers": 2, "shards": shards}),
    ):
        start, counts = time.perf_counter(), np.zeros(len(source), int)
        with _peak_growth() as peak:
            dataset = tfload.from_generator(given, batch_size=16, shuffle=True, memory_budget=budget, **options)
            for rows, indices in dataset.as_numpy_iterator():
                np.add.at(counts, indices, (rows == indices[:, None]).all(1))
        del dataset
        _kept.clear()
        row = [name, f"{(counts == 1).sum():,} of {len(source):,}", f"{peak[0] / MB:,.0f}"]
        yield [*row, f"{time.perf_counter() - start:.0f}"], (counts == 1).all() and peak[0] <= budget_bytes(budget)


def flat(examples: int, epochs: int) -> Iterator[tuple[list[str], bool]]:
    def rows(count: int) -> Iterator[tuple[np.ndarray, int]]:
        return ((np.full(64, index, np.float32), index) for index in range(count))

    def long(**options: Any) -> Iterator[Any]:
        return iter(tfload.from_generator(lambda: rows(examples), batch_size=100, memory_budget="30MB", **options))

    def short(source: Any, **options: Any) -> Iterator[Any]:
        return map(
            list, itertools.repeat(tfload.from_generator(source, batch_size=50, shuffle=True, **options), epochs)
        )

    for name, steps, start in (
        (f"{examples:,} examples", examples // 100, long),
        ("The same, shuffled, in a worker", examples // 100, lambda: long(workers=1, shuffle=True)),
        (f"{epochs} epochs of a generator", epochs, lambda: short(lambda: rows(500))),
        (f"{epochs} epochs of a sequence, 2 workers", epochs, lambda: short(list(rows(500)), workers=2)),
    ):
        marks = (steps // 4, steps // 2, steps - 1)
        sizes = [family_bytes() for step, _ in enumerate(start()) if step in marks]
        yield [name, *(f"{size / MB:,.1f}" for size in sizes)], max(sizes) - sizes[0] < _FLAT_BYTES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["leak", "flat"])
    parser.add_argument("--gigabytes", type=float, default=10)
    parser.add_argument("--budget", default="512MB")
    parser.add_argument("--examples", type=int, default=10**6)
    parser.add_argument("--epochs", type=int, default=200)
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    list(tfload.from_sequence([0]))  # TensorFlow's own start is no part of a budget.
    if options.case == "leak":
        head = [f"{options.gigabytes:g} GB leaked within {options.budget}", "Seen once", "Peak growth, MB", "Seconds"]
        results = list(leak(options.gigabytes, options.budget))
    else:
        head = ["Memory of all processes, MB", "After a quarter", "After half", "At the end"]
        results = list(flat(options.examples, options.epochs))
    print(table([*head, "Holds"], ([*row, "yes" if holds else "NO"] for row, holds in results)))
    return int(not all(holds for _, holds in results))


if __name__ == "__main__":
    sys.exit(main())
