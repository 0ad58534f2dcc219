"""Loopback hides a server that dials back, a file that only one side has, and a port that is open to all."""

import contextlib
import subprocess
import sys
import time

import numpy as np
import pytest

import tfload
from tests.distribute.hosts import CLIENT, SERVER, SERVER_6, processes_in, reaches, sshd, two_hosts
from tests.distribute.support import Served, X, Y
from tests.support import Forked, linux_only

pytestmark = [linux_only, pytest.mark.slow]
WAITING = "tests.distribute.programs.waiting"


@pytest.fixture
def networks():
    with two_hosts() as names:
        yield names


def test_training_over_ssh(networks, tmp_path):
    for name in ("data", "server", "keys"):
        (tmp_path / name).mkdir()
    tfload.write_fixed_records(tmp_path / "data/client.dat", {"x": X, "label": Y})
    tfload.write_fixed_records(tmp_path / "server/server.dat", {"x": X, "label": np.arange(203)})
    with sshd(networks, tmp_path / "keys", tmp_path / "server", tmp_path / "data") as (daemon, path):
        arguments = "tests.distribute.programs.over_ssh", tmp_path / "data", daemon.pid, tmp_path / "go on"
        with Forked(*arguments, environment={"PATH": path}, network=networks[0]) as client:
            server_port, client_port = client.expect(r"ports (\d+) (\d+)\n").groups()
            assert reaches(networks[1], "127.0.0.1", server_port) and not reaches(networks[0], SERVER, server_port)
            assert reaches(networks[0], "127.0.0.1", client_port) and not reaches(networks[1], CLIENT, client_port)
            (tmp_path / "go on").touch()
            client.finish()
        # The example goes through a master connection, which is left as it was.
        client_side, ssh = ["ip", "netns", "exec", networks[0]], tmp_path / "keys/ssh"
        with subprocess.Popen([*client_side, ssh, "-MN", "-L127.0.0.1:5000:127.0.0.1:1", "big"]) as master:
            try:
                assert any(reaches(networks[0], "127.0.0.1", 5000) for _ in range(500))
                arguments = "examples.over_ssh", "ssh://big", sys.executable
                with Forked(*arguments, environment={"PATH": path}, network=networks[0]) as example:
                    assert "y = 3.00 x0 -2.00 x1 +0.50" in example.finish().stdout
                listeners = subprocess.check_output([*client_side, "ss", "-Hltn"], text=True).splitlines()
                assert [line.split()[3] for line in listeners] == ["127.0.0.1:5000"]
            finally:
                master.kill()
        deadline = time.monotonic() + 10
        while left := (processes_in(networks[0]) | processes_in(networks[1])) - {daemon.pid}:
            assert time.monotonic() < deadline, left


def test_no_role_can_be_reached_from_another_host(networks):
    roles = [["worker"], ["ps"], ["dispatcher"], ["data-worker", "--dispatcher", "localhost:5002"]]
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(Served("--role", *role, port=port, network=networks[1]))
            for port, role in enumerate(roles, 5000)
        ]
        assert [server.port for server in servers] == [5000, 5001, 5002, 5003]
        spec = "chief=localhost:5004 worker=localhost:5000 ps=localhost:5001"
        stack.enter_context(Forked(WAITING, spec, "", "", network=networks[1])).expect("trained 7 True")
        for port in range(5000, 5005):
            assert reaches(networks[1], "127.0.0.1", port)
            assert not reaches(networks[0], SERVER, port) and not reaches(networks[0], SERVER_6, port)
        assert not any("warning:" in server.output()[1] for server in servers)


def test_a_worker_answers_no_other_host_while_it_waits_for_its_team(networks):
    """TensorFlow has the port open, and the interpreter locked, until all have come."""

    def greets(network, host):
        code = "import socket, sys; assert socket.create_connection((sys.argv[1], 5000), 1).recv(1)"
        command = ["ip", "netns", "exec", network, sys.executable, "-ISc", code, host]
        return subprocess.run(command, capture_output=True, timeout=30, check=False).returncode == 0

    spec = "worker=localhost:5000,localhost:5001"
    with Forked(WAITING, spec, "worker:0", "", network=networks[1]) as first:
        first.expect("starting")
        deadline = time.monotonic() + 60
        while not greets(networks[1], "127.0.0.1"):
            assert time.monotonic() < deadline
        assert not greets(networks[0], SERVER) and not greets(networks[0], SERVER_6)
        with Forked(WAITING, spec, "worker:1", "", network=networks[1]):
            first.expect("trained 7 True")
            assert not reaches(networks[0], SERVER, 5000)


def test_named_addresses_are_open_and_warned_of(networks):
    with (
        Served("--listen", SERVER, network=networks[1]) as worker,
        Served("--role", "ps", "--listen", SERVER, network=networks[1]) as ps,
        Forked(WAITING, f"worker={worker.address} ps={ps.address}", "", CLIENT, network=networks[0]) as chief,
    ):
        chief.expect("trained 7 True")
        assert all("without authentication" in process.output()[1] for process in (worker, ps, chief))
