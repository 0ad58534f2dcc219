"""Keep a port that TensorFlow opens to one network interface.

TensorFlow always listens on all of them, and runs any graph for whoever connects. Linux can tie a socket to one
interface afterwards. Until that is done, sockets of ours hold the port on every other address, and answer nobody.
"""

import contextlib
import os
import socket
import sys
from collections.abc import Iterator

import psutil

from tfload.distribute.network.cluster import Address, is_loopback
from tfload.distribute.patching import environment_variable
from tfload.errors import OptionError, RemoteError, warn

EVERYWHERE = ("0.0.0.0", "::")
_LOOPBACK = "lo"
_FAMILIES = (socket.AF_INET, socket.AF_INET6)


def free_port(port: int = 0) -> int:
    """`port` if nothing has it, or any free one for 0."""
    is_dual_stack = socket.has_dualstack_ipv6()
    try:
        with socket.socket(socket.AF_INET6 if is_dual_stack else socket.AF_INET) as probe:
            if is_dual_stack:
                probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            if os.name == "posix":
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(("", port))
            return int(probe.getsockname()[1])
    except OSError as error:
        raise RemoteError(f"Port {port} cannot be opened ({error.strerror}). Choose another.") from None


def own_address(listen: str | None, port: int = 0) -> Address:
    """Where others will find a server of this process, on a `free_port`."""
    host = listen or "localhost"
    if host in EVERYWHERE:
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host.strip('[]')}]"
    return Address(host, free_port(port))


@contextlib.contextmanager
def guarded(port: int, listen: str | None, option: str) -> Iterator[None]:
    """Let TensorFlow open `port` inside the block. `option` is how the user names an address, with {} for it."""
    free_port(port)
    interface = None if listen in EVERYWHERE else _interface(listen, option)
    if interface and (obstacle := _obstacle(interface)):
        raise RemoteError(
            f"Port {port} cannot be kept to {listen or 'loopback'} here: {obstacle}. Anyone who reaches it could read "
            f"and write your files. If a firewall keeps others out, pass {option.format(EVERYWHERE[0])}."
        )
    if interface != _LOOPBACK:
        warn(
            f"Port {port} is open on {interface or 'every interface'} ({listen}), without authentication or "
            "encryption. Anyone who reaches it can read and write this user's files, so use a network that you trust."
        )
    if interface is None:
        yield
        return
    with _blocking_sockets(port, interface), environment_variable("TF_GRPC_REUSE_PORT", "true"):
        try:
            yield
        finally:
            is_bound = _bind_to_interface(port, interface)
    if not is_bound:
        raise RemoteError(f"TensorFlow did not open port {port}. If it has a cluster already, start a new process.")


def _interface(listen: str | None, option: str) -> str:
    if listen is None or is_loopback(listen):
        return _LOOPBACK
    try:
        wanted = {info[4][0] for info in socket.getaddrinfo(listen.strip("[]"), None)}
    except (OSError, UnicodeError):
        wanted = set()
    local = list(_addresses())
    for interface, _, address in local:
        if address in wanted:
            return interface
    choices = ", ".join(address for _, family, address in local if family == socket.AF_INET)
    raise OptionError(
        f"{option.format(listen)} is not an address of this machine. Name one of {choices}, with no port."
    )


def _addresses() -> Iterator[tuple[str, socket.AddressFamily, str]]:
    for label, addresses in psutil.net_if_addrs().items():
        # A second address of eth0 may be listed under eth0:1.
        interface = label.partition(":")[0]
        yield from ((interface, entry.family, entry.address) for entry in addresses if entry.family in _FAMILIES)


def _obstacle(interface: str) -> str | None:
    """Why a socket cannot be tied to `interface` on this machine, or None if it can."""
    if sys.platform != "linux":
        return "only Linux can restrict a port that TensorFlow has opened"
    try:
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
        os.listdir("/proc/self/fd")
    except OSError as error:
        return f"that needs Linux 5.7 or later, and /proc ({error.strerror})"
    return None


@contextlib.contextmanager
def _blocking_sockets(port: int, interface: str) -> Iterator[None]:
    """Hold `port` on the addresses of all other interfaces, until TensorFlow's socket has been tied to `interface`.

    Linux prefers a socket for one address to one for all. A thread could not act in time: TensorFlow holds the GIL.
    """
    with contextlib.ExitStack() as stack:
        for name, family, address in _addresses():
            if name not in (interface, _LOOPBACK):
                # An address that cannot be bound is not up yet.
                with contextlib.suppress(OSError):
                    place = socket.getaddrinfo(address, port, family, flags=socket.AI_NUMERICHOST)[0][4]
                    stack.enter_context(socket.create_server(place, family=family, reuse_port=True))
        yield


def _bind_to_interface(port: int, interface: str) -> bool:
    """Tie this process's wildcard sockets on `port` to `interface`. Returns whether there was one."""
    allowed = {address for name, _, address in _addresses() if name == interface}
    is_bound = False
    for listener in _sockets(port):
        host = listener.getsockname()[0].removeprefix("::ffff:")
        if host in EVERYWHERE:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
            is_bound = True
        elif not is_loopback(host) and host not in allowed:
            # A blocking socket, or a connection to an address that came up meanwhile.
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
    return is_bound


def _sockets(port: int) -> Iterator[socket.socket]:
    """Copies of this process's TCP sockets on that port."""
    for name in os.listdir("/proc/self/fd"):
        try:
            if not os.readlink(f"/proc/self/fd/{name}").startswith("socket:"):
                continue
            # Said to be non-blocking, or Python's default timeout would change the mode of the original.
            copy = socket.fromfd(int(name), socket.AF_INET6, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        except OSError:
            continue
        with copy:
            is_tcp = copy.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_TCP
            if is_tcp and copy.getsockname()[1] == port:
                yield copy
