"""Every worker of a synchronous strategy runs this. The oracle is a model outside the strategy, and Keras's own fit."""

import sys
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.distribute.support import QUIET, Census, X, Y, assert_same, loss_with_a_bystander, model_of
from tfload.distribute.strategy.worker_group import group_of

folder, spec, task, *cases = sys.argv[1:]
folder, strategy = Path(folder), tfload.strategy(spec or None, task=task or None)
workers = group_of(strategy)
warnings.simplefilter("error", UserWarning)
warnings.filterwarnings("ignore", "Your input ran out")


def matches(make, data, **options):
    """`data` gives the arguments of fit that are data. The chief is compared with the oracle, and the rest with it."""
    with strategy.scope():
        model = make()
    arguments = data()
    history = tfload.fit(model, arguments.pop("x"), **arguments, **options, **QUIET)
    weights = np.concatenate([weight.ravel() for weight in model.get_weights()]).tolist()
    chief, *rest = workers.all_gather([weights, history.history, int(model.optimizer.iterations.numpy())])
    assert all(outcome == chief for outcome in rest)
    if workers.index == 0:
        alone = make()
        assert_same(model, alone, history, alone.fit(**data(), **options, **QUIET))
    return model


def parse(line):
    *x, y = tf.io.decode_csv(line, [0.0] * 5)
    return tf.stack(x), [y]


def shuffled_records():
    def data():
        # As a program does that wants other dropout on each worker.
        tf.random.set_seed(workers.index)
        # The last batch has one record, and 101 divides among no number of replicas.
        records = tfload.from_fixed_records(folder / "train.dat", shuffle=True, seed=5, batch_size=101)
        return {"x": records, "validation_data": tfload.from_text_lines(folder / "*.csv", parse, batch_size=50)}

    def make():
        hidden = keras.layers.Dense(3, kernel_initializer="identity", kernel_regularizer="l2")
        return model_of(hidden, optimizer=keras.optimizers.Adam(0.01, global_clipnorm=0.5))

    model = matches(make, data, epochs=3)
    if workers.index == 0:
        model.save(folder / "model.keras")
        assert keras.models.load_model(folder / "model.keras").get_weights()[0].shape == (4, 3)


def arrays():
    def make():
        losses = keras.losses.MeanSquaredError(reduction="sum")
        return model_of(optimizer=keras.optimizers.SGD(0.001, 0.9), loss=losses, steps_per_execution=4)

    matches(make, lambda: {"x": X, "y": Y, "sample_weight": X[:, 0]}, epochs=2, batch_size=15, validation_split=0.1)


def own_loss_and_steps():
    def data():
        return {"x": tfload.from_fixed_records(folder / "train.dat", batch_size=30, drop_remainder=True, repeat=3)}

    def make():
        optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), 4.0)
        return model_of(optimizer=optimizer, loss=lambda y, guess: tf.reduce_mean(tf.abs(y - guess)))

    matches(make, data, epochs=2, steps_per_epoch=10)


def moving_statistics():
    with strategy.scope():
        model = keras.Sequential([keras.Input((4,)), keras.layers.BatchNormalization(momentum=0.0)])
        model.compile("sgd", loss_with_a_bystander())
    tfload.fit(model, X[:7], X[:7], batch_size=7, **QUIET)
    (mean,) = (weight for weight in model.weights if weight.name == "moving_mean")
    for copy in strategy.experimental_local_results(mean.value):
        np.testing.assert_allclose(copy, X[:7].mean(0), atol=1e-5)
    with strategy.scope():
        model = model_of(optimizer=keras.optimizers.SGD(gradient_accumulation_steps=2))
    with pytest.raises(tfload.Error, match="cannot accumulate"):
        tfload.fit(model, X, Y, **QUIET)


def tf_keras_uneven_batches():
    import tf_keras

    with strategy.scope():
        model = model_of(optimizer="sgd", library=tf_keras)
    tfload.fit(model, X[:12], Y[:12], batch_size=6, **QUIET)
    with pytest.raises(tfload.Error, match="mis-weighs"):
        tfload.fit(model, X[:13], Y[:13], batch_size=6, **QUIET)


def each_example_once():
    def numbers(shard):
        for number in range(shard, 203, 5):
            yield X[number], np.int64(number)

    def numbered(line):
        return tf.ones(4), tf.strings.to_number(line, tf.int64)

    def labelled(*batch):
        return batch[0], batch[1]

    shard = workers.index, workers.size
    sources = {
        "one file": lambda: tfload.from_fixed_records(folder / "numbers.dat", shuffle=True),
        "a stream": lambda: tfload.from_text_lines(folder / "*.txt", numbered, shuffle=True),
        "derived": lambda: tfload.from_fixed_records(folder / "numbers.dat", shuffle=True).map(labelled),
        "own shard": lambda: tfload.from_fixed_records(folder / "numbers.dat", shard=shard, batch_size=101),
        "generator": lambda: tfload.from_generator(numbers, shards=5, batch_size=16, shuffle=True),
    }
    with strategy.scope():
        model = model_of(optimizer="sgd", metrics=[Census(203)])
    for name, make in sources.items():
        history = tfload.fit(model, make(), epochs=2, **QUIET).history
        assert (history["least"], history["most"]) == ([1, 1], [1, 1]), (name, history)


def stock_distribution():
    tf.random.set_seed(workers.index)
    loader = tfload.from_fixed_records(folder / "numbers.dat", shuffle=True, batch_size=50)
    parts = [strategy.experimental_local_results(y) for _, y in strategy.experimental_distribute_dataset(loader)]
    seen = workers.all_gather([int(number) for part in parts for labels in part for number in labels])
    assert sorted(np.concatenate(seen)) == list(range(203)) != list(np.concatenate(seen))
    assert all(seen)
    tf.random.set_seed(None)
    own = strategy.distribute_datasets_from_function(
        lambda _: tfload.from_fixed_records(folder / "numbers.dat", shuffle=True)
    )
    first, second = workers.all_gather(strategy.experimental_local_results(next(iter(own))[1])[0].numpy().tolist())
    assert first != second


def faults():
    with strategy.scope():
        model = model_of()
    with pytest.raises(tfload.DataError, match=r"different lengths \(1, 2 batches\)"):
        tfload.fit(model, tf.data.Dataset.from_tensors((X, Y)).repeat(workers.index + 1), **QUIET)
    with pytest.warns(UserWarning, match="began with the same batch"):
        tfload.fit(model, tfload.from_fixed_records(folder / "train.dat", shard=(0, 2)), **QUIET)
    with pytest.raises(tfload.Error, match=r"several workers would write .*best.keras"):
        tfload.fit(model, X, Y, callbacks=[keras.callbacks.ModelCheckpoint(folder / "best.keras")], **QUIET)
    own = tf.data.Dataset.range(4).shard(2, workers.index)
    broken = own.map(lambda number: (tf.debugging.check_numerics(X / float(3 - number), "planted"), Y))
    with pytest.raises((tfload.RemoteError, tf.errors.InvalidArgumentError)[workers.index], match="planted"):
        tfload.fit(model, broken, **QUIET)


def until_stopped():
    with strategy.scope():
        model = model_of()
    say = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: step == 3 and print("training"))
    tfload.fit(model, tfload.from_fixed_records(folder / "train.dat", repeat=None), callbacks=[say], **QUIET)


for case in cases:
    globals()[case]()
    print(case, "passed")
