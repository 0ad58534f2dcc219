"""Old Keras's training loop, for tf-keras in graph mode.

Callbacks get each batch's own metrics and size, and the validation arrays. An epoch's value is the mean over examples.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.legacy.old_keras import package, reading
from tfload.legacy.old_keras.reading import Batch, Epoch
from tfload.runtime.keras import tf_keras_internals

keras = package.current()


def _with_sample_weights(model: Any, batch: Batch, class_weight: Any = None) -> Batch:
    """Once a model has had weights, it always gets some.

    tf-keras would compile it again at each change, and keep the other of its two functions as it was.
    """
    functions = [getattr(model, name, None) for name in ("train_function", "test_function")]
    inputs = (tensor for function in functions for tensor in getattr(function, "inputs", ()))
    had_weights = any("_sample_weights" in getattr(tensor, "name", "") for tensor in inputs)
    if not had_weights and class_weight is None and len(batch) < 3:
        return batch
    x, y, weights = tf_keras_internals.standardized(model, *batch, class_weight=class_weight)
    weights = weights or [None] * len(y)
    if not had_weights and all(weight is None for weight in weights):
        return x, y
    if not (had_weights and tf_keras_internals.takes_sample_weights(model)):
        model.train_function = model.test_function = None
    ranks = [1 + (mode == "temporal") for mode in tf_keras_internals.sample_weight_modes(model)]
    ones = [np.ones(targets.shape[:rank], "float32") for targets, rank in zip(y, ranks, strict=False)]
    return x, y, [default if weight is None else weight for weight, default in zip(weights, ones, strict=False)]


class _Means:
    def __init__(self, model: Any) -> None:
        self._model, self._count = model, 0
        self._totals: dict[str, float] = {}
        # A metric such as AUC has no mean over batches. It keeps its own state through the epoch.
        self.resets = all(isinstance(metric, keras.metrics.Mean) for metric in model.metrics)
        model.reset_metrics()

    def add(self, results: Any, size: int) -> dict[str, Any]:
        values = dict(zip(self._model.metrics_names, tf.nest.flatten(results), strict=True))
        self._count += size
        for name, value in values.items():
            is_own_mean = not self.resets and name != "loss"
            self._totals[name] = value * self._count if is_own_mean else self._totals.get(name, 0.0) + value * size
        return values

    def result(self) -> dict[str, float]:
        return {name: float(total / self._count) for name, total in self._totals.items()}


def evaluated(model: Any, batches: Epoch) -> dict[str, float]:
    means = _Means(model)
    for batch in batches():
        means.add(
            model.test_on_batch(*_with_sample_weights(model, batch), reset_metrics=means.resets), reading.size(batch)
        )
    return means.result()


def _call_batch_hooks(callbacks: Any, moment: str, step: int, logs: dict[str, Any]) -> None:
    """Today's Keras gives the old hooks their logs by keyword, whatever they call them."""
    for callback in callbacks:
        hook = f"on_train_batch_{moment}"
        is_old = getattr(type(callback), hook) is getattr(keras.callbacks.Callback, hook) and hook not in vars(callback)
        getattr(callback, f"on_batch_{moment}" if is_old else hook)(step, logs)


class Loop:
    def __init__(
        self, model: Any, callbacks: Any, verbose: int, class_weight: Any, validation_freq: int, batch_size: int = 0
    ) -> None:
        self._model, self._verbose, self._class_weight = model, verbose, class_weight
        self._callbacks, self._validation_freq, self._batch_size = list(callbacks or []), validation_freq, batch_size
        self.validation: Epoch | None = None
        self._validation_arrays: list[Any] | None = None

    def validate_on_arrays(self, validation_data: Any) -> None:
        x, y, weights = data = tf_keras_internals.standardized(self._model, *validation_data)
        count = x[0].shape[0]
        weights = [np.ones(count, "float32") if weight is None else weight for weight in weights or [None] * len(y)]
        self._validation_arrays = [*x, *y, *weights]

        def batches() -> Iterator[Batch]:
            size = self._batch_size
            return (reading.rows(data, slice(start, start + size)) for start in range(0, count, size))

        self.validation = batches

    def run(self, training: Epoch, epochs: range, counts: str, length: int) -> Any:
        model, names = self._model, self._model.metrics_names
        model.history, model.stop_training = keras.callbacks.History(), False
        callbacks = keras.callbacks.CallbackList([*self._callbacks, model.history], model=model)
        params = {"steps": None, "samples": None, counts: length, "batch_size": self._batch_size or None}
        params |= {"epochs": epochs.stop, "verbose": self._verbose, "do_validation": bool(self.validation)}
        params |= {"nb_epoch": epochs.stop, "nb_sample": params["samples"]}
        callbacks.set_params(params | {"metrics": names + [f"val_{name}" for name in names if self.validation]})
        for callback in self._callbacks:
            callback.validation_data = self._validation_arrays
        callbacks.on_train_begin({})
        for epoch in epochs:
            if self._verbose:
                print(f"Epoch {epoch + 1}/{epochs.stop}")
            callbacks.on_epoch_begin(epoch, {})
            bar = keras.utils.Progbar(length, verbose=self._verbose)
            logs = self._train_one_epoch(training, callbacks, bar, counts)
            if self.validation and (epoch + 1) % self._validation_freq == 0:
                scores = {f"val_{name}": value for name, value in evaluated(model, self.validation).items()}
                logs |= scores
                bar.update(length, list(scores.items()))
            else:
                bar.update(length)
            callbacks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        callbacks.on_train_end({})
        return model.history

    def _train_one_epoch(self, training: Epoch, callbacks: Any, bar: Any, counts: str) -> dict[str, float]:
        model, means, done = self._model, _Means(self._model), 0
        for step, batch in enumerate(training()):
            logs = {"batch": step, "size": (size := reading.size(batch))}
            self._batch_size = self._batch_size or size
            _call_batch_hooks(callbacks, "begin", step, logs)
            results = model.train_on_batch(
                *_with_sample_weights(model, batch, self._class_weight), reset_metrics=means.resets
            )
            values = means.add(results, size)
            _call_batch_hooks(callbacks, "end", step, logs | values)
            done += 1 if counts == "steps" else size
            bar.update(min(done, bar.target), list(values.items()), finalize=False)
            if model.stop_training:
                break
        return means.result()
