"""How to make a loader's Dataset again, with the stages after it, from a later step."""

import dataclasses
import secrets
import weakref
import zlib
from collections.abc import Callable

import tensorflow as tf

from tfload.engine.dataset.epochs import ORDER
from tfload.engine.options import Options


@dataclasses.dataclass(frozen=True)
class Restart:
    # The loader's, as its Dataset has them.
    options: Options
    make: Callable[[Options], tf.data.Dataset]
    # The steps that the user's own `start_step` leaves out.
    first_step: int

    def then(self, stage: Callable[[tf.data.Dataset], tf.data.Dataset]) -> "Restart":
        return dataclasses.replace(self, make=lambda options: stage(self.make(options)))

    def next_seed(self) -> int:
        """One for a whole run. It is the loader's own, unless that has none, or an earlier run has used it."""
        epochs = self.options.epochs
        used = int(epochs.read(ORDER))
        if self.options.seed is not None and not used:
            return self.options.seed
        if epochs.seeds is None:
            return secrets.randbits(31)
        return zlib.crc32(repr((epochs.seeds, used)).encode())

    def at(self, step: int, seed: int, global_seed: int) -> tf.data.Dataset:
        """After `step` more steps than the user's own Dataset."""
        self.options.epochs.count(ORDER, 0)
        options = dataclasses.replace(self.options, seed=seed, global_seed=global_seed)
        return self.make(dataclasses.replace(options, start_step=self.first_step + step, first_epoch=0))


_known: "weakref.WeakKeyDictionary[tf.data.Dataset, Restart]" = weakref.WeakKeyDictionary()


def remember(dataset: tf.data.Dataset, restart: Restart) -> None:
    _known[dataset] = restart


def of(dataset: object) -> Restart | None:
    return _known.get(dataset) if isinstance(dataset, tf.data.Dataset) else None
