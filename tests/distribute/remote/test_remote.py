"""The oracle is the same model, trained here by Keras alone."""

import concurrent.futures
import contextlib
import gzip
import time

import keras
import numpy as np
import psutil
import pytest
import tensorflow as tf
import tf_keras

import tfload
from tests.distribute.support import QUIET, X, Y, assert_same, model_of
from tests.support import Forked, linux_only
from tfload.distribute.network.ports import free_port

pytestmark = linux_only


def both(server, make, train):
    here = make()
    expected = train(here)
    with tfload.remote(server.address):
        there = make()
        history = train(there)
    assert_same(there, here, history, expected)
    return there, here


@pytest.mark.slow
def test_the_server_computes_and_the_client_opens_no_port(server):
    model = keras.Sequential([keras.Input((4,)), *(keras.layers.Dense(size) for size in (900, 900, 1))])
    model.compile("sgd", "mse")
    data = tf.data.Dataset.from_tensors((np.tile(X, (8, 1)), np.tile(Y, (8, 1)))).repeat(8)

    def listening():
        return {connection.laddr for connection in psutil.Process().net_connections() if connection.status == "LISTEN"}

    before = listening()
    with tfload.remote(server.address) as remote:
        model.fit(data.take(1), **QUIET)
        ours, theirs = time.process_time(), server.cpu()
        model.fit(data, **QUIET)
        assert server.cpu() - theirs > 4 * (time.process_time() - ours)
        assert listening() == before
        assert remote.version == tf.__version__


@pytest.mark.slow
def test_a_loader_made_before_the_block_with_validation_and_callbacks(server, records, tmp_path):
    loaders = [tfload.from_fixed_records(records, shuffle=True, seed=3, batch_size=8) for _ in range(2)]
    losses = []

    def train(model):
        losses.append(seen := [])
        callbacks = [
            keras.callbacks.LearningRateScheduler(lambda epoch: 0.05 / (epoch + 1)),
            keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: seen.append(logs["loss"])),
            keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.weights.h5", save_weights_only=True),
        ]
        return model.fit(loaders.pop(), epochs=3, validation_data=(X[:40], Y[:40]), callbacks=callbacks, shuffle=False)

    layers = keras.layers
    there, here = both(server, lambda: model_of(layers.BatchNormalization(), layers.Dropout(0.3, seed=1)), train)
    assert len(losses[1]) == 3 * 26
    np.testing.assert_allclose(*map(sorted, losses), rtol=1e-4)
    there.save(tmp_path / "model.keras")
    expected = here(X)
    np.testing.assert_allclose(keras.models.load_model(tmp_path / "model.keras")(X), expected, atol=1e-5)
    here.load_weights(tmp_path / "3.weights.h5")
    np.testing.assert_allclose(here(X), expected, atol=1e-5)


def endless():
    for step in range(10**6):
        yield X[step % 200 : step % 200 + 3], Y[step % 200 : step % 200 + 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "options", "together"),
    [
        (lambda: X[:200], {"y": Y[:200], "sample_weight": X[:200, 0], "validation_split": 0.2}, 1),
        (endless, {"steps_per_epoch": 20}, 1),
        (lambda: tfload.from_generator(endless), {"steps_per_epoch": 20}, 3),
    ],
    ids=["arrays", "generator", "steps_per_execution"],
)
def test_each_kind_of_data(server, data, options, together):
    both(
        server,
        lambda: model_of(optimizer="sgd", steps_per_execution=together),
        lambda model: model.fit(data(), epochs=2, **options, **QUIET),
    )


@pytest.mark.slow
def test_an_unknown_length(server):
    """Older Keras counts one step too many at such an end, so the local model gets the length."""
    known = tf.data.Dataset.from_tensor_slices((X[:200], Y[:200])).batch(8)
    datasets = iter([known, known.filter(lambda x, y: True)])
    both(server, lambda: model_of(optimizer="sgd"), lambda model: model.fit(next(datasets), epochs=2, **QUIET))


