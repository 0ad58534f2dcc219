"""s3:// on a moto server of our own, behind a relay that counts and drops connections, and TensorFlow's own ram://."""

import contextlib
import itertools
import os
import re
import socket
import socketserver
import subprocess
import sys
import threading
import time
import types
from importlib.util import find_spec

import boto3
import fsspec
import numpy as np
import pytest
import tensorflow as tf
from fsspec.utils import infer_storage_options

import tfload
from tests.sources.support import loaded, values, written
from tests.support import ROOT, joined


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True
    target = 0
    # Bytes sent to the client, and how many more large replies are to be cut short.
    sent = drops = 0


class Forward(socketserver.BaseRequestHandler):
    def handle(self):
        relay = self.server
        with socket.create_connection(("127.0.0.1", relay.target)) as server, contextlib.suppress(OSError):
            threading.Thread(target=self.upward, args=(server,), daemon=True).start()
            while data := server.recv(2**16):
                if relay.drops and len(data) > 20_000:
                    relay.drops -= 1
                    self.request.sendall(data[:5000])
                    break
                relay.sent += len(data)
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)

    def upward(self, server):
        with contextlib.suppress(OSError):
            while data := self.request.recv(2**16):
                server.sendall(data)


@pytest.fixture(scope="module")
def relay():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with contextlib.ExitStack() as stack:
        patch, relay = (
            stack.enter_context(pytest.MonkeyPatch.context()),
            stack.enter_context(Relay(("127.0.0.1", 0), Forward)),
        )
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        settings = {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "EC2_METADATA_DISABLED": "true"}
        settings |= {"ENDPOINT_URL": f"http://127.0.0.1:{relay.server_address[1]}", "DEFAULT_REGION": "us-east-1"}
        settings |= {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull, "MAX_ATTEMPTS": "1"}
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr("s3fs.S3FileSystem.retries", 1)
        patch.setattr("tfload.sources.filesystem.storage.store.PAUSES", (0.01,) * 3)
        server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        stack.callback(server.kill)
        deadline = time.monotonic() + 60
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            assert time.monotonic() < deadline and server.poll() is None
            time.sleep(0.1)
        relay.target = port
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        stack.callback(relay.shutdown)
        fsspec.filesystem("s3").mkdir("bucket")
        yield relay


def uploaded(folder, scheme="s3"):
    url = f"{scheme}://bucket/{folder.name}"
    for path in folder.iterdir():
        if scheme == "s3":
            fsspec.filesystem("s3").pipe_file(f"{url}/{path.name}", path.read_bytes())
        else:
            tf.io.write_file(f"{url}/{path.name}", path.read_bytes())
    return url


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "pack"), [("fixed", ""), ("fixed", "gz"), ("tfrecords", ""), ("text", "gz"), ("files", "")]
)
@pytest.mark.parametrize("scheme", ["s3", "ram"])
def test_every_loader(relay, tmp_path, scheme, kind, pack):
    (written(kind, tmp_path, [9, 3], pack) / "README.md").write_text("other")
    url = uploaded(tmp_path, scheme) + ("" if scheme == "s3" else "/0*")
    dataset = loaded(kind, url, shuffle=True, batch_size=5)
    assert sorted(values(dataset)) == list(range(12))


