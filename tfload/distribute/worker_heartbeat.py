"""Notice a data worker that dies during a pass. TensorFlow drops what it had in hand, and says nothing."""

import contextlib
import socket
import threading

from tfload.distribute.network import peers
from tfload.distribute.network.cluster import Address
from tfload.errors import RemoteError


class WorkerHeartbeat:
    """Keeps a connection open to each worker: one that was restarted answers as before, but has closed it."""

    def __init__(self, dispatcher: peers.Peer) -> None:
        self._dispatcher = dispatcher
        self._peers: dict[Address, peers.Peer] = {dispatcher.address: dispatcher}
        self._sockets: dict[Address, socket.socket] = {}
        self._failure: RemoteError | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        try:
            self.check(now=True)
        finally:
            threading.Thread(target=self._watch, name="tfload-heartbeat", daemon=True).start()

    def check(self, now: bool = False) -> None:
        """Raise RemoteError if a worker is known to be lost. With `now`, ask them all first."""
        if now and not self._failure:
            with self._lock:
                try:
                    self._check_all()
                except RemoteError as error:
                    self._failure = self._failure or error
        if self._failure:
            raise self._failure

    def _check_all(self) -> None:
        for address in self._dispatcher.data_workers():
            if address not in self._peers:
                peer = self._peers[address] = peers.Peer(address, f"The data worker {address}")
                peer.connect(
                    "The dispatcher would wait for it. Start it again on that port, or restart the whole service."
                )
        for address, peer in self._peers.items():
            previous = self._sockets.pop(address, None)
            try:
                # A server closes a connection that stays silent, so a new one takes over each time.
                self._sockets[address] = socket.create_connection((address.host.strip("[]"), address.port), 5)
                is_there = previous is None or _is_open(previous)
            except OSError:
                is_there = False
            if previous:
                previous.close()
            if not is_there:
                raise peer.lost("it ended during a pass, which would therefore lack examples")
            peer.check()

    def _watch(self) -> None:
        # A failure is kept, for the next `check` to raise.
        with contextlib.suppress(RemoteError):
            while not self._failure and not self._closed.wait(2 * peers.LOOK_SECONDS):
                self.check(now=True)
        with self._lock:
            for connection in self._sockets.values():
                connection.close()
            for peer in self._peers.values():
                if peer is not self._dispatcher:
                    peer.close()

    def close(self) -> None:
        self._closed.set()


def _is_open(connection: socket.socket) -> bool:
    """Whether the server has kept the connection. Its greeting has to be read before a close would show."""
    connection.setblocking(False)
    try:
        while connection.recv(4096):
            pass
    except BlockingIOError:
        return True
    return False
