"""Bottlenecks are planted with sleeps, which take the same time on a busy machine."""

import collections
import time

import numpy as np
import tensorflow as tf

import tfload


def sleeping(seconds):
    """A function that passes its tensors on, late."""

    def sleep():
        time.sleep(seconds)
        return np.int64(0)

    @tf.autograph.experimental.do_not_convert
    def late(*tensors):
        with tf.control_dependencies(tensors):
            slept = tf.numpy_function(sleep, [], tf.int64)
        with tf.control_dependencies([slept]):
            return tuple(map(tf.identity, tensors)) if tensors[1:] else tf.identity(tensors[0])

    return late


def loop(data, step_seconds=0.0, seconds=10.0, log_dir=None, least=0.5):
    """Runs until the monitor has a stage that accounts for the wait, or for that long."""
    with tfload.Monitor(log_dir) as monitor:
        for _ in monitor.watch(data):
            time.sleep(step_seconds)
            run = monitor._recorder
            if run._seconds > seconds or (run.tracer.stage(0) and not run.tracer.window and run._seconds > least):
                break
    return monitor.verdict


def charts(log_dir):
    """As TensorBoard's own reader finds them: the description and the (step, value) pairs of each."""
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    events = EventAccumulator(str(log_dir / "tfload"), tensor_size_guidance={"scalars": 0}).Reload()
    Chart = collections.namedtuple("Chart", "description steps values")
    return {
        tag: Chart(
            events.SummaryMetadata(tag).summary_description,
            [event.step for event in events.Tensors(tag)],
            [tf.make_ndarray(event.tensor_proto).item() for event in events.Tensors(tag)],
        )
        for tag in events.Tags()["tensors"]
    }
