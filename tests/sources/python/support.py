"""Ways to read a result back, and to look at workers from outside."""

import contextlib
import threading
import time

import psutil
import pytest
import tensorflow as tf

# A warning that a test does not expect is a failure, and so is a hang.
STRICT = [pytest.mark.filterwarnings("error::UserWarning"), pytest.mark.timeout(120)]


def listed(dataset):
    """One pass, as plain Python values."""
    return [tf.nest.map_structure(_plain, element) for element in dataset.as_numpy_iterator()]


def _plain(value):
    return value if isinstance(value, bytes) else value.tolist()


def fails(dataset, pattern):
    """The message of the error that a pass ends with."""
    with pytest.raises(tf.errors.OpError, match=pattern) as caught:
        listed(dataset)
    return caught.value.message


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(pids, seconds=10):
    stop = time.monotonic() + seconds
    while (left := list(filter(is_running, pids))) and time.monotonic() < stop:
        time.sleep(0.02)
    return left


@contextlib.contextmanager
def workers_growth():
    """Gives a list that ends with the most that new processes together held of their own."""
    peak, old, done = [0], set(psutil.Process().children(recursive=True)), threading.Event()

    def watch():
        while not done.wait(0.005):
            total = 0
            for child in set(psutil.Process().children(recursive=True)) - old:
                with contextlib.suppress(psutil.Error):
                    total += child.memory_full_info().uss
            peak[0] = max(peak[0], total)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()
