"""Run contestants in turn, each in a process of its own, and take medians."""

import contextlib
import dataclasses
import importlib
import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from typing import Any

import psutil

_TIMEOUT = 600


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


def median(runs: Sequence[Run], measure: Any) -> float:
    return statistics.median(map(measure, runs))


def alternate(entries: Mapping[str, Entry], rounds: int) -> dict[str, list[Run]]:
    """A run of each entry in turn, `rounds` times, after one round that does not count."""
    runs: dict[str, list[Run]] = {name: [] for name in entries}
    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(_worker()) for name in entries}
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


@contextlib.contextmanager
def _worker() -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,), daemon=True)
    process.start()
    theirs.close()
    try:
        _receive(ours)
        yield ours
    finally:
        process.kill()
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
        while running.wait():
            peak = max(peak, _anonymous(process))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    connection.send(None)
    current = None
    while True:
        entry = connection.recv()
        running.set()
        if entry != current:
            module, name = entry.function.split(":")
            run, current = getattr(importlib.import_module(module), name)(*entry.arguments), entry
        getattr(run, "prepare", lambda: None)()
        disk, cpu, wall = _disk(process), time.process_time(), time.perf_counter()
        records = run()
        seconds, cpu = time.perf_counter() - wall, time.process_time() - cpu
        peak = max(peak, _anonymous(process))
        running.clear()
        result = Run(records, seconds, cpu, peak - start, _disk(process) - disk)
        _wait_until_idle()
        connection.send(result)


def _wait_until_idle() -> None:
    """Buffers that are still filling would take a core from the next contestant."""
    for _ in range(200):
        cpu = time.process_time()
        time.sleep(0.05)
        if time.process_time() - cpu < 0.005:
            return


def _anonymous(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def _disk(process: psutil.Process) -> int:
    return process.io_counters().read_bytes if hasattr(process, "io_counters") else 0
