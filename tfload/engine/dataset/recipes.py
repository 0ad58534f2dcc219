"""How a loader's Dataset was made, so that each of several workers can make its share of it."""

import collections
import dataclasses
import functools
import os
import traceback
import weakref
import zlib

import tensorflow as tf

from tfload.engine.dataset import restarting, wrapper
from tfload.engine.options import Options, WorkerSlice
from tfload.engine.pipeline import Build
from tfload.errors import caller
from tfload.runtime.local_workers import synchronous_workers


@dataclasses.dataclass
class Recipe:
    build: Build
    options: Options
    # Whether all machines find the same order, whatever their memory and CPUs, and `build` heeds `worker_slice`.
    has_one_order: bool
    # Kept, so that a second `fit` goes on to new orders.
    _shares: dict[tuple[int, ...], tf.data.Dataset] = dataclasses.field(default_factory=dict)

    def share(self, index: int, count: int, seed: int, global_seed: int) -> tf.data.Dataset:
        """One worker's examples, in batches that together are as large as the whole's."""
        if (key := (index, count, seed, global_seed)) not in self._shares:
            own = WorkerSlice.of(index, count, self.options.step_size)
            options = dataclasses.replace(self.options, seed=seed, global_seed=global_seed)
            options = dataclasses.replace(options, batch_size=own.stop - own.start)
            if self.has_one_order:
                options = dataclasses.replace(options, worker_slice=own, drop_remainder=False)
            else:
                options = dataclasses.replace(options, shard=(index, count))
            self._shares[key] = wrapper.make_share(self.build, options)
        return self._shares[key]


_known: "weakref.WeakKeyDictionary[tf.data.Dataset, Recipe]" = weakref.WeakKeyDictionary()
_calls: collections.Counter[str] = collections.Counter()


def make_dataset(
    build: Build, options: Options, has_one_order: bool, can_count: bool = True, is_divisible: bool = True
) -> tf.data.Dataset:
    """Make the user's Dataset, and keep its recipe."""
    make = functools.partial(
        make_dataset, build, has_one_order=has_one_order, can_count=can_count, is_divisible=is_divisible
    )
    dataset, final = wrapper.make_dataset(build, with_common_seed(options), can_count)
    restarting.remember(dataset, restarting.Restart(final, make, options.start_step))
    if is_divisible:
        _known[dataset] = Recipe(build, final, has_one_order and not options.skips_errors)
    return dataset


def of(dataset: object) -> Recipe | None:
    if not isinstance(dataset, tf.data.Dataset):
        return None
    return _known.get(dataset)


def workers() -> int:
    return max(1, len(synchronous_workers()))


def with_common_seed(options: Options) -> Options:
    """With a seed that is the same on all workers. A strategy that divides their streams needs them to be alike."""
    shuffles = options.shuffle or options.shuffle_files
    if not shuffles or options.seed is not None or options.shard is not None or workers() == 1:
        return options
    # There nothing divides the streams, so with one seed all workers would train on the same batches.
    if any(
        frame.f_code.co_name.endswith("distribute_datasets_from_function") for frame, _ in traceback.walk_stack(None)
    ):
        return options
    # Each loader needs a seed of its own, and one that only the chief makes must not shift the others.
    place = os.path.basename(caller())
    _calls[place] += 1
    seed = zlib.crc32(repr((synchronous_workers(), place, _calls[place])).encode())
    return dataclasses.replace(options, seed=seed, global_seed=seed // 2)
