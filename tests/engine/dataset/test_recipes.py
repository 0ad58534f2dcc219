import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.support import joined, numbered
from tfload.engine.dataset import recipes

pytestmark = pytest.mark.slow


def loader(kind, folder, total, **options):
    if kind == "lines":
        np.savetxt(folder / "a.txt", np.arange(total // 2), "%d")
        np.savetxt(folder / "b.txt", np.arange(total // 2, total), "%d")
        return tfload.from_text_lines(folder / "*.txt", lambda line: tf.strings.to_number(line, tf.int64), **options)
    if kind == "files":
        return tfload.from_files(
            numbered(folder, [1] * total), lambda _, data: tf.io.decode_raw(data, "int64")[0], **options
        )
    return tfload.from_fixed_records(numbered(folder, [3, total - 3], "GZIP" * (kind == "gzip")), "i8", **options)


@pytest.mark.parametrize("kind", ["mapped", "gzip", "lines", "files"])
@settings(max_examples=4)
@given(st.integers(8, 40), st.integers(3, 9), st.integers(2, 3), st.integers(1, 2), st.booleans())
def test_shares_make_up_the_whole(tmp_path_factory, kind, total, batch_size, count, repeat, shuffle):
    data = loader(
        kind, tmp_path_factory.mktemp(kind), total, batch_size=batch_size, repeat=repeat, shuffle=shuffle, seed=7
    )
    recipe = recipes.of(data)
    shares = [recipe.share(index, count, 7, recipe.options.epochs.global_seed) for index in range(count)]
    shares = [[batch.tolist() for batch in share.as_numpy_iterator()] for share in shares]
    steps = [[number for share in shares for batch in share[step : step + 1] for number in batch] for step in range(99)]
    assert sorted(np.concatenate(steps)) == sorted(list(range(total)) * repeat)
    assert recipe.has_one_order == (kind in ("mapped", "lines", "files") or not shuffle)
    if recipe.has_one_order:
        assert list(filter(None, steps)) == [batch.tolist() for batch in data.as_numpy_iterator()]


def test_workers_agree_on_a_seed_for_each_loader(tmp_path, monkeypatch):
    paths = numbered(tmp_path, [50])

    def worker(index):
        config = {"cluster": {"worker": ["a:1", "b:1"]}, "task": {"type": "worker", "index": index}}
        monkeypatch.setenv("TF_CONFIG", json.dumps(config))
        recipes._calls.clear()
        if index == 0:
            tfload.from_fixed_records(paths, "i8")
        return [list(joined(tfload.from_fixed_records(paths, "i8", shuffle=True))) for _ in range(2)]

    first, second = worker(0)
    assert worker(1) == [first, second] and first != second
