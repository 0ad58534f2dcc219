"""Trains on a server until it is stopped."""

import signal
import sys

import keras
import tensorflow as tf

import tfload
from tests.distribute.support import QUIET, X, Y, model_of

signal.signal(signal.SIGINT, signal.default_int_handler)
with tfload.remote(sys.argv[1]):
    say = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: step == 3 and print("training"))
    data = tf.data.Dataset.from_tensors((X, Y)).repeat()
    model_of(optimizer="sgd").fit(data, steps_per_epoch=10**8, callbacks=[say], **QUIET)
