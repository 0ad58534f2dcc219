"""A run that is stopped and started again sees the batches of an unbroken one."""

import json
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.support import Forked, linux_only, run_forked
from tfload.distribute.network.ports import free_port

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Your input ran out")]
X, PROGRAM = np.arange(20, dtype=np.float32), "tests.distribute.programs.resumed"


class Stop(Exception):
    pass


class Recording(keras.Model):
    """Keeps the sum of each batch's hashed rows in its weights, so that a backup has what was trained on."""

    def __init__(self):
        super().__init__()
        self.seen = self.add_weight((60,), "zeros")
        self.count = self.add_weight((), "zeros", dtype="int32", trainable=False)
        self.built = True

    def train_step(self, data):
        x = tf.nest.flatten(data)[0]
        self.seen.assign(self.seen + tf.one_hot(self.count, 60) * tf.reduce_sum(tf.sqrt(tf.cast(x, tf.float32) + 1)))
        self.count.assign_add(1)
        return {"count": self.count.value + 0}


def run(data, folder, stop=None, fit=tfload.fit, together=1, save_freq=1, reads_data=False, **options):
    """What was trained on, and the step at which each epoch ended."""
    model, ends = Recording(), {}
    model.compile(None, steps_per_execution=together, jit_compile=False)

    def stop_at(batch, logs):
        if stop is not None and int(model.count.numpy()) >= stop:
            raise Stop

    def note_end(epoch, logs):
        ends[epoch] = int(model.count.numpy())
        if reads_data:
            list(data)

    kind = keras.callbacks.BackupAndRestore if fit is tfload.fit else tfload.BackupAndRestore
    watcher = keras.callbacks.LambdaCallback(on_train_batch_begin=stop_at, on_epoch_end=note_end)
    try:
        fit(model, data, epochs=4, shuffle=False, verbose=0, callbacks=[watcher, kind(folder, save_freq)], **options)
    except Stop:
        return None, ends
    return model.seen.numpy().tolist(), ends


def arrays(**options):
    noisy = {"transform": lambda x: x + tf.random.uniform(tf.shape(x)), "seed": 1}
    return tfload.from_arrays(X, batch_size=4, shuffle=True, **{**noisy, **options})


CASES = {
    "whole epochs": (arrays, {}),
    "by the epoch": (arrays, {"save_freq": "epoch"}),
    "endless": (lambda: arrays(repeat=None), {"steps_per_epoch": 3, "fit": keras.Model.fit}),
    "stages": (lambda: arrays().map(tf.square).repeat().prefetch(2), {"steps_per_epoch": 7, "fit": keras.Model.fit}),
    "part of a pass": (arrays, {"steps_per_epoch": 3}),
    "executions": (arrays, {"together": 2}),
    "also validated on": (arrays, {"reads_data": True}),
    "start_step": (lambda: arrays(start_step=2), {}),
    "sequence": (lambda: tfload.from_sequence(X, batch_size=4, shuffle=True, seed=1), {}),
    "generator": (lambda: tfload.from_generator(lambda: X * np.random.rand(), batch_size=4, seed=1), {}),
}


@pytest.mark.parametrize("case", CASES)
def test_stopping_at_several_steps(case, tmp_path):
    make, options = CASES[case]
    whole, ends = run(make(), tmp_path / "whole", **options)
    assert len(set(whole)) > 10
    resumed_ends = {}
    for stop in (2, 5, 9, None):
        seen, own_ends = run(make(), tmp_path / "stopped", stop, **options)
        resumed_ends |= own_ends
    assert (seen, resumed_ends) == (whole, ends) and not (tmp_path / "stopped").exists()


def test_a_run_with_no_seed_finishes_its_epoch(tmp_path):
    for stop in (3, None):
        seen, _ = run(arrays(seed=None, transform=None), tmp_path / "backup", stop)
    np.testing.assert_allclose(np.reshape(seen[:20], (4, 5)).sum(1), np.sqrt(X + 1).sum(), rtol=1e-6)


def test_layers_with_no_seed_go_on_with_their_draws(tmp_path):
    def noisy(seed):
        keras.utils.set_random_seed(seed)
        layer = keras.layers.GaussianNoise(0.1)
        return arrays(transform=lambda x: layer(x, training=True))

    try:
        whole = run(noisy(1), tmp_path / "whole")[0]
        run(noisy(1), tmp_path / "stopped", 7)
        assert run(noisy(2), tmp_path / "stopped")[0] == whole != run(noisy(2), tmp_path / "other")[0]
    finally:
        tf.random.set_seed(None)


def test_a_new_random_layer_is_reported(tmp_path):
    run(arrays(), tmp_path, 7)
    layer = keras.layers.GaussianNoise(0.1)
    with pytest.warns(UserWarning, match="had 0 random layers, and now have 1"):
        assert run(arrays(transform=lambda x: layer(x, training=True)), tmp_path)[1] == {1: 10, 2: 15, 3: 20}


def test_another_batch_size_starts_the_epoch_again(tmp_path):
    run(arrays(), tmp_path, 7)
    with pytest.warns(UserWarning, match="epoch 2 starts again"):
        assert run(tfload.from_arrays(X, batch_size=10), tmp_path)[1] == {1: 9, 2: 11, 3: 13}


