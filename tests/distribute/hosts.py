"""Two hosts of our own: network namespaces joined by a cable, which reach nothing else."""

import contextlib
import getpass
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

CLIENT, SERVER = "192.0.2.1", "192.0.2.2"
CLIENT_6, SERVER_6 = "2001:db8::1", "2001:db8::2"
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/bin")


def run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=30)


@contextlib.contextmanager
def two_hosts():
    """Gives the names of the client's namespace and the server's."""
    if not (shutil.which("ip") and SSHD):
        pytest.skip("needs Debian's packages iproute2 and openssh-server")
    names = [f"tfload-{os.getpid()}-{side}" for side in ("client", "server")]
    with contextlib.ExitStack() as stack:
        for name in names:
            try:
                run("ip", "netns", "add", name)
            except subprocess.CalledProcessError as error:
                pytest.skip(f"needs the privilege to make network namespaces: {error.stderr.decode().strip()}")
            stack.callback(run, "ip", "netns", "delete", name)
        run("ip", "-n", names[0], "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", names[1])
        for name, four, six in zip(names, (CLIENT, SERVER), (CLIENT_6, SERVER_6), strict=True):
            run("ip", "-n", name, "address", "add", f"{four}/24", "dev", "cable")
            run("ip", "-n", name, "address", "add", f"{six}/64", "dev", "cable", "nodad")
            for interface in ("lo", "cable"):
                run("ip", "-n", name, "link", "set", interface, "up")
        yield names


def reaches(network, host, port):
    code = "import socket, sys; socket.create_connection((sys.argv[1], sys.argv[2]), 5)"
    command = ["ip", "netns", "exec", network, sys.executable, "-ISc", code, host, str(port)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, check=False)
    assert done.returncode == 0 or "refused" in done.stderr, done.stderr
    return done.returncode == 0


@contextlib.contextmanager
def sshd(networks, folder, shown, hidden):
    """On the server, where the folder `shown` lies over `hidden`. Gives its process and a PATH for the client."""
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "sshd_config").write_text(
        f"ListenAddress {SERVER}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        "StrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (folder / "known").write_text(f"{SERVER} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host big\nHostName {SERVER}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
        f"UserKnownHostsFile {folder}/known\nBatchMode yes\nControlPath {folder}/master\n"
    )
    # ssh finds the user's configuration through the password file, whatever HOME says.
    (folder / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "ssh").chmod(0o755)
    Path("/run/sshd").mkdir(exist_ok=True)
    # `ip netns exec` gives the command its own mounts too.
    script = f"mount --bind {shlex.join([str(shown), str(hidden)])} && exec {SSHD} -D -e -f {folder}/sshd_config"
    with (folder / "log").open("w") as log:
        process = psutil.Popen(["ip", "netns", "exec", networks[1], "sh", "-c", script], stderr=log)
    try:
        deadline = time.monotonic() + 20
        while not reaches(networks[0], SERVER, 22):
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
        yield process, f"{folder}:{os.environ['PATH']}"
    finally:
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def processes_in(network):
    done = subprocess.run(["ip", "netns", "pids", network], capture_output=True, text=True, check=True, timeout=30)
    return set(map(int, done.stdout.split()))
