"""Keep the process alive when a mapped file is truncated under it (Linux).

Touching a page beyond the new end raises SIGBUS in the thread that copies it. The handler swaps that mapping
for blank pages whose seal is wrong, so the copy finishes, and the seal check in `files.mapped` raises a DataError
before any of it is delivered. Any other SIGBUS goes to the program's own handlers, whenever they were installed.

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

from tfload.runtime.process.memory_file import nameless_file

_SA_SIGINFO, _MAP_FIXED = 4, 0x10
# The codes of a signal from `kill`, and from `raise`. A memory access has a positive one.
_SI_USER, _SI_TKILL = 0, -6
_STAND_IN = "tfload-cut-file"

# By inode, which outlasts renaming: where each seal of a file lies, and what it holds.
_seals: dict[int, dict[int, bytes]] = {}
# By path, the size that a file had.
_sizes: dict[str, int] = {}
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


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(_Info), ctypes.c_void_p)
# The handlers that ours has taken the place of, with the latest last.
_displaced: list[_Action] = []


def watch(path: str, offset: int, seal: bytes) -> None:
    # The structures above are those of these two platforms.
    if sys.platform != "linux" or platform.machine() not in ("x86_64", "aarch64") or sys.maxsize < 2**32:
        return
    status = os.stat(path)
    with _lock:
        _seals.setdefault(status.st_ino, {})[offset] = seal
        _sizes[path] = status.st_size
    come_first()


def come_first() -> None:
    """If any file is watched, put our handler before the one that the program has now."""
    if not _seals:
        return
    ours, current = ctypes.cast(_on_bus_error, ctypes.c_void_p).value, _Action()
    with _lock:
        action = _Action(handler=ours, flags=_SA_SIGINFO)
        ctypes.CDLL(None).sigaction(signal.SIGBUS, ctypes.byref(action), ctypes.byref(current))
        if current.handler != ours:
            _displaced.append(current)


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


def _is_any_cut() -> bool:
    return any(os.path.exists(path) and os.path.getsize(path) < size for path, size in list(_sizes.items()))


def _handle(number: int, info: Any, context: int) -> None:
    code = info.contents.code
    # If an exception got out, ctypes would drop it, and the same access would fault again for ever.
    with contextlib.suppress(Exception):
        if code > 0 and _replace_mapping(info.contents.address):
            return
        # A handler that was installed during the epoch has passed the signal on, without its address. When we
        # return, the access faults again, and comes straight here.
        if code == _SI_TKILL and _is_any_cut():
            return
    _pass_on(number, info, context)


def _pass_on(number: int, info: Any, context: int) -> None:
    """A handler that does not mend a fault, or passes it back, is not asked again."""
    previous = _displaced[-1] if _displaced else _Action()
    if _displaced and info.contents.code != _SI_USER:
        _displaced.pop()
    if previous.handler not in (None, signal.SIG_IGN):
        _Handler(previous.handler)(number, info, context)
        return
    libc = ctypes.CDLL(None)
    libc.sigaction(number, ctypes.byref(previous), None)
    libc["raise"](number)


_on_bus_error = _Handler(_handle)
