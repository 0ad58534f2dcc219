import gc
import time
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfload
from tests.diagnose.monitor.support import charts, sleeping


def model_of(library=keras, seconds=0.0, **options):
    late = library.layers.Lambda(sleeping(seconds), output_shape=(2,))
    model = library.Sequential([library.Input((2,)), late, library.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse", jit_compile=False, **options)
    return model


def batches(count, seconds=0.0):
    """Of 4 examples, but for the last, which has 1."""
    x = np.linspace(0, 1, 2 * (4 * count - 3), dtype="float32").reshape(-1, 2)
    data = tf.data.Dataset.from_tensor_slices((x, x[:, :1])).batch(4).map(sleeping(seconds), name="planted")
    serial = tf.data.Options()
    serial.experimental_optimization.inject_prefetch = False
    # Now and then the end of an iterator waits for the autotuner to wake, which is a bottleneck that nobody planted.
    serial.autotune.enabled = False
    return data.with_options(serial)


def fitted(model, data, monitor=None, callbacks=(), **options):
    monitor = monitor or tfload.Monitor()
    model.fit(data, verbose=0, shuffle=False, callbacks=[monitor, *callbacks], **options)
    return monitor.verdict


@pytest.mark.slow
@pytest.mark.parametrize(("library", "together"), [(keras, 1), (keras, 4), (tf_keras, 1), (tf_keras, 4)])
def test_an_input_bound_fit(library, together, capsys):
    monitor = tfload.Monitor()
    verdict = fitted(model_of(library, 0.008, steps_per_execution=together), batches(20, 0.04), monitor, epochs=2)
    assert verdict.bound == "input"
    assert '"planted"' in verdict.stage
    assert 0.55 < verdict.wait_share < 0.95
    assert verdict.most_gain >= 0.999 / (1 - verdict.wait_share)
    assert 40 < verdict.examples_per_second < 4 / 0.04
    assert monitor._clock.read()[1:] == (2 * 77, 2 * 20)
    assert verdict.text in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("together", [1, 4])
def test_slow_input_that_is_prefetched_behind_a_slower_model(together):
    verdict = fitted(model_of(seconds=0.035, steps_per_execution=together), batches(20, 0.01).prefetch(4))
    assert (verdict.bound, verdict.stage) == ("model", "the model")
    assert verdict.most_gain < 1.3


@pytest.mark.slow
def test_validation_does_not_count_and_a_slow_callback_is_not_the_input():
    slow = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: time.sleep(0.08))
    verdict = fitted(model_of(), batches(10), callbacks=[slow], validation_data=batches(2, 0.6), epochs=2)
    assert (verdict.bound, verdict.stage[:13]) == ("model", "the callbacks")
    assert verdict.examples_per_second > 76 / 3.6


@pytest.mark.slow
def test_a_garbage_collection_at_the_start_of_an_epoch_is_not_the_input():
    class Cycle:
        def __init__(self):
            self.itself = self

        def __del__(self):
            time.sleep(0.3)

    def collect(epoch, logs):
        Cycle()
        gc.collect(0)

    before = list(gc.callbacks)
    collector = keras.callbacks.LambdaCallback(on_epoch_begin=collect)
    assert fitted(model_of(seconds=0.03), batches(10), callbacks=[collector], epochs=2).bound == "model"
    assert gc.callbacks == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: batches(40, 0.02).repeat().prefetch(1), {"steps_per_epoch": 3, "epochs": 12}),
        (lambda: batches(40, 0.02).cache(), {"epochs": 2}),
    ],
    ids=["short epochs", "cache"],
)
def test_the_stage_is_found_across_epochs(make, options):
    assert '"planted"' in fitted(model_of(), make(), **options).stage


def test_two_monitors_are_refused():
    with pytest.raises(tfload.Error, match="Pass one"):
        fitted(model_of(), batches(2), callbacks=[tfload.Monitor()])


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [0.026, 0.05])
def test_a_slow_start_of_each_epoch(seconds):
    stage = fitted(model_of(), batches(10, seconds).shuffle(10), epochs=3).stage
    assert "the start of each epoch" in stage
    assert '"planted"' in stage


@pytest.mark.slow
def test_one_slow_start_is_too_short_to_tell():
    verdict = fitted(model_of(), batches(10, 0.06).shuffle(10), epochs=2)
    assert verdict.bound is None and "too short to tell. Most of the wait came at once" in verdict.text


