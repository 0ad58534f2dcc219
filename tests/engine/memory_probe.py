"""Print how far anonymous memory grows, in bytes, with a stalled consumer and over many epochs."""

import importlib
import json
import sys
import time

import tensorflow as tf

import tfload
from tests.support import peak_growth

options = json.loads(sys.argv[1])
load, epochs = getattr(tfload, options.pop("loader", "from_fixed_records")), options.pop("epochs", 5)
if options.pop("decode", False):
    options["parse"] = lambda *given: tf.cast(tf.reshape(tf.io.decode_raw(given[-1], tf.uint8), [-1]), tf.float32)
if options.pop("is_large", False):
    importlib.import_module("tfload.sources.variable_length.source").MOST_SCANNED_BYTES = 0
if options.pop("scale", False):
    options["transform"] = lambda x, label: (tf.cast(x, tf.float32) / 255, label)
# Before TensorFlow's runtime starts, so that its 30-odd MiB count against the allowance too.
with peak_growth():
    dataset = load(**options)
    stalled = iter(dataset)
    next(stalled)
    time.sleep(1.5)
    del stalled
    for _ in range(epochs):
        for _ in dataset:
            pass
