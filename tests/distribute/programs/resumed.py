"""Trains with a backup, prints each batch, and kills itself at the given moment: FOLDER WAY MOMENT."""

import os
import signal
import sys

import keras
import numpy as np
import tensorflow as tf

import tfload

folder, way, moment = sys.argv[1:]
strategy = tfload.strategy()


def reach(name):
    if name == moment:
        os.kill(os.getpid(), signal.SIGKILL)


class Model(keras.Sequential):
    def save_weights(self, path):
        super().save_weights(path)
        reach(f"saving {int(self.optimizer.iterations.numpy())}")


with strategy.scope():
    layers = keras.layers.Flatten(), keras.layers.Dropout(0.5, seed=1), keras.layers.Dense(1, kernel_initializer="ones")
    model = Model([keras.Input((4, 4, 1)), *layers])
    model.compile(keras.optimizers.SGD(0.01, momentum=0.5), "mse")
images = np.random.default_rng(0).random((44, 4, 4, 1), np.float32)
augment = tfload.Augment(rotation=90)
data = tfload.from_arrays((images, tf.range(44.0)), batch_size=8, shuffle=True, seed=1, transform=augment)
killer = keras.callbacks.LambdaCallback(
    on_train_batch_begin=lambda batch, logs: reach(f"step {int(model.optimizer.iterations.numpy())}")
)
options = {"epochs": 3, "shuffle": False, "verbose": 0}
if way == "model.fit":
    model.fit(data, callbacks=[killer, tfload.BackupAndRestore(folder, save_freq=2)], **options)
else:
    tfload.fit(model, data, callbacks=[killer, keras.callbacks.BackupAndRestore(folder, save_freq=2)], **options)
print(int(model.optimizer.iterations.numpy()), np.concatenate(model.get_weights(), None).tolist())
