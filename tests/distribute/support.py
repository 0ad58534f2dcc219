"""Real servers, and a model whose training can be compared exactly."""

import concurrent.futures
import contextlib

import keras
import numpy as np
import psutil
import tensorflow as tf

from tests.support import Forked

RANDOM = np.random.default_rng(0)
X = RANDOM.random((203, 4), "float32")
Y = X @ RANDOM.random((4, 1), "float32")
QUIET = {"verbose": 0, "shuffle": False}


class Served(Forked):
    def __init__(self, *arguments, port=0, module="tfload", **options):
        super().__init__(module, "serve", "--port", port, *arguments, **options)

    @property
    def address(self):
        return self.expect(r"is ready on (\S+),")[1]

    @property
    def port(self):
        return int(self.address.rpartition(":")[2])

    def cpu(self):
        return sum(psutil.Process(self.pid).cpu_times()[:2])


@contextlib.contextmanager
def data_service():
    with Served("--role", "dispatcher") as dispatcher, contextlib.ExitStack() as stack:
        options = "--role", "data-worker", "--dispatcher", dispatcher.address
        dispatcher.workers = [stack.enter_context(Served(*options)) for _ in range(2)]
        assert all(worker.address for worker in dispatcher.workers)
        yield dispatcher


def model_of(*layers, library=keras, optimizer="adam", loss="mse", **options):
    library.utils.set_random_seed(1)
    model = library.Sequential([library.Input((4,)), library.layers.Dense(3, "tanh"), *layers, library.layers.Dense(1)])
    model.compile(optimizer, loss, **{"metrics": ["mae"], **options})
    return model


def assert_same(model, other, history=None, other_history=None, within=1e-5):
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=within, rtol=0)
    assert int(model.optimizer.iterations.numpy()) == int(other.optimizer.iterations.numpy())
    if history:
        assert history.history.keys() == other_history.history.keys()
        for name, values in history.history.items():
            np.testing.assert_allclose(values, other_history.history[name], rtol=1e-4, err_msg=name)


def loss_with_a_bystander():
    """A loss that, each time it is traced, has another thread check that Keras is as it always is."""

    def bystander():
        weight = keras.Variable([1.0])
        weight.constraint = keras.constraints.NonNeg()
        keras.optimizers.SGD(1.0).apply([tf.constant([3.0])], [weight])
        assert weight.numpy() == 0
        assert tf.nn.compute_average_loss(tf.ones(4), global_batch_size=8) == 0.5

    @tf.autograph.experimental.do_not_convert
    def loss(labels, guesses):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            pool.submit(bystander).result()
        return keras.losses.mean_squared_error(labels, guesses)

    return loss


class Census(keras.metrics.Metric):
    """How often each whole number was a label. It reads and then writes, as Keras's own metrics do."""

    def __init__(self, size):
        super().__init__(name="census")
        self.size, self.seen = size, self.add_variable((size,), "zeros", name="seen")

    def update_state(self, labels, predictions, sample_weight=None):
        self.seen.assign(self.seen + keras.ops.sum(keras.ops.one_hot(keras.ops.ravel(labels), self.size), 0))

    def result(self):
        return {"least": keras.ops.min(self.seen), "most": keras.ops.max(self.seen)}
