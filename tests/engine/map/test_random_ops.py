"""Random ops in `parse` and `transform` draw anew in each epoch, and a seed repeats the run."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, written
from tests.support import joined, numbered


def noise(*_):
    return tf.random.uniform([1], dtype=tf.float64)


def epochs(data, count=2):
    return np.stack([joined(data) for _ in range(count)])


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["parse", "transform"])
@pytest.mark.parametrize("kind", ["fixed", "tfrecords", "text", "files"])
def test_under_a_global_seed(tmp_path, kind, stage):
    written(kind, tmp_path, [300, 300] if kind != "files" else [300])

    def run(seed):
        keras.utils.set_random_seed(seed)
        if (kind, stage) == ("fixed", "parse"):
            return epochs(tfload.from_fixed_records(tmp_path, "<i8", parse=noise, batch_size=4))
        return epochs(loaded(kind, tmp_path, batch_size=4, **{stage: noise}))

    draws = run(0)
    assert len(np.unique(draws)) == draws.size
    assert np.array_equal(draws, run(0))
    assert not np.isin(draws, run(1)).any()


@pytest.mark.parametrize("source", [range(20), lambda: iter(range(20)), tf.data.Dataset.range(20)], ids=type)
def test_python_sources(source):
    def run():
        keras.utils.set_random_seed(0)
        return epochs(tfload.from_generator(source, batch_size=2, transform=noise))

    assert len(np.unique(draws := run())) == 20
    assert np.array_equal(draws, run())


@tf.function(jit_compile=True)
def compiled():
    return tf.random.normal([2])


def in_a_loop(x):
    return tf.map_fn(lambda _: tf.map_fn(lambda _: tf.random.uniform([]), tf.zeros(3)), tf.zeros(3))


PICTURE = np.arange(64 * 64, dtype="float32").reshape(1, 64, 64, 1)
FUNCTIONS = {
    "integers": lambda x: tf.random.uniform([3], 0, 2**40, tf.int64),
    "truncated": lambda x: tf.random.truncated_normal([3]),
    "shuffle": lambda x: tf.random.shuffle(tf.range(30)),
    "gamma": lambda x: tf.random.gamma([2], [1.0, 5.0]),
    "poisson": lambda x: tf.random.poisson([9], [50.0, 5.0]),
    "categorical": lambda x: tf.random.categorical(tf.zeros([2, 50]), 9),
    "box": lambda x: tf.concat(tf.image.sample_distorted_bounding_box([999, 999, 3], [[[0, 0, 1, 1.0]]])[:2], 0),
    "dropout": lambda x: tf.nn.dropout(tf.ones(64), 0.5),
    "branch": lambda x: tf.cond(x[0] % 2 == 0, lambda: tf.random.uniform([2]), lambda: tf.random.normal([2])),
    "case": lambda x: tf.switch_case(tf.cast(x[0] % 2, tf.int32), [lambda: tf.random.uniform([2]), compiled]),
    "loop": in_a_loop,
    "python": lambda x: tf.numpy_function(np.negative, [tf.random.uniform([2])], tf.float32),
    "sparse": lambda x: tf.sparse.to_dense(tf.sparse.from_dense(tf.random.uniform([2]))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_kind_of_draw(tmp_path, name):
    paths = numbered(tmp_path, [200])

    def run():
        data = tfload.from_fixed_records(paths, "i8", batch_size=1, seed=5, transform=FUNCTIONS[name])
        return np.array([*data.as_numpy_iterator(), *data.as_numpy_iterator()])

    draws = run()
    assert len(np.unique(draws, axis=0)) == 400
    assert np.array_equal(draws, run())
    plain = np.array(list(tf.data.Dataset.range(400).batch(1).map(FUNCTIONS[name]).as_numpy_iterator()))
    assert (draws.shape, draws.dtype) == (plain.shape, plain.dtype)
    assert abs(draws.mean() - plain.mean()) < 0.35 * plain.std()
    assert draws.std() == pytest.approx(plain.std(), rel=0.2)
    if name == "loop":
        assert len(np.unique(draws[0])) == 9


@pytest.mark.slow
def test_ops_and_layers_that_share_a_seed_stay_paired(tmp_path):
    paths = numbered(tmp_path, [60])

    def run():
        layers = [keras.layers.RandomTranslation(0.4, 0.4, seed=3) for _ in range(2)]

        def augment(_):
            crops = [tf.image.random_crop(PICTURE, [1, 2, 2, 1], seed=seed) for seed in (7, 7, 8)]
            return tuple(image[:, 1, 1, 0] for image in (*crops, *(layer(PICTURE) for layer in layers)))

        data = tfload.from_fixed_records(paths, "i8", batch_size=1, transform=augment)
        return np.concatenate([joined(data), joined(data)], 1)

    image, mask, other, moved, moved_mask = draws = run()
    assert np.array_equal(image, mask) and np.array_equal(moved, moved_mask)
    assert np.mean(image == other) < 0.1
    assert len(np.unique(image)) > 100 and len(np.unique(moved)) == 120
    assert np.array_equal(draws, run())


@pytest.mark.slow
def test_a_resumed_run_and_the_shards_have_their_own_draws(tmp_path):
    def load(**options):
        return tfload.from_fixed_records(numbered(tmp_path, [40]), "i8", parse=noise, batch_size=4, seed=1, **options)

    whole, resumed = epochs(load(), 3), load(start_step=13)
    assert np.array_equal(np.concatenate([joined(resumed), joined(resumed)]), np.concatenate(whole)[52:])
    assert not np.isin(joined(load(shard=(0, 2))), joined(load(shard=(1, 2)))).any()


@pytest.mark.slow
def test_the_copy_keeps_asserts_tables_and_variables(tmp_path):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.arange(4), np.arange(4) * 10), -1)
    calls = tf.Variable(0)

    def parse(x):
        tf.debugging.assert_less(x, np.int64(3), "too large")
        calls.assign_add(1)
        return table.lookup(x), noise()

    data = tfload.from_fixed_records(numbered(tmp_path, [3]), "i8", parse=parse, seed=1)
    assert (joined(data)[0].tolist(), int(calls)) == ([0, 10, 20], 3)
    with pytest.raises(tf.errors.OpError, match="too large"):
        list(tfload.from_fixed_records(numbered(tmp_path, [4]), "i8", parse=parse, seed=1))


@pytest.mark.slow
def test_the_global_seed_reaches_an_op_that_tensorflow_gives_none(tmp_path):
    paths = numbered(tmp_path, [20])

    def run(seed):
        tf.random.set_seed(seed)
        data = tfload.from_fixed_records(paths, "i8", batch_size=1, transform=FUNCTIONS["box"])
        return [joined(data).tolist() for _ in range(2)]

    first, second = run(1)
    assert first != second and run(1) == [first, second] != run(2)
