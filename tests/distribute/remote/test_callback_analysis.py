import functools
import time

import keras
import pytest

from tfload.distribute.remote import callback_analysis

callbacks = keras.callbacks
WEIGHT, SEEN = [object()], []


class Recording(callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.losses, self.count = [], 0

    def on_batch_end(self, batch, logs):
        self.count += 1
        self.losses.append((time.time(), float(logs["loss"])))


class Stopping(callbacks.Callback):
    def on_train_batch_end(self, batch, logs):
        self.model.stop_training = True


class Delegating(Recording):
    def on_batch_end(self, batch, logs):
        self.on_epoch_end(batch)


class Passing(Recording):
    def on_batch_end(self, batch, logs):
        print(self)


class Inheriting(Recording):
    def on_batch_end(self, batch, logs):
        super().on_batch_end(batch, logs)


class Holding(Recording):
    def __init__(self):
        super().__init__()
        self.count = WEIGHT[0]


def hook(function):
    return callbacks.LambdaCallback(on_train_batch_begin=function)


def closing_over(value):
    return hook(lambda batch, logs: value.append(batch))


@pytest.mark.parametrize(
    "callback",
    [
        Recording(),
        callbacks.ProgbarLogger(),
        callbacks.TerminateOnNaN(),
        callbacks.EarlyStopping(),
        callbacks.ModelCheckpoint("a.keras"),
        callbacks.BackupAndRestore("backup"),
        hook(lambda batch, logs: SEEN.append(batch)),
        closing_over([]),
    ],
)
def test_steps_may_run_ahead_of(callback):
    assert callback_analysis.first_stateful([callback], "train") is None


@pytest.mark.parametrize(
    "callback",
    [
        *(kind() for kind in (Stopping, Delegating, Passing, Inheriting, Holding)),
        callbacks.ModelCheckpoint("a.keras", save_freq=10),
        callbacks.BackupAndRestore("backup", save_freq=10),
        hook(lambda batch, logs: WEIGHT[0].assign(batch)),
        hook(lambda batch, logs, weights=WEIGHT: weights[0].assign(batch)),
        hook(lambda batch, logs: [weight.assign(batch) for weight in WEIGHT]),
        hook(lambda batch, logs: keras.backend.clear_session()),
        hook(lambda batch, logs: globals()["model"].save("a.keras")),
        hook(functools.partial(print, WEIGHT)),
        closing_over([WEIGHT]),
    ],
)
def test_steps_wait_for(callback):
    assert callback_analysis.first_stateful([callbacks.History(), callback], "train") == type(callback).__name__
    assert callback_analysis.first_stateful([callback], "test") is None
