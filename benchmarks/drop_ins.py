"""The same TF1 input code on queue runners and on tfload.v1. Prints a table of docs/performance.md.

python -m benchmarks.drop_ins [--only NAME] [--rounds N]
"""

import os
import tempfile
from pathlib import Path

import tensorflow as tf

from benchmarks import legacy_inputs
from benchmarks.consumers import Run, in_session
from benchmarks.harness import Entry, alternate, case_options, fastest, share_imports
from benchmarks.report import figures, rate, table
from tfload.runtime.cpus import available_cpus

# The function in legacy_inputs.py, and the batch size.
CASES = {
    "Sensor records, batch 32": ("sensor", 32),
    "Bound: a batch of 32 that is there already": ("ready_batch", 32),
    "Sensor records, batch 256": ("sensor", 256),
    "CSV lines": ("csv", 128),
    "Small TFRecords": ("tfrecords", 128),
    "CIFAR-10, augmented": ("cifar", 128),
    "JPEG files, 178 x 218 to 64 x 64": ("small_jpeg", 32),
    "JPEG files, 500 x 375 to 224 x 224": ("jpeg", 32),
    "JPEG files, 178 x 218, no cache": ("small_jpeg", 32),
    "JPEG files, 500 x 375, no cache": ("jpeg", 32),
    "Two seeded producers of small files": ("paired_files", 4),
    "CSV, a join of 4 readers": ("csv_join", 128),
    "CSV, no batch call": ("csv_unbatched", 1),
    "TFRecords, dynamic_pad": ("padded", 128),
    "TFRecords, sparse": ("sparse", 128),
    "TFRecords, read_up_to": ("read_up_to", 128),
    "A py_func": ("python", 128),
    "CIFAR-10, with a summary of one example": ("cifar_summary", 128),
}


def contestant(api: str, function: str, folder: Path, batch: int, threads: int, seconds: float, cache: str) -> Run:
    os.environ["TFLOAD_CACHE"] = cache
    tf.compat.v1.disable_v2_behavior()
    build = getattr(legacy_inputs, function)
    return in_session(lambda: build(legacy_inputs.APIS[api], folder, batch, threads), batch, seconds)


def compare(name: str, folder: Path, rounds: int, seconds: float) -> list[str]:
    function, batch = CASES[name]
    cache = "off" if "no cache" in name else "auto"
    candidates = {
        api: [
            Entry("benchmarks.drop_ins:contestant", (api, function, folder, batch, threads, seconds, cache))
            for threads in sorted({1, available_cpus(), 16})
        ]
        for api in legacy_inputs.APIS
    }
    # The code is not edited, so tfload gets the number of threads that was best for the queues.
    best = fastest({"queues": candidates["queues"]})
    best["tfload"] = candidates["tfload"][candidates["queues"].index(best["queues"])]
    runs = alternate(best, rounds)
    both = [" / ".join(pair) for pair in zip(figures(runs["queues"]), figures(runs["tfload"]), strict=True)]
    return [name, str(best["queues"].arguments[4]), *both, f"{rate(runs['tfload']) / rate(runs['queues']):.2f}"]


def main() -> None:
    options = case_options(__doc__)
    share_imports()
    with tempfile.TemporaryDirectory() as folder:
        legacy_inputs.write_files(Path(folder))
        legacy_inputs.write_small_files(Path(folder))
        names = [name for name in CASES if options.only in name]
        rows = [compare(name, Path(folder), options.rounds, options.seconds) for name in names]
    head = ["Queues / tfload.v1", "Threads", "1,000 examples/s", "CPU µs/example", "Peak MiB", "Times queues"]
    print(table(head, rows))


if __name__ == "__main__":
    main()
