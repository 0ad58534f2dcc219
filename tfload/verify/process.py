"""A probe's process, and the messages that it sends."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tfload.errors import OptionError, WorkerError
from tfload.runtime import child_process

_PROGRAM = Path(__file__).with_name("probe") / "tfload_probe.py"
_START_SECONDS = 300
Message = dict[str, Any]


class TimedOut(WorkerError):
    pass


class ProbeProcess:
    """It starts at once, since importing TensorFlow takes a while, and again after it has had to be killed."""

    def __init__(self, python: str = sys.executable) -> None:
        self._python = python
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process: subprocess.Popen[bytes] | None = None
        self._forks: bool | None = None
        self._start()

    def _start(self) -> None:
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        try:
            self._process, self._forks = subprocess.Popen([self._python, _PROGRAM], env=environment, **pipes), None
        except OSError as error:
            raise OptionError(f"{self._python} cannot be run ({error.strerror}). Name a Python interpreter.") from error

    def ask(self, request: Mapping[str, Any]) -> Iterator[Message]:
        if self._process is None:
            self._start()
        process, is_done = self._process, False
        assert process and process.stdin and process.stdout
        try:
            if self._forks is None:
                with self._deadline(_START_SECONDS):
                    self._forks = (self._read(process.stdout) or self._fail("could not import TensorFlow"))["ready"]
            with self._deadline(request["timeout"]):
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                last: Message = {}
                while (message := self._read(process.stdout)) is not None and "exit" not in message:
                    yield (last := message)
                if last.keys().isdisjoint({"closing", "error"}):
                    self._fail("crashed")
            is_done = bool(self._forks)
        finally:
            if not is_done:
                self.stop()

    def _fail(self, what: str) -> Message:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 2000))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        raise WorkerError(f"{self._python} {what}. Its last words: {' '.join(lines[-3:]) or 'none'}")

    @contextlib.contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        passed = threading.Event()

        def expire() -> None:
            passed.set()
            self._kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (WorkerError, BrokenPipeError):
            if passed.is_set():
                raise TimedOut(f"one run took more than {seconds:g} s") from None
            raise
        finally:
            timer.cancel()

    def _read(self, stream: IO[bytes]) -> Message | None:
        line = stream.readline()
        try:
            message: Message = json.loads(line)
            message["arrays"] = [
                _array(kind, shape, stream.read(size)) for kind, shape, size in message.get("arrays", ())
            ]
        except ValueError:  # It ended, perhaps in the middle of a message.
            return None
        return message

    def _kill(self) -> None:
        if (process := self._process) is not None:
            child_process.kill(process)

    def stop(self) -> None:
        self._kill()
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                pass

    def close(self) -> None:
        self.stop()
        self._log.close()


def _array(kind: str, shape: list[int], data: bytes) -> NDArray[Any]:
    if kind != "string":
        return np.frombuffer(data, kind).reshape(shape)
    count = int(np.prod(shape))
    ends = (8 * count + np.frombuffer(data, "<i8", count).cumsum()).tolist()
    texts = np.empty(count, object)
    texts[:] = [data[start:stop] for start, stop in zip([8 * count, *ends], ends, strict=False)]
    return texts.reshape(shape)
