"""The chief of a cluster with parameter servers."""

import os
import signal
import sys

import keras
import numpy as np
import psutil
import pytest

import tfload
from tests.distribute.support import QUIET, Census, X, Y, loss_with_a_bystander, model_of

spec, *workers = sys.argv[1:]
workers = [psutil.Process(int(pid)) for pid in workers]
strategy = tfload.strategy(spec)
labels = np.arange(600)
features = np.tile(X, (3, 1))[:600]

with strategy.scope():
    model = model_of(optimizer=keras.optimizers.SGD(1e-6), loss=loss_with_a_bystander(), metrics=[Census(600)])
before = [sum(worker.cpu_times()[:2]) for worker in workers]
options = {"batch_size": 2, "epochs": 2, "validation_data": (features[:599], labels[:599])}
history = tfload.fit(model, features, labels, **options, **QUIET).history
assert model.optimizer.iterations.numpy() == 600
assert [history[name] for name in ("least", "most", "val_least", "val_most")] == [[1, 1], [1, 1], [0, 0], [1, 1]]
assert all(sum(worker.cpu_times()[:2]) > 0.1 + seconds for worker, seconds in zip(workers, before, strict=True))

# A constant gradient gives the same weights in any order, unless an update is lost.
with strategy.scope():
    limits = {"kernel_constraint": "non_neg", "bias_constraint": keras.constraints.MaxNorm(7)}
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros", **limits)])
    model.compile(keras.optimizers.SGD(1.0), lambda _, guess: -guess)
tfload.fit(model, np.ones((500, 1)), np.ones(500), batch_size=1, **QUIET)
kernel, bias = (weight.item() for weight in model.get_weights())
assert kernel == 500
assert 3 < bias < 7.001
print("counted")

kill = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: os.kill(workers[0].pid, signal.SIGKILL))
with pytest.raises(tfload.RemoteError, match=r"The worker localhost:\d+ was lost"):
    tfload.fit(model, Y, Y, epochs=2, callbacks=[kill], **QUIET)
print("noticed")
