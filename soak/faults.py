"""Rounds of each fault, at random moments. It needs Linux. The exit status is 1 if any round does harm.

python -m soak.faults [--rounds 100] [--only NAME] [--seed 0]
"""

import argparse
import collections
import ctypes
import faulthandler
import importlib
import os
import random
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

import psutil

from benchmarks.report import table

# Each is a context manager of a folder. It gives a function that does one round, asserts, and names the outcome.
FAULTS = {
    "A worker is killed": "soak.reading:killed_worker",
    "A file is truncated": "soak.reading:truncated_file",
    "Ctrl-C while reading": "soak.stopping:interrupted",
    "The program is killed": "soak.stopping:killed",
    "Ctrl-C during migrate": "soak.writing:interrupted_migrate",
    "Ctrl-C during write": "soak.writing:interrupted_write",
    "A full disk during migrate": "soak.writing:crowded_migrate",
    "A full disk during write": "soak.writing:crowded_write",
}
_PR_SET_CHILD_SUBREAPER, _ROUND_SECONDS, _GRACE_SECONDS = 36, 180, 10


def _require_none_left(known: set[psutil.Process]) -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while left := [each for each in psutil.Process().children(recursive=True) if each not in known]:
        _, alive = psutil.wait_procs(left, max(0.0, deadline - time.monotonic()))
        for each in alive:
            each.kill()
        assert not alive, f"processes were left behind: {alive}"


def run(name: str, rounds: int, seed: int) -> collections.Counter[str]:
    # Orphans become our children, so none can hide.
    assert ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    module, function = FAULTS[name].split(":")
    outcomes: collections.Counter[str] = collections.Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        getattr(importlib.import_module(module), function)(Path(folder)) as do,
    ):
        known = set(psutil.Process().children(recursive=True))
        for number in range(seed, seed + rounds):
            faulthandler.dump_traceback_later(_ROUND_SECONDS, exit=True)
            try:
                outcome = do(random.Random(number))
                _require_none_left(known)
            except Exception:
                outcome = "HARM"
                print(f"{name}, --seed {number} --rounds 1:\n{traceback.format_exc()}", file=sys.stderr)
            outcomes[outcome] += 1
        faulthandler.cancel_dump_traceback_later()
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the faults whose names hold this text")
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--here", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if options.here:
        outcomes = run(options.here, options.rounds, options.seed)
        print("; ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
        return int("HARM" in outcomes)
    rows = []
    for name in (name for name in FAULTS if options.only in name):
        # A mount namespace lets any user have a small disk, which goes with the process.
        private = ["unshare", "--map-root-user", "--mount"] * ("disk" in name)
        command = [*private, sys.executable, "-m", "soak.faults", *sys.argv[1:], "--here", name]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        rows.append([name, done.stdout.strip(), "NO" if done.returncode else "yes"])
        print(f"  {rows[-1]}", file=sys.stderr)
    print(table(["Fault", f"Outcomes of {options.rounds} rounds", "Holds"], rows))
    return int(any(row[-1] != "yes" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
