"""A session on a tf.distribute.Server.

Every call goes from the client to the server. So the client opens no port, one tunnel is enough, and a lost server
leaves the process fit to use another. None of that holds for TensorFlow's eager connection.
"""

import concurrent.futures
import ctypes
import re
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import tensorflow as tf

from tfload.distribute.network import peers
from tfload.errors import RemoteError

_CLOSING_SECONDS = 1.0
_GONE = (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.DeadlineExceededError)
_UNKNOWN_TO_IT = re.compile(r"Op type not registered|NodeDef|No OpKernel|[Vv]alue for attr|GraphDef|No attr named")


def server_message(error: tf.errors.OpError) -> str:
    """The error's own text, without the client's stack before it and the server's recent log after it."""
    return re.split(r"From /job:\S+\n", error.message, maxsplit=1)[-1].partition("\nRecent warning and error logs")[0]


class RemoteSession:
    """A graph, and a session that runs it without ever waiting for a dead server.

    `check` raises if what the session depends on is lost, and `explain` may raise a better error for an OpError.
    """

    def __init__(self, target: str, config: Any, check: Callable[[], None], explain: Callable[[Any], None]) -> None:
        self.graph = tf.Graph()
        self._session = tf.compat.v1.Session(target, self.graph, config)
        self._check, self._explain = check, explain
        self.is_lost = False

    def start(self, fetches: Any, feeds: Any = None, after: Future[Any] | None = None) -> Future[Any]:
        """Begin `session.run` in the background, once `after` is done."""
        return peers.background(lambda: self._session.run(fetches, feeds), after)

    def wait(self, future: Future[Any]) -> Any:
        try:
            try:
                return peers.wait(future, self._check)
            except tf.errors.OpError as error:
                self._explain(error)
                raise
        except RemoteError:
            self.is_lost = True
            raise

    def run(self, fetches: Any, feeds: Any = None) -> Any:
        return self.wait(self.start(fetches, feeds))

    def close(self) -> None:
        """Ends the calls that are running, and frees what the session holds."""
        if not concurrent.futures.wait([peers.background(self._session.close)], _CLOSING_SECONDS).done:
            # Deleting it would wait for the server, at exit too.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))


class ServerConnection:
    """A tf.distribute.Server that has answered, and on which sessions can be opened."""

    def __init__(self, peer: peers.Peer) -> None:
        self.peer = peer
        peer.connect(
            f"Start it with `tfload serve --port {peer.address.port}`. That accepts only its own machine, so from "
            'another, use tfload.remote("ssh://user@host") or serve with --listen.'
        )
        self._task = peer.task()
        self.version = peer.version(self._task)
        if self.version and self.version.startswith("1."):
            raise self._mismatch("it lacks the ops that Keras needs")

    def session(self) -> RemoteSession:
        # The filter leaves out the rest of its cluster, which need not be running.
        config = tf.compat.v1.ConfigProto(
            device_filters=[self._task], allow_soft_placement=True, isolate_session_state=True
        )
        return RemoteSession(f"grpc://{self.peer.address}", config, self.peer.check, self._explain)

    def _explain(self, error: tf.errors.OpError) -> None:
        if isinstance(error, _GONE):
            self.peer.check()
            raise self.peer.lost("it was restarted, or the connection broke") from error
        message = server_message(error)
        if self.version != tf.__version__ and (match := _UNKNOWN_TO_IT.search(message)):
            problem = message[match.start() :].partition("\n")[0]
            raise self._mismatch(problem[:200].rstrip(". ")) from error

    def _mismatch(self, problem: str) -> RemoteError:
        return RemoteError(
            f"{self.peer.name} has TensorFlow {self.version or 'of an unknown version'}, and cannot run what "
            f"TensorFlow {tf.__version__} sends from here: {problem}. Install the same version on both."
        )
