"""Why workers stop and hand their tasks back to the main process."""

import enum
import signal
import time
from typing import Any

from tfload.runtime.process import fork
from tfload.sources.python.workers.channel import Channel

_POLL_SECONDS, _DEADLOCK_SECONDS = 0.1, 2.0


class Reason(enum.Enum):
    """Each text continues "It does not run in workers, because"."""

    CHANGES = "reading it changes it"
    WRITES = "it writes to files"
    HISTORY = "what it gives depends on what was read before"
    DRAWS = "it draws random numbers, which threads would share"
    UNSEEDED = "it draws from a generator that `seed` does not reach"
    IMPORTS = "it keeps importing modules that make random generators"
    FAILS = "it fails in a worker, and not here"
    OPS = "it runs TensorFlow, which does not work in a forked process"
    STALLS = "it waits for ever in a worker, perhaps for a thread of this process"
    DIES = "its workers die"
    STALE = "the program keeps changing it"
    TOO_LARGE = "it holds too many objects to check after each task"
    OPAQUE = "it holds an object whose state cannot be checked"


class Objection(Exception):
    def __init__(self, reason: Reason, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


def await_message(worker: fork.Fork, channel: Channel, patience: float) -> Any:
    """The worker's next message. It raises an Objection if there will be none."""
    start = last_seen_working = time.monotonic()
    try:
        # A process that the source has forked may hold the socket open.
        while (message := channel.receive(_POLL_SECONDS)) is None and worker.poll() is None:
            if fork.is_program_ending.is_set():
                raise SystemExit
            now = time.monotonic()
            if not worker.waits_for_a_missing_thread():
                last_seen_working = now
            if now - last_seen_working > _DEADLOCK_SECONDS or now - start > patience:
                raise Objection(Reason.STALLS)
        message = message or channel.receive(0)
    except EOFError:
        message = None
    if message is None:
        worker.close()
        raise _objection_for(worker.poll() or 0)
    if message[0] == "objection":
        raise Objection(message[1])
    if message[0] == "failed":
        raise message[1]
    return message


def _objection_for(status: int) -> Objection:
    if status == fork.RAN_AN_OP:
        return Objection(Reason.OPS)
    if status == fork.WROTE_TO_FROZEN_MEMORY:
        return Objection(Reason.CHANGES)
    if status < 0:
        return Objection(Reason.DIES, f"was ended by signal {-status} ({signal.strsignal(-status)})")
    return Objection(Reason.DIES, f"exited with {status}")