@pytest.mark.slow
def test_tf_keras(server):
    def train(model):
        return model.fit(X[:192], Y[:192], epochs=2, validation_data=(X[:32], Y[:32]), **QUIET)

    there, here = both(server, lambda: model_of(library=tf_keras, optimizer="sgd", steps_per_execution=4), train)
    with tfload.remote(server.address):
        np.testing.assert_allclose(there.predict(X, verbose=0), here(X), atol=1e-5)


@pytest.mark.slow
def test_a_callback_that_changes_the_model_between_steps(server):
    class Meddler(keras.callbacks.Callback):
        def on_train_batch_end(self, step, logs):
            self.model.set_weights([0.9 * weight for weight in self.model.get_weights()])
            self.model.stop_training = step == 4

    with pytest.warns(UserWarning, match="Meddler may use or stop the model after each batch"):
        there, _ = both(
            server, lambda: model_of(optimizer="sgd"), lambda model: model.fit(X, Y, callbacks=[Meddler()], **QUIET)
        )
    assert there.optimizer.iterations.numpy() == 5


@pytest.mark.slow
def test_the_other_methods_and_changes_between_calls(server):
    def use(model):
        results = [model.train_on_batch(X[:32], Y[:32]), model.evaluate(X[:64], Y[:64], verbose=0)]
        model.layers[1].kernel.assign(model.layers[1].kernel * 2)
        model.layers[0].trainable = False
        model.compile("sgd", "mae")
        results += [model.train_on_batch(X[:32], Y[:32]), model.predict(X, verbose=0), model.predict_on_batch(X[:2])]
        return [*results, *model.get_weights()]

    def make():
        return model_of(keras.layers.Dense(200, kernel_initializer=keras.initializers.HeNormal(1)), optimizer="sgd")

    expected = use(make())
    with tfload.remote(server.address):
        for ours, theirs in zip(use(make()), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.slow
def test_threads_that_share_a_model(server):
    model = model_of(optimizer="sgd")
    parts = np.split(X[:192], 6)
    with tfload.remote(server.address), concurrent.futures.ThreadPoolExecutor(3) as pool:
        model.predict(X, verbose=0)
        results = list(pool.map(lambda part: model.predict(part, verbose=0), parts))
        np.testing.assert_allclose(np.concatenate(results), model(X[:192]), atol=1e-5)
        hook = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: pool.submit(model.predict, X).result())
        with pytest.raises(tfload.RemoteError, match="another thread is training"):
            model.fit(X[:32], Y[:32], callbacks=[hook], **QUIET)


@pytest.mark.slow
def test_text_tables_and_lengths_that_vary(server):
    words = np.array([" ".join("abcde"[: 1 + number % 5]) for number in range(12)], object)
    data = tf.data.Dataset.from_tensor_slices(({"text": words}, Y[:12])).batch(2)

    def make():
        keras.utils.set_random_seed(1)
        text = keras.Input((), dtype="string", name="text")
        vectors = keras.layers.Embedding(8, 2)(keras.layers.TextVectorization(vocabulary=list("abcd"))(text))
        model = keras.Model({"text": text}, keras.layers.Dense(1)(keras.layers.GlobalMaxPool1D()(vectors)))
        model.compile("sgd", "mse")
        return model, keras.Model({"text": text}, vectors)

    (here, inner), (there, ours) = make(), make()
    expected = here.fit(data, **QUIET)
    with tfload.remote(server.address):
        assert_same(there, here, there.fit(data, **QUIET), expected)
        results = ours.predict(data, verbose=0)
    np.testing.assert_allclose(results.to_tensor(), inner.predict(data, verbose=0).to_tensor(), atol=1e-5)


