import os
import re
import signal
import socket
import threading
import time

import keras
import pytest
import tensorflow as tf

import tfload
from tests.distribute.support import QUIET, Served, X, Y, assert_same, model_of
from tests.support import ROOT, Forked, linux_only
from tfload.distribute.network import peers
from tfload.distribute.network.ports import free_port

pytestmark = [linux_only, pytest.mark.slow]
ENDLESS = {"steps_per_epoch": 10**8, **QUIET}


@pytest.fixture
def silences(monkeypatch):
    """Cuts each ping to 2 s. Lists, at their real length, the waits that got no answer."""
    waits, ping = [], peers.Peer._ping

    def short_ping(peer, seconds):
        failure = ping(peer, min(seconds, 2))
        if failure and "did not answer" in failure:
            waits.append(seconds)
        return failure

    monkeypatch.setattr(peers.Peer, "_ping", short_ping)
    return waits


def promised_seconds(fault):
    return int(re.search(rf"\| {fault}.* (\d+) s", (ROOT / "docs/remote.md").read_text())[1])


def data():
    return tf.data.Dataset.from_tensors((X, Y)).repeat()


def at_epoch(number, act):
    return keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, logs: epoch == number and act())


def test_an_absent_or_silent_server(silences):
    with pytest.raises(tfload.RemoteError, match=r"refused.*tfload serve --port"):
        tfload.remote(f"localhost:{free_port()}").__enter__()
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(tfload.RemoteError, match="did not answer"):
        tfload.remote(f"127.0.0.1:{silent.getsockname()[1]}").__enter__()
    assert sum(silences) == promised_seconds("Absent") < 10


def test_a_rerun_after_a_killed_server_goes_on_from_the_last_epoch(tmp_path):
    def train(*callbacks):
        model = model_of(optimizer="sgd")
        backup = keras.callbacks.BackupAndRestore(tmp_path)
        return model, model.fit(X[:64], Y[:64], epochs=4, callbacks=[backup, *callbacks], **QUIET)

    with Served() as first:
        address, port = first.address, first.port
        with pytest.raises(tfload.RemoteError, match=f"{address} was lost"), tfload.remote(address):
            train(at_epoch(2, first.kill))
    with Served(port=port) as second, tfload.remote(second.address):
        model, history = train()
    assert history.epoch == [2, 3]
    assert_same(model, train()[0])


class Dropping:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_frozen_server_and_ctrl_c(silences):
    model = model_of(optimizer="sgd")
    with Served() as server, tfload.remote(server.address):
        model.fit(data(), steps_per_epoch=1, **QUIET)
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        for press in (threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start, lambda: not Dropping()):
            with pytest.raises(KeyboardInterrupt):
                model.fit(data(), callbacks=[at_epoch(0, press)], **ENDLESS)
        assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
        assert (steps := model.optimizer.iterations.numpy()) > 1
        silences.clear()
        freeze = at_epoch(1, lambda: os.kill(server.pid, signal.SIGSTOP))
        with pytest.raises(tfload.RemoteError, match="did not answer for 2 s"):
            model.fit(data(), steps_per_epoch=5, epochs=2, callbacks=[freeze], **QUIET)
    assert model.optimizer.iterations.numpy() == steps + 5
    assert peers.LOOK_SECONDS + sum(silences) == promised_seconds("Frozen") < 29


def test_ctrl_c_ends_a_program_whose_server_is_frozen():
    with Served() as server, Forked("tests.distribute.programs.endless", server.address) as client:
        client.expect("training")
        os.kill(server.pid, signal.SIGSTOP)
        time.sleep(0.3)
        os.kill(client.pid, signal.SIGINT)
        assert "KeyboardInterrupt" in client.finish(1, seconds=12).stderr


def test_a_server_that_is_too_old(server, monkeypatch):
    """An op for which the server has no kernel stands for one that is newer than the server."""

    def newer(x):
        return tf.raw_ops.NcclAllReduce(input=x, reduction="sum", num_devices=1, shared_name="newer")

    model = model_of(keras.layers.Lambda(newer, (3,)))
    monkeypatch.setattr(peers.Peer, "version", lambda *_: "2.0.1")
    with tfload.remote(server.address), pytest.raises(tfload.RemoteError, match=f"2.0.1, .* {tf.__version__} "):
        model.predict(X)
    monkeypatch.setattr(peers.Peer, "version", lambda *_: "1.15.5")
    with pytest.raises(tfload.RemoteError, match=f"1.15.5, .* {tf.__version__} "):
        tfload.remote(server.address).__enter__()
