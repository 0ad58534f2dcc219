"""Print how far anonymous memory grows, in bytes, with a stalled consumer and then a fast one."""

import sys
import time

import tensorflow.compat.v1 as tf

import tfload
from tests.support import peak_growth


def inputs():
    _, record = tf.TFRecordReader().read(tf.train.string_input_producer([sys.argv[1]]))
    image = tf.cast(tf.reshape(tf.decode_raw(record, tf.uint8), [int(sys.argv[2])]), tf.float32)
    return tf.train.shuffle_batch([image + tf.random_uniform([]), record], 16, 10**6 + 16, 10**6, num_threads=16)


with peak_growth():
    batches = iter(tfload.from_queue_pipeline(inputs, memory_budget=int(sys.argv[3])))
    next(batches)
    time.sleep(1.5)
    stop = time.monotonic() + 4
    while time.monotonic() < stop:
        next(batches)
