"""A program that reads a loader for ever and logs the examples' numbers, forked for each request on its input.

Forking saves importing TensorFlow, and the child still ends as any program does, through the interpreter's own exit.
"""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from soak.loaders import LOADERS, numbers


def request() -> dict[str, Any]:
    """Returns only in a child. The parent prints that child's process number, and then its exit status."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(child, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def read(name: str, folder: str, size: int, log: str, options: dict[str, Any]) -> None:
    os.setsid()
    # A shell's background job starts with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(f"{log}.errors", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    with open(log, "wb", buffering=0) as file:
        for batch in LOADERS[name].load(Path(folder), size, **options)():
            file.write(numbers(batch).astype("<i8").tobytes())


if __name__ == "__main__":
    read(**request())
