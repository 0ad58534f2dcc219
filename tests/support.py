"""Files with known content, and ways to read a result back."""

import contextlib
import ctypes
import gc
import gzip
import multiprocessing
import os
import re
import runpy
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
FASHION = Path("/usr/share/datasets/fashion-mnist")
needs_fashion = pytest.mark.skipif(not FASHION.is_dir(), reason="needs Debian's package dataset-fashion-mnist")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="relies on Linux")

PACK = {"": lambda data: data, "GZIP": lambda data: gzip.compress(data, 1), "ZLIB": lambda data: zlib.compress(data, 1)}


def write(path, data, compression=""):
    Path(path).write_bytes(PACK[compression](data if isinstance(data, bytes) else data.tobytes()))
    return str(path)


def numbered(folder, counts, compression=""):
    """Files of int64 records that hold their own numbers, counting on from file to file."""
    parts = np.split(np.arange(sum(counts), dtype="<i8"), np.cumsum(counts)[:-1])
    return [write(Path(folder, f"part-{number:04}"), part, compression) for number, part in enumerate(parts)]


WAYS = ("mapped", "gathered", "whole", "in blocks")


def read_plain_files(monkeypatch, way):
    """Send a few small files down the path that small, very many, or larger ones would take."""
    monkeypatch.setattr("tfload.sources.fixed_length.mapped.MOST_FILES", 256 if way in ("mapped", "gathered") else 0)
    monkeypatch.setattr("tfload.sources.fixed_length.source.SMALL_BYTES", 2**24 if way == "gathered" else 0)
    monkeypatch.setattr("tfload.engine.plan.streams.SMALL_FILE_BYTES", 2**21 if way == "whole" else 0)


def joined(dataset):
    """One pass over a batched Dataset, as one array for each tensor."""
    import tensorflow as tf

    return tf.nest.map_structure(lambda *parts: np.concatenate(parts), *dataset.as_numpy_iterator())


def idx_bytes(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def run_python(*arguments, status=0, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=280, check=False, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Forked:
    """Like `python -m`, in a fork of a process that has imported TensorFlow and never run it. That saves 9 s."""

    def __init__(self, module, *arguments, environment=(), network=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tensorflow", "pytest"])
        self._module, self._folder = module, tempfile.TemporaryDirectory()
        for name in "12":
            Path(self._folder.name, name).touch()
        settings = list(map(str, arguments)), self._folder.name, dict(environment), network
        self._process = context.Process(target=_run_module, args=(module, *settings))
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def kill(self):
        self._process.kill()
        self._process.join()

    def output(self):
        return [Path(self._folder.name, name).read_text(errors="replace") for name in "12"]

    def expect(self, pattern, seconds=120):
        """Waits until it has printed that."""
        deadline = time.monotonic() + seconds
        while (is_alive := self._process.is_alive(), found := re.search(pattern, self.output()[0])) and not found:
            assert is_alive and time.monotonic() < deadline, "".join(self.output())
            time.sleep(0.02)
        return found

    def finish(self, status=0, seconds=280):
        self._process.join(seconds)
        self.kill()
        done = subprocess.CompletedProcess(self._module, self._process.exitcode, *self.output())
        assert done.returncode == status, done.stdout + done.stderr
        return done


def run_forked(module, *arguments):
    with Forked(module, *arguments) as process:
        return process.finish()


def _run_module(module, arguments, folder, environment, network):
    gc.freeze()
    for number in (1, 2):
        os.dup2(os.open(f"{folder}/{number}", os.O_WRONLY), number)
    sys.stdout.reconfigure(line_buffering=True)
    if network:
        assert ctypes.CDLL(None).setns(os.open(f"/run/netns/{network}", os.O_RDONLY), 0) == 0
    # A test that times out ends its process at once, and no server may outlive it.
    threading.Thread(target=lambda: (multiprocessing.parent_process().join(), os._exit(1)), daemon=True).start()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")


@contextlib.contextmanager
def peak_growth():
    """Print the most that the process's anonymous memory has grown by, in bytes."""

    def anonymous():
        return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024

    def watch():
        nonlocal peak
        while True:
            peak = max(peak, anonymous())
            time.sleep(0.005)

    before = peak = anonymous()
    threading.Thread(target=watch, daemon=True).start()
    yield
    print(peak - before)
