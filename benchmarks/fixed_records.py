"""Shuffled fixed-length records: tfload against its peers. Prints the tables of docs/performance.md.

python -m benchmarks.fixed_records [--only steady|epochs] [--rounds N]
"""

import argparse
import dataclasses
import itertools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Entry, alternate, fastest, median, share_imports
from benchmarks.report import FIGURES, figures, rate, table
from benchmarks.workloads import LARGE, SMALL, Workload
from tfload.runtime.cpus import available_cpus

OURS, TUNED = "tfload.from_fixed_records", "Hand-tuned tf.data"
CONSTANT, GATHER = "Bound: a constant Dataset", "Bound: a bare NumPy gather"
THREADS = (None, 1, available_cpus())

# The consumer, the function in peers.py, and the settings to choose from.
STEADY: dict[str, tuple[str, str, dict[str, Any]]] = {
    "Queue runners, 16 threads": ("session", "queue_runners", {"drop_ins": [False], "threads": [16]}),
    "The same code on tfload.v1": ("session", "queue_runners", {"drop_ins": [True], "threads": [16]}),
    "Tutorial port to tf.data": ("steady", "tutorial", {"threads": [None]}),
    TUNED: ("steady", "hand_tuned", {"threads": THREADS}),
    "NumPy memmap through from_generator": ("steady", "numpy_generator", {"threads": [None, 1]}),
    "Block windows": ("steady", "block_windows", {"threads": THREADS}),
    "Mapped gather": ("steady", "mapped_gather", {"threads": THREADS[::2], "batches": [1, 4, 16, 256]}),
    OURS: ("steady", "tfload_records", {}),
    CONSTANT: ("steady", "constant", {"threads": [None, 1], "batches": [1, 64]}),
    GATHER: ("bare", "numpy_gather", {"batches": [1, 4, 256]}),
}
# The number of files, their compression, and whether they are dropped from the page cache before each run.
CONDITIONS = {
    "One file": (1, "", False),
    "One file, cold page cache": (1, "", True),
    "One gzip file": (1, "GZIP", False),
    "1,000 small files": (1000, "", False),
}


def entries(work: Workload, how: Any, consumer: str, peer: str, choices: dict[str, Any]) -> list[Entry]:
    grid = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    return [Entry(f"benchmarks.consumers:{consumer}", (work, how, peer, settings)) for settings in grid]


def steady(work: Workload, folder: Path, rounds: int, seconds: float) -> str:
    work = work.written(folder)
    best = fastest({name: entries(work, seconds, *contestant) for name, contestant in STEADY.items()})
    for name, entry in best.items():
        print(f"  {name}: {entry.arguments[-1]}", file=sys.stderr)
    runs = alternate(best, rounds)
    rows = ([name, *figures(runs[name]), f"{rate(runs[name]) / rate(runs[TUNED]):.2f}"] for name in runs)
    share = rate(runs[OURS]) / min(rate(runs[CONSTANT]), rate(runs[GATHER]))
    head = [str(work), *FIGURES, "Times hand-tuned"]
    return f"{table(head, rows)}\ntfload reaches {share:.0%} of the ceiling, which is the lesser bound.\n"


def epochs(work: Workload, folder: Path, rounds: int) -> Iterator[list[str]]:
    for condition, (files, compression, cold) in CONDITIONS.items():
        data = work.written(folder, files, compression)
        choices = {"threads": THREADS[::2], "readers": [None, available_cpus()] if files > 1 else [None]}
        contestants = {TUNED: ("hand_tuned", choices), OURS: ("tfload_records", {})}
        best = fastest({name: entries(data, cold, "epoch", *rest) for name, rest in contestants.items()})
        runs = alternate(best, rounds)
        if cold and min(run.disk_bytes for both in runs.values() for run in both) < os.path.getsize(data.paths[0]) / 2:
            condition += " (NOT COLD: use --folder on a real disk)"
        starts = {
            name: Entry("benchmarks.consumers:first_batch", (data, None, *entry.arguments[2:]))
            for name, entry in best.items()
        }
        firsts = {} if cold else alternate(starts, rounds)
        for name, short in ((TUNED, "hand-tuned"), (OURS, "tfload")):
            first = f"{median(firsts[name], lambda run: run.seconds):.2f}" if firsts else ""
            yield [f"{condition}: {short}", *figures(runs[name]), f"{rate(runs[name]) / rate(runs[TUNED]):.2f}", first]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["steady", "epochs"])
    parser.add_argument("--bytes", type=int, choices=[SMALL.record_bytes, LARGE.record_bytes], help="one record size")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.8, help="the length of a steady run")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of records")
    parser.add_argument("--folder", help="where to put 2 GB of temporary files")
    options = parser.parse_args()
    share_imports()
    works = [dataclasses.replace(work, records=round(work.records * options.scale)) for work in (SMALL, LARGE)]
    works = [work for work in works if options.bytes in (None, work.record_bytes)]
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for work in works if options.only != "epochs" else ():
            print(steady(work, Path(folder), options.rounds, options.seconds), flush=True)
        for work in works if options.only != "steady" else ():
            head = [str(work), *FIGURES, "Times hand-tuned", "First batch, s"]
            print(table(head, epochs(work, Path(folder), options.rounds)), flush=True)


if __name__ == "__main__":
    main()
