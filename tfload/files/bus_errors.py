"""Keep the process alive when a mapped file is truncated under it (Linux).

Touching a page beyond the new end raises SIGBUS in the thread that copies it. The handler swaps that mapping
for blank pages whose seal is wrong, so the copy finishes, and the seal check in `mapped` raises a DataError
before any of it is delivered. Any other SIGBUS goes to whoever handled it before.

The signal comes from inside a memcpy on a TensorFlow thread, which holds no lock that Python needs.
"""

import contextlib
import ctypes
import mmap
import os
import platform
import signal
import sys
import threading
from typing import Any

from tfload.resources.nameless import nameless_file

_SA_SIGINFO, _MAP_FIXED = 4, 0x10
_STAND_IN = "tfload-cut-file"

# By inode, which outlasts renaming: where each seal of a file lies, and what it holds.
_seals: dict[int, dict[int, bytes]] = {}
_lock = threading.Lock()


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", ctypes.c_void_p),
        ("mask", ctypes.c_uint64 * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


class _Info(ctypes.Structure):
    _fields_ = (("signal", ctypes.c_int), ("errno", ctypes.c_int), ("code", ctypes.c_int), ("address", ctypes.c_uint64))


_previous = _Action()


def watch(path: str, offset: int, seal: bytes) -> None:
    # The structures above are those of these two platforms.
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return
    with _lock:
        if not _seals:
            action = _Action(handler=ctypes.cast(_on_bus_error, ctypes.c_void_p), flags=_SA_SIGINFO)
            ctypes.CDLL(None).sigaction(signal.SIGBUS, ctypes.byref(action), ctypes.byref(_previous))
        _seals.setdefault(os.stat(path).st_ino, {})[offset] = seal


def _replace_mapping(address: int) -> bool:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, access, offset, _, inode = line.split()[:5]
            start, stop = (int(edge, 16) for edge in span.split(b"-"))
            if start <= address < stop:
                break
        else:
            return False
    if _STAND_IN.encode() in line:  # Another thread was here first.
        return True
    # TensorFlow maps a whole file, read-only and private; np.memmap's mappings are shared.
    if access != b"r--p" or int(offset, 16) or int(inode) not in _seals:
        return False
    with open(nameless_file(_STAND_IN), "wb", buffering=0) as blank:
        blank.truncate(stop - start)
        for place, seal in list(_seals[int(inode)].items()):
            os.pwrite(blank.fileno(), bytes(byte ^ 0xFF for byte in seal), place)
        remap = ctypes.CDLL(None).mmap
        remap.restype = ctypes.c_uint64
        remap.argtypes = (ctypes.c_uint64, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
        return remap(start, stop - start, mmap.PROT_READ, mmap.MAP_PRIVATE | _MAP_FIXED, blank.fileno(), 0) == start


def _handle(number: int, info: Any, _context: int) -> None:
    # If an exception got out, ctypes would drop it, and the same access would fault again for ever.
    with contextlib.suppress(Exception):
        from_memory_access = info.contents.code > 0
        if from_memory_access and _replace_mapping(info.contents.address):
            return
    libc = ctypes.CDLL(None)
    libc.sigaction(number, ctypes.byref(_previous), None)
    libc["raise"](number)


_on_bus_error = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_Info), ctypes.c_void_p)(_handle)
