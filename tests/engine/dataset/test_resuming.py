"""`start_step` counts once. The oracle is the run that was never stopped."""

import itertools
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfload
from tests.sources.support import loaded, values, written
from tfload.engine.dataset.iterator import Peeks

FILES = ["fixed", "tfrecords", "text", "files"]
KINDS = [*FILES, "gzip", "skipping", "sequence", "generator", "dataset"]


@pytest.fixture
def load(kind, tmp_path):
    """Forty numbers, in ten batches."""
    name = {"gzip": "fixed", "skipping": "text"}.get(kind, kind)
    if name in FILES:
        written(name, tmp_path, [25, 15], "gz" * (kind == "gzip"))

    def load(**options):
        options = {"batch_size": 4, "on_error": "skip" if kind == "skipping" else "raise", **options}
        if name in FILES:
            return loaded(name, tmp_path, **options)
        sources = {"sequence": np.arange(40), "generator": lambda: iter(range(40))}
        return tfload.from_generator(sources.get(kind, tf.data.Dataset.range(40)), **options)

    return load


def as_example(numbers):
    x = tf.cast(numbers, tf.float32)[:, None]
    return x, x


def steps_of_fit(library, data, fit=None, **options):
    model = library.Sequential([library.Input((1,)), library.layers.Dense(1)])
    model.compile(library.optimizers.SGD(0.0), "mse")
    steps = []
    counter = library.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: steps.append([]), on_batch_end=lambda step, logs: steps[-1].append(step)
    )
    model.fit(data, epochs=3, shuffle=False, verbose=0, callbacks=[counter], **options)
    return list(map(len, steps))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("kind", KINDS)
def test_fit_leaves_the_batches_out_of_its_first_epoch_alone(load):
    data = load(start_step=6, transform=as_example)
    next(iter(data))
    assert steps_of_fit(keras, data) == [4, 10, 10]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("library", [keras, tf_keras], ids=["keras", "tf_keras"])
@pytest.mark.parametrize("kind", ["tfrecords", "sequence"])
def test_fit_behind_a_stage_of_the_users(load, library):
    data = load(start_step=9).map(as_example).prefetch(4)
    next(iter(data))
    assert steps_of_fit(library, data, class_weight=dict.fromkeys(range(40), 1.0)) == [1, 10, 10]


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "dataset"])
def test_a_resumed_run_gives_what_the_whole_run_had_left(load):
    whole = load(shuffle=True, seed=3)
    epochs = [values(whole) for _ in range(3)]
    assert epochs[0] != epochs[1]
    for step in (6, 10, 16):
        data, (over, done) = load(shuffle=True, seed=3, start_step=step), divmod(step, 10)
        look = iter(data)
        assert next(look).numpy().tolist() == epochs[over][4 * done :][:4]
        assert values(data.map(tf.identity).take(1)) == epochs[over][4 * done :][:4]
        assert [values(data), values(data)] == [epochs[over][4 * done :], epochs[over + 1]]


@pytest.mark.parametrize("kind", ["fixed", "sequence"])
def test_a_look_does_not_move_a_seeded_run_on(load):
    plain, looked_at = load(shuffle=True, seed=3), load(shuffle=True, seed=3)
    next(looked_at.as_numpy_iterator())
    assert [values(looked_at), values(looked_at)] == [values(plain), values(plain)]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_what_is_more_than_a_look_is_an_epoch(load):
    def first_epoch_after(read):
        data = load(shuffle=True, seed=3, start_step=2)
        read(data)
        return values(data)

    def goes_on_in_a_function(data):
        iterator = iter(data)
        next(iterator)
        tf.function(lambda given: next(given))(iterator)

    whole = load(shuffle=True, seed=3)
    _, second = values(whole), values(whole)
    for read in (lambda data: list(data.take(2)), lambda data: list(data.batch(99)), goes_on_in_a_function):
        assert first_epoch_after(read) == second


@pytest.mark.parametrize("kind", ["fixed"])
def test_a_loop_of_looks_moves_on(load):
    data = load(shuffle=True, seed=3)
    assert len({tuple(next(data.as_numpy_iterator())) for _ in range(30)}) > 15


@pytest.mark.slow
@pytest.mark.parametrize("global_seed", [None, 1])
@pytest.mark.parametrize("kind", ["fixed", "text", "files"])
def test_without_a_seed_of_its_own_each_look_has_a_new_order(load, global_seed):
    tf.random.set_seed(global_seed)
    data = load(shuffle=True, batch_size=20)
    assert len({tuple(next(data.as_numpy_iterator())) for _ in range(3)}) == 3


