"""The benchmark is fair only if every contestant delivers the file's records."""

import dataclasses
import json
from importlib.util import find_spec

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from benchmarks import (
    chart,
    fixed_records,
    generators,
    harness,
    legacy_inputs,
    parsed_files,
    peers,
    python_peers,
    python_sources,
    tables_and_arrays,
    workloads,
)
from tests.support import joined, linux_only, run_forked


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tfrecord", "csv", "face"])
def test_contestants_parse_the_same_examples(tmp_path, kind):
    legacy_inputs.write_files(tmp_path, 0.002)
    given = kind, sorted(map(str, tmp_path.glob(f"{kind}-*"))), 16, 1
    datasets = parsed_files.tutorial(*given), parsed_files.hand_tuned(*given, 2, 2, False), parsed_files.ours(*given)
    tutorial, *others = (
        sorted(bytes(row) for batch in dataset.as_numpy_iterator() for row in (batch if kind == "face" else batch[0]))
        for dataset in datasets
    )
    assert len(tutorial) == (2 if kind == "face" else 200)
    assert others == [tutorial] * 2


@pytest.mark.slow
def test_contestants_give_the_same_rows_of_tables_and_arrays(tmp_path):
    tables_and_arrays.write_table(path := tmp_path / "a.csv", 300)
    for contestants in [
        [("make_csv_dataset", path), ("hand_tuned", path, 2), ("from_table", path)],
        [("tensor_slices", 300, 2, 50), ("from_arrays", 300, 2)],
        [("by_sequence_length", 300), ("bucket", 300)],
    ]:
        results = []
        for name, *arguments in contestants:
            batches = getattr(tables_and_arrays, name)(*arguments).as_numpy_iterator()
            rows = [np.column_stack(tf.nest.flatten([dict(x) if isinstance(x, dict) else x, y])) for x, y in batches]
            results.append(sorted(row.sum() for batch in rows for row in batch))
        assert len(results[0]) == 300
        np.testing.assert_allclose(results, [results[0]] * len(results), rtol=1e-6)


@pytest.mark.slow
def test_the_harness_measures_in_another_process(tmp_path):
    work = dataclasses.replace(workloads.SMALL, records=1000).written(tmp_path)
    entry = harness.Entry("benchmarks.consumers:epoch", (work, False, "tfload_records", {}))
    runs = harness.alternate({"ours": entry}, 2)["ours"]
    assert [(run.records, run.cpu_seconds > 0, run.peak_bytes > 0) for run in runs] == [(1000, True, True)] * 2


@pytest.mark.slow
@pytest.mark.parametrize("name", [*generators.GENERATOR, *generators.SEQUENCE, *generators.PEERS])
def test_a_contestant_batches_the_same_examples(name):
    peer, choices = generators.ROWS["small"][1][name]
    if (package := {"grain_dataset": "grain", "data_loader": "torch"}.get(peer)) and not find_spec(package):
        pytest.skip("needs the benchmark extra")
    source = python_sources.Small(256)
    batches = getattr(python_peers, peer)(source, **{key: values[0] for key, values in choices.items()})
    rows, labels = (np.array([np.asarray(part) for part in parts]) for parts in zip(*batches, strict=True))
    np.testing.assert_array_equal(rows, np.reshape(source.rows, (2, 128, 8)))
    assert labels.ravel().tolist() == list(range(256))


@pytest.mark.slow
@linux_only
def test_a_leak_of_four_budgets_is_contained():
    output = run_forked("benchmarks.leaks", "leak", "--gigabytes", 1, "--budget", "256MB").stdout
    assert output.count("| 1,000 of 1,000 |") == 3


def test_the_chart_shows_the_figures_of_the_page():
    with Image.open(chart.PICTURE) as picture:
        drawn = json.loads(picture.info["Description"])
    assert drawn == chart.bars(chart.PAGE.read_text()), "Run `python -m benchmarks.chart`."
