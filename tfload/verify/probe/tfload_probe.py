"""Answer requests, one JSON line each on standard input, with messages on standard output.

A message is a line of JSON, and then the bytes of any arrays that it lists. On Linux each request runs in a fork, so
that TensorFlow is imported once. Elsewhere the process answers one request.
"""

import json
import os
import random
import signal
import sys
import threading
import time
import traceback

import numpy as np

MYPY = False
if MYPY:
    from typing import IO, Any  # noqa: F401

CAN_FORK = sys.platform.startswith("linux")
# Of a source that cannot be made to end, such as a generator.
UNBOUNDED_STEPS = 500


def send(channel, message, arrays=()):
    # type: (IO[bytes], dict[str, Any], Any) -> None
    pieces = []  # type: list[bytes]
    for array in map(np.asarray, arrays):
        if array.dtype.kind in "OSU":
            texts = [text if isinstance(text, bytes) else text.encode("utf-8") for text in array.ravel().tolist()]
            lengths = np.array([len(text) for text in texts], "<i8")
            kind, data = "string", lengths.tobytes() + b"".join(texts)
        else:
            # bfloat16 is no type of NumPy's own.
            array = array.astype("f4") if array.dtype.kind == "V" else array
            kind, data = array.dtype.str, array.tobytes()
        message.setdefault("arrays", []).append([kind, [int(size) for size in array.shape], len(data)])
        pieces.append(data)
    channel.write(b"".join([json.dumps(message).encode("ascii") + b"\n"] + pieces))
    channel.flush()


class PeakMemory(threading.Thread):
    """Tracks the peak of anonymous memory. Mapped files belong to the page cache, and do not count on Linux."""

    def __init__(self):
        # type: () -> None
        threading.Thread.__init__(self)
        self.daemon, self.most = True, 0

    def sample(self):
        # type: () -> int
        if CAN_FORK:
            with open("/proc/self/status") as status:
                fields = dict(line.split(":", 1) for line in status)
            self.most = max(self.most, int(fields.get("RssAnon", fields["VmRSS"]).split()[0]) * 1024)
        elif sys.platform == "darwin":
            import resource

            self.most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return self.most

    def run(self):
        # type: () -> None
        while self.sample():
            time.sleep(0.05)


def _seed_python(seed):
    # type: (int | None) -> None
    random.seed(seed)
    np.random.seed(seed)


def answer(request, channel):
    # type: (dict[str, Any], IO[bytes]) -> None
    """Evaluate the user's call, and send a header, the arrays of each step, and a trailer."""
    import tfload_streams
    import tfload_subject
    from tfload_patches import Patches

    peak = PeakMemory()
    peak.start()
    patches = Patches(request)
    # What the program draws while it builds, such as a split of its files, is alike in all runs. Later draws are not.
    _seed_python(0)
    stream = tfload_streams.of(tfload_subject.evaluate(request), request)
    _seed_python(None)
    passes = request["times"] if request["times"] > 1 and not patches.declared else 1
    steps, first, has_ended = 0, time.time(), True
    most = request["steps"] or (UNBOUNDED_STEPS if stream.is_unbounded else sys.maxsize)
    for arrays in (arrays for _ in range(passes) for arrays in stream.one_pass()):
        if not steps:
            send(channel, {"header": stream.describe()})
            first = time.time()
        steps += 1
        if request["record"] or steps == 1:
            send(channel, {}, arrays)
        if steps >= most or time.time() - first > request["seconds"]:
            has_ended = False
            break
    seconds = time.time() - first
    if not steps:
        send(channel, {"header": stream.describe()})
    facts = {"steps": steps, "has_ended": has_ended, "seconds": seconds, "peak": peak.sample(), "passes": passes}
    facts.update(forced=patches.forced, draws=patches.draws, uses_tfload=patches.uses_tfload)
    send(channel, {"trailer": facts})


def _users_line(path):
    # type: (str) -> Any
    """The innermost file and line of the current exception that is in the project of the file at `path`."""
    folder = os.path.dirname(path) + os.sep
    for name, line, _, _ in reversed(traceback.extract_tb(sys.exc_info()[2])):
        if name.startswith(folder) and "site-packages" not in name and "tfload_" not in os.path.basename(name):
            return name, line
    return None


def attempt(request, channel):
    # type: (dict[str, Any], IO[bytes]) -> None
    """Answer, or send the error. It never returns, so that no thread or exit handler of the user's can hold it up."""
    try:
        if hasattr(signal, "alarm"):  # In case nobody is left to stop it.
            signal.alarm(int(request["timeout"]) + 30)
        answer(request, channel)
    except BaseException as error:
        place = _users_line(request["path"]) or (getattr(error, "filename", None), getattr(error, "lineno", None))
        text = getattr(error, "message", None) or str(error)
        send(channel, {"error": {"kind": type(error).__name__, "text": str(text), "place": list(place)}})
    finally:
        os._exit(0)


def main():
    # type: () -> None
    sys.dont_write_bytecode = True
    requests, channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    import tfload_patches  # noqa: F401

    send(channel, {"ready": CAN_FORK})
    for line in iter(requests.readline, b""):
        child = os.fork() if CAN_FORK else 0
        if not child:
            attempt(json.loads(line.decode("ascii")), channel)
        send(channel, {"exit": os.waitpid(child, 0)[1]})


if __name__ == "__main__":
    main()