@pytest.mark.parametrize("kind", ["fixed", "text"])
def test_the_length_is_that_of_the_next_iterator(load):
    data = load(start_step=6)
    assert [(len(data), len(list(data))) for _ in range(2)] == [(4, 4), (10, 10)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*the dataset is empty")
@pytest.mark.parametrize("kind", ["fixed", "generator"])
def test_a_run_with_repeat_that_was_finished_stays_finished(load):
    assert values(load(repeat=2, start_step=19)) == [36, 37, 38, 39]
    assert values(load(repeat=2, start_step=20)) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_iterators_that_python_cannot_watch(load):
    data = tf.data.Dataset.zip(load(start_step=2), tf.data.Dataset.range(99))
    next(iter(data))
    assert [len(list(data)) for _ in range(2)] == [8, 10]
    assert len(list(load(start_step=6).repeat(2))) == 14


@pytest.mark.parametrize("kind", ["fixed"])
def test_in_a_session(load):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(load(start_step=6))
        batch, firsts = iterator.get_next(), []
        for steps in (4, 10):
            session.run(iterator.initializer)
            batches = [session.run(batch) for _ in range(steps)]
            firsts.append(batches[0][0])
            with pytest.raises(tf.errors.OutOfRangeError):
                session.run(batch)
    assert firsts == [24, 0]


def test_an_iterator_that_is_read_once_skips_once():
    data = tfload.from_generator(iter(range(10**6)), batch_size=2, start_step=3)
    assert [values(data.take(2)), values(data.take(2))] == [[6, 7, 8, 9], [10, 11, 12, 13]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("kind", ["fixed"])
def test_stages_that_would_keep_to_the_short_epoch(load):
    def filtered():
        return load(start_step=6, transform=as_example).filter(lambda x, y: True)

    assert steps_of_fit(keras, filtered()) == [4, 10, 10]
    with pytest.raises(tfload.OptionError, match="repeat=None"):
        steps_of_fit(tf_keras, filtered())
    with pytest.raises(tfload.OptionError, match="cache"):
        load(start_step=6).cache()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("kind", ["fixed"])
def test_fit_under_a_strategy(load):
    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        assert steps_of_fit(keras, load(start_step=9, transform=as_example)) == [1, 10, 10]
        with pytest.raises(tfload.OptionError, match="repeat=None"):
            steps_of_fit(tf_keras, load(start_step=6, transform=as_example))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_an_epoch_of_one_batch_is_no_look_to_whoever_has_asked_for_its_length(load):
    data = load(start_step=9)
    assert [len(list(data.take(len(data)))) for _ in range(3)] == [1, 10, 10]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_a_repeated_look_moves_on(load):
    whole = load(shuffle=True, seed=3)
    firsts = [number for _ in range(4) for number in values(whole)[:4]]
    assert values(load(shuffle=True, seed=3).take(1).repeat(4)) == firsts


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_a_dropped_look_has_stopped_reading_before_it_is_taken_back(load, monkeypatch):
    def slowly(batch):
        return tf.ensure_shape(tf.numpy_function(lambda rows: time.sleep(0.05) or rows, [batch], batch.dtype), [None])

    # As on a busy machine, where the look's thread gets to the next pass before the iterator is destroyed.
    undo = Peeks._undo
    monkeypatch.setattr(Peeks, "_undo", lambda *call: undo(*call) or time.sleep(0.5))
    whole = load(shuffle=True, seed=3)
    expected = [number for _ in range(2) for number in values(whole)][32:]
    data = load(shuffle=True, seed=3, start_step=8).map(slowly).repeat().prefetch(4)
    next(iter(data))
    assert values(data.take(12)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed"])
def test_reading_ahead_into_the_next_pass_while_the_first_batch_is_in_use(load):
    whole = load(shuffle=True, seed=3)
    expected = [number for _ in range(3) for number in values(whole)][36:]
    data = load(shuffle=True, seed=3, start_step=9).repeat().prefetch(4)
    assert next(iter(data)).numpy().tolist() == expected[:4]
    seen = []
    for batch in itertools.islice(data, 21):
        time.sleep(0.3 * (not seen))
        seen += batch.numpy().tolist()
    assert seen == expected
