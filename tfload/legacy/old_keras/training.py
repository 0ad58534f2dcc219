"""Old Keras's training loop, for tf-keras.

Callbacks get each batch's own metrics and size, and the validation arrays. An epoch's value is the mean over examples.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.legacy.old_keras import optimizers, package

keras = package.current()
_KERAS_1 = {
    **{"nb_epoch": "epochs", "nb_val_samples": "validation_steps", "val_samples": "steps", "nb_worker": "workers"},
    **{"pickle_safe": "use_multiprocessing", "max_q_size": "max_queue_size"},
}
Batch = tuple[Any, ...]
# The batches of one epoch.
Epoch = Callable[[], Iterator[Batch]]


def fit_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    """`model.fit_generator`. With `counts="samples"`, the numbers of steps are numbers of examples, as in Keras 1."""
    return _called("fit_generator", _fit_generator, model, arguments, keywords)


def evaluate_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    return _called("evaluate_generator", _evaluate_generator, model, arguments, keywords)


def predict_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    return _called("predict_generator", _predict_generator, model, arguments, keywords)


def fit(model: Any, x: Any = None, *arguments: Any, **keywords: Any) -> Any:
    """`model.fit`."""
    if not isinstance(model, keras.Model) or not all(hasattr(array, "shape") for array in _arrays(x)):
        return model.fit(x, *arguments, **keywords)
    return _fit(model, x, *arguments, **keywords)


def _called(name: str, function: Any, model: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    if not isinstance(model, keras.Model):
        keywords.pop("counts", None)
        return getattr(model, name)(*arguments, **keywords)
    return function(model, *arguments, **{_KERAS_1.get(key, key): value for key, value in keywords.items()})


def _fit_generator(
    model: Any,
    generator: Any,
    steps_per_epoch: Any = None,
    epochs: int = 1,
    verbose: int = 1,
    callbacks: Any = None,
    validation_data: Any = None,
    validation_steps: Any = None,
    class_weight: Any = None,
    max_queue_size: int = 10,
    workers: int = 1,
    use_multiprocessing: bool = False,
    shuffle: bool = True,
    initial_epoch: int = 0,
    samples_per_epoch: Any = None,
    validation_freq: int = 1,
    counts: str = "steps",
) -> Any:
    if samples_per_epoch is not None:
        size = getattr(generator, "batch_size", None) if counts == "steps" else None
        steps_per_epoch = samples_per_epoch // size if size else samples_per_epoch
    reading = (counts, max_queue_size, workers, use_multiprocessing)
    steps_per_epoch = _length(generator, steps_per_epoch)
    with contextlib.ExitStack() as stack:
        training = stack.enter_context(
            _read(generator, steps_per_epoch, *reading, shuffle=shuffle and counts == "steps")
        )
        loop = _Loop(model, callbacks, verbose, optimizers.class_weight(class_weight), validation_freq)
        if isinstance(validation_data, tuple | list):
            loop.validate_on_arrays(validation_data)
        elif validation_data is not None:
            validation_steps = _length(validation_data, validation_steps)
            loop.validation = stack.enter_context(_read(validation_data, validation_steps, *reading))
        return loop.run(training, range(initial_epoch, epochs), counts, math.ceil(steps_per_epoch))


def _fit(
    model: Any,
    x: Any,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int = 1,
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: Any = True,
    class_weight: Any = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    validation_freq: int = 1,
    **others: Any,
) -> Any:
    if any(value is not None for value in others.values()):
        raise TypeError(f"tfload.legacy.fit takes no {', '.join(others)} for arrays. Call model.fit itself.")
    data = tuple(model._standardize_user_data(x, y, sample_weight, optimizers.class_weight(class_weight)))
    count, size = data[0][0].shape[0], batch_size or 32
    if validation_data is None and validation_split:
        kept = int(count * (1 - validation_split))
        count, validation_data = kept, _rows(data, slice(kept, None))

    def training() -> Iterator[Batch]:
        order = np.random.permutation(count) if shuffle is True else np.arange(count)
        parts = [order[start : start + size] for start in range(0, count, size)]
        if shuffle == "batch":
            np.random.shuffle(parts)
        return (_rows(data, part) for part in parts)

    loop = _Loop(model, callbacks, verbose, None, validation_freq, size)
    if validation_data is not None:
        loop.validate_on_arrays(validation_data)
    return loop.run(training, range(initial_epoch, epochs), "samples", count)


def _evaluate_generator(
    model: Any, generator: Any, steps: Any = None, *reading: Any, counts: str = "steps", verbose: int = 0, **named: Any
) -> Any:
    with _read(generator, _length(generator, steps), counts, *reading, **named) as batches:
        values = list(_evaluated(model, batches).values())
    return values if len(values) > 1 else values[0]


def _predict_generator(
    model: Any, generator: Any, steps: Any = None, *reading: Any, counts: str = "steps", verbose: int = 0, **named: Any
) -> Any:
    with _read(generator, _length(generator, steps), counts, *reading, **named | {"is_labelled": False}) as batches:
        parts = [tf.nest.flatten(model.predict_on_batch(batch[0])) for batch in batches()]
    outputs = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return outputs if len(outputs) != 1 else outputs[0]


def _length(source: Any, steps: Any) -> Any:
    if steps is None and not hasattr(source, "__len__"):
        raise ValueError("A generator has no length. Give the number of steps.")
    return len(source) if steps is None else steps


@contextlib.contextmanager
def _read(
    source: Any,
    limit: float,
    counts: str,
    max_queue_size: int = 10,
    workers: int = 1,
    use_multiprocessing: bool = False,
    shuffle: bool = False,
    is_labelled: bool = True,
) -> Iterator[Epoch]:
    """Each epoch goes on where the last one stopped."""
    if isinstance(source, keras.utils.Sequence):
        enqueuer = keras.utils.OrderedEnqueuer(source, use_multiprocessing, shuffle and workers > 0)
        stream = _endless(source)
    else:
        enqueuer, stream = keras.utils.GeneratorEnqueuer(source, use_multiprocessing), source
    if workers > 0:
        enqueuer.start(workers, max_queue_size)
        stream = enqueuer.get()

    def epoch() -> Iterator[Batch]:
        done = 0
        while done < limit:
            try:
                batch = next(stream)
            except StopIteration:
                raise ValueError(f"The generator ended after {done} of {limit} {counts}. Make it endless.") from None
            # Without targets, a list is the model's inputs.
            batch = tuple(batch) if isinstance(batch, tuple) or (is_labelled and isinstance(batch, list)) else (batch,)
            done += 1 if counts == "steps" else _size(batch)
            yield batch

    try:
        yield epoch
    finally:
        if workers > 0:
            enqueuer.stop()


def _endless(sequence: Any) -> Iterator[Any]:
    while True:
        yield from (sequence[index] for index in range(len(sequence)))
        sequence.on_epoch_end()


def _arrays(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return list(value) if isinstance(value, list | tuple) and value else [value]


def _size(batch: Batch) -> int:
    first = _arrays(batch[0])[0]
    return 1 if first is None else np.shape(first)[0]


def _rows(data: Batch, rows: Any) -> Batch:
    return tuple(tf.nest.map_structure(lambda array: None if array is None else array[rows], data))


def _weighted(model: Any, batch: Batch, class_weight: Any = None) -> Batch:
    """Once a model has had weights, it always gets some.

    tf-keras would compile it again at each change, and keep the other of its two functions as it was.
    """
    functions = [getattr(model, name, None) for name in ("train_function", "test_function")]
    inputs = (tensor for function in functions for tensor in getattr(function, "inputs", ()))
    had_weights = any("_sample_weights" in getattr(tensor, "name", "") for tensor in inputs)
    if not had_weights and class_weight is None and len(batch) < 3:
        return batch
    x, y, weights = model._standardize_user_data(*batch, class_weight=class_weight)
    weights = weights or [None] * len(y)
    if not had_weights and all(one is None for one in weights):
        return x, y
    if not (had_weights and model._feed_sample_weights):
        model.train_function = model.test_function = None
    ranks = [1 + (mode == "temporal") for mode in model._sample_weight_modes]
    ones = [np.ones(targets.shape[:rank], "float32") for targets, rank in zip(y, ranks, strict=False)]
    return x, y, [default if one is None else one for one, default in zip(weights, ones, strict=False)]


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


def _evaluated(model: Any, batches: Epoch) -> dict[str, float]:
    means = _Means(model)
    for batch in batches():
        means.add(model.test_on_batch(*_weighted(model, batch), reset_metrics=means.resets), _size(batch))
    return means.result()


class _Loop:
    def __init__(
        self, model: Any, callbacks: Any, verbose: int, class_weight: Any, validation_freq: int, batch_size: int = 0
    ) -> None:
        self._model, self._verbose, self._class_weight = model, verbose, class_weight
        self._callbacks, self._validation_freq, self._batch_size = list(callbacks or []), validation_freq, batch_size
        self.validation: Epoch | None = None
        self._validation_arrays: list[Any] | None = None

    def validate_on_arrays(self, given: Any) -> None:
        x, y, weights = data = self._model._standardize_user_data(*given)
        count = x[0].shape[0]
        weights = [np.ones(count, "float32") if one is None else one for one in weights or [None] * len(y)]
        self._validation_arrays = [*x, *y, *weights]

        def batches() -> Iterator[Batch]:
            size = self._batch_size
            return (_rows(data, slice(start, start + size)) for start in range(0, count, size))

        self.validation = batches

    def run(self, training: Epoch, epochs: range, counts: str, length: int) -> Any:
        model, names = self._model, self._model.metrics_names
        model.history, model.stop_training = keras.callbacks.History(), False
        callbacks = keras.callbacks.CallbackList([*self._callbacks, model.history], model=model)
        known = {"steps": None, "samples": None, counts: length, "batch_size": self._batch_size or None}
        known |= {"epochs": epochs.stop, "verbose": self._verbose, "do_validation": bool(self.validation)}
        known |= {"nb_epoch": epochs.stop, "nb_sample": known["samples"]}
        callbacks.set_params(known | {"metrics": names + [f"val_{name}" for name in names if self.validation]})
        for callback in self._callbacks:
            callback.validation_data = self._validation_arrays
        callbacks.on_train_begin({})
        for epoch in epochs:
            if self._verbose:
                print(f"Epoch {epoch + 1}/{epochs.stop}")
            callbacks.on_epoch_begin(epoch, {})
            bar = keras.utils.Progbar(length, verbose=self._verbose)
            logs = self._trained(training, callbacks, bar, counts)
            if self.validation and (epoch + 1) % self._validation_freq == 0:
                scores = {f"val_{name}": value for name, value in _evaluated(model, self.validation).items()}
                logs |= scores
                bar.update(length, list(scores.items()))
            else:
                bar.update(length)
            callbacks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
        callbacks.on_train_end({})
        return model.history

    def _trained(self, training: Epoch, callbacks: Any, bar: Any, counts: str) -> dict[str, float]:
        model, means, done = self._model, _Means(self._model), 0
        for step, batch in enumerate(training()):
            logs = {"batch": step, "size": (size := _size(batch))}
            self._batch_size = self._batch_size or size
            callbacks.on_train_batch_begin(step, logs)
            results = model.train_on_batch(*_weighted(model, batch, self._class_weight), reset_metrics=means.resets)
            values = means.add(results, size)
            callbacks.on_train_batch_end(step, logs | values)
            done += 1 if counts == "steps" else size
            bar.update(min(done, bar.target), list(values.items()), finalize=False)
            if model.stop_training:
                break
        return means.result()
