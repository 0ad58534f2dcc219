"""Imports every module, migrates and reads, with those parts of Python taken away that macOS or Windows lacks."""

import builtins
import importlib
import mmap
import os
import pkgutil
import signal
import socket
import sys
from pathlib import Path

import numpy as np
import psutil
import tensorflow as tf

ABSENT = {
    os: "fork killpg setsid getuid getpgid memfd_create pread pwrite posix_fadvise sched_getaffinity O_ASYNC",
    signal: "SIGKILL SIGBUS SIGSTOP SIGCONT SIGHUP SIGALRM SIGPIPE",
    socket: "AF_UNIX SO_BINDTODEVICE SO_PROTOCOL SOCK_NONBLOCK send_fds recv_fds",
    mmap: "PROT_READ MAP_PRIVATE MADV_REMOVE",
}
# These are programs.
NOT_IMPORTED = ("__main__", ".probe.", ".scripts.")


def without_proc(function):
    def call(path=".", *arguments, **options):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("tfload")
        return function("/absent" if is_ours and str(path).startswith("/proc") else path, *arguments, **options)

    return call


def main():
    assert psutil.Process().memory_info() and tf.constant(1) == 1
    for module, names in ABSENT.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios", "pty"]))
    builtins.open, os.listdir, sys.platform = without_proc(open), without_proc(os.listdir), "darwin"

    import tfload

    for found in pkgutil.walk_packages(tfload.__path__, "tfload."):
        if not any(part in f"{found.name}." for part in NOT_IMPORTED):
            importlib.import_module(found.name)

    from tfload.cli import app

    os.chdir(sys.argv[1])
    assert not app(["migrate", "--native", "."], standalone_mode=False)
    np.arange(1000, dtype="<i8").tofile("numbers")
    Path("lines").write_text("".join(f"{number}\n" for number in range(1000)))
    options = {"batch_size": 64, "shuffle": True}
    for data in (
        tfload.from_fixed_records("numbers", "x:int64", **options),
        tfload.from_text_lines("lines", lambda line: tf.strings.to_number(line, tf.int64), **options),
        tfload.from_sequence(list(range(1000)), workers=2, **options),
    ):
        print(sorted(np.concatenate(list(data.as_numpy_iterator()))) == list(range(1000)))


if __name__ == "__main__":
    main()
