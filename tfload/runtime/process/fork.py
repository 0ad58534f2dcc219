"""A fork of this program that runs one function, and ends with its owner or with the program, however that ends.

A fork has only the thread that made it, so it shuts itself off from what needs the others, or is shared with them.
"""

import contextlib
import ctypes
import gc
import mmap
import os
import signal
import socket
import stat
import sys
import threading
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal, NoReturn

import numpy as np
import threadpoolctl
from tensorflow.python import pywrap_tfe
from tensorflow.python.client import pywrap_tf_session

from tfload.runtime.process.memory_usage import keep_freed_blocks, without_garbage_collection

# Exit statuses.
RAN_AN_OP, WROTE_TO_FROZEN_MEMORY = 97, int(signal.SIGSEGV)
# Bits of an entry in /proc/self/pagemap.
_EXCLUSIVE, _IN_A_FILE = 1 << 56, 1 << 61
_ONE_THREAD = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL")]

running: set[int] = set()
is_program_ending = threading.Event()
_replaced_streams: list[object] = []
# Our end of a socket to each fork, on which nothing is sent. When it closes, the kernel kills the fork.
_lifelines: "weakref.WeakSet[socket.socket]" = weakref.WeakSet()


def is_possible() -> bool:
    """macOS has `fork`, but its system libraries do not survive it."""
    return sys.platform == "linux" and hasattr(os, "fork")


class Fork:
    def __init__(self, main: Callable[[socket.socket], None]) -> None:
        """`main` gets the other end of `connection`."""
        (self.connection, connection), (lifeline, their_lifeline) = socket.socketpair(), socket.socketpair()
        _lifelines.add(lifeline)
        parent = os.getpid()
        warnings.filterwarnings("ignore", ".*is multi-threaded", DeprecationWarning, __name__)
        with connection, their_lifeline:
            self.pid = _fork_without_garbage()
            if not self.pid:
                _run(main, parent, their_lifeline, connection)
        running.add(self.pid)
        self._status: list[int] = []
        self.close = weakref.finalize(self, _close, parent, self.pid, self._status, [self.connection, lifeline])

    def poll(self) -> int | None:
        """The exit status, or the negative of the signal that ended it. None while it runs."""
        _reap(self.pid, self._status, os.WNOHANG)
        return next(iter(self._status), None)

    def kill(self) -> None:
        """Without waiting for it, as `close` does."""
        _kill(self.pid, self._status)

    def waits_for_a_missing_thread(self) -> bool:
        """Whether all its threads are waiting on a lock or a condition."""
        with contextlib.suppress(OSError):
            return all("futex" in (task / "wchan").read_text() for task in Path(f"/proc/{self.pid}/task").iterdir())
        return False


def _fork_without_garbage() -> int:
    """In the fork, the garbage collector would copy every page, and crash in TensorFlow's finalisers."""
    # Already now, since `fork` runs Python's own handlers before it returns.
    with without_garbage_collection():
        if not (pid := os.fork()):
            gc.freeze()
    return pid


def _kill(pid: int, status: list[int]) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)
    if not status:  # It may not have made its group yet.
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _reap(pid: int, status: list[int], options: int) -> None:
    try:
        if not status and (result := os.waitpid(pid, options))[0]:
            status.append(os.waitstatus_to_exitcode(result[1]))
    except ChildProcessError:  # The program ignores SIGCHLD, or has waited for it.
        status.append(0)


def _close(parent: int, pid: int, status: list[int], sockets: list[socket.socket]) -> None:
    if os.getpid() == parent:
        _kill(pid, status)
        _reap(pid, status, 0)
        running.discard(pid)
    for end in sockets:
        end.close()


def _drop_lifelines() -> None:
    """A fork of any kind would keep the others alive."""
    for lifeline in list(_lifelines):
        lifeline.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_lifelines)