@pytest.mark.slow
def test_the_end_of_a_pipeline_is_no_wait_for_input():
    """As with arrays in memory, where it waits for tf.data's autotuner."""

    class SlowToEnd(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            weakref.finalize(monitor._step._timed.inner, time.sleep, 0.2)

    monitor = tfload.Monitor()
    verdict = fitted(
        model_of(seconds=0.02), np.zeros((24, 2)), monitor, [SlowToEnd()], y=np.zeros(24), batch_size=4, epochs=4
    )
    assert (verdict.bound, verdict.stage) == ("model", "the model") and "to end each epoch's pipeline" in verdict.text


@pytest.mark.slow
def test_workers_gain_what_the_advice_claims():
    def examples(shard):
        for _ in range(2):
            time.sleep(0.06)
            yield np.zeros((4, 2), "float32"), np.zeros(4, "float32")

    def verdict(**options):
        data = tfload.from_generator(examples, shards=30, batch_size=None, **options)
        return fitted(model_of(seconds=0.02), data.repeat(), steps_per_epoch=60)

    before, after = verdict(), verdict(workers=4)
    assert "Pass workers=" in before.text and after.bound == "model"
    assert 0.7 < after.examples_per_second / before.examples_per_second / before.most_gain < 1.15


@pytest.mark.slow
def test_one_long_pipeline_gains_what_the_advice_claims():
    def slow_to_open():
        return tf.data.Dataset.range(1).map(sleeping(0.25)).flat_map(lambda _: batches(1000))

    model = model_of(seconds=0.02)
    before = fitted(model, slow_to_open().take(10), epochs=4)
    after = fitted(model, slow_to_open().repeat(), epochs=4, steps_per_epoch=10)
    assert "steps_per_epoch" in before.text and after.bound == "model"
    assert 0.7 < after.examples_per_second / before.examples_per_second / before.most_gain < 1.15


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"steps_per_execution": 3}, {"run_eagerly": True}], ids=str)
def test_training_is_the_same_and_the_model_is_left_as_it_was(options):
    plain, watched = model_of(**options), model_of(**options)
    plain.fit(batches(5), epochs=2, verbose=0, shuffle=False)
    watched.make_train_function()
    function = watched.train_function
    monitor = tfload.Monitor()
    fitted(watched, batches(5), monitor, epochs=2)
    assert monitor._clock.read().batches == 10
    assert watched.train_function is function
    np.testing.assert_array_equal(plain.get_weights()[0], watched.get_weights()[0])


@pytest.mark.slow
def test_arrays_under_a_strategy():
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        model = model_of()
    monitor = tfload.Monitor()
    fitted(model, np.zeros((10, 2)), monitor, y=np.zeros(10), batch_size=4)
    assert monitor._clock.read()[1:] == (10, 3)


@pytest.mark.slow
def test_the_charts_and_a_leak(tmp_path):
    np.zeros((30, 3), "float32").tofile(tmp_path / "zeros")
    data = tfload.from_fixed_records(tmp_path / "zeros", "x:float32[2],label:float32", memory_budget="100MiB")
    kept = []
    leak = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: kept.append(np.ones(40 * 2**20, "uint8")))
    verdict = fitted(model_of(seconds=0.04), data.repeat(3), tfload.Monitor(tmp_path), [leak], epochs=5)
    assert verdict.growth_per_epoch == pytest.approx(40 * 2**20, rel=0.15)
    assert "Memory grows by" in verdict.text
    drawn = charts(tmp_path)
    assert all(chart.description for chart in drawn.values())
    assert {"input/wait_share", "input/examples_per_second", "memory/used_mib", "memory/share_of_limit"} < set(drawn)
    assert drawn["memory/growth_per_epoch_mib"].steps == [1, 2, 3, 4, 5]
    assert drawn["memory/growth_per_epoch_mib"].values[2:] == pytest.approx([40] * 3, rel=0.25)
    assert drawn["input/wait_share"].steps[-1] == 15
    assert drawn["memory/share_of_budget"].values[-1] > 0
    assert b"Memory grows by" in drawn["verdict"].values[0]


@pytest.mark.slow
def test_a_fit_that_fails_leaves_the_next_unwatched():
    model, monitor = model_of(), tfload.Monitor()
    with pytest.raises(ZeroDivisionError):
        fitted(model, batches(3), monitor, [keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: 1 / 0)])
    model.fit(batches(3), verbose=0, shuffle=False)
    assert monitor._clock.read().batches == 3
    assert "timed 2 steps" in fitted(model, batches(3), monitor).text
    assert fitted(model, batches(1), monitor).bound is None


def test_a_log_dir_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tfload.Error, match="cannot be written"):
        fitted(model_of(), batches(1), tfload.Monitor(tmp_path / "file"))
    with pytest.raises(tfload.Error, match="Give a folder"):
        tfload.Monitor(3)