WITH_IO = """
import sys, tensorflow as tf, tensorflow_io
from tests.sources.support import loaded, values
sys.modules["fsspec"] = None
for kind, url in zip(sys.argv[1::2], sys.argv[2::2]):
    print(sorted(values(loaded(kind, url, shuffle=True, batch_size=5))), flush=True)
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("tensorflow_io"), reason="needs the io extra: make test-io")
def test_every_loader_through_tensorflow_io(relay, tmp_path):
    cases = [("fixed", ""), ("fixed", "gz"), ("tfrecords", ""), ("tfrecords", "gz"), ("text", ""), ("files", "")]
    folders = [(kind, written(kind, tmp_path / f"io-{kind}-{pack}", [9, 3], pack)) for kind, pack in cases]
    command = [sys.executable, "-c", WITH_IO, *(word for kind, folder in folders for word in (kind, uploaded(folder)))]
    environment = {**os.environ, "S3_ENDPOINT": os.environ["AWS_ENDPOINT_URL"], "AWS_REGION": "us-east-1"}
    # A process of its own, whose status says nothing, since tensorflow-io aborts it as it exits.
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=200, check=False)
    assert done.stdout.splitlines() == [str(list(range(12)))] * len(cases), done.stderr


@pytest.mark.slow
def test_a_sidecar_and_a_glob(relay, tmp_path):
    tfload.write_fixed_records(tmp_path / "a.dat", {"x": np.arange(12.0).reshape(6, 2), "label": np.arange(6)})
    x, label = joined(tfload.from_fixed_records(f"{uploaded(tmp_path)}/a*"))
    assert (x.ravel().tolist(), label.tolist()) == (list(range(12)), list(range(6)))
    with pytest.raises(tfload.DataError, match="s3://bucket/absent: there is no such file"):
        tfload.from_fixed_records("s3://bucket/absent", 4)


@pytest.mark.slow
def test_dropped_connections_are_retried_and_then_an_error(relay, tmp_path):
    dataset = loaded("fixed", uploaded(written("fixed", tmp_path, [100_000])), batch_size=10_000)
    relay.drops = 3
    assert values(dataset) == list(range(100_000))
    assert relay.drops == 0
    relay.drops = 10**6
    try:
        with pytest.raises(tf.errors.OpError, match=r"DataError: s3://.*00000: cannot be read \(4 attempts failed"):
            values(dataset)
    finally:
        relay.drops = 0


@pytest.mark.slow
def test_resuming_fetches_only_what_is_left(relay, tmp_path, monkeypatch):
    monkeypatch.setattr("tfload.engine.plan.loader._ORDERED_REQUEST_BYTES", 80_000)
    dataset = loaded("fixed", uploaded(written("fixed", tmp_path, [100_000])), batch_size=1000, start_step=95)
    before = relay.sent
    assert values(dataset) == list(range(95_000, 100_000))
    assert relay.sent - before < 60_000


def test_a_scheme_that_nothing_reads(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_io", types.ModuleType("tensorflow_io"))
    with pytest.raises(tfload.DataError, match=r"nosuch:// cannot be read.*loads only on TensorFlow 2.16"):
        tfload.from_tfrecords("nosuch://a/b")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["s3", "memory"])
@pytest.mark.parametrize("pattern", ["", "/**/*.txt", "/.old/*", "/*"])
def test_a_url_names_the_files_that_a_local_path_would(relay, tmp_path, scheme, pattern):
    url = f"{scheme}://bucket/{tmp_path.name}"
    for name in ("a.txt", ".b.txt", ".old/c.txt", "1/2/3/4/5/d.txt"):
        for place in (url, tmp_path):
            with fsspec.open(f"{place}/{name}", "wb") as file:
                file.write(name.encode())
    remote, local = (values(tfload.from_files(f"{place}{pattern}", lambda _, text: text)) for place in (url, tmp_path))
    assert remote == local


@pytest.mark.parametrize("scheme", ["memory:/", ""])
def test_data_that_is_named_like_a_licence_is_kept(tmp_path, scheme):
    data = ["license.jpg", "license/1.jpg", "passport/copying.png"]
    for name in (*data, "LICENSE.txt", "COPYING", "license/README.md"):
        with fsspec.open(f"{scheme}{tmp_path}/{name}", "wb") as file:
            file.write(name.encode())
    assert values(tfload.from_files(f"{scheme}{tmp_path}", lambda _, text: text)) == list(map(str.encode, data))


@pytest.mark.slow
def test_folder_markers_are_no_examples(relay):
    client = boto3.client("s3")
    for key in ("marked", "marked/", "marked/cats/", "marked/cats_$folder$", "marked/dogs", "marked/empty/"):
        client.put_object(Bucket="bucket", Key=key, Body=b"")
    for key in ("marked/cats/1::2.jpg", "marked/dogs/a b%20+.jpg"):
        client.put_object(Bucket="bucket", Key=key, Body=key.encode())
    for end in ("", "/", "/*/*", "/**"):
        contents = values(tfload.from_files(f"s3://bucket/marked{end}", lambda _, text: text))
        assert contents == [b"marked/cats/1::2.jpg", b"marked/dogs/a b%20+.jpg"]


@pytest.mark.slow
def test_a_presigned_url(relay, tmp_path):
    np.save(tmp_path / "a.npy", np.arange(50_000))
    uploaded(tmp_path)
    url = boto3.client("s3").generate_presigned_url("get_object", {"Bucket": "bucket", "Key": f"{tmp_path.name}/a.npy"})
    assert values(tfload.from_fixed_records(url, batch_size=10_000)) == list(range(50_000))


@pytest.mark.slow
def test_an_object_that_is_replaced_by_one_of_its_size(relay, tmp_path):
    url = uploaded(written("fixed", tmp_path, [5])) + "/00000"
    dataset = loaded("fixed", url)
    fsspec.filesystem("s3").pipe_file(url, bytes(40))
    with pytest.raises(tf.errors.OpError, match="replaced"):
        values(dataset)


class Cluster(fsspec.AbstractFileSystem):
    """With the ways of hdfs:// and sftp://, whose listings leave out the host. Every other listing fails."""

    protocol, listings = "cluster", itertools.count()

    def __init__(self, host="default", port=0, username="", password=""):
        super().__init__()
        self.text = f"{username} {password} {host} {port}".encode()

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"]

    @staticmethod
    def _get_kwargs_from_urls(path):
        return {key: value for key, value in infer_storage_options(path).items() if key not in ("path", "protocol")}

    def info(self, path):
        if path not in ("/data", "/data/a.txt"):
            raise FileNotFoundError(path)
        return {"name": path, "size": len(self.text), "type": "file" if "." in path else "directory"}

    def ls(self, path, detail):
        if next(self.listings) % 2 == 0:
            raise ConnectionResetError
        return [self.info("/data/a.txt")]

    def cat_file(self, path, start, end):
        return self.text[start:end]


@pytest.mark.slow
@pytest.mark.parametrize("end", ["", "/*.txt", "/a.txt"])
def test_the_host_port_and_user_reach_fsspec(end):
    fsspec.register_implementation("cluster", Cluster, clobber=True)
    name, text = next(tfload.from_files(f"cluster://me:word@there:9/data{end}", batch_size=None).as_numpy_iterator())
    assert text == b"me word there 9"
    assert re.fullmatch(rb"cluster://me:<secret-\d+>@there:9/data/a.txt", name)


def test_a_chain_of_urls_is_refused():
    with pytest.raises(tfload.DataError, match="chains of URLs"):
        tfload.from_text_lines("zip://a.txt::memory://a.zip")
