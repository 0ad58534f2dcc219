"""`fit`, `fit_generator` and its kin, with old Keras's arguments, on its loop."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.legacy.old_keras import models, package, reading
from tfload.legacy.old_keras.loop import Loop, evaluated
from tfload.legacy.old_keras.reading import Batch
from tfload.runtime.keras import tf_keras_internals

keras = package.current()
_KERAS_1 = {
    **{"nb_epoch": "epochs", "nb_val_samples": "validation_steps", "val_samples": "steps", "nb_worker": "workers"},
    **{"pickle_safe": "use_multiprocessing", "max_q_size": "max_queue_size"},
}


def fit_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    """`model.fit_generator`. With `counts="samples"`, the numbers of steps are numbers of examples, as in Keras 1."""
    return _called("fit_generator", _fit_generator, model, arguments, keywords)


def evaluate_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    return _called("evaluate_generator", _evaluate_generator, model, arguments, keywords)


def predict_generator(model: Any, *arguments: Any, **keywords: Any) -> Any:
    return _called("predict_generator", _predict_generator, model, arguments, keywords)


def fit(model: Any, x: Any = None, *arguments: Any, **keywords: Any) -> Any:
    """`model.fit`."""
    if not isinstance(model, keras.Model) or not all(hasattr(array, "shape") for array in reading.arrays(x)):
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
    queueing = (counts, max_queue_size, workers, use_multiprocessing)
    steps_per_epoch = _length(generator, steps_per_epoch)
    with contextlib.ExitStack() as stack:
        training = stack.enter_context(
            reading.read(generator, steps_per_epoch, *queueing, shuffle=shuffle and counts == "steps")
        )
        loop = Loop(model, callbacks, verbose, models.class_weight(class_weight), validation_freq)
        if isinstance(validation_data, tuple | list):
            loop.validate_on_arrays(validation_data)
        elif validation_data is not None:
            validation_steps = _length(validation_data, validation_steps)
            loop.validation = stack.enter_context(reading.read(validation_data, validation_steps, *queueing))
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
    **unsupported: Any,
) -> Any:
    if any(value is not None for value in unsupported.values()):
        raise TypeError(f"tfload.legacy.fit takes no {', '.join(unsupported)} for arrays. Call model.fit itself.")
    data = tf_keras_internals.standardized(model, x, y, sample_weight, class_weight=models.class_weight(class_weight))
    count, size = data[0][0].shape[0], batch_size or 32
    if validation_data is None and validation_split:
        kept = int(count * (1 - validation_split))
        count, validation_data = kept, reading.rows(data, slice(kept, None))

    def training() -> Iterator[Batch]:
        order = np.random.permutation(count) if shuffle is True else np.arange(count)
        parts = [order[start : start + size] for start in range(0, count, size)]
        if shuffle == "batch":
            np.random.shuffle(parts)
        return (reading.rows(data, part) for part in parts)

    loop = Loop(model, callbacks, verbose, None, validation_freq, size)
    if validation_data is not None:
        loop.validate_on_arrays(validation_data)
    return loop.run(training, range(initial_epoch, epochs), "samples", count)


def _evaluate_generator(
    model: Any, generator: Any, steps: Any = None, *queueing: Any, counts: str = "steps", verbose: int = 0, **named: Any
) -> Any:
    with reading.read(generator, _length(generator, steps), counts, *queueing, **named) as batches:
        values = list(evaluated(model, batches).values())
    return values if len(values) > 1 else values[0]


def _predict_generator(
    model: Any, generator: Any, steps: Any = None, *queueing: Any, counts: str = "steps", verbose: int = 0, **named: Any
) -> Any:
    named["is_labelled"] = False
    with reading.read(generator, _length(generator, steps), counts, *queueing, **named) as batches:
        parts = [tf.nest.flatten(model.predict_on_batch(batch[0])) for batch in batches()]
    outputs = [np.concatenate(column) for column in zip(*parts, strict=True)]
    return outputs if len(outputs) != 1 else outputs[0]


def _length(source: Any, steps: Any) -> Any:
    if steps is None and not hasattr(source, "__len__"):
        raise ValueError("A generator has no length. Give the number of steps.")
    return len(source) if steps is None else steps
