"""The user's own ssh configuration, with the real ssh and an sshd on loopback."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

import tfload
from tests.distribute.hosts import SSHD, run
from tests.support import linux_only
from tfload.distribute.network import ssh
from tfload.distribute.network.ports import free_port

pytestmark = [
    linux_only,
    pytest.mark.skipif(not SSHD, reason="needs Debian's openssh-server"),
    pytest.mark.timeout(90),
    pytest.mark.slow,
]
SSH = shutil.which("ssh")


def is_open(port):
    with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port), 5):
        return True
    return False


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """The configuration that reaches it, and a Python there that only says it is ready."""
    folder, port = tmp_path_factory.mktemp("sshd"), free_port()
    for key in ("host", "user"):
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        "StrictModes no\nUsePAM yes\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "python").write_text(f"#!/bin/sh\necho tfload {ssh.READY}\nexec cat\n")
    (folder / "python").chmod(0o755)
    with contextlib.suppress(PermissionError):
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([SSHD, "-D", "-f", folder / "sshd_config"]) as daemon:
        try:
            while not is_open(port):
                if daemon.poll() is not None:
                    pytest.skip("sshd cannot start here")
                time.sleep(0.02)
            config = (
                f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
                f"UserKnownHostsFile {folder}/known\nBatchMode yes\n"
            )
            yield config, str(folder / "python")
        finally:
            daemon.terminate()


@pytest.fixture
def configure(host, tmp_path, monkeypatch):
    # ssh finds the user's configuration through the password file, whatever HOME says.
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {SSH} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return lambda *lines: (tmp_path / "config").write_text("\n".join([*lines, host[0]]))


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.mark.parametrize(
    ("line", "timeout"),
    [("", "8"), ("ConnectTimeout 120", "120"), ("ProxyJump 127.0.0.1:1", "none"), ("ProxyCommand false", "none")],
)
def test_our_timeout_is_only_a_default(configure, line, timeout):
    configure(line)
    options = [f"-o{option}" for option in ssh._options(ssh._settings(["big"]))]
    assert ssh._settings([*options, "big"])["connecttimeout"] == timeout


def test_settings_that_are_meant_for_a_terminal(host, configure, taken):
    configure(
        *(
            "RemoteCommand tmux",
            "RequestTTY force",
            "ClearAllForwardings yes",
            f"LocalForward 127.0.0.1:{taken} 127.0.0.1:1",
        ),
        *("IgnoreUnknown *", "SessionType none", "StdinNull yes", "ForkAfterAuthentication yes"),
    )
    with ssh.tunnel("ssh://big", host[1]) as address:
        assert is_open(address.port)
    assert not is_open(address.port)


@pytest.mark.parametrize("has_forwardings", [False, True])
def test_a_local_port_that_another_program_holds_is_never_used(host, configure, taken, monkeypatch, has_forwardings):
    configure("LogLevel QUIET", f"LocalForward 127.0.0.1:{free_port()} 127.0.0.1:1" * has_forwardings)
    monkeypatch.setattr(ssh, "free_port", lambda: taken)
    with pytest.raises(tfload.RemoteError, match="no server could be started"), ssh.tunnel("ssh://big", host[1]):
        pass


@pytest.mark.parametrize("persists", [False, True])
def test_a_master_stays_only_if_it_is_told_to_persist(host, configure, tmp_path_factory, persists):
    master = tmp_path_factory.mktemp("m") / "m"
    configure("ControlMaster auto", f"ControlPath {master}", "ControlPersist 60" * persists)
    try:
        with ssh.tunnel("ssh://big", host[1]) as address:
            assert is_open(address.port) and master.exists() == persists
        assert not is_open(address.port) and master.exists() == persists
    finally:
        subprocess.run(["ssh", "-Oexit", "big"], capture_output=True, timeout=30, check=False)
