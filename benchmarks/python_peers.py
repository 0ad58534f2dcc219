"""Each contestant of benchmarks/generators.py, as an iterable of batches."""

import concurrent.futures
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

import tfload
from benchmarks import python_sources
from benchmarks.python_sources import Small

_WARM_UP_SECONDS = 1.0


def tfload_generator(source: Small, is_object: bool = False) -> Iterable[Any]:
    return tfload.from_generator(source.examples() if is_object else source.examples, batch_size=source.batch)


def tfload_sequence(source: Small, workers: int | str) -> Iterable[Any]:
    return tfload.from_sequence(source, workers=workers, batch_size=source.batch)


def tf_data(source: Small, prefetch: bool) -> Iterable[Any]:
    signature = tf.TensorSpec(source[0][0].shape, tf.float32), tf.TensorSpec([], tf.int64)
    batches = tf.data.Dataset.from_generator(source.examples, output_signature=signature).batch(source.batch)
    return batches.prefetch(2) if prefetch else batches


def py_dataset(source: Small, workers: tuple[int, bool]) -> Iterable[Any]:
    """Read as `fit` reads it, for which Keras has no public name."""
    import keras
    from keras.src.trainers.data_adapters import get_data_adapter

    class Batches(keras.utils.PyDataset):
        def __len__(self) -> int:
            return len(source) // source.batch

        def __getitem__(self, number: int) -> Any:
            examples = [source[index] for index in range(number * source.batch, (number + 1) * source.batch)]
            return tuple(np.array(column) for column in zip(*examples, strict=True))

    return get_data_adapter(Batches(*workers)).get_tf_dataset()


def grain_dataset(source: Small, workers: int, threads: int) -> Iterable[Any]:
    import grain
    from absl import flags

    flags.FLAGS.mark_as_parsed()
    batches = grain.MapDataset.source(source).batch(source.batch)
    batches = batches.to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    return batches.mp_prefetch(grain.MultiprocessingOptions(workers, per_worker_buffer_size=2)) if workers else batches


def data_loader(source: Small, workers: int) -> Iterable[Any]:
    from torch.utils.data import DataLoader

    warnings.filterwarnings("ignore", "This DataLoader will create")
    return DataLoader(source, source.batch, num_workers=workers)


def steady(kind: str, seconds: float, peer: str, settings: dict[str, Any]) -> Callable[[], int]:
    """A Python loop over each contestant's own batches, so Grain and PyTorch pay for no conversion to tensors."""
    # The system's default, which the harness's own way of starting this process has replaced.
    multiprocessing.set_start_method(None, force=True)
    source = getattr(python_sources, kind)(2**26)
    held = [iter(globals()[peer](source, **settings))]

    def run(seconds: float = seconds) -> int:
        count, stop = 0, time.perf_counter() + seconds
        while time.perf_counter() < stop:
            next(held[0])
            count += source.batch
        return count

    next(held[0])
    run(_WARM_UP_SECONDS)
    # Untimed, to use up what was read ahead while the others ran.
    run.prepare, run.close = lambda: run(seconds / 4), held.clear
    return run


def bare_processes(kind: str, seconds: float, _: str, settings: dict[str, Any]) -> Callable[[], int]:
    source, count = getattr(python_sources, kind)(2**26), settings["workers"]
    pool = concurrent.futures.ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))

    def run(seconds: float = seconds) -> int:
        return sum(pool.map(python_sources.count_examples, [source] * count, [seconds] * count))

    run(_WARM_UP_SECONDS)
    run.close = pool.shutdown
    return run
