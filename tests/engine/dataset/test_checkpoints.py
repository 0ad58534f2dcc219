"""tf.train.Checkpoint saves an iterator's place."""

import numpy as np
import pytest
import tensorflow as tf

from tests.sources.support import loaded, number, stream_large_files, written


def noisy(text):
    return number(text) + 10**6 * tf.random.uniform([], 0, 1000, tf.int64)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "pack", "options"),
    [
        ("fixed", "", {"seed": 1, "transform": lambda batch: batch + tf.random.uniform([], 0, 10**9, tf.int64)}),
        ("fixed", "gz", {}),
        ("tfrecords", "", {"parse": noisy, "seed": 1, "start_step": 1}),
        ("tfrecords", "gz", {"shuffle": False}),
        ("text", "large", {}),
        ("text", "bz2", {"shard": (1, 2)}),
        ("files", "", {}),
    ],
)
def test_a_new_iterator_goes_on_where_the_saved_one_was(tmp_path, monkeypatch, kind, pack, options):
    if pack == "large":
        stream_large_files(monkeypatch)
    counts = [60] if kind == "files" else [9000, 5000]
    path = written(kind, tmp_path / "data", counts, pack.replace("large", ""))

    def iterator():
        return iter(loaded(kind, path, **{"shuffle": True, "repeat": 3, "batch_size": sum(counts) // 13, **options}))

    saved, restored = iterator(), iterator()
    for _ in range(15):
        next(saved)
    name = tf.train.Checkpoint(iterator=saved).save(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(iterator=restored).restore(name)
    rest = np.concatenate(list(saved))
    assert len(rest) > sum(counts) // 4 and np.concatenate(list(restored)).tolist() == rest.tolist()


def test_a_restored_iterator_has_used_up_start_step(tmp_path):
    saved, restored = (
        loaded("fixed", written("fixed", tmp_path / "data", [30]), batch_size=1, start_step=7) for _ in range(2)
    )
    iterator = iter(saved)
    next(iterator), next(iterator)
    name = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "checkpoint"))
    iterator = iter(restored)
    tf.train.Checkpoint(iterator=iterator).restore(name)
    assert [len(list(epoch)) for epoch in (iterator, restored)] == [21, 30]
