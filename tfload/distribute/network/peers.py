"""Ask a server whether it is there, and wait for it in a way that can end.

TensorFlow's own calls wait for minutes, or for ever, and ignore Ctrl-C. So they run in threads that may be left behind.
"""

import concurrent.futures
import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

import grpc
import tensorflow as tf

from tfload.distribute.network.cluster import Address
from tfload.errors import RemoteError

ABSENT_SECONDS, FROZEN_SECONDS = 5.0, 15.0
# For the tasks of a cluster, which are all started at once.
STARTING_SECONDS = 60.0
LOOK_SECONDS = 1.0
_CODES = grpc.StatusCode
_Result = TypeVar("_Result")


class Peer:
    """A gRPC connection to another TensorFlow process, for asking what it is and whether it is alive."""

    def __init__(self, address: Address, name: str) -> None:
        self.address, self.name = address, name
        # Not shared with other channels, which may be waiting to try a failed address again.
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 1000)]
        self._channel = grpc.insecure_channel(str(address), options)

    def connect(self, remedy: str, patience: float = 0.0) -> None:
        """Raise RemoteError, ending in `remedy`, unless the server answers within `patience` seconds."""
        deadline = time.monotonic() + patience
        while failure := self._ping(ABSENT_SECONDS):
            if time.monotonic() >= deadline:
                if any(map(os.environ.get, ("grpc_proxy", "https_proxy", "http_proxy"))):
                    remedy += f" A proxy is set, so {self.address.host} may have to be in no_proxy."
                raise RemoteError(f"{self.name} cannot be reached: {failure}. {remedy}")
            time.sleep(0.2)

    def check(self) -> None:
        """Raise RemoteError if the server is gone or frozen."""
        if failure := self._ping(FROZEN_SECONDS):
            raise self.lost(failure)

    def is_answering(self) -> bool:
        return self._ping(2 * LOOK_SECONDS) is None

    def lost(self, cause: str) -> RemoteError:
        return RemoteError(f"{self.name} was lost: {cause}. See its log, start it again, and run this again.")

    def _ping(self, seconds: float) -> str | None:
        """Why the server did not answer within `seconds`, or None if it did."""
        # gRPC refuses an unknown method by itself, however busy TensorFlow's threads are.
        try:
            self._channel.unary_unary("/tfload/Anyone")(b"", timeout=seconds)
        except grpc.RpcError as error:
            if error.code() == _CODES.DEADLINE_EXCEEDED:
                return f"it did not answer for {seconds:.0f} s"
            if error.code() != _CODES.UNIMPLEMENTED:
                return "the connection was refused or broken, or the host is unknown"
        return None

    def task(self) -> str:
        """The name that a tf.distribute.Server has in its own cluster."""
        devices = self._listing("WorkerService/GetStatus", "a tf.distribute.Server", "worker")
        return _first_fields(devices[0])[0].decode().partition("/device:")[0]

    def version(self, task: str) -> str | None:
        """The server's TensorFlow version. No call asks for it, but it is named when a future graph is refused."""
        graph = tf.compat.v1.GraphDef(versions={"min_consumer": 2**30}, node=[{"name": "nothing", "op": "NoOp"}])
        config = tf.compat.v1.ConfigProto(device_filters=[task]).SerializeToString()
        request = tf.train.BytesList(value=[graph.SerializeToString()]).SerializeToString()
        try:
            self._call("MasterService/CreateSession", request + b"\x12%c%b" % (len(config), config))
        except grpc.RpcError as error:
            if match := re.search(r"for TensorFlow (\d\S*\w)", error.details() or ""):
                return match[1]
        return None

    def data_workers(self) -> list[Address]:
        """The addresses of all workers that ever joined this dispatcher."""
        workers = self._listing("data.DispatcherService/GetWorkers", "a tf.data dispatcher", "dispatcher")
        return [Address.parse(_first_fields(worker)[0].decode()) for worker in workers]

    def _listing(self, method: str, kind: str, role: str) -> Sequence[bytes]:
        try:
            return _first_fields(self._call(method, b""))
        except grpc.RpcError as error:
            if error.code() == _CODES.UNIMPLEMENTED:
                raise RemoteError(f"{self.name} is not {kind}. Start one with `tfload serve --role {role}`.") from None
            self.check()
            raise self.lost(error.details()) from None

    def _call(self, method: str, request: bytes) -> bytes:
        return self._channel.unary_unary(f"/tensorflow.{method}")(request, timeout=FROZEN_SECONDS)

    def close(self) -> None:
        self._channel.close()


def _first_fields(message: bytes) -> Sequence[bytes]:
    """Field 1 of any message. TensorFlow ships no Python classes for these."""
    return tf.train.BytesList.FromString(message).value


def background(work: Callable[[], _Result], after: Future[Any] | None = None) -> Future[_Result]:
    """Run `work` in a daemon thread, once `after` is done. If `after` fails, so does the result."""
    future: Future[_Result] = Future()

    def run() -> None:
        nonlocal after
        try:
            if after is not None:
                after.result()
                # Or each would keep all earlier results alive.
                after = None
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="tfload-remote", daemon=True).start()
    return future


def wait(future: Future[_Result], check: Callable[[], None]) -> _Result:
    """Wait for the future's result, calling `check` once a second. It raises to end the wait."""
    while not concurrent.futures.wait([future], LOOK_SECONDS).done:
        check()
    return future.result()
