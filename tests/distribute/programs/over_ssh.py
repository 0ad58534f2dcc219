"""A client whose server has other files under the same names."""

import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import tfload
from tests.distribute.support import QUIET, assert_same, model_of

folder, sshd, go_on = Path(sys.argv[1]), psutil.Process(int(sys.argv[2])), Path(sys.argv[3])


def load(name):
    return tfload.from_fixed_records(folder / name, batch_size=29)


with pytest.raises(tfload.RemoteError, match=r"(?s)no/python; touch x: not found.*pass python="):
    tfload.remote("ssh://big", python="no/python; touch x").__enter__()

here, there = model_of(optimizer="sgd"), model_of(optimizer="sgd")
with tfload.remote("ssh://big", python=sys.executable) as server:
    (process,) = [child for child in sshd.children(recursive=True) if "serve" in child.cmdline()]
    before = sum(process.cpu_times()[:2])
    history = there.fit(load("client.dat"), **QUIET)
    assert sum(process.cpu_times()[:2]) > before
    assert not (folder / "server.dat").exists()
    labels = np.concatenate([y for _, y in server.dataset(lambda: load("server.dat"))])
    assert labels.ravel().tolist() == list(range(203))
    with pytest.raises(tfload.DataError, match="no such file"):
        server.dataset(lambda: load("client.dat"))
    (tunnel,) = [connection.laddr.port for connection in psutil.net_connections() if connection.status == "LISTEN"]
    print("ports", process.cmdline()[process.cmdline().index("--port") + 1], tunnel)
    while not go_on.exists():
        time.sleep(0.05)
assert_same(there, here, history, here.fit(load("client.dat"), **QUIET))
