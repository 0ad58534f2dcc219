import pytest
from typer.testing import CliRunner

import tfload
from tests.distribute.support import Served
from tests.support import linux_only
from tfload.cli import app
from tfload.distribute.network import ports
from tfload.distribute.network.cluster import Address


def test_a_platform_that_cannot_close_a_port_refuses_unless_told(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(tfload.RemoteError, match=r"only Linux.*pass --listen 0\.0\.0\.0"):
        ports.guarded(ports.free_port(), None, "--listen {}").__enter__()
    with pytest.warns(UserWarning, match="every interface"), ports.guarded(ports.free_port(), "0.0.0.0", "{}"):
        pass


@linux_only
def test_a_port_that_was_not_found_is_not_taken_for_closed():
    with pytest.raises(tfload.RemoteError, match="did not open"), ports.guarded(ports.free_port(), None, "{}"):
        pass


@pytest.mark.slow
@linux_only
def test_a_port_cannot_be_shared(server):
    with Served(port=server.port) as second:
        assert f"Port {server.port} cannot be opened" in second.finish(2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--role", "data-worker"], "go together"),
        (["--dispatcher", "localhost:1"], "go together"),
        (["--role", "data-worker", "--dispatcher", "localhost"], "not an address"),
        (["--port", "0", "--listen", "192.0.2.77"], "not an address of this machine"),
    ],
)
def test_what_serve_refuses(arguments, message, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    result = CliRunner().invoke(app, ["serve", *arguments])
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("listen", "host"), [(None, "localhost"), ("::1", "[::1]"), ("[::1]", "[::1]")])
def test_the_address_that_others_are_given_can_be_read(listen, host):
    assert Address.parse(str(ports.own_address(listen))).host == host
