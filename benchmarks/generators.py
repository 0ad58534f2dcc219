"""Python sources: tfload against its peers, each at its best settings. Needs the `benchmark` extra.

python -m benchmarks.generators [--only small cpu images] [--peers NAME ...] [--rounds N]
"""

import argparse
import itertools
import sys
from typing import Any

from benchmarks import python_sources
from benchmarks.harness import Entry, alternate, fastest, share_imports
from benchmarks.report import FIGURES, figures, rate, table
from tfload.runtime.cpus import available_cpus

CPUS = available_cpus()
TF_DATA, BARE = "tf.data from_generator", f"Bound: {CPUS} bare processes"

# The function in python_peers.py, and the settings to choose from.
Contestants = dict[str, tuple[str, dict[str, list[Any]]]]
PEERS: Contestants = {
    TF_DATA: ("tf_data", {"prefetch": [False, True]}),
    "Keras PyDataset": ("py_dataset", {"workers": [(1, False), (CPUS, False), (CPUS, True)]}),
    "Grain": ("grain_dataset", {"workers": [0, CPUS], "threads": [0, CPUS]}),
    "PyTorch DataLoader": ("data_loader", {"workers": [0, CPUS, CPUS + 1]}),
}
SEQUENCE: Contestants = {"tfload.from_sequence": ("tfload_sequence", {"workers": ["auto"]})}
GENERATOR: Contestants = {
    "tfload.from_generator": ("tfload_generator", {}),
    "The same, of a generator object": ("tfload_generator", {"is_object": [True]}),
}
# tfload's defaults come first in each.
ROWS: dict[str, tuple[str, Contestants]] = {
    "small": ("Small", {**GENERATOR, **SEQUENCE, **PEERS}),
    "cpu": ("Costly", {**SEQUENCE, **PEERS, BARE: ("", {"workers": [CPUS]})}),
    "images": ("Images", {**SEQUENCE, **PEERS}),
}


def entries(kind: str, seconds: float, peer: str, choices: dict[str, list[Any]]) -> list[Entry]:
    grid = (dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values()))
    function = f"benchmarks.python_peers:{'steady' if peer else 'bare_processes'}"
    return [Entry(function, (kind, seconds, peer, settings)) for settings in grid]


def compare(kind: str, contestants: Contestants, rounds: int, seconds: float) -> str:
    # Each in a process of its own, since workers that one peer leaves behind would slow the next.
    best = {}
    for name, contestant in contestants.items():
        short, full = (entries(kind, length, *contestant) for length in (seconds / 2, seconds))
        best[name] = full[short.index(fastest({name: short})[name])] if full[1:] else full[0]
        print(f"  {name}: {best[name].arguments[-1]}", file=sys.stderr)
    runs = alternate(best, rounds)
    ours = rate(next(iter(runs.values())))
    rows = ([name, *figures(runs[name]), f"{ours / rate(runs[name]):.2f}"] for name in runs)
    return table([getattr(python_sources, kind).title, *FIGURES, "First row / this"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--peers", nargs="*", help="only the peers whose names contain one of these words")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a run")
    options = parser.parse_args()
    share_imports()
    for kind, contestants in map(ROWS.get, options.only):
        if options.peers is not None:
            left_out = [name for name in PEERS if not any(word.lower() in name.lower() for word in options.peers)]
            contestants = {name: each for name, each in contestants.items() if name not in left_out}
        # A CPU-bound batch takes so long that a short run would count too few.
        seconds = options.seconds * (2 if kind == "Costly" else 1)
        print(compare(kind, contestants, options.rounds, seconds), flush=True)


if __name__ == "__main__":
    main()
