import contextlib
import os
import signal
import warnings

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.distribute.support import QUIET, Census, Served, X, data_service, model_of
from tests.sources.images.support import noise, numbered_classes, numbers
from tests.support import joined, linux_only, numbered
from tfload.distribute.network import peers
from tfload.distribute.network.ports import free_port

pytestmark = [linux_only, pytest.mark.slow]


def test_a_loader_gives_each_example_once_in_a_new_order(dispatcher, tmp_path, request):
    tf.random.set_seed(3)
    request.addfinalizer(lambda: tf.random.set_seed(None))
    loader = tfload.from_fixed_records(numbered(tmp_path, [300, 5, 96]), "i8", shuffle=True, seed=1, repeat=2)
    data = tfload.via_service(loader, dispatcher.address)
    first, second = joined(data).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(401))
    assert (first != second).mean() > 0.9
    assert len(data) == len(list(data))


def test_the_workers_parse_and_keras_trains(dispatcher, tmp_path):
    def slow(line):
        work = tf.reduce_sum(tf.linalg.expm(tf.random.uniform((100, 100), 0, 0.01)))
        return tf.fill([4], work / work), tf.strings.to_number(line, tf.int64)

    np.savetxt(tmp_path / "numbers.txt", np.arange(400), "%d")
    model = model_of(optimizer="sgd", metrics=[Census(400)])
    data = tfload.via_service(tfload.from_text_lines(tmp_path, slow, batch_size=8), dispatcher.address)
    before = [worker.cpu() for worker in dispatcher.workers]
    history = model.fit(data, **QUIET).history
    assert (history["least"], history["most"]) == ([1], [1])
    assert sum(worker.cpu() for worker in dispatcher.workers) > sum(before) + 0.3


def test_other_datasets(dispatcher, tmp_path):
    plain = tf.data.Dataset.range(50).flat_map(lambda n: tf.data.Dataset.range(3 * n, 3 * n + 3)).map(tf.range)
    rows = [row for batch in tfload.via_service(plain.ragged_batch(4), dispatcher.address) for row in batch.to_list()]
    assert sorted(rows) == [list(range(length)) for length in range(150)]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert len(joined(tfload.via_service(tf.data.Dataset.range(9).batch(4), dispatcher.address))) == 9
    pairs = tf.data.Dataset.zip(tf.data.Dataset.range(203), tf.data.Dataset.from_tensor_slices(X)).batch(7)
    derived = tfload.from_fixed_records(numbered(tmp_path, [30, 30]), "i8").map(tf.negative)
    with pytest.warns(UserWarning, match="one data worker runs all of it"):
        np.testing.assert_array_equal(joined(tfload.via_service(pairs, dispatcher.address))[1], X)
        assert list(joined(tfload.via_service(derived, dispatcher.address))) == list(range(0, -60, -1))
        whole = tf.data.Dataset.range(200).batch(50, drop_remainder=True)
        assert list(joined(tfload.via_service(whole, dispatcher.address))) == list(range(200))


def test_what_cannot_be_served(dispatcher, server):
    three = tf.data.Dataset.range(3)
    for source in (rows := tfload.from_generator(lambda: iter(X)), rows.map(tf.abs)):
        with pytest.raises(tfload.RemoteError, match="read by Python code"):
            tfload.via_service(source, dispatcher.address)
    with pytest.raises(tf.errors.OpError, match="called Python"):
        list(tfload.via_service(three.map(lambda n: tf.numpy_function(abs, [n], tf.int64)), dispatcher.address))
    with pytest.raises(tfload.RemoteError, match="cannot be reached"):
        tfload.via_service(three, f"localhost:{free_port()}")
    with pytest.raises(tfload.RemoteError, match=r"is not a tf\.data dispatcher"):
        tfload.via_service(three, server.address)
    with pytest.raises(tfload.RemoteError, match=r"is not a tf\.distribute\.Server"):
        tfload.remote(dispatcher.address).__enter__()


def test_a_lost_worker_is_an_error(monkeypatch):
    monkeypatch.setattr(peers, "FROZEN_SECONDS", 1)
    source = tf.data.Dataset.range(4).flat_map(lambda _: tf.data.Dataset.range(10**9))

    def fails(data, act, message):
        elements = iter(data)
        next(elements)
        act()
        with pytest.raises(tf.errors.OpError, match=f"RemoteError: The data worker {worker.address} {message}"):
            list(elements)

    def restart():
        worker.kill()
        assert stack.enter_context(Served("--role", "data-worker", "--dispatcher", address, port=port)).address

    with data_service() as dispatcher, contextlib.ExitStack() as stack:
        address, (worker, other) = dispatcher.address, dispatcher.workers
        data, port = tfload.via_service(source, address), worker.port
        fails(data, restart, "was lost: it ended during a pass")
        worker = other
        fails(data, lambda: os.kill(worker.pid, signal.SIGSTOP), "was lost: it did not answer")
        worker.kill()
        with pytest.raises(tfload.RemoteError, match="Start it again on that port"):
            tfload.via_service(source, address)


def test_the_workers_decode_and_augment_images(dispatcher, tmp_path):
    labels = numbered_classes(tmp_path, [9, 12])
    loader = tfload.from_images(tmp_path, 6, augment=tfload.Augment(rotation=45, flip="both"), batch_size=4, seed=1)
    images, actual = joined(tfload.via_service(loader, dispatcher.address))
    assert sorted(numbers(images)) == list(range(21)) and list(actual) == list(labels[numbers(images)])
    np.save(tmp_path / "x.npy", np.tile(noise(0), (20, 1, 1, 1)))
    copies = tfload.from_fixed_records(tmp_path / "x.npy", transform=tfload.Augment(rotation=45), batch_size=3, seed=1)
    served = tfload.via_service(copies, dispatcher.address)
    assert len({image.tobytes() for _ in range(2) for image in joined(served)}) == 40
