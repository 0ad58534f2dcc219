"""Print how far anonymous memory grows, in bytes, with a stalled consumer and over 20 epochs."""

import json
import sys
import threading
import time
from pathlib import Path

import tensorflow as tf

from tfload import from_fixed_records


def anonymous():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


def watch():
    global peak
    while True:
        peak = max(peak, anonymous())
        time.sleep(0.005)


options = json.loads(sys.argv[1])
if options.pop("scale", False):
    options["transform"] = lambda x, label: (tf.cast(x, tf.float32) / 255, label)
# Before TensorFlow's runtime starts, so that its 30-odd MiB count against the allowance too.
before = peak = anonymous()
threading.Thread(target=watch, daemon=True).start()
dataset = from_fixed_records(**options)
stalled = iter(dataset)
next(stalled)
time.sleep(1.5)
del stalled
for _ in range(20):
    for _ in dataset:
        pass
print(peak - before)
