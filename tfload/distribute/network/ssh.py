"""Start a server through the user's own `ssh`, and reach it through that connection alone."""

import collections
import contextlib
import os
import queue
import re
import secrets
import shlex
import shutil
import subprocess
import threading
from collections.abc import Iterator
from typing import IO

from tfload.distribute.network.cluster import Address
from tfload.distribute.network.ports import free_port
from tfload.errors import OptionError, RemoteError

READY = "is ready on"
# The server ends when its input does, or after this long without a line: a broken network closes nothing.
ORPHAN_SECONDS = 600.0
_BEAT_SECONDS, _START_SECONDS, _END_SECONDS = 10.0, 300.0, 3.0
_URL = re.compile(r"ssh://((?:\w[\w.@-]*@)?)(\w[\w.-]*|\[[0-9a-fA-F:.]+\])(?::([0-9]{1,5}))?/?")
# The tunnel cannot work without these. The rest comes from the user's configuration.
_OPTIONS = ("ClearAllForwardings=no", "RemoteCommand=none")
# Nor without these, which an ssh before 8.7 does not know.
_NEWER_OPTIONS = {"stdinnull": "no", "forkafterauthentication": "no", "sessiontype": "default"}
_CONNECT_SECONDS = 8
_TAKEN = re.compile(r"Port \d+ cannot be opened|cannot listen to port|Address already in use")
_ATTEMPTS = 3


@contextlib.contextmanager
def tunnel(url: str, python: str | None) -> Iterator[Address]:
    """Start a server at `url` that lives for the block, and yield the local address that leads to it."""
    match = _URL.fullmatch(url)
    if not match:
        raise OptionError(f'{url!r} is not valid. Give "ssh://user@host", with a port after it if it is not 22.')
    if not shutil.which("ssh"):
        raise RemoteError(f"{url} needs the `ssh` command, which is not on PATH. Install OpenSSH's client.")
    user, host, ssh_port = match.groups()
    destination = ["--", user + host.strip("[]")]
    if ssh_port:
        destination = ["-p", ssh_port, *destination]
    settings = _settings(destination)
    for attempt in range(1, _ATTEMPTS + 1):
        # One login has to do, so the server's port is chosen before it can be asked. It is below Linux's own range.
        port = 20_000 + secrets.randbelow(12_000)
        local = Address("127.0.0.1", free_port())
        with contextlib.closing(_Connection(destination, settings, local, port, python)) as connection:
            failure = connection.failure()
            if failure is None:
                yield local
                return
        if attempt == _ATTEMPTS or not _TAKEN.search(failure):
            raise RemoteError(
                f"{url}: no server could be started.\n{failure}\nCheck that `ssh {destination[-1]}` works and has "
                'tfload. If that is in a virtual environment, pass python="path/to/its/bin/python".'
            )


def _settings(destination: list[str]) -> dict[str, str]:
    """The user's configuration for this host, as ssh itself reads it."""
    lines = os.fsdecode(_ssh("-G", "-oClearAllForwardings=no", *destination)).splitlines()
    return {name: value for name, _, value in (line.partition(" ") for line in lines)}


def _options(settings: dict[str, str]) -> list[str]:
    """Our options for ssh. They override the user's files, so they are only what is needed or left open."""
    options = [*_OPTIONS, *(f"{name}={value}" for name, value in _NEWER_OPTIONS.items() if name in settings)]
    # The timeout would also run while the user types a jump host's password.
    if settings.get("connecttimeout") == "none" and not settings.keys() & {"proxyjump", "proxycommand"}:
        options.append(f"ConnectTimeout={_CONNECT_SECONDS}")
    # A master that does not persist would end with the block, and take the user's other sessions along.
    if settings.get("controlpersist", "no") == "no":
        options.append("ControlMaster=no")
    # Another session may hold the user's own forwardings. Then only ssh's words tell whether ours has failed.
    if not settings.keys() & {"localforward", "remoteforward", "dynamicforward"}:
        options.append("ExitOnForwardFailure=yes")
    elif settings.get("loglevel") in ("SILENT", "QUIET", "FATAL"):
        options.append("LogLevel=ERROR")
    return options


def _command(python: str | None, port: int) -> str:
    """The command that starts the server, quoted for the user's login shell, which may not be sh."""
    serve = f"serve --port {port} --until-input-ends"
    if python is None:
        script = f"if command -v tfload >/dev/null; then exec tfload {serve}; else exec python3 -m tfload {serve}; fi"
    else:
        home, path = ("~/", python[2:]) if python.startswith("~/") else ("", python)
        script = f"exec {home}{shlex.quote(path)} -m tfload {serve}"
    return f"sh -c {shlex.quote(script)}"


class _Connection:
    """One run of `ssh`. It is no ChildProcess: a proxy that it starts may serve a master that has to outlive it."""

    def __init__(
        self, destination: list[str], settings: dict[str, str], local: Address, port: int, python: str | None
    ) -> None:
        self._master, self._refusal = settings.get("controlpath"), f"cannot listen to port: {local.port}"
        self._destination, self._forwarding = destination, f"-L{local}:127.0.0.1:{port}"
        options = [f"-o{option}" for option in _options(settings)]
        command = ["ssh", "-T", *options, self._forwarding, *destination, _command(python, port)]
        if os.name == "posix":
            # Ctrl-C must leave the tunnel up, for the weights to come back. A password prompt still has the terminal.
            command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self._is_ready: queue.Queue[bool] = queue.Queue()
        self._last_lines: collections.deque[str] = collections.deque(maxlen=8)
        self._closed = threading.Event()
        threading.Thread(target=self._read_output, args=[self._process.stdout], daemon=True).start()
        threading.Thread(target=self._send_heartbeats, args=[self._process.stdin], daemon=True).start()

    def _read_output(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                text = "".join(filter(str.isprintable, line.decode(errors="replace")))
                self._last_lines.append(f"  {text}")
                if text.endswith(self._refusal):
                    self._is_ready.put(False)
                elif READY in text and "tfload" in text:
                    self._is_ready.put(True)
        self._is_ready.put(False)

    def _send_heartbeats(self, server: IO[bytes]) -> None:
        with contextlib.suppress(OSError), server:
            while not self._closed.wait(_BEAT_SECONDS):
                server.write(b"\n")

    def failure(self) -> str | None:
        """Wait for the server. If it does not come up, return the last lines that it and ssh printed."""
        try:
            return None if self._is_ready.get(timeout=_START_SECONDS) else "\n".join(self._last_lines)
        except queue.Empty:
            return "\n".join([*self._last_lines, f"  Nothing more came for {_START_SECONDS:.0f} s."])

    def close(self) -> None:
        self._closed.set()
        try:
            self._process.wait(_END_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        # A master connection would keep the forwarding. With the configuration, `cancel` would end the user's own too.
        if self._master:
            _ssh("-Fnone", "-S", self._master, "-Ocancel", self._forwarding, *self._destination)


def _ssh(*arguments: str) -> bytes:
    # Not `child_process.run`: a `Match exec` in the user's configuration may need the terminal, or start an agent.
    try:
        return subprocess.run(["ssh", *arguments], capture_output=True, timeout=_END_SECONDS, check=False).stdout
    except subprocess.TimeoutExpired:
        return b""
