"""http:// on servers of our own."""

import base64
import gzip
import os
import traceback

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, values, written
from tests.sources.web_server import served
from tests.support import joined
from tfload.inspection.dispatch import inspect
from tfload.inspection.request import InspectOptions

KINDS = ("fixed", "tfrecords", "text", "files")
HABITS = (
    *("http.server", "ranges", "redirects", "chunked", "no length", "encodes", "calls .gz an encoding"),
    *("short ranges", "no Content-Range", "ignores ranges now and then"),
)


@pytest.fixture(autouse=True)
def quick_and_direct(monkeypatch):
    monkeypatch.setattr("tfload.sources.filesystem.storage.store.PAUSES", (0.001,) * 4)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.mark.slow
@pytest.mark.parametrize("habit", HABITS)
def test_the_right_records_from_any_server(tmp_path, habit):
    rows = np.arange(300_000)
    np.save(tmp_path / "a b%20é.npy", rows[:200_000])
    np.save(tmp_path / "b.npy", rows[200_000:299_000])
    np.save(tmp_path / "c.npy", rows[299_000:])
    (tmp_path / "d.npy").touch()
    with served(tmp_path, habit) as server:
        assert np.array_equal(joined(tfload.from_fixed_records(server.url, batch_size=50_000)), rows)
        (tmp_path / "c.npy.gz").write_bytes(gzip.compress((tmp_path / "c.npy").read_bytes()))
        for name in ("b.npy", "c.npy.gz"):
            remote, local = (inspect(InspectOptions(f"{place}/{name}")).report for place in (server.url, tmp_path))
            assert (remote.records, remote.fields, remote.findings) == (local.records, local.fields, local.findings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("habit", ["http.server", "ranges"])
def test_every_loader_reads_a_folder(tmp_path, kind, habit):
    (written(kind, tmp_path / "my data", [9, 3]) / "README.md").write_text("other")
    with served(tmp_path, habit) as server:
        assert sorted(values(loaded(kind, f"{server.url}/my%20data", shuffle=True, batch_size=5))) == list(range(12))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"shuffle": True, "seed": 1}, {"start_step": 3}], ids=str)
def test_without_ranges_a_pass_is_one_request(tmp_path, options):
    rows = np.arange(500_000)
    tfload.write_fixed_records(tmp_path / "rows.dat", {"x": rows})
    with served(tmp_path, "http.server") as server:
        dataset = tfload.from_fixed_records(f"{server.url}/rows.dat", batch_size=50_000, **options)
        assert server.requests.count("/rows.dat") <= 4
        server.requests.clear()
        assert np.array_equal(np.sort(joined(dataset)), rows[50_000 * options.get("start_step", 0) :])
        assert server.requests == ["/rows.dat"]


def test_fortran_order_without_ranges(tmp_path):
    array = np.asfortranarray(np.arange(60_000).reshape(-1, 3))
    np.save(tmp_path / "a.npy", array)
    with served(tmp_path, "http.server") as server:
        dataset = tfload.from_fixed_records(f"{server.url}/a.npy", batch_size=5000)
        assert inspect(InspectOptions(f"{server.url}/a.npy")).report.fields[0].max == 59_999
    assert np.array_equal(joined(dataset), array)


def test_a_range_that_was_not_asked_for_is_not_used(tmp_path):
    with served(written("fixed", tmp_path, [100_000]), "wrong ranges") as server:
        dataset = loaded("fixed", f"{server.url}/00000")
        with pytest.raises(tf.errors.OpError, match="another range"):
            values(dataset)


@pytest.mark.slow
@pytest.mark.parametrize("habit", ["ranges", "chunked"])
def test_a_reply_that_is_cut_short_is_asked_for_again(tmp_path, habit):
    with served(written("fixed", tmp_path, [100_000]), habit) as server:
        dataset = loaded("fixed", f"{server.url}/00000", batch_size=10_000)
        server.cuts = 3
        assert values(dataset) == list(range(100_000))
        server.cuts = 10**6
        with pytest.raises(tf.errors.OpError, match=r"DataError: .*5 attempts failed"):
            values(dataset)


@pytest.mark.parametrize(
    ("code", "requests", "message"),
    [(401, 1, "HTTP 401"), (403, 1, "HTTP 403"), (404, 1, "no such file"), (408, 5, "HTTP 408"), (429, 5, "HTTP 429")],
)
def test_only_what_may_pass_is_tried_again(tmp_path, code, requests, message):
    with served(tmp_path) as server:
        server.fault = lambda _: code
        with pytest.raises(tfload.DataError, match=message):
            tfload.from_tfrecords(f"{server.url}/a")
        assert len(server.requests) == requests


