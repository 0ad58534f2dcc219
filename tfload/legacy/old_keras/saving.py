"""HDF5 files under any name, as old Keras wrote them. Today's Keras chooses the format by the ending, or refuses it."""

import json
import math
import operator
import os
import warnings
from typing import Any

import h5py
import numpy as np
import tensorflow as tf

from tfload import atomic
from tfload.errors import DataError
from tfload.legacy.old_keras import compiling, package
from tfload.runtime.keras import tf_keras_internals

keras = package.current()
_hdf5 = tf_keras_internals.hdf5_format(package.is_tf_keras())


def save_model(model: Any, filepath: Any, *arguments: Any, **keywords: Any) -> Any:
    """`model.save`. An object that is no Keras model saves itself, here and in the other functions."""
    if not isinstance(model, keras.Model):
        return model.save(filepath, *arguments, **keywords)
    _save_model(model, filepath, *arguments, **keywords)
    return None


def _save_model(model: Any, filepath: Any, overwrite: bool = True, include_optimizer: bool = True) -> None:
    _write(filepath, lambda file: _hdf5.save_model_to_hdf5(model, file, include_optimizer=include_optimizer), overwrite)


def save_weights(model: Any, filepath: Any, *arguments: Any, **keywords: Any) -> Any:
    if not isinstance(model, keras.Model):
        return model.save_weights(filepath, *arguments, **keywords)
    _write(filepath, lambda file: _hdf5.save_weights_to_hdf5_group(file, model), *arguments, **keywords)
    return None


def _write(filepath: Any, write: Any, overwrite: bool = True) -> None:
    must_ask = os.path.exists(filepath) and not overwrite
    if must_ask and input(f"{filepath} exists. Overwrite it? [y/n] ").strip().lower() != "y":
        return
    with atomic.replacing(filepath) as stream, h5py.File(stream, "w") as file:
        write(file)


def load_weights(model: Any, filepath: Any, *arguments: Any, **keywords: Any) -> Any:
    if not isinstance(model, keras.Model):
        return model.load_weights(filepath, *arguments, **keywords)
    return _load_weights(model, filepath, *arguments, **keywords)


def _load_weights(model: Any, filepath: Any, by_name: bool = False, skip_mismatch: bool = False) -> None:
    with h5py.File(filepath, "r") as file:
        group = file if "layer_names" in file.attrs else file.get("model_weights", file)
        if by_name:
            _hdf5.load_weights_from_hdf5_group_by_name(group, model, skip_mismatch)
        else:
            _hdf5.load_weights_from_hdf5_group(group, model)


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    with h5py.File(filepath, "r") as file:
        if tf.compat.as_text(file.attrs.get("keras_version", "")).startswith("1."):
            raise DataError(
                f"{filepath}: Keras 1 saved this model, and no Keras of today reads its layers. "
                "Build the model in code, and call load_weights on the same file."
            )
        # A saved Lambda could use these names, which Keras's own module had.
        known = {"K": keras.backend, "np": np} | compiling.OLD_FUNCTIONS | (custom_objects or {})
        with keras.utils.custom_object_scope(known):
            model = _hdf5.load_model_from_hdf5(file, known, compile)
            if compile and "training_config" in file.attrs:
                _compile_as_before(model, json.loads(file.attrs["training_config"]))
    return model


def _compile_as_before(model: Any, config: dict[str, Any]) -> None:
    """The optimizer keeps the state that was loaded."""
    loss, metrics = config["loss"], config.get("metrics")
    names = tf.nest.flatten([loss, metrics or []])
    if all(isinstance(name, str) for name in names) and "class_name" not in json.dumps([loss, metrics]):
        options = {key: config.get(key) for key in ("loss_weights", "sample_weight_mode")}
        as_given = "accuracy" in names and "weighted_metrics" in config  # Keras 2.3 and later wrote both.
        compiling.compile(model, model.optimizer, loss, metrics, names_as_given=as_given, **options)


class ModelCheckpoint(keras.callbacks.Callback):  # type: ignore[name-defined, misc]
    """Saves every `period` epochs."""

    def __init__(
        self,
        filepath: Any,
        monitor: str = "val_loss",
        verbose: int = 0,
        save_best_only: bool = False,
        save_weights_only: bool = False,
        mode: str = "auto",
        period: int = 1,
    ) -> None:
        super().__init__()
        self.filepath, self.monitor, self.verbose, self.period = filepath, monitor, verbose, period
        self.save_best_only, self.save_weights_only = save_best_only, save_weights_only
        self.epochs_since_last_save = 0
        is_score = mode == "max" or (mode != "min" and ("acc" in monitor or monitor.startswith("fmeasure")))
        self.best = -math.inf if is_score else math.inf
        self.monitor_op = operator.gt if is_score else operator.lt

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.epochs_since_last_save += 1
        if self.epochs_since_last_save < self.period:
            return
        self.epochs_since_last_save, logs = 0, logs or {}
        if self.save_best_only and not self._has_improved(logs):
            return
        path = os.fspath(self.filepath).format(epoch=epoch + 1, **logs)
        if self.verbose:
            print(f"\nEpoch {epoch + 1}: saving to {path}")
        (save_weights if self.save_weights_only else save_model)(self.model, path)

    def _has_improved(self, logs: Any) -> bool:
        if self.monitor not in logs:
            warnings.warn(f"Nothing is saved, because the logs have no {self.monitor!r}: {list(logs)}.", stacklevel=2)
            return False
        if not self.monitor_op(logs[self.monitor], self.best):
            return False
        self.best = logs[self.monitor]
        return True
