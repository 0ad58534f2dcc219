"""What a Dataset remembers from one iterator to the next: how many epochs have begun, and whether it has resumed.

Keras makes one iterator an epoch, so this has to live in the Dataset. It is a table that ops find by name. Unlike
a captured variable, that also works in a one-shot iterator, on a server, and in the copies that a strategy makes.
"""

import tensorflow as tf

from tfload.runtime import dataset_ops
from tfload.runtime.named_table import NamedTable

# Each of these stages counts the epochs for itself, as they start on different threads.
ORDER, PARSE, TRANSFORM = STAGES = ("order", "parse", "transform")
# `start_step` has been used.
RESUMED = "resumed"
# Python sees how far the iterators are read, and takes back one that was only a peek.
WATCHED = "watched"
# TensorFlow wraps seeds around at this, and puts it for the second of two zeros, which would mean no seed.
_SEEDS = 2**31 - 1


class Epochs(NamedTable):
    def __init__(self, seed: int | None, global_seed: int | None = None) -> None:
        super().__init__(tf.int64)
        # With the global seed mixed in. None if there is neither.
        seeds = tf.compat.v1.get_seed(seed)
        if seed is not None and global_seed is not None:
            seeds = global_seed, seed % _SEEDS
            seeds = seeds if any(seeds) else (0, _SEEDS)
        self.seeds: tuple[int, int] | None = None if seeds[0] is None else seeds
        # The states of the Keras layers in `parse` and `transform`, on which their draws also depend.
        self.generators: dict[int, tf.Variable] = {}

    @property
    def global_seed(self) -> int:
        """The one that is mixed in, or would be with a `seed`."""
        return int((self.seeds or tf.compat.v1.get_seed(1))[0])

    def count(self, stage: str, least: int) -> tf.Tensor:
        """Begin an epoch, and return its number, which is `least` or more."""
        begun = tf.maximum(self.read(stage), least)
        return self.write(stage, begun + 1) - 1

    def number(self, stage: str, least: int) -> tf.data.Dataset:
        """One element: the `count` of each iterator."""
        return dataset_ops.evaluate(lambda: self.count(stage, least))


def random_key() -> tf.data.Dataset:
    """One number, which is new for each iterator whatever seeds are set."""
    # Such a dataset takes its seeds from the system as it is made.
    return dataset_ops.flat_map(tf.data.Dataset.range(1), lambda _: _random_numbers(0, 0).take(1))


def seeded_key(seeds: tuple[int, int], epoch: tf.data.Dataset) -> tf.data.Dataset:
    """One number, which depends on the seeds and on the one element of `epoch`."""

    def key(number: tf.Tensor) -> tf.data.Dataset:
        pair = _random_numbers(*seeds).skip(2 * number).batch(2, drop_remainder=True).take(1)
        return dataset_ops.flat_map(pair, lambda both: _random_numbers(both[0], both[1]).take(1))

    return dataset_ops.flat_map(epoch, key)


def _random_numbers(seed: tf.Tensor | int, seed2: tf.Tensor | int) -> tf.data.Dataset:
    spec = tf.TensorSpec([], tf.int64)
    return tf.data.experimental.from_variant(
        tf.raw_ops.RandomDataset(seed=seed, seed2=seed2, **dataset_ops.signature(spec)), spec
    )
