"""Files that have no name, and so cannot outlive the processes that hold them."""

import ctypes
import os
import sys
import tempfile

_CLOSE_ON_EXEC = 1


def nameless_file(label: str) -> int:
    """Open a file, in memory if the system can do that, and return its descriptor. `label` shows in /proc/self/maps.

    It takes no room in /dev/shm, which containers keep small.
    """
    if (file := _in_memory(label)) < 0:
        file, path = tempfile.mkstemp(prefix=label)
        os.unlink(path)
    return file


def _in_memory(label: str) -> int:
    # Conda's builds of Python lack os.memfd_create, even where the C library has it.
    create = getattr(ctypes.CDLL(None), "memfd_create", None) if sys.platform == "linux" else None
    return create(label.encode(), _CLOSE_ON_EXEC) if create else -1
