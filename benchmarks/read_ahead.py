"""What reading ahead and workers gain on Python sources, from the call to the last batch, with Keras imported.

python -m benchmarks.read_ahead [--only overlap | plain | replace] [--rounds N]
"""

import os
import statistics
import time
import warnings
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tfload
from benchmarks import python_sources
from benchmarks.consumers import Run
from benchmarks.harness import Entry, alternate, case_options, median, share_imports
from benchmarks.report import ratio, table

SECONDS, STEPS = 0.03, 100
_kept = []


class Batches(keras.utils.PyDataset):
    def __init__(self, steps: int, read: Any) -> None:
        super().__init__()
        self.steps, self.read = steps, read

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Any:
        return self.read(step)


def _waiting(_: int, seconds: float = SECONDS) -> tuple[np.ndarray, np.ndarray]:
    time.sleep(seconds)
    return np.zeros((8, 2), "float32"), np.zeros((8, 1), "float32")


def overlap(kind: str) -> Run:
    """A step that waits, as for a GPU, beside input that waits as long."""

    def loss(targets: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        zero = tf.numpy_function(lambda: _waiting(0)[1][0, 0], [], tf.float32)
        return (targets - outputs) ** 2 + tf.ensure_shape(zero, [])

    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", loss)
    loaders = {
        "The step alone": lambda: tf.data.Dataset.from_tensors(_waiting(0, 0)).repeat(),
        "A generator": lambda: tfload.from_generator(map(_waiting, range(10**9))),
        "A Sequence": lambda: tfload.from_sequence(Batches(STEPS, _waiting), shuffle=True, repeat=None),
    }

    def run() -> int:
        model.fit(loaders[kind](), steps_per_epoch=STEPS, epochs=2, shuffle=False, verbose=0)
        return 2 * STEPS

    return run


def _costly(step: int) -> tuple[np.ndarray, np.ndarray]:
    source = python_sources.Costly()
    images, labels = zip(*(source[step * source.batch + row] for row in range(source.batch)), strict=True)
    return np.stack(images), np.array(labels)


def whole_pass(steps: int, is_plain: bool) -> Run:
    def run() -> int:
        source = Batches(steps, _costly)
        return sum(1 for _ in (map(source.__getitem__, range(steps)) if is_plain else tfload.from_sequence(source)))

    return run


def replacement_seconds() -> list[float]:
    """From the last element of each worker that has grown to the first of the next."""

    def leaking(_: int) -> tuple[int, float]:
        _kept.append(np.ones(10**6, np.uint8))
        return os.getpid(), time.monotonic()

    warnings.filterwarnings("ignore", ".*workers' copies")
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).predict(np.zeros((1, 2)), verbose=0)
    dataset = tfload.from_sequence(Batches(2000, leaking), workers=1, memory_budget="200MB")
    pids, times = map(np.array, zip(*dataset.as_numpy_iterator(), strict=True))
    return np.diff(times)[np.diff(pids) != 0][1:].tolist()


def _row(name: str, runs: list[Any], times: float) -> list[str]:
    seconds = sorted(run.seconds for run in runs)
    row = [name, f"{statistics.median(seconds):.2f} ({seconds[0]:.2f} to {seconds[-1]:.2f})"]
    cpu, peak = median(runs, lambda run: run.cpu_seconds), max(run.peak_bytes for run in runs) / 2**20
    return [*row, f"{cpu:.1f}", f"{peak:,.0f}", f"{times:.2f}"]


def main() -> None:
    options = case_options(__doc__, rounds=3)
    share_imports()
    figures = ["Seconds", "CPU s", "Peak MiB"]
    if options.only in "overlap":
        kinds = ("The step alone", "A generator", "A Sequence")
        runs = alternate({kind: Entry("benchmarks.read_ahead:overlap", (kind,)) for kind in kinds}, options.rounds)
        rows = (_row(kind, runs[kind], ratio(runs[kinds[0]], runs[kind])) for kind in kinds)
        print(table(["30 ms of input, 30 ms a step", *figures, "Times the step's time"], rows), flush=True)
    if options.only in "plain":
        start, rows = time.perf_counter(), []
        list(map(_costly, range(20)))
        step_seconds = (time.perf_counter() - start) / 20
        for seconds in (5, 30):
            steps, names = round(seconds / step_seconds), {"a plain loop": True, "from_sequence": False}
            entries = {name: Entry("benchmarks.read_ahead:whole_pass", (steps, names[name])) for name in names}
            runs = alternate(entries, options.rounds)
            for name, own in runs.items():
                rows.append(_row(f"{seconds} s of work: {name}", own, ratio(own, runs["a plain loop"])))
        print(table(["A CPU-bound Sequence", *figures, "Times a plain loop"], rows), flush=True)
    if options.only in "replace":
        gaps = replacement_seconds()
        print(f"Replacing a worker: {statistics.median(gaps):.3f} s ({min(gaps):.3f} to {max(gaps):.3f})")


if __name__ == "__main__":
    main()
