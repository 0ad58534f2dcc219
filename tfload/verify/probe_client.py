"""Send requests to a probe's process, and decode its messages. `probe/tfload_probe.py` is the other end."""

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from subprocess import PIPE
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from tfload.errors import OptionError, WorkerError
from tfload.runtime.process.child_process import CapturedOutput, ChildProcess

_PROGRAM = Path(__file__).with_name("probe") / "tfload_probe.py"
_START_SECONDS = 300
Message = dict[str, Any]


class TimedOut(WorkerError):
    pass


class ProbeProcess:
    """A Python that runs the probe. It starts at once, since importing TensorFlow is slow, and again after a kill."""

    def __init__(self, python: str = sys.executable) -> None:
        self._python = python
        self._log = CapturedOutput()
        # Whether it can answer several requests. None until it has said so.
        self._forks: bool | None = None
        self._child: ChildProcess | None = self._start()

    def ask(self, request: Mapping[str, Any]) -> Iterator[Message]:
        """Send one request, and yield the messages that answer it."""
        child = self._child = self._child or self._start()
        assert child.stdin and child.stdout
        is_reusable = False
        try:
            if self._forks is None:
                with _time_limit(child, _START_SECONDS):
                    greeting = _read(child.stdout)
                    if greeting is None:
                        raise self._failure("could not import TensorFlow")
                self._forks = greeting["ready"]
            with _time_limit(child, request["timeout"]):
                child.stdin.write(json.dumps(request).encode() + b"\n")
                child.stdin.flush()
                is_complete = False
                while (message := _read(child.stdout)) is not None and "exit" not in message:
                    is_complete = "trailer" in message or "error" in message
                    yield message
                if not is_complete:
                    raise self._failure("crashed")
            is_reusable = bool(self._forks)
        finally:
            if not is_reusable:
                self._stop()

    def close(self) -> None:
        self._stop()
        self._log.close()

    def _start(self) -> ChildProcess:
        self._forks = None
        environment = {"TF_CPP_MIN_LOG_LEVEL": "2", **os.environ, "CUDA_VISIBLE_DEVICES": "-1"}
        command = [self._python, str(_PROGRAM)]
        try:
            return ChildProcess(command, env=environment, stdin=PIPE, stdout=PIPE, stderr=self._log.file)
        except OSError as error:
            self._log.close()
            raise OptionError(f"{self._python} cannot be run ({error.strerror}). Name a Python interpreter.") from error

    def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.close()

    def _failure(self, problem: str) -> WorkerError:
        last_words = " ".join(self._log.last_lines(3)) or "none"
        return WorkerError(f"{self._python} {problem}. Its last words: {last_words}")


@contextlib.contextmanager
def _time_limit(child: ChildProcess, seconds: float) -> Iterator[None]:
    with child.time_limit(seconds) as expired:
        try:
            yield
        except (WorkerError, BrokenPipeError):
            if expired.is_set():
                raise TimedOut(f"one run took more than {seconds:g} s") from None
            raise


def _read(stream: IO[bytes]) -> Message | None:
    """The next message, or None if the process has ended, perhaps in the middle of one."""
    try:
        message: Message = json.loads(stream.readline())
        message["arrays"] = [_array(kind, shape, stream.read(size)) for kind, shape, size in message.get("arrays", ())]
    except ValueError:
        return None
    return message


def _array(kind: str, shape: list[int], data: bytes) -> NDArray[Any]:
    """Decode an array. Strings come as their lengths, in int64, followed by all their bytes."""
    if kind != "string":
        return np.frombuffer(data, kind).reshape(shape)
    count = int(np.prod(shape))
    ends = (8 * count + np.frombuffer(data, "<i8", count).cumsum()).tolist()
    texts = np.empty(count, object)
    texts[:] = [data[start:stop] for start, stop in zip([8 * count, *ends], ends, strict=False)]
    return texts.reshape(shape)
