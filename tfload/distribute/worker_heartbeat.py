"""Notice a data worker that dies during a pass. TensorFlow drops what it had in hand, and says nothing."""

import socket
import threading

from tfload.distribute.network import peers
from tfload.distribute.network.cluster import Address
from tfload.errors import RemoteError


class WorkerHeartbeat:
    """Holds a connection to each, because one that was started again answers as before."""

    def __init__(self, dispatcher: peers.Peer) -> None:
        self._dispatcher = dispatcher
        self._peers: dict[Address, peers.Peer] = {dispatcher.address: dispatcher}
        self._lines: dict[Address, socket.socket] = {}
        self._failure: RemoteError | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        try:
            self.check(at_once=True)
        finally:
            threading.Thread(target=self._watch, name="tfload-roll-call", daemon=True).start()

    def check(self, at_once: bool = False) -> None:
        if at_once and not self._failure:
            with self._lock:
                try:
                    self._call()
                except RemoteError as error:
                    self._failure = self._failure or error
        if self._failure:
            raise self._failure

    def _call(self) -> None:
        for address in self._dispatcher.data_workers():
            if address not in self._peers:
                peer = self._peers[address] = peers.Peer(address, f"The data worker {address}")
                peer.meet(
                    "The dispatcher would wait for it. Start it again on that port, or restart the whole service."
                )
        for address, peer in self._peers.items():
            old = self._lines.pop(address, None)
            try:
                # A server closes a connection that stays silent, so a new one takes over each time.
                self._lines[address] = socket.create_connection((address.host.strip("[]"), address.port), 5)
                is_there = old is None or _is_open(old)
            except OSError:
                is_there = False
            if old:
                old.close()
            if not is_there:
                raise peer.lost("it ended during a pass, which would therefore lack examples")
            peer.check()

    def _watch(self) -> None:
        while not self._failure and not self._closed.wait(2 * peers.LOOK_SECONDS):
            try:
                self.check(at_once=True)
            except RemoteError:
                break
        with self._lock:
            for line in self._lines.values():
                line.close()
            for peer in self._peers.values():
                if peer is not self._dispatcher:
                    peer.close()

    def close(self) -> None:
        self._closed.set()


def _is_open(line: socket.socket) -> bool:
    """The server's greeting comes before the end."""
    line.setblocking(False)
    try:
        while line.recv(4096):
            pass
    except BlockingIOError:
        return True
    return False
