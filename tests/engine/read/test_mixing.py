"""Sorted data that is larger than the budget gives mixed batches."""

import gzip

import numpy as np
import pytest

import tfload
from tests.sources.support import loaded, stream_large_files, values, written

pytestmark = pytest.mark.slow
COUNT = 150_000


def tenths(dataset):
    """How many of the first 2,000 values lie in each tenth of the data."""
    return np.bincount(np.array(values(dataset.take(2))) * 10 // COUNT, minlength=10)


@pytest.mark.parametrize(("kind", "pack"), [("text", ""), ("text", "gz"), ("fixed", "gz")])
def test_one_sorted_file(tmp_path, kind, pack):
    dataset = loaded(kind, written(kind, tmp_path, [COUNT], pack), shuffle=True, batch_size=1000, memory_budget="5MB")
    assert tenths(dataset).min() > 140 and len(dataset) == COUNT // 1000
    assert sorted(values(dataset)) == list(range(COUNT))


def test_a_copy_is_made_again_when_its_file_changes(tmp_path):
    path = written("fixed", tmp_path, [COUNT], "gz") / "00000"
    dataset = loaded("fixed", path, shuffle=True, batch_size=1000, memory_budget="5MB")
    path.write_bytes(gzip.compress(np.full(COUNT, 3, "<i8").tobytes()))
    assert set(values(dataset)) == {3}


def test_streamed_files_are_mixed_by_their_sizes(tmp_path, monkeypatch):
    stream_large_files(monkeypatch)
    counts = [12_000] * 8 + [1200] * 8
    for number, count in enumerate(counts):
        (tmp_path / f"{number:02}").write_text(f"{number:020}\n" * count)
    dataset = loaded("text", tmp_path, shuffle=True, batch_size=1000, memory_budget="24MB")
    assert "streamed, not counted" in tfload.explain(dataset)
    files = np.array(values(dataset))
    assert np.bincount(files).tolist() == counts
    assert all(abs((part >= 8).mean() - 1 / 11) < 0.04 for part in np.array_split(files, 4))
