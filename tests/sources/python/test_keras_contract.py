"""What Keras did for a Sequence or a generator that it was given directly. Where it still does, it is the oracle."""

import importlib
import itertools

import keras
import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from keras.src.legacy.preprocessing.image import ImageDataGenerator, NumpyArrayIterator

import tfload
from tests.migrate.support import run, run_apart
from tests.sources.python.sources import Items
from tests.sources.python.support import fails, listed

pytestmark = [pytest.mark.timeout(200), pytest.mark.slow]
QUIET = {"verbose": 0, "shuffle": False}


@pytest.fixture(params=["keras", "tf_keras"])
def library(request):
    return importlib.import_module(request.param)


def identity_model(library, shape=(1,)):
    """Its loss is the mean of the inputs, if the targets are zeros."""
    model = library.Sequential([library.Input(shape), library.layers.Dense(1, kernel_initializer="ones")])
    model.compile(library.optimizers.SGD(0.0), "mae")
    return model


def batch(value):
    return np.full((1, 1), value, "float32"), np.zeros((1, 1), "float32")


def steps_of(library, data, **options):
    steps = []
    counter = library.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: steps.append(0), on_batch_end=lambda step, logs: steps.append(steps.pop() + 1)
    )
    identity_model(library).fit(data, callbacks=[counter], **QUIET, **options)
    return steps


@pytest.mark.filterwarnings("ignore:Your input ran out")
@pytest.mark.parametrize("kind", ["generator", "sequence"])
def test_epochs_of_varying_length(library, kind):
    lengths = [9, 12, 7, 10, 1]

    class Varying(Items):
        def on_epoch_end(self):
            self.length = lengths[lengths.index(self.length) + 1]

    upcoming = iter(lengths)
    source = Varying(9, batch) if kind == "sequence" else lambda: map(batch, range(next(upcoming)))
    assert steps_of(library, tfload.from_generator(source), epochs=4) == lengths[:4]


class Sequence(Items):
    def on_epoch_end(self):
        self.function = lambda index: -index


def test_a_class_with_the_name_of_kerass_has_its_hook_called():
    assert listed(tfload.from_sequence(Sequence(3, int), repeat=2)) == [0, 1, 2, 0, -1, -2]


def test_a_sequence_that_has_become_empty_does_not_hang():
    source = Items(5, int)
    dataset, source.length = tfload.from_sequence(source, repeat=None), 0
    assert listed(dataset) == []


def test_an_endless_sequence_has_its_hooks_called_for_each_epoch(library):
    calls = []

    class Endless(keras.utils.PyDataset):
        num_batches = None

        def __getitem__(self, index):
            return batch(index)

        def on_epoch_begin(self):
            calls.append("begin")

        def on_epoch_end(self):
            calls.append("end")

    history = identity_model(library).fit(tfload.from_sequence(Endless()), steps_per_epoch=3, epochs=3, **QUIET)
    assert calls == ["begin", "end"] * 3
    assert history.history["loss"] == [1, 4, 7]


class Shifting(Items):
    """Each epoch's values are 100 above the last one's."""

    epoch = 0

    def __getitem__(self, index):
        return batch(100 * self.epoch + index)

    def on_epoch_end(self):
        self.epoch += 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, [0.5, 100.5, 200.5, 300.5]), ({"repeat": None, "keep_position": True}, [0.5, 2.5, 52, 101.5])],
)
def test_short_validation_moves_on(library, options, expected):
    validation = tfload.from_sequence(Shifting(5, None), **options)
    history = identity_model(library).fit(*batch(0), epochs=4, validation_data=validation, validation_steps=2, **QUIET)
    assert history.history["val_loss"] == expected


def test_migrated_validation_goes_on_through_a_sequence_as_in_keras_2():
    names = run(
        """
# tfload: ignore-file[tf-keras]
import keras, numpy as np
class Rows(keras.utils.Sequence):
    def __len__(self):
        return 5
    def __getitem__(self, index):
        return np.full((1, 1), float(index)), np.zeros((1, 1))
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
model.compile(keras.optimizers.SGD(lr=0.0), "mae")
history = model.fit_generator(Rows(), epochs=3, validation_data=Rows(), validation_steps=2, verbose=0).history
"""
    )
    assert names["history"]["val_loss"] == [0.5, 2.5, 2]


def test_one_generator_for_training_and_validation_loses_nothing(library):
    source = map(batch, itertools.count())
    training, validation = tfload.from_generator(source), tfload.from_generator(source)
    options = {"steps_per_epoch": 3, "epochs": 3, "validation_data": validation, "validation_steps": 3}
    history = identity_model(library).fit(training, **options, **QUIET).history
    assert (history["loss"], history["val_loss"]) == ([1, 7, 13], [4, 10, 16])


def test_a_callback_may_predict_in_the_middle_of_an_epoch(library):
    source, model = Shifting(5, None), identity_model(library)

    def predict(step, logs):
        for _ in range(5 * (step == 0)):
            listed(tfload.from_sequence(source))

    callback = library.callbacks.LambdaCallback(on_batch_end=predict)
    assert model.fit(tfload.from_sequence(source), epochs=2, callbacks=[callback], **QUIET).history["loss"] == [2, 102]


def test_a_pass_within_a_loop_leaves_the_hooks_to_that_and_a_peek_does_not():
    source = Shifting(5, None)
    dataset, seen = tfload.from_sequence(source), []
    peek = iter(dataset)
    next(peek)
    for step, (x, _) in enumerate(dataset):
        seen.append(int(x[0, 0]))
        if step == 2:
            listed(dataset)
    assert (seen, source.epoch) == ([0, 1, 2, 3, 4], 1)


