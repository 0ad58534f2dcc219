"""Ways to consume a contestant. Each returns a function that does one run and counts its records."""

import os
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from benchmarks import peers
from benchmarks.workloads import Workload

Run = Callable[[], int]


def _for_seconds(step: Run, seconds: float) -> Run:
    def run(seconds: float = seconds) -> int:
        records, stop = 0, time.perf_counter() + seconds
        while time.perf_counter() < stop:
            records += step()
        return records

    # Untimed, to use up what was read ahead while the others ran.
    run.prepare = lambda: run(seconds / 4)
    return run


def drainer(spec: Any) -> Any:
    @tf.function(input_signature=[tf.data.IteratorSpec(spec), tf.TensorSpec([], tf.int32)])
    def drain(iterator: tf.data.Iterator, steps: tf.Tensor) -> None:
        for _ in tf.range(steps):
            iterator.get_next()

    return drain


def steady(work: Workload, seconds: float, peer: str, settings: dict[str, Any]) -> Run:
    return draining(getattr(peers, peer)(work, None, **settings), work.batch, seconds)


def draining(dataset: tf.data.Dataset, batch: int, seconds: float) -> Run:
    """`get_next()` on an endless Dataset, in a tf.function loop."""
    iterator, drain = iter(dataset), drainer(dataset.element_spec)
    drain(iterator, 1)
    steps = 8

    def step() -> int:
        nonlocal steps
        start, done = time.perf_counter(), steps
        drain(iterator, done)
        if time.perf_counter() - start < seconds / 20:
            steps *= 2
        return done * batch

    return _for_seconds(step, seconds)


def session(work: Workload, seconds: float, peer: str, settings: dict[str, Any]) -> Run:
    return in_session(lambda: getattr(peers, peer)(work, **settings), work.batch, seconds)


def in_session(build: Callable[[], Any], size: int, seconds: float) -> Run:
    """One `Session.run` a batch, which stays inside the graph as it does in a training step."""
    with tf.Graph().as_default():
        batch = tf.group(build())
        running = tf.compat.v1.Session()
        tf.compat.v1.train.start_queue_runners(running)
    running.run(batch)
    return _for_seconds(lambda: running.run(batch) or size, seconds)


def bare(work: Workload, seconds: float, peer: str, settings: dict[str, Any]) -> Run:
    """A Python loop, with no TensorFlow."""
    batches = getattr(peers, peer)(work, None, **settings)
    return _for_seconds(lambda: len(next(batches)), seconds)


def epoch(work: Workload, cold: bool, peer: str, settings: dict[str, Any]) -> Run:
    """One whole pass from a new iterator, as Keras makes it."""
    dataset = getattr(peers, peer)(work, 1, **settings)
    drain = drainer(dataset.element_spec)

    def run() -> int:
        drain(iter(dataset), -(-work.records // work.batch))
        return work.records

    if cold:
        run.prepare = lambda: _evict(work)
    return run


def first_batch(work: Workload, _: None, peer: str, settings: dict[str, Any]) -> Run:
    """From the call that makes the Dataset to its first batch."""
    return lambda: len(next(iter(getattr(peers, peer)(work, 1, **settings)))[0])


def _evict(work: Workload) -> None:
    for path in work.paths:
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
