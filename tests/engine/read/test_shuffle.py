import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.support import joined, numbered, write
from tfload.engine.read import order

SOURCES = {
    "one plain file": ([300_000], ""),
    "plain files": ([100_000, 1, 199_999], ""),
    "very many plain files": ([1000] * 300, ""),
    "very many plain files, and a large one": ([100] * 300 + [270_000], ""),
    "gzip files": ([20_000, 30_000] * 6, "GZIP"),
}


@pytest.fixture(params=SOURCES)
def load(request, tmp_path):
    paths = numbered(tmp_path, *SOURCES[request.param])
    return lambda **more: tfload.from_fixed_records(
        paths, "int64", shuffle=True, batch_size=4096, memory_budget="20MB", **more
    )


@pytest.mark.slow
def test_every_record_once_in_a_new_order_each_epoch(load):
    dataset = load(repeat=2)
    epochs = np.concatenate([joined(dataset), joined(dataset)]).reshape(4, -1)
    assert (np.sort(epochs) == np.arange(300_000)).all()
    for one in range(4):
        for other in range(one):
            assert np.mean(epochs[one] == epochs[other]) < 0.001


@pytest.mark.slow
def test_a_seed_repeats_every_epoch_on_any_number_of_threads(load, monkeypatch):
    runs = []
    for cpus in (1, 7):
        for module in ("plan.buffers", "read.streamed"):
            monkeypatch.setattr(f"tfload.engine.{module}.available_cpus", lambda cpus=cpus: cpus)
        dataset = load(seed=0)
        runs.append([joined(dataset), joined(dataset)])
    assert np.array_equal(*runs)
    assert not np.array_equal(*runs[0])
    assert not np.array_equal(joined(load(seed=1)), runs[0][0])
    assert np.array_equal(joined(load(seed=0, start_step=5)), runs[0][0][5 * 4096 :])


@pytest.mark.slow
def test_shards_without_a_seed_are_disjoint_and_complete(load):
    shards = [joined(load(shard=(index, 3))) for index in range(3)]
    assert np.array_equal(np.sort(np.concatenate(shards)), np.arange(300_000))


def test_fit_sees_every_record_in_a_new_order_each_epoch(tmp_path):
    seen = []

    class Recorder(keras.Model):
        def call(self, x):
            return x

        def train_step(self, data):
            seen.append(data.numpy().tolist())
            return {"loss": 0.0}

    model = Recorder()
    model.compile(run_eagerly=True)
    dataset = tfload.from_fixed_records(numbered(tmp_path, [32]), "int64", shuffle=True, seed=3)
    model.fit(dataset, epochs=3, verbose=0, shuffle=False)
    assert [sorted(epoch) for epoch in seen] == [list(range(32))] * 3
    assert len(set(map(tuple, seen))) == 3


@pytest.mark.parametrize("count", [1, 2, 4097, order.WINDOW, order.WINDOW + 1, 3 * order.WINDOW - 7])
def test_the_order_is_a_permutation_at_the_edges(count):
    assert np.array_equal(np.sort(joined(order.shuffled(count, tf.constant([1, 2], tf.int64)))), np.arange(count))


def unevenness(labels, classes):
    """Chi-square of each batch's label counts against even ones, over its degrees of freedom: about 1 at random."""
    batches = labels[: len(labels) // 128 * 128].reshape(-1, 128)
    counts = (batches[:, :, None] == np.arange(classes)).sum(1)
    return ((counts - 128 / classes) ** 2 / (128 / classes)).sum(1).mean() / (classes - 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("records", "size", "files", "compression", "classes", "limit"),
    [
        (1_000_000, 40, 1, "", 10, 1.15),
        (1_000_000, 40, 1, "", 500, 1.15),
        (20_000, 3073, 1, "", 10, 1.15),
        (200_000, 1000, 10, "GZIP", 10, 1.15),
        (200_000, 250, 8000, "", 10, 1.15),
        # This budget pays for some 35 open files, so a class has three or four of them.
        (200_000, 1000, 500, "", 10, 1.5),
    ],
)
def test_sorted_data_ten_times_the_budget_mixes_like_a_full_shuffle(
    tmp_path, records, size, files, compression, classes, limit
):
    rows = np.zeros(records, [("label", "i2"), ("x", "u1", (size - 2,))])
    rows["label"] = np.arange(records) * classes // records
    paths = [write(tmp_path / f"{n:03}", part, compression) for n, part in enumerate(np.split(rows, files))]
    options = {"batch_size": 128, "shuffle": True, "seed": 0, "memory_budget": rows.nbytes // 10}
    labels = joined(tfload.from_fixed_records(paths, rows.dtype, transform=lambda x, label: label, **options))
    full = unevenness(np.random.default_rng(0).permutation(rows["label"]), classes)
    assert unevenness(labels, classes) < limit * full
    assert unevenness(rows["label"], classes) > 50 * full


def test_without_the_cache_a_large_stream_warns_and_the_budget_that_it_names_cures_that(tmp_path):
    paths = numbered(tmp_path, [1_000_000], "GZIP")
    options = {"shuffle": True, "batch_size": 1000, "cache": False}
    with pytest.warns(UserWarning, match="part-0000: .* Leave the cache on, or raise memory_budget") as caught:
        dataset = tfload.from_fixed_records(paths, "int64", memory_budget="4MB", **options)
    assert np.array_equal(np.sort(joined(dataset)), np.arange(1_000_000))
    enough = str(caught[0].message).rpartition("about ")[2].rstrip(".")
    first = next(iter(tfload.from_fixed_records(paths, "int64", memory_budget=enough, **options)))
    assert np.ptp(first) > 900_000


@pytest.mark.slow
def test_a_shard_that_fits_gets_no_warning(tmp_path):
    dataset = tfload.from_fixed_records(numbered(tmp_path, [100], "GZIP"), "int64", shuffle=True, shard=(1, 3))
    assert sorted(joined(dataset)) == list(range(1, 100, 3))
