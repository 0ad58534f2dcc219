"""A signal to a program that is reading. It must end, and a run that resumes must give just what was left."""

import contextlib
import gc
import itertools
import json
import os
import select
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path
from random import Random

import numpy as np

from soak.loaders import LOADERS, numbers
from soak.reading import Fault

_STEPS, _PATIENCE = 20, 20


def interrupted(folder: Path) -> contextlib.AbstractContextManager:
    return _stopped(folder, signal.SIGINT, list(LOADERS))


def killed(folder: Path) -> contextlib.AbstractContextManager:
    return _stopped(folder, signal.SIGKILL, ["from_sequence", "from_generator"])


@contextlib.contextmanager
def _stopped(folder: Path, number: int, names: list[str]) -> Fault:
    warnings.filterwarnings("ignore", ".*shuffle")
    for name in names:
        (folder / name).mkdir()
        LOADERS[name].write(folder / name, _STEPS * LOADERS[name].batch)
    log, errors = folder / "log", folder / "log.errors"

    def do(rng: Random) -> str:
        loader = LOADERS[name := rng.choice(names)]
        size = _STEPS * loader.batch
        options = {"batch_size": loader.batch, "shuffle": True, "seed": rng.randrange(100), "repeat": None}
        log.unlink(missing_ok=True)
        given = {"name": name, "folder": str(folder / name), "size": size, "log": str(log), "options": options}
        parent.stdin.write(json.dumps(given).encode() + b"\n")
        child, least = int(parent.stdout.readline()), rng.choice([0, 1, 1])
        while not (log.exists() and log.stat().st_size >= least):
            time.sleep(0.005)
        time.sleep(rng.uniform(0, 0.3))
        # Python drops a Ctrl-C that comes during a `__del__`, and TensorFlow drops some, or makes errors of them.
        presses = 0
        for each in (number, number, signal.SIGTERM):
            os.killpg(child, each)
            presses += 1
            if select.select([parent.stdout], [], [], _PATIENCE)[0]:
                break
        status = int(parent.stdout.readline())
        is_error = number == signal.SIGINT and status == 1 and "tfload.errors" not in errors.read_text()
        assert status == -number or is_error, (name, status, errors.read_text())
        ended = "ended" + " at a second press" * (presses > 1) + " with an error of TensorFlow's" * is_error
        # A kill can cut the last write.
        steps = log.stat().st_size // 8 // loader.batch
        counts = np.bincount(np.fromfile(log, "<i8", steps * loader.batch), minlength=size)
        if loader.mixes_passes:
            # The pool has let in at most a few batches more than it has given out.
            assert counts.max() <= -(-(steps + 8) // _STEPS), name
            return ended
        for batch in itertools.islice(loader.load(folder / name, size, start_step=steps, **options)(), -steps % _STEPS):
            np.add.at(counts, numbers(batch), 1)
        assert counts.min() == counts.max(), name
        gc.collect()
        return f"{ended}, and resumed exactly" if steps else f"{ended} before the first batch"

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-m", "soak.reader"], **pipes) as parent:
        yield do
