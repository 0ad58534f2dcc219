"""Each loader at ten times its benchmark's size, for a long time. The exit status is 1 if one does not hold.

python -m soak.endurance [--minutes 20] [--only NAME] [--scale 1]

A round is one epoch of the large data, from a new iterator, and as many examples of the benchmark-sized data, from one
iterator that lasts the whole run. The loaders run side by side, a process each, so time is CPU time.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import itertools
import multiprocessing
import os
import statistics
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import family_bytes, family_cpu
from benchmarks.report import table
from soak.loaders import LOADERS, Batches, numbers

TIMES, BUDGET, MB = 10, 512 * 10**6, 10**6
_FEWEST_ROUNDS = 4
# Beyond these, time is not linear, or memory is not flat.
_SLOWER, _GROWTH_SHARE, _GROWTH_BYTES = 1.5, 0.05, 16 * MB
HEAD = ["Loader", "Examples", "Rounds", "CPU an example, large / small", "Late / early", "Peak MB, early", "Late"]


@dataclasses.dataclass(frozen=True)
class Round:
    large_seconds: float
    small_seconds: float
    peak_bytes: int


@contextlib.contextmanager
def _sizes() -> Iterator[list[int]]:
    sizes, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            sizes.append(family_bytes())

    threading.Thread(target=watch, daemon=True).start()
    yield sizes
    done.set()


def _count(batches: Batches, counts: np.ndarray) -> float:
    start = family_cpu()
    for batch in batches:
        np.add.at(counts, numbers(batch), counts.dtype.type(1))
    return family_cpu() - start


def _rounds(name: str, folder: Path, size: int) -> Iterator[Round]:
    loader, epochs = LOADERS[name], {}
    for count, repeat in ((size, None), (TIMES * size, 1)):
        (folder / str(count)).mkdir()
        loader.write(folder / str(count), count)
        options = {"batch_size": loader.batch, "shuffle": True, "repeat": repeat, "memory_budget": BUDGET}
        epochs[count] = loader.load(folder / str(count), count, **options)
    endless, small, large = epochs[size](), np.zeros(size, np.int32), np.zeros(TIMES * size, np.uint8)
    with _sizes() as sizes:
        for number in itertools.count(1):
            large[:] = 0
            seconds = _count(epochs[TIMES * size](), large)
            assert large.min() == large.max() == 1, f"round {number} lost or repeated examples of the large data"
            small_seconds = _count(itertools.islice(endless, TIMES * size // loader.batch), small)
            missed = max(TIMES * number - small.min(), small.max() - TIMES * number)
            assert missed <= loader.mixes_passes, f"round {number} lost or repeated examples of the small data"
            yield Round(seconds, small_seconds, max([*sizes, family_bytes()]))
            sizes.clear()


def judge(rounds: list[Round]) -> tuple[list[str], bool]:
    """The first round fills buffers and caches, so its time does not count."""
    half = len(rounds) // 2
    growth = statistics.median(each.large_seconds / each.small_seconds for each in rounds[1:])
    # Each of the two is the other's yardstick, which leaves out the machine's own drift.
    early, late = (
        statistics.median(each.small_seconds / each.large_seconds for each in part)
        for part in (rounds[1:half], rounds[half:])
    )
    before, after = (max(each.peak_bytes for each in part) for part in (rounds[:half], rounds[half:]))
    is_flat = after - before <= max(_GROWTH_BYTES, _GROWTH_SHARE * before)
    row = [str(len(rounds)), f"{growth:.2f}", f"{late / early:.2f}", f"{before / MB:,.0f}", f"{after / MB:,.0f}"]
    return row, is_flat and growth <= _SLOWER and 1 / _SLOWER <= late / early <= _SLOWER


def soak(name: str, minutes: float, scale: float, place: str | None) -> tuple[list[str], bool]:
    warnings.filterwarnings("ignore", ".*shuffle")
    loader, rounds = LOADERS[name], []
    size = max(round(loader.size * scale / loader.batch), 20) * loader.batch
    with tempfile.TemporaryDirectory(dir=place) as folder:
        stop = time.monotonic() + 60 * minutes
        for each in _rounds(name, Path(folder), size):
            rounds.append(each)
            print(f"  {name}: {each}", file=sys.stderr)
            if time.monotonic() > stop and len(rounds) >= _FEWEST_ROUNDS:
                break
    row, holds = judge(rounds)
    return [name, f"{TIMES * size:,}", *row], holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the loaders whose names hold this text")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of examples")
    parser.add_argument("--folder", help="where to put 8 GB of temporary files")
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    names, rows = [name for name in LOADERS if options.only in name], []
    with concurrent.futures.ProcessPoolExecutor(len(names), multiprocessing.get_context("spawn")) as pool:
        results = [pool.submit(soak, name, options.minutes, options.scale, options.folder) for name in names]
        for name, result in zip(names, results, strict=True):
            if error := result.exception():
                rows.append([name, *[""] * (len(HEAD) - 1), f"NO: {error}"])
            else:
                rows.append([*result.result()[0], "yes" if result.result()[1] else "NO"])
    print(table([*HEAD, "Holds"], rows))
    return int(any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
