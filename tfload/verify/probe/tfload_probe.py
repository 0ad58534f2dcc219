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


def send(channel, message, arrays=()):
    # type: (IO[bytes], dict[str, Any], Any) -> None
    pieces = []  # type: list[bytes]
    for array in map(np.asarray, arrays):
        if array.dtype.kind in "OSU":
            texts = [one if isinstance(one, bytes) else one.encode("utf-8") for one in array.ravel().tolist()]
            kind, data = "string", np.array([len(one) for one in texts], "<i8").tobytes() + b"".join(texts)
        else:
            # bfloat16 is no type of NumPy's own.
            array = array.astype("f4") if array.dtype.kind == "V" else array
            kind, data = array.dtype.str, array.tobytes()
        message.setdefault("arrays", []).append([kind, [int(size) for size in array.shape], len(data)])
        pieces.append(data)
    channel.write(b"".join([json.dumps(message).encode("ascii") + b"\n"] + pieces))
    channel.flush()


class Peak(threading.Thread):
    """Of anonymous memory, since mapped files are the page cache's. Only Linux tells that."""

    def __init__(self):
        # type: () -> None
        threading.Thread.__init__(self)
        self.daemon, self.most = True, 0

    def look(self):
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
        while self.look():
            time.sleep(0.05)


def _seed_python(seed):
    # type: (int | None) -> None
    random.seed(seed)
    np.random.seed(seed)


def answer(request, channel):
    # type: (dict[str, Any], IO[bytes]) -> None
    import tfload_streams
    import tfload_subject
    from tfload_patches import Patches

    peak = Peak()
    peak.start()
    patches = Patches(request)
    # What the program draws while it builds, such as a split of its files, is alike in all runs. Later draws are not.
    _seed_python(0)
    stream = tfload_streams.of(tfload_subject.evaluate(request), request)
    _seed_python(None)
    passes = request["times"] if request["times"] > 1 and not patches.declared else 1
    steps, first, ending = 0, time.time(), "ended"
    most = request["steps"] or (request["unbounded_steps"] if stream.is_unbounded else sys.maxsize)
    for arrays in (arrays for _ in range(passes) for arrays in stream.one_pass()):
        if not steps:
            send(channel, {"opening": stream.describe()})
            first = time.time()
        steps += 1
        if request["record"] or steps == 1:
            send(channel, {}, arrays)
        if steps >= most or time.time() - first > request["seconds"]:
            ending = "cut"
            break
    seconds = time.time() - first
    if not steps:
        send(channel, {"opening": stream.describe()})
    facts = {"steps": steps, "ending": ending, "seconds": seconds, "peak": peak.look(), "passes": passes}
    send(channel, {"closing": dict(facts, forced=patches.forced, draws=patches.draws, uses_tfload=patches.uses_tfload)})


def attempt(request, channel):
    # type: (dict[str, Any], IO[bytes]) -> None
    """Never returns, so that no thread or exit handler of the user's program can hold it up."""
    try:
        if hasattr(signal, "alarm"):  # In case nobody is left to stop it.
            signal.alarm(int(request["timeout"]) + 30)
        answer(request, channel)
    except BaseException as error:
        frames = traceback.extract_tb(sys.exc_info()[2])
        own = [frame for frame in frames if frame[0].startswith(os.path.dirname(request["path"]) + os.sep)]
        own = [
            frame for frame in own if "site-packages" not in frame[0] and "tfload_" not in os.path.basename(frame[0])
        ]
        place = own[-1][:2] if own else (getattr(error, "filename", None), getattr(error, "lineno", None))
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
