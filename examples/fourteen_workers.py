"""Fourteen generator workers and a shuffle buffer of 2**20 examples, before and after, with a plot of their memory.

python examples/fourteen_workers.py [plot.png]

Each version runs in a process of its own, and is stopped if it reaches 4 GB. The plot needs matplotlib.
"""

import contextlib
import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import psutil

WORKERS, SHARDS, EXAMPLES_A_SHARD, BUDGET, CAP = 14, 1000, 100, 10**9, 4 * 10**9
history = []


def examples(shard):
    for number in range(shard * EXAMPLES_A_SHARD, (shard + 1) * EXAMPLES_A_SHARD):
        recording = np.random.random(8000)
        history.append(recording)  # The leak: 64 kB an example, so 6.4 GB an epoch.
        yield recording[:1024].astype("float32"), number


def before():
    import tensorflow as tf

    def work(first):
        for shard in range(first, SHARDS, WORKERS):
            for example in examples(shard):
                queue.put(example)

    context = multiprocessing.get_context("fork")
    queue = context.Queue(1000)
    for first in range(WORKERS):
        context.Process(target=work, args=[first], daemon=True).start()
    signature = tf.TensorSpec([1024], tf.float32), tf.TensorSpec([], tf.int64)
    data = tf.data.Dataset.from_generator(
        lambda: (queue.get() for _ in range(SHARDS * EXAMPLES_A_SHARD)), output_signature=signature
    )
    return data.shuffle(2**20).batch(256)


def after():
    import tfload

    return tfload.from_generator(
        examples, shards=SHARDS, workers=WORKERS, shuffle=True, batch_size=256, memory_budget=BUDGET
    )


def read_an_epoch(data):
    numbers = np.concatenate([numbers for _, numbers in data.as_numpy_iterator()])
    assert np.array_equal(np.sort(numbers), np.arange(SHARDS * EXAMPLES_A_SHARD))


def measure(version):
    """Seconds and bytes of all the version's processes, and whether it finished."""
    environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    main = psutil.Popen([sys.executable, __file__, version], env=environment, stdin=subprocess.DEVNULL)
    start, points = time.monotonic(), []
    try:
        while main.poll() is None and (not points or points[-1][1] < CAP):
            size = 0
            for process in (main, *main.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    size += process.memory_full_info().pss
            points.append((time.monotonic() - start, size))
            time.sleep(0.25)
    finally:
        if main.poll() is None:
            for process in (*main.children(recursive=True), main):
                with contextlib.suppress(psutil.Error):
                    process.kill()
    if main.wait() and points[-1][1] < CAP:
        sys.exit(f"{version} failed")
    return np.array(points), main.returncode == 0


def compare(path):
    from matplotlib.figure import Figure

    axes = Figure(figsize=(7, 3.5), layout="constrained").subplots()
    for version, colour in (("before", "tab:red"), ("after", "tab:blue")):
        points, finished = measure(version)
        outcome = "every example seen once" if finished else "stopped before its first batch"
        print(f"{version}: {points[:, 1].max() / 1e9:.2f} GB at most, {outcome}, after {points[-1, 0]:.0f} s")
        axes.plot(points[:, 0], points[:, 1] / 1e9, color=colour, label=f"{version.title()}: {outcome}")
    axes.set(xlabel="Seconds", ylabel="GB in all processes, with TensorFlow", xlim=0, ylim=0)
    axes.set_title(f"{WORKERS} workers that leak 6.4 GB an epoch; after: memory_budget of {BUDGET / 1e9:g} GB")
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path, dpi=100)


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "fourteen_workers.png"
    if argument in ("before", "after"):
        read_an_epoch(globals()[argument]())
    else:
        compare(argument)
