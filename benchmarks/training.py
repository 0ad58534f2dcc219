"""Three Keras programs, each limited by something else. `python -m benchmarks.training NAME` trains one for ever."""

import sys
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

BATCH = 32


def _compiled(shape: tuple[int, ...], *layers: Any) -> Any:
    model = keras.Sequential([keras.Input(shape), *layers, keras.layers.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    return model


def _constant(*shape: int) -> tf.data.Dataset:
    random = np.random.default_rng(0)
    return tf.data.Dataset.from_tensors((random.random((BATCH, *shape), "float32"), np.arange(BATCH) % 10)).repeat()


def dense() -> tuple[Any, tf.data.Dataset]:
    return _compiled((64,), keras.layers.Dense(128, "relu"), keras.layers.Dense(64, "relu")), _constant(64)


def convolutional() -> tuple[Any, tf.data.Dataset]:
    blocks = ((keras.layers.Conv2D(size, 3, activation="relu"), keras.layers.MaxPooling2D()) for size in (32, 64))
    layers = [layer for block in blocks for layer in block]
    return _compiled((32, 32, 3), *layers, keras.layers.Flatten()), _constant(32, 32, 3)


def input_bound() -> tuple[Any, tf.data.Dataset]:
    jpeg = tf.io.encode_jpeg(np.random.default_rng(0).integers(0, 256, (224, 224, 3), "uint8"))

    def decode(contents: tf.Tensor) -> tuple[tf.Tensor, int]:
        return tf.image.resize(tf.io.decode_jpeg(contents, 3), (16, 16)) / 255, 1

    data = tf.data.Dataset.from_tensors(jpeg).repeat().map(decode, tf.data.AUTOTUNE).batch(BATCH).prefetch(2)
    return _compiled((16, 16, 3), keras.layers.Flatten(), keras.layers.Dense(32, "relu")), data


PROGRAMS = {"dense": dense, "convolutional": convolutional, "input-bound": input_bound}


def steady(name: str, seconds: float) -> Callable[[], int]:
    """Keras's own train function over one endless iterator, so that no run pays for starting a pipeline."""
    model, data = PROGRAMS[name]()
    model.fit(data, steps_per_epoch=3, verbose=0, shuffle=False)
    iterator = iter(data)

    def run() -> int:
        steps, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            model.train_function(iterator)
            steps += 1
        return steps * BATCH

    def prepare() -> None:
        """What was prefetched during the others' runs is not this run's work."""
        for _ in range(5):
            model.train_function(iterator)

    run.prepare = prepare
    return run


if __name__ == "__main__":
    model, data = PROGRAMS[sys.argv[1]]()
    model.fit(data, steps_per_epoch=10**9, verbose=0, shuffle=False)
