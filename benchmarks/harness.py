"""Run contestants in turn, each in a process of its own, and take medians."""

import argparse
import contextlib
import dataclasses
import importlib
import itertools
import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

_TIMEOUT = 600
_start_method = "spawn"


@dataclasses.dataclass(frozen=True)
class Entry:
    """`function(*arguments)`, named as "module:name", returns a function that does one run and counts its records."""

    function: str
    arguments: tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Run:
    records: int
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    disk_bytes: int

    @property
    def rate(self) -> float:
        return self.records / self.seconds


def case_options(description: str, rounds: int = 7, seconds: float = 0.8) -> argparse.Namespace:
    """The command line of a benchmark that is a list of named cases."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", default="", help="run the cases whose names hold this text")
    parser.add_argument("--rounds", type=int, default=rounds)
    parser.add_argument("--seconds", type=float, default=seconds, help="the length of a run")
    return parser.parse_args()


def median(runs: Sequence[Run], measure: Any) -> float:
    return statistics.median(map(measure, runs))


@contextlib.contextmanager
def processes(environments: Mapping[str, Mapping[str, str]]) -> Iterator[dict[str, Connection]]:
    """One for each name, started with these variables."""
    with contextlib.ExitStack() as stack:
        workers = {}
        for name, variables in environments.items():
            with mock.patch.dict(os.environ, variables):
                workers[name] = stack.enter_context(_worker())
        yield workers


def alternate(
    entries: Mapping[str, Entry], rounds: int, started: dict[str, Connection] | None = None
) -> dict[str, list[Run]]:
    """A run of each entry in turn, `rounds` times, after one round that does not count."""
    runs: dict[str, list[Run]] = {name: [] for name in entries}
    with contextlib.nullcontext(started) if started else processes({name: {} for name in entries}) as workers:
        for number in range(rounds + 1):
            for name in list(entries)[:: -1 if number % 2 else 1]:
                runs[name].append(_ask(workers[name], entries[name]))
    return {name: measured[1:] for name, measured in runs.items()}


def fastest(candidates: Mapping[str, Sequence[Entry]]) -> dict[str, Entry]:
    """Each contestant's best settings. They are tried in another process, which leaves peak memory alone."""
    best = {}
    with _worker() as worker:
        for name, entries in candidates.items():
            print(f"  choosing among {len(entries)} settings for {name}", file=sys.stderr)
            rates = [max(_ask(worker, entry).rate for _ in range(2)) for entry in entries] if entries[1:] else [0.0]
            best[name] = entries[rates.index(max(rates))]
    return best


def share_imports() -> None:
    """From now on, fork each process from one that has imported TensorFlow and never run it. That saves 7 s each."""
    global _start_method
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    multiprocessing.set_forkserver_preload(["tensorflow"])
    _start_method = "forkserver"


@contextlib.contextmanager
def _worker() -> Iterator[Connection]:
    context = multiprocessing.get_context(_start_method)
    ours, theirs = context.Pipe()
    # Not a daemon, since those may not start workers of their own.
    process = context.Process(target=_serve, args=(theirs,))
    process.start()
    theirs.close()
    try:
        _receive(ours)
        yield ours
    finally:
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            # Python's resource tracker ignores this signal, and stays to remove its shared memory.
            for each in family:
                with contextlib.suppress(psutil.Error):
                    each.terminate()
        process.join()


def _ask(worker: Connection, entry: Entry) -> Run:
    worker.send(entry)
    return _receive(worker)


def _receive(worker: Connection) -> Any:
    if not worker.poll(_TIMEOUT):
        raise TimeoutError(f"A benchmark process gave no answer in {_TIMEOUT} s.")
    return worker.recv()


def _serve(connection: Connection) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import tensorflow as tf

    tf.get_logger().setLevel("ERROR")
    list(tf.data.Dataset.range(1).map(lambda number: number + 1))  # The runtime starts for everyone alike.
    process, running = psutil.Process(), threading.Event()
    start = peak = _anonymous(process)

    def watch() -> None:
        nonlocal peak
        for count in itertools.count(1):
            running.wait()
            peak = max(peak, _anonymous(process) + (0 if count % 20 else _with_workers(process)))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    connection.send(None)
    current = run = None
    while True:
        entry = connection.recv()
        running.set()
        if entry != current:
            getattr(run, "close", lambda: None)()
            module, name = entry.function.split(":")
            run, current = getattr(importlib.import_module(module), name)(*entry.arguments), entry
        getattr(run, "prepare", lambda: None)()
        disk, cpu, wall = _disk(process), family_cpu(), time.perf_counter()
        records = run()
        seconds, cpu = time.perf_counter() - wall, family_cpu() - cpu
        peak = max(peak, _anonymous(process) + _with_workers(process))
        running.clear()
        result = Run(records, seconds, cpu, peak - start, _disk(process) - disk)
        _wait_until_idle(process)
        connection.send(result)


def _wait_until_idle(process: psutil.Process) -> None:
    """Buffers that are still filling would take a core from the next contestant."""
    for _ in range(200):
        workers, cpu = _workers_cpu(process), time.process_time()
        time.sleep(0.05)
        if time.process_time() - cpu < 0.005 and _workers_cpu(process) - workers < 0.015:
            return


def family_bytes() -> int:
    """Of this process and all below it. A page that they share counts once, and mapped files do not count."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(OSError, KeyError), open(f"/proc/{process.pid}/smaps_rollup") as file:
            sizes = dict(line.split(":", 1) for line in file)
            total += sum(int(sizes[name].split()[0]) * 1024 for name in ("Pss_Anon", "Pss_Shmem"))
    return total


def family_cpu() -> float:
    """Seconds, of this process and all below it."""
    return _workers_cpu(psutil.Process()) + time.process_time()


def _workers_cpu(process: psutil.Process) -> float:
    seconds = sum(process.cpu_times()[2:4])
    for worker in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds += sum(worker.cpu_times()[:4])
    return seconds


def _with_workers(process: psutil.Process) -> int:
    """What the workers hold alone, and the shared memory that we have mapped. Too slow to ask often."""
    size = 0
    for worker in process.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            size += worker.memory_full_info().uss
    with contextlib.suppress(OSError, IndexError):
        size += int(Path("/proc/self/status").read_text().split("RssShmem:")[1].split()[0]) * 1024
    return size


def _anonymous(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def _disk(process: psutil.Process) -> int:
    return process.io_counters().read_bytes if hasattr(process, "io_counters") else 0
