"""`tfload.BackupAndRestore`."""

import dataclasses
import operator
import os
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfload.distribute.backup.folder import BackupFolder, Position
from tfload.engine.dataset import restarting
from tfload.engine.map import random_ops
from tfload.engine.options import whole_number
from tfload.errors import OptionError, caller, warn
from tfload.runtime.keras.keras_fit import RunningFit

# From this worker's value to those of all workers.
AllGather = Callable[[Any], list[Any]]
_RECOUNTED = "the batch size, the data's length or steps_per_epoch is not as it was"
_REORDERED = (
    "the source starts with other elements than it did, so the rest of a pass would repeat some and miss others. "
    "To go on exactly in future, seed whatever shuffles it before the loader gets it"
)


def obstacle(data: Any, backup_dir: Any) -> str | None:
    """Why a run cannot be resumed exactly."""
    restart = restarting.of(data)
    if restart is None:
        return "the data is not a loader's result, followed by at most prefetch, repeat() or a map with no random op"
    if restart.options.repeat not in (1, None):
        return "the loader's repeat= is neither 1 nor None"
    return "the backup is not on a disk" if "://" in str(backup_dir) else None


class BackupAndRestore(keras.callbacks.BackupAndRestore):  # type: ignore[misc]
    """Keras's callback of this name, but a run that is started again gets the very batches that it has not had.

    >>> model.fit(data, epochs=10, callbacks=[BackupAndRestore("backup", save_freq=500)])

    Args:
        backup_dir: A folder for this run alone.
        save_freq: "epoch", or a number of steps. There is a backup after each epoch in either case.
        delete_checkpoint: Whether to remove the folder when the run has ended.

    Raises:
        tfload.OptionError: As `fit` begins, if its data cannot be resumed.
    """

    def __init__(self, backup_dir: Any, save_freq: int | str = "epoch", delete_checkpoint: bool = True) -> None:
        if save_freq != "epoch":
            save_freq = whole_number("save_freq", save_freq, 1)
        super().__init__(os.fspath(backup_dir), save_freq, delete_checkpoint=delete_checkpoint)
        self._folder, self._is_prepared = BackupFolder(self.backup_dir), False

    def prepare(self, data: Any, steps_per_epoch: int | None, all_gather: AllGather) -> tf.data.Dataset:
        """Find the latest backup that all workers have, and return the data from there."""
        if why := obstacle(data, self.backup_dir):
            raise OptionError(
                f"{caller()}: this run cannot be resumed exactly, because {why}. Use the loader's own options, or "
                "Keras's BackupAndRestore."
            )
        restart = restarting.of(data)
        assert restart is not None
        self._length, own = int(data.cardinality()), self._folder.positions()
        counting = restart.options.batch_size, self._length, steps_per_epoch
        orders = all_gather([position.order for position in own])
        shared = [position for position in own if all(list(position.order) in map(list, theirs) for theirs in orders)]
        self._backup = shared[-1] if shared else None
        position = self._backup
        if position is None:
            seed, global_seed = all_gather([restart.next_seed(), restart.options.epochs.global_seed])[0]
            position = Position(0, 0, 0, seed, global_seed, counting)
        change = _RECOUNTED if position.counting != counting else None
        if change is None:
            # A Dataset of its own even at step 0, since whatever else reads `data` moves its order on.
            self._data = restart.at(position.step, position.seed, position.global_seed)
            is_alike = all(map(operator.eq, position.first_checksums, self._data.first_checksums))
            if not all(all_gather(is_alike)) and (position.epoch_step or steps_per_epoch):
                change = _REORDERED
        if change is not None:
            warn(f"{self.backup_dir}: epoch {position.epoch + 1} starts again, in a new order, because {change}.")
            position = Position(position.epoch, 0, 0, position.seed + 1, position.global_seed, counting)
            self._data = restart.at(0, position.seed, position.global_seed)
        self._position = dataclasses.replace(position, first_checksums=self._data.first_checksums)
        self._is_prepared, self._first_step = True, restart.first_step
        self._data_generators = list(restart.options.epochs.generators.values())
        return self._data

    def on_train_begin(self, logs: Any = None) -> None:
        if (fit := RunningFit.find(self.model)) is None:
            raise OptionError(
                f"{caller()}: tfload.BackupAndRestore needs the `fit` of Keras 3 on TensorFlow. Use Keras's."
            )
        if not self._is_prepared:
            fit.replace_data(self.prepare(fit.data, fit.steps_per_epoch, lambda own: [own]))
        self._fit, self._is_prepared = fit, False
        self._data.end_peeks()
        # Where the last epoch ends is not known until it has, nor how many steps its last execution has taken.
        self._can_stop_midway = self._length != tf.data.UNKNOWN_CARDINALITY or fit.steps_per_epoch is not None
        if self._backup is None:
            super().on_train_begin(logs)
            return
        if self.model.optimizer is not None and not self.model.optimizer.built:
            self.model.optimizer.build(self.model.trainable_variables)
        self.model.load_weights(self._folder.weights_path(self._backup))
        generators, states = self._generators(), self._backup.random_states
        if len(generators) != len(states):
            warn(
                f"{self.backup_dir}: the model and its data had {len(states):,} random layers, and now have "
                f"{len(generators):,}. So their draws start anew, and are not those of an unbroken run."
            )
        else:
            for generator, state in zip(generators, states, strict=True):
                generator.assign(np.array(state, tf.as_dtype(generator.dtype).as_numpy_dtype))
        fit.start_at_epoch(self._position.epoch)
        if fit.steps_per_epoch and self._length > 0:
            fit.start_within_pass((self._first_step + self._position.step) % self._length)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._fit.forget_start()
        self._start = self._position = dataclasses.replace(self._position, epoch=epoch)
        self._saved_step, self._steps_left = self._start.step, None
        if self._length > 0:
            self._steps_left = self._length - (self._first_step + self._start.step) % self._length
        if steps := self._fit.steps_per_epoch:
            self._fit.set_steps_of_epoch(steps := steps - self._start.epoch_step)
            execution = self.model.steps_per_execution
            self._steps_left = min(self._steps_left or 2**63, -(-steps // execution) * execution)
        else:
            self._fit.set_length_of_pass(None if self._steps_left == self._length else self._steps_left)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        done, start = min(batch + 1, self._steps_left or 2**63), self._start
        self._position = dataclasses.replace(start, epoch_step=start.epoch_step + done, step=start.step + done)
        is_due = self.save_freq != "epoch" and self._position.step - self._saved_step >= self.save_freq
        # The last step is saved with the epoch, after its validation.
        if is_due and self._can_stop_midway and done != self._steps_left:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        step = self._position.step
        if self._steps_left and not self._fit.steps_per_epoch:
            # The pass is over, also if a Sequence has become shorter.
            step = self._start.step + self._steps_left
        self._position = dataclasses.replace(self._position, epoch=epoch + 1, epoch_step=0, step=step)
        self._save()

    def on_train_end(self, logs: Any = None) -> None:
        self._fit.forget_start()
        super().on_train_end(logs)

    def _generators(self) -> list[Any]:
        """Those of the data's random layers, and of the model's, which are not among its weights."""
        return [*self._data_generators, *filter(random_ops.is_generator, self.model.variables)]

    def _save(self) -> None:
        states = tuple(tuple(generator.numpy().tolist()) for generator in self._generators())
        self._folder.save(dataclasses.replace(self._position, random_states=states), self.model.save_weights)
        self._saved_step = self._position.step
