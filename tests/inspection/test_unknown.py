import gzip
import zipfile

import numpy as np
import pytest

from tests.inspection.support import kinds, look, png_bytes
from tests.support import FASHION, needs_fashion


@pytest.mark.slow
@pytest.mark.parametrize("header", [0, 5])
@pytest.mark.parametrize("count", [300, 20_000])
@pytest.mark.parametrize("width", [1, 2, 10, 50])
def test_the_true_size_is_suggested_first(tmp_path, width, count, header):
    random = np.random.default_rng(0)
    records = np.zeros(count, [("x", "f4", (width,)), ("label", "i4")])
    records["x"], records["label"] = random.normal(size=(count, width)), random.integers(10, size=count)
    report = look(tmp_path / "a", b"h" * header + records.tobytes())
    best = report.suggestions[0]
    assert (best.record_bytes, best.records, best.leftover_bytes) == (records.itemsize, count, header)
    assert (kinds(report), report.records, report.call) == (["unknown-format"], None, None)


@pytest.mark.slow
@needs_fashion
@pytest.mark.parametrize(("header", "label"), [(0, 0), (0, 1), (16, 0)])
def test_real_images(tmp_path, header, label):
    with gzip.open(FASHION / "t10k-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 784 * 1000), np.uint8, offset=16).reshape(-1, 784)
    data = b"h" * header + np.pad(images, [(0, 0), (label, 0)], constant_values=3).tobytes()
    assert look(tmp_path / "a", data).suggestions[0].record_bytes == 784 + label


def test_noise_has_only_divisors(tmp_path):
    report = look(tmp_path / "a", np.random.default_rng(0).bytes(101 * 997))
    assert [(guess.record_bytes, "nothing more" in guess.reason) for guess in report.suggestions] == [
        (101, True),
        (997, True),
    ]


def test_other_formats_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes", "text")
    assert "zip" in look(tmp_path / "a.zip").findings[0].message
    assert "PNG" in look(tmp_path / "a", png_bytes(np.zeros((9, 9), "u1"))).findings[0].message