@pytest.mark.slow
def test_the_client_reads_no_further_ahead_than_its_budget(server):
    model, produced, lead = model_of(optimizer="sgd"), [], []

    def batches():
        for _ in range(150):
            produced.append(None)
            yield np.zeros((5000, 4), "float32"), np.zeros((5000, 1), "float32")

    note = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: lead.append(len(produced) - step))
    data = tfload.from_generator(batches, signature=(tf.TensorSpec([5000, 4]), tf.TensorSpec([5000, 1])))
    with tfload.remote(server.address, memory_budget="8MB"):
        model.fit(data, callbacks=[note], **QUIET)
    assert 3 < max(lead) <= 8e6 / 100_000 / 4


@pytest.mark.slow
def test_bad_data_keeps_what_was_learnt_and_the_block_goes_on(server):
    model = model_of(optimizer="sgd")
    sound = tf.data.Dataset.from_tensor_slices((X[:200], Y[:200])).batch(8).enumerate()
    broken = sound.map(lambda step, batch: (tf.debugging.check_numerics(batch[0] / float(20 - step), "bad"), batch[1]))
    with tfload.remote(server.address):
        with pytest.raises(tf.errors.InvalidArgumentError, match="bad"):
            model.fit(broken, **QUIET)
        assert model.optimizer.iterations.numpy() == 20
        model.fit(broken.take(3), **QUIET)
    assert model.optimizer.iterations.numpy() == 23


@pytest.mark.slow
def test_another_threads_model_and_tape_stay_local(server):
    def train():
        # The server refuses an eager model, and a warning about the tape would fail the test.
        model = model_of(optimizer="sgd", run_eagerly=True)
        model.fit(X[:64], Y[:64], **QUIET)
        return model

    with tfload.remote(server.address), concurrent.futures.ThreadPoolExecutor(1) as pool:
        model_of().predict(X, verbose=0)
        beside = pool.submit(train).result()
    assert_same(beside, train())


@pytest.mark.slow
def test_blocks_of_two_threads_end_in_any_order(server):
    stock = keras.Model.fit
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        second = tfload.remote(server.address)
        with tfload.remote(server.address):
            model_of().predict(X, verbose=0)
            pool.submit(second.__enter__).result()
        model_of(run_eagerly=True).predict(X[:1], verbose=0)
        pool.submit(lambda: model_of().predict(X, verbose=0)).result()
        pool.submit(second.__exit__, None, None, None).result()
    assert keras.Model.fit is stock


@pytest.mark.slow
def test_nothing_runs_here_in_silence(server):
    python = keras.layers.Lambda(lambda x: tf.reshape(tf.py_function(tf.sin, [x], x.dtype), [-1, 3]), (3,))
    stock = keras.Model.fit, tf.GradientTape.gradient
    with tfload.remote(server.address):
        with pytest.raises(tfload.RemoteError, match="calls Python"):
            model_of(python).predict(X)
        with pytest.raises(tfload.RemoteError, match=r"test_remote.py:\d+: .* without run_eagerly"):
            model_of(run_eagerly=True).fit(X, Y)
        with pytest.warns(UserWarning, match="computed on the client"):
            model_of().train_step((X, Y))
    with pytest.warns(UserWarning, match="Nothing ran on"), tfload.remote(server.address):
        pass
    assert (keras.Model.fit, tf.GradientTape.gradient) == stock


@pytest.mark.slow
def test_a_stock_server_in_a_cluster_whose_other_tasks_are_absent():
    port, absent = free_port(), free_port()
    with Forked("tests.distribute.programs.stock_server", port, absent) as stock:
        stock.address = stock.expect(r"localhost:\d+")[0]
        both(stock, lambda: model_of(optimizer="sgd"), lambda model: model.fit(X[:64], Y[:64], **QUIET))


@pytest.mark.slow
def test_a_web_proxy_is_not_used_for_loopback(server, monkeypatch):
    address = server.address
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_port()}")
    with tfload.remote(address):
        assert model_of().predict_on_batch(X).shape == Y.shape


