"""Messages over a socket. Sending never blocks, so neither side can hang on the other."""

import pickle
import selectors
import socket
import struct
from typing import Any

_LENGTH = struct.Struct("<Q")


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self._socket = connection
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)()
        self._selector.register(connection, selectors.EVENT_READ)

    def send(self, *message: Any) -> None:
        """What the socket cannot take now goes out during later calls."""
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._outgoing += _LENGTH.pack(len(data))
        self._outgoing += data
        self._flush()

    def _flush(self) -> None:
        try:
            while self._outgoing:
                del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except OSError:  # The other side is gone, which `receive` reports after its last message.
            self._outgoing.clear()

    def receive(self, timeout: float) -> Any:
        """The next message, or None after `timeout` seconds of silence. Raises EOFError if there can be no more."""
        while (message := self._parsed()) is None:
            self._flush()
            try:
                data = self._socket.recv(2**16)
            except BlockingIOError:
                if not timeout or not self._wait(timeout):
                    return None
                continue
            except OSError:
                data = b""
            if not data:
                raise EOFError
            self._incoming += data
        return message

    def close(self) -> None:
        self._selector.close()
        self._socket.close()

    def _wait(self, timeout: float) -> bool:
        self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE * bool(self._outgoing))
        return bool(self._selector.select(timeout))

    def _parsed(self) -> Any:
        if len(self._incoming) < _LENGTH.size:
            return None
        end = _LENGTH.size + _LENGTH.unpack_from(self._incoming)[0]
        if len(self._incoming) < end:
            return None
        message = pickle.loads(self._incoming[_LENGTH.size : end])
        del self._incoming[:end]
        return message
