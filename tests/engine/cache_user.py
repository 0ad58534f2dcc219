"""Read a text of numbers through a cache, and print their sum and how many rows were computed."""

import sys
import tempfile
import time

import tensorflow as tf

import tfload
from tfload.engine.cache.store import RowStore

tempfile.tempdir = None
path, cache, *waits = sys.argv[1:]
computed, add = [], RowStore.add
RowStore.add = lambda self, ticket, keys, *columns: (computed.append(len(keys)), add(self, ticket, keys, *columns))


def parse(line):
    value = tf.strings.to_number(line, tf.int64)
    return tf.cond(value > 0, lambda: value, lambda: -value)


dataset = tfload.from_text_lines(path, parse, cache=cache, batch_size=500)
print("sum", sum(batch.sum() for batch in dataset.as_numpy_iterator()), "computed", sum(computed))
if waits:
    time.sleep(100)