class SelfShuffling(keras.utils.PyDataset):
    def __init__(self, seed):
        super().__init__()
        self.order = np.random.default_rng(seed).permutation(len(X))

    def __len__(self):
        return 5

    def __getitem__(self, index):
        rows = self.order[4 * index : 4 * index + 4]
        return X[rows], rows

    def on_epoch_end(self):
        np.random.shuffle(self.order)


def test_a_sequence_that_was_shuffled_otherwise_starts_its_epoch_again(tmp_path):
    whole = run(tfload.from_sequence(SelfShuffling(1), seed=1), tmp_path)[0]
    run(tfload.from_sequence(SelfShuffling(1), seed=1), tmp_path, 7)
    assert run(tfload.from_sequence(SelfShuffling(1), seed=1), tmp_path)[0] == whole
    run(tfload.from_sequence(SelfShuffling(1)), tmp_path, 7)
    with pytest.warns(UserWarning, match="epoch 2 starts again.*starts with other elements"):
        seen, ends = run(tfload.from_sequence(SelfShuffling(2)), tmp_path)
    assert ends == {1: 12, 2: 17, 3: 22}
    np.testing.assert_allclose(sum(seen[7:12]), np.sqrt(X + 1).sum(), rtol=1e-6)


@pytest.mark.filterwarnings("error:.*starts again")
def test_a_sequence_that_shuffles_with_a_generator_of_its_own(tmp_path):
    class OwnGenerator(SelfShuffling):
        def on_epoch_end(self):
            self.rng.shuffle(self.order)

    for stop in (7, None):
        sequence = OwnGenerator(1)
        sequence.rng = np.random.default_rng()
        seen, _ = run(tfload.from_sequence(sequence), tmp_path, stop)
    np.testing.assert_allclose(np.reshape(seen[:20], (4, 5)).sum(1), np.sqrt(X + 1).sum(), rtol=1e-6)
    assert seen[:5] != seen[5:10] != seen[10:15]


@pytest.mark.filterwarnings("error:.*starts again")
def test_a_flow_with_no_seed_finishes_its_first_epoch(tmp_path):
    for stop in (3, None):
        flow = tf.keras.preprocessing.image.ImageDataGenerator().flow(X.reshape(-1, 1, 1, 1), X, batch_size=4)
        seen, ends = run(tfload.from_sequence(flow), tmp_path, stop)
    assert ends[0] == 5
    np.testing.assert_allclose(sum(seen[:5]), np.sqrt(X + 1).sum(), rtol=1e-6)


def test_a_backup_of_keras_own_is_resumed(tmp_path):
    run(tf.data.Dataset.from_tensor_slices(X).batch(4), tmp_path, 11, save_freq="epoch")
    assert run(arrays(), tmp_path)[1] == {2: 15, 3: 20}


def test_what_cannot_be_exact(tmp_path):
    with pytest.raises(tfload.OptionError, match="cannot be resumed exactly, because the data is not"):
        run(arrays().skip(1), tmp_path, fit=keras.Model.fit)
    with pytest.raises(tfload.OptionError, match="a map with no random op"):
        run(arrays().map(lambda x: x + tf.random.uniform([])), tmp_path, fit=keras.Model.fit)
    with pytest.warns(UserWarning, match="will not get the batches of an unbroken one"):
        run(arrays(repeat=2), tmp_path)


def test_more_steps_than_the_data_holds(tmp_path):
    with pytest.warns(UserWarning, match="steps_per_epoch is 23, and the data holds 5 batches"):
        run(arrays(), tmp_path, steps_per_epoch=23)


@linux_only
def test_real_kills(tmp_path):
    whole = run_forked(PROGRAM, tmp_path / "whole", "model.fit", "never").stdout
    for way, moment in [("tfload.fit", "saving 4"), ("model.fit", "step 9")]:
        with Forked(PROGRAM, tmp_path / "killed", way, moment) as process:
            process.finish(-signal.SIGKILL)
    assert run_forked(PROGRAM, tmp_path / "killed", "tfload.fit", "never").stdout == whole and whole.startswith("18 ")


@linux_only
def test_two_workers_of_which_one_is_killed_a_backup_behind(tmp_path):
    def workers(name, *moments):
        cluster = {"worker": [f"localhost:{free_port()}" for _ in range(2)]}
        tasks = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(2)]
        return [
            Forked(
                PROGRAM, tmp_path / f"{name}{index}", "tfload.fit", moment, environment={"TF_CONFIG": json.dumps(task)}
            )
            for index, (task, moment) in enumerate(zip(tasks, moments, strict=True))
        ]

    def result(name):
        first, second = workers(name, "never", "never")
        with first, second:
            return first.finish().stdout, second.finish().stdout

    first, second = workers("killed", "step 10", "saving 10")
    with first, second:
        first.finish(-signal.SIGKILL), second.finish(-signal.SIGKILL)
    assert result("killed") == result("whole")


def test_a_sequence_that_shrinks_keeps_its_whole_epochs(tmp_path):
    class Shrinking(keras.utils.PyDataset):
        length = 5

        def __len__(self):
            return self.length

        def __getitem__(self, index):
            return X[index : index + 1]

        def on_epoch_end(self):
            self.length = 4

    assert run(tfload.from_sequence(Shrinking()), tmp_path)[1] == {0: 5, 1: 9, 2: 13, 3: 17}
