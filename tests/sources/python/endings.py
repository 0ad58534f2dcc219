"""A script with no __main__ guard that ends in each way, one fork after another. test_endings.py runs it."""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import tensorflow as tf  # noqa: F401  The forks share this import, which starts no thread.

import tfload

folder = Path(sys.argv[1])
with open(folder / "runs", "a") as runs:
    runs.write("run\n")

for ending in sys.argv[2:]:
    if not (child := os.fork()):
        break
    print(ending, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
else:
    os._exit(0)

main = os.getpid()


def source(shard):
    yield from range(10)
    if os.getpid() != main:
        helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])
        helper.start()
        for pid in (os.getpid(), helper.pid):
            (folder / f"{ending}.{pid}").touch()
        yield 10
        if ending == "interrupt":
            time.sleep(0.5)
            os.kill(main, signal.SIGINT)
        # C code that holds the interpreter's lock for about a minute.
        sum(range(4 * 10**9))


signal.signal(signal.SIGINT, signal.default_int_handler)
iterator = iter(tfload.from_generator(source, shards=1 if ending == "interrupt" else 2, workers=2))
while next(iterator) < 10 or ending == "interrupt":
    pass
while len(list(folder.glob(f"{ending}.*"))) < 4:
    time.sleep(0.01)
if ending == "exception":
    raise ZeroDivisionError
if ending == "kill":
    os.kill(main, signal.SIGKILL)