@pytest.mark.slow
def test_files_on_the_server(server, records, monkeypatch):
    def load():
        return tfload.from_fixed_records(records.parent, shuffle=True, seed=1, batch_size=8, repeat=None)

    (records.parent / "a folder").mkdir()
    here, there = model_of(optimizer="sgd"), model_of(optimizer="sgd")
    options = {"epochs": 2, "steps_per_epoch": 30, **QUIET}
    expected = here.fit(load(), validation_data=tfload.from_fixed_records(records), **options)
    with tfload.remote(server.address) as remote:
        data, validation = remote.dataset(load), remote.dataset(lambda: tfload.from_fixed_records(records))
        with monkeypatch.context() as patch:
            # No batch comes here.
            patch.delattr("tfload.distribute.remote.remote_dataset.ElementFetcher")
            assert_same(there, here, there.fit(data, validation_data=validation, **options), expected)
        np.testing.assert_array_equal(np.concatenate([x for x, _ in validation]), X)
    with pytest.raises(tf.errors.OpError, match="only inside its"):
        list(validation)


@pytest.mark.slow
def test_other_loaders_and_faults_on_the_server(server, tmp_path):
    (tmp_path / "a[1]/empty").mkdir(parents=True)
    (tmp_path / "a[1]/one").write_bytes(b"1")
    (tmp_path / "a[1]/none").touch()
    (tmp_path / "lines.gz").write_bytes(gzip.compress(b"1\n2\nthree\n"))
    with tfload.remote(server.address) as remote:
        files = remote.dataset(lambda: tfload.from_files(tmp_path / "a[1]"))
        assert [contents.numpy().tolist() for _, contents in files] == [[b"", b"1"]]
        numbers = remote.dataset(lambda: tfload.from_text_lines(tmp_path / "*.gz", tf.strings.to_number))
        with pytest.raises(tf.errors.OpError, match="a record is damaged or fails in `parse`"):
            list(numbers)
        with pytest.raises(tfload.DataError, match="no such file"):
            remote.dataset(lambda: tfload.from_tfrecords(tmp_path / "absent"))
        with pytest.raises(tfload.RemoteError, match="read by Python code"):
            remote.dataset(lambda: tfload.from_generator(endless))
        tf.random.set_seed(None)
        with pytest.raises(ValueError, match="would not keep its order"):
            remote.dataset(lambda: tf.data.Dataset.range(9).shuffle(9, reshuffle_each_iteration=False).take(3))
        seeded = tf.data.Dataset.range(9).shuffle(9, seed=0, reshuffle_each_iteration=False)
        assert list(remote.dataset(lambda: seeded)) == list(seeded)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("place", ["client", "server"])
def test_start_step_counts_once_and_draws_differ_by_epoch(server, tmp_path, place):
    tfload.write_fixed_records(tmp_path / "rows", {"x": np.zeros((100, 1), "f4"), "label": np.zeros((100, 1), "f4")})

    def load():
        def noisy(x, label):
            return x, tf.random.uniform(tf.shape(label))

        return tfload.from_fixed_records(tmp_path / "rows", batch_size=10, seed=1, start_step=6, transform=noisy)

    def losses(data):
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.0), "mae")
        return model.fit(data, epochs=3, shuffle=False, verbose=0).history["loss"]

    plain = load()
    expected = [np.mean([label for _, label in plain]) for _ in range(3)]
    with tfload.remote(server.address) as remote:
        np.testing.assert_allclose(losses(remote.dataset(load) if place == "server" else load()), expected, rtol=1e-5)
    assert len(set(expected)) == 3


@pytest.mark.parametrize("address", ["localhost", "localhost:0", "a b:22", 2222, "ssh://-oProxyCommand=x", "ssh://a b"])
def test_what_is_no_address(address):
    with pytest.raises(ValueError, match=r"not an address|not valid"), contextlib.ExitStack() as stack:
        stack.enter_context(tfload.remote(address))