def test_every_request_survives_a_503_and_a_sidecar_is_never_taken_for_missing(tmp_path):
    # Without its sidecar, this would pass for CIFAR.
    tfload.write_fixed_records(tmp_path / "train.bin", {"x": np.ones(3073, "uint8")})
    with served(tmp_path, "http.server") as server:
        server.fault = lambda _: 503 * (len(server.requests) % 2)
        assert values(tfload.from_fixed_records(f"{server.url}/train.bin", batch_size=4000)) == [1] * 3073
        server.fault = lambda request: 503 * request.path.endswith(".json")
        with pytest.raises(tfload.DataError, match=r"layout.json: cannot be read.*503"):
            tfload.from_fixed_records(f"{server.url}/train.bin", on_error="skip")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*skip")
@pytest.mark.parametrize("kind", KINDS)
def test_an_outage_is_never_skipped(tmp_path, kind):
    with served(written(kind, tmp_path, [1, 1])) as server:
        dataset = loaded(kind, server.url, on_error="skip")
        server.fault = lambda request: 503 * request.path.endswith("1")
        with pytest.raises(tfload.DataError, match="503"):
            loaded(kind, server.url, on_error="skip")
        with pytest.raises(tf.errors.OpError, match=r"00001: cannot be read.*503"):
            values(dataset)
        del server.fault
        assert values(dataset) == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "habit"), [("fixed", "ranges"), ("text", "http.server"), ("files", "ranges")])
def test_a_file_that_is_replaced_by_one_of_its_size(tmp_path, kind, habit):
    with served(written(kind, tmp_path, [5]), habit) as server:
        dataset = loaded(kind, f"{server.url}/00000")
        (tmp_path / "00000").write_bytes((tmp_path / "00000").read_bytes()[::-1])
        os.utime(tmp_path / "00000", (0, 0))
        with pytest.raises(tf.errors.OpError, match="replaced"):
            values(dataset)


@pytest.mark.slow
def test_a_query_is_no_part_of_the_name(tmp_path):
    tfload.write_fixed_records(tmp_path / "a.dat", {"x": [1, 2]})
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(2 * 3073))
    (tmp_path / "a.ivecs.gz").write_bytes(gzip.compress(np.array([1, 5, 1, 6], "<i4").tobytes()))
    with served(tmp_path) as server:
        for name in ("a.dat", "data_batch_1.bin", "a.ivecs.gz", "*.dat"):
            assert len(tfload.from_fixed_records(f"{server.url}/{name}?to=a/b[1].gz", batch_size=None)) == 2


def test_a_presigned_url_works_and_its_secrets_are_not_shown(tmp_path):
    np.save(tmp_path / "a.npy", [1, 2])
    (tmp_path / "a.dat").write_bytes(bytes(5))
    signature, password = "f00d%2Bcafe", "hunter2"

    def fault(request):
        is_known = request.headers["Authorization"] == "Basic " + base64.b64encode(f"me:{password}".encode()).decode()
        is_signed = request.path.endswith(f"Signature={signature}") and ".json" not in request.path
        return 0 if is_known and is_signed else 403

    with served(tmp_path, "http.server") as server:
        server.fault = fault
        url = server.url.replace("//", f"//me:{password}@") + "/%s?X-Amz-Expires=60&X-Amz-Signature="
        assert values(tfload.from_fixed_records(url % "a.npy" + signature)) == [1, 2]
        shown = [repr(inspect(InspectOptions(url % "a.npy" + signature)).report)]
        for layout, message in ((None, r"sidecar cannot be read.*403.*layout="), (4, "whole number")):
            with pytest.raises(tfload.LayoutError, match=message) as caught:
                tfload.from_fixed_records(url % "a.dat" + signature, layout)
            shown += traceback.format_exception(caught.value)
    with pytest.raises(tfload.DataError, match="attempts failed") as caught:
        tfload.from_text_lines(url % "b.txt" + signature)
    shown += traceback.format_exception(caught.value)
    assert "f00d" not in "".join(shown) and password not in "".join(shown)


def test_a_page_is_not_data(tmp_path):
    page = '<!DOCTYPE html>\n<html><title>Sign in</title><a href="a.csv">a</a></html>\n'
    for name in ("index.html", "a.csv", "a.jpg", "download"):
        (tmp_path / name).write_text(page)
    with served(tmp_path, "http.server") as server:
        for loader, name in [("from_text_lines", name) for name in ("", "a.csv", "download")] + [
            ("from_files", "a.jpg")
        ]:
            with pytest.raises(tfload.DataError, match="an HTML page"):
                getattr(tfload, loader)(f"{server.url}/{name}")
        assert values(tfload.from_files(f"{server.url}/index.html", lambda _, text: text)) == [page.encode()]
        (tmp_path / "folder").mkdir()
        with pytest.raises(tfload.DataError, match="this folder holds no images"):
            inspect(InspectOptions(f"{server.url}/folder"))
