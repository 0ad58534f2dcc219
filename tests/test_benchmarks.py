"""The benchmark is fair only if every contestant delivers the file's records."""

import dataclasses

import numpy as np
import pytest

from benchmarks import fixed_records, harness, peers, workloads
from tests.support import joined


@pytest.mark.parametrize("work", [workloads.SMALL, workloads.LARGE], ids=str)
@pytest.mark.parametrize("name", [name for name, entry in fixed_records.STEADY.items() if entry[0] == "steady"][:-1])
def test_a_contestant_shuffles_the_same_records(tmp_path, work, name):
    # Whole blocks for the peer that loses odd records, and whole batches for the one that loses a short batch.
    work = dataclasses.replace(work, records=2 * 85, batch=17).written(tmp_path)
    _, peer, choices = fixed_records.STEADY[name]
    x, label = joined(getattr(peers, peer)(work, 1, **{key: values[-1] for key, values in choices.items()}))
    records = np.fromfile(work.paths[0], work.dtype)
    got, expected = (list(map(bytes, np.hstack(parts))) for parts in ((x, label), (records["x"], records["label"])))
    assert got != expected
    assert sorted(got) == sorted(expected)


def test_the_harness_measures_in_another_process(tmp_path):
    work = dataclasses.replace(workloads.SMALL, records=1000).written(tmp_path)
    entry = harness.Entry("benchmarks.consumers:epoch", (work, False, "tfload_records", {}))
    runs = harness.alternate({"ours": entry}, 2)["ours"]
    assert [(run.records, run.cpu_seconds > 0, run.peak_bytes > 0) for run in runs] == [(1000, True, True)] * 2
