"""Let a program end while tf.data is still reading ahead through a py_func.

Once Python begins to shut down, it ends any thread that calls into it. Deleting a session or an iterator then
waits for that thread for ever.
"""

import atexit
import ctypes
import functools
import gc
import sys
import threading
import time

import tensorflow as tf

_QUIET_SECONDS, _MOST_SECONDS = 0.2, 3.0


@functools.cache
def protect_exit() -> None:
    atexit.register(_before_exit)


def _before_exit() -> None:
    start = busy = time.monotonic()
    # Reading ahead stops by itself when the buffers are full.
    while (now := time.monotonic()) - busy < _QUIET_SECONDS and now - start < _MOST_SECONDS:
        ours = {thread.ident for thread in threading.enumerate() if not thread.name.startswith("Dummy")}
        if sys._current_frames().keys() - ours:
            busy = now
        time.sleep(0.002)
    # In case it has not, they are never deleted.
    for candidate in gc.get_objects():
        if issubclass(type(candidate), tf.compat.v1.Session | tf.compat.v1.InteractiveSession | tf.data.Iterator):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(candidate))
