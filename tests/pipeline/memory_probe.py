"""Print how far anonymous memory grows, in bytes, with a stalled consumer and over 20 epochs."""

import json
import sys
import time

import tensorflow as tf

from tests.support import peak_growth
from tfload import from_fixed_records

options = json.loads(sys.argv[1])
if options.pop("scale", False):
    options["transform"] = lambda x, label: (tf.cast(x, tf.float32) / 255, label)
# Before TensorFlow's runtime starts, so that its 30-odd MiB count against the allowance too.
with peak_growth():
    dataset = from_fixed_records(**options)
    stalled = iter(dataset)
    next(stalled)
    time.sleep(1.5)
    del stalled
    for _ in range(20):
        for _ in dataset:
            pass