def _run(
    main: Callable[[socket.socket], None], parent: int, lifeline: socket.socket, connection: socket.socket
) -> NoReturn:
    try:
        _tie_to(lifeline)
        if os.getppid() == parent:
            _unshare_files({lifeline.fileno(), connection.fileno()})
            _isolate()
            main(connection)
    except EOFError:
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _tie_to(lifeline: socket.socket) -> None:
    import fcntl

    os.setsid()
    # The kernel does it, so it works even while C code holds the interpreter's lock.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _unshare_files(kept: set[int]) -> None:
    """Get a position of our own in each file that is open for reading, and let go of the program's connections."""
    import fcntl

    for file in set(map(int, os.listdir("/proc/self/fd"))) - kept - {0, 1, 2}:
        with contextlib.suppress(OSError):
            mode = os.fstat(file).st_mode
            if stat.S_ISSOCK(mode):
                replacement = os.open(os.devnull, os.O_RDONLY)
            elif stat.S_ISREG(mode) and fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                replacement = os.open(f"/proc/self/fd/{file}", os.O_RDONLY)
                os.lseek(replacement, os.lseek(file, 0, os.SEEK_CUR), os.SEEK_SET)
            else:
                continue
            os.dup2(replacement, file, inheritable=False)
            os.close(replacement)


def _isolate() -> None:
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    # The old ones may be locked by another thread, and hold text that the program will print.
    _replaced_streams.extend([sys.stdout, sys.stderr])
    sys.stdout, sys.stderr = (open(file, "w", 1, errors="replace", closefd=False) for file in (1, 2))  # noqa: SIM115
    for name in ("TFE_Py_FastPathExecute", "TFE_Py_Execute", "TFE_Py_ExecuteCancelable"):
        setattr(pywrap_tfe, name, _end_at_an_op)
    for name in ("TF_SessionRun_wrapper", "TF_SessionRunCallable"):
        setattr(pywrap_tf_session, name, _end_at_an_op)
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"), CUDA_VISIBLE_DEVICES="-1", HIP_VISIBLE_DEVICES="-1")
    # Not found beforehand, since listing libraries can deadlock with a thread that is importing one.
    threadpoolctl.threadpool_limits(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    # A leak into the free end of the heap that it has inherited would not show as growth.
    keep_freed_blocks(0)
    # Or glibc returns each example's temporary arrays to the system, and fetching them again takes a fifth of the time.
    keep_freed_blocks(2**26)


def _end_at_an_op(*_: object) -> NoReturn:
    """TensorFlow would wait for threads that are gone. An exception could be caught."""
    os._exit(RAN_AN_OP)


def freeze_memory(arrays: Iterable[Any]) -> None:
    """In a fork: end it at the first write to one of these runs of bytes, outside their first and last page."""
    libc = ctypes.CDLL(None, use_errno=True)
    libc.signal(signal.SIGSEGV, libc._exit)
    for array in arrays:
        start, stop = _inner_pages(array)
        if libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(stop - start), mmap.PROT_READ):
            os._exit(WROTE_TO_FROZEN_MEMORY)


def has_written_to(arrays: Iterable[Any]) -> bool:
    """In the program, while a fork that has frozen them runs. A page that they no longer share has been written."""
    with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pages:
        for array in arrays:
            first, last = (address // mmap.PAGESIZE for address in _inner_pages(array))
            entries = np.frombuffer(os.pread(pages.fileno(), 8 * (last - first), 8 * first), np.uint64)
            if (entries & np.uint64(_EXCLUSIVE | _IN_A_FILE) == _EXCLUSIVE).any():
                return True
    return False


def _inner_pages(array: Any) -> tuple[int, int]:
    start, stop = array.ctypes.data, array.ctypes.data + array.nbytes
    return start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE


def bytes_written(whose: Literal["self", "thread-self"]) -> int:
    """To files, pipes and terminals, by this thread, or by this process and the children that it has waited for."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path(f"/proc/{whose}/io").read_bytes().split()[3])
    return 0