@pytest.mark.parametrize("name", ["next", "__next__"])
def test_a_flows_own_next_is_used(name):
    kind = type("Scaled", (NumpyArrayIterator,), {name: lambda self: NumpyArrayIterator.__next__(self) / 2})
    flow = kind(np.arange(0.0, 20, 2).reshape(10, 1, 1, 1), None, ImageDataGenerator(), batch_size=4)
    dataset = tfload.from_sequence(flow, shuffle=True)
    assert len(dataset) == 3
    for _ in range(2):
        assert np.concatenate(listed(dataset), None).tolist() == list(range(10))


def test_an_iterator_that_is_no_sequence_is_read_by_next():
    class Loader(Items):
        def __next__(self):
            return np.array([self[0], self[1]])

    assert listed(tfload.from_generator(Loader(9, int)).take(1)) == [[0, 1]]
    assert listed(tfload.from_sequence(Loader(2, int))) == [0, 1]


def test_a_length_that_first_varies_late(library):
    def batches():
        epoch = next(epochs)
        for length in [2 + 5 * epoch] * 11 + [3 + 5 * epoch]:
            yield np.ones((1, length, 1), "float32"), np.full((1, length, 1), 1 + length, "float32")

    epochs = itertools.count()
    dataset = tfload.from_generator(batches)
    assert dataset.element_spec[0].shape == [None, 2, 1]
    losses = identity_model(library, (None, 1)).fit(dataset, epochs=2, **QUIET).history["loss"]
    assert losses == pytest.approx([2 + 1 / 12, 7 + 1 / 12])


def test_a_late_length_is_not_skipped_and_does_not_reach_stages_built_for_another():
    def batches():
        return (np.ones((2, length), "int32") for length in [5] * 20 + [7] * 3)

    dataset = tfload.from_generator(batches, on_error="skip")
    assert [len(rows[0]) for rows in listed(dataset)] == [5] * 20 + [7] * 3
    for staged in (dataset.map(tf.shape), tfload.from_generator(batches, on_error="skip", transform=tf.shape)):
        fails(staged, r'batch 20: element has shape \(2, 7\).*Pass signature="open"')
    assert listed(tfload.from_generator(batches, signature="open").map(tf.shape))[-1] == [2, 7]


@pytest.mark.parametrize("workers", [0, 2])
def test_sparse_and_ragged_batches(workers):
    def read(index):
        matrix = scipy.sparse.coo_matrix(([1.0, 2, 3, index], ([2, 0, 0, 1], [1, 4, 4, 0])), (3 + index, 5))
        return {"matrix": matrix, "sparse": tensors[index][0]}, tensors[index][1]

    tensors = [(tf.sparse.eye(2 + at), tf.ragged.constant([[[at], []], [[1, 2]] * at])) for at in range(9)]
    source = Items(9, read)
    dataset = tfload.from_sequence(source, workers=workers, thread_safe=True)
    assert dataset.element_spec[0]["matrix"] == tf.SparseTensorSpec([None, 5], tf.float64)
    for data in (dataset, tfload.from_sequence(source, signature=dataset.element_spec, workers=0)):
        for index, (inputs, ragged) in zip(range(9), data, strict=True):
            np.testing.assert_array_equal(tf.sparse.to_dense(inputs["matrix"]), read(index)[0]["matrix"].toarray())
            np.testing.assert_array_equal(tf.sparse.to_dense(inputs["sparse"]), np.eye(2 + index))
            assert ragged.to_list() == tensors[index][1].to_list()
    with pytest.raises(tfload.OptionError, match="yield whole batches"):
        tfload.from_sequence(source, batch_size=2)


def test_keras_trains_on_scipy_batches_from_workers(library):
    source = Items(9, lambda index: (scipy.sparse.eye(2, 5, format="csr") * index, np.zeros((2, 1))))
    inputs = library.Input((5,), sparse=True)
    model = library.Model(inputs, library.layers.Dense(1, kernel_initializer="ones")(inputs))
    model.compile(library.optimizers.SGD(0.0), "mae")
    assert model.fit(tfload.from_sequence(source, workers=2), **QUIET).history["loss"] == [4]


def test_a_project_on_tf_keras_is_read_in_the_same_way(tmp_path):
    program = """
import itertools, os
import keras, numpy as np, scipy.sparse
import keras.backend as K
class Draws(keras.utils.Sequence):
    def __len__(self):
        return 30
    def __getitem__(self, index):
        return np.array([[index, np.random.rand(), os.getpid() % 10000]])
def numbers():
    for number in itertools.count():
        yield [scipy.sparse.csr_matrix([[number, 0.0]]), [np.zeros(1), np.full((1, 1), 0.5)][number > 9]], None
x = keras.Input((3,))
K.gradients(x, x)
model = keras.Model(x, keras.layers.Activation("linear")(x))
rows = model.predict_generator(Draws(), workers=2, use_multiprocessing=True)
print(rows[:, 0].tolist() == list(range(30)), len(set(rows[:, 1])), len(set(rows[:, 2])))
a, b = keras.Input((2,), sparse=True), keras.Input((1,))
model = keras.Model([a, b], keras.layers.Add()([keras.layers.Dense(1, kernel_initializer="ones")(a), b]))
source = numbers()
print([model.predict_generator(source, 6).ravel().tolist() for _ in range(2)])
"""
    lines = run_apart(tmp_path, program).splitlines()
    assert b"legacy.predict_generator" in (tmp_path / "a.py").read_bytes()
    assert lines == ["True 30 3", "[[0.0, 1.0, 2.0, 3.0, 4.0, 5.0], [6.0, 7.0, 8.0, 9.0, 10.5, 11.5]]"]
