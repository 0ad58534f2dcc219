"""from_queue_pipeline, beyond what every differential test does with it."""

import gc

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.support import ROOT, write
from tests.v1.support import OURS, REAL, numbers
from tfload.migrate.project import migrate


@pytest.mark.slow
@pytest.mark.parametrize("migrated", [False, True])
def test_keras_trains_on_a_tf1_input_function(tmp_path, migrated):
    path = ROOT / "examples/legacy/sensor/sensor_input.py"
    text = migrate({path: path.read_bytes()})[0].after if migrated else path.read_bytes()
    old = {}
    exec(text.replace(b"import tensorflow as tf", b"import tensorflow.compat.v1 as tf"), old)
    x = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    data = write(tmp_path / "data", np.hstack([x, x @ [[3], [-2]]]).astype("f4"))
    dataset = tfload.from_queue_pipeline(lambda: old["inputs"](data, 32))
    assert dataset.element_spec == (tf.TensorSpec([32, 2]), tf.TensorSpec([32, 1]))
    assert dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(dataset, steps_per_epoch=100, epochs=2, verbose=0, shuffle=False)
    assert np.allclose(model.get_weights()[0], [[3], [-2]], atol=1e-3)


def test_the_structure_is_kept_and_so_is_what_follows_the_batch():
    def build():
        batch = REAL.batch([numbers(REAL, 4)], 2)
        assert batch.shape[0].value == 2
        return [{"x": batch * 2, "y": [batch]}, tf.sparse.from_dense(batch)]

    dataset = tfload.from_queue_pipeline(build)
    for _ in range(2):
        first, (features, sparse) = dataset
        assert (features["x"].numpy().tolist(), type(features["y"])) == ([4, 6], tuple)
        assert (first[1].values.numpy().tolist(), type(sparse)) == ([1], tf.SparseTensor)
    assert tf.executing_eagerly() and tf.TensorShape([1])[0] == 1 and tf.compat.v1.control_flow_v2_enabled()


def test_python_functions_outlive_the_call():
    def build():
        return OURS.batch([tf.reshape(tf.compat.v1.py_func(lambda n: -n, [numbers(OURS, 2)], tf.int32), [])], 2)

    dataset = tfload.from_queue_pipeline(build).map(lambda batch: batch).repeat(2)
    gc.collect()
    assert [batch.numpy().tolist() for batch in dataset] == [[0, -1]] * 2


def test_two_datasets_with_tables_of_one_name_keep_them_apart():
    def with_table(value):
        def build():
            start = tf.lookup.KeyValueTensorInitializer([0], [value])
            return tf.compat.v1.lookup.StaticHashTable(start, -1, name="words").lookup(numbers(REAL, 1))

        return tfload.from_queue_pipeline(build)

    assert list(tf.data.Dataset.zip(with_table(5), with_table(6)).as_numpy_iterator()) == [(5, 6)]


def test_a_table_is_filled_by_its_initialisers_or_refused():
    def build(collection):
        table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, -1)
        tf.compat.v1.add_to_collection(collection, tf.group(table.insert(0, 5), table.insert(1, 6)))
        return table.lookup(numbers(REAL, 3))

    dataset = tfload.from_queue_pipeline(lambda: build(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS))
    assert list(dataset.as_numpy_iterator()) == [5, 6, -1]
    with pytest.raises(tfload.ConversionError, match="which the program fills itself"):
        tfload.from_queue_pipeline(lambda: build("run by the program"))


def test_a_variable_that_training_would_change_is_pointed_out():
    with pytest.warns(UserWarning, match="variable 'global_step'"):
        tfload.from_queue_pipeline(lambda: tf.cast(numbers(REAL, 2), "int64") + tf.compat.v1.train.create_global_step())


def test_under_a_strategy():
    dataset = tfload.from_queue_pipeline(lambda: REAL.batch([numbers(REAL, 6)], 2))
    spread = tf.distribute.MirroredStrategy(["CPU:0"]).experimental_distribute_dataset(dataset)
    assert [batch.numpy().tolist() for batch in spread] == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("build", "options", "error", "words"),
    [
        (3, {}, tfload.Error, "Give a function"),
        (lambda: (numbers(REAL, 2), 50000), {}, tfload.ConversionError, "returned 50000, which is not a tensor"),
        (lambda: tf.constant(1), {}, tfload.ConversionError, "no producer"),
        (lambda: numbers(REAL, 2) + tf.compat.v1.placeholder("int32", name="p"), {}, tfload.ConversionError, "'p'"),
        (
            lambda: REAL.batch([tf.fill([10**5], numbers(REAL, 2))], 100),
            {"memory_budget": "10MB"},
            tfload.MemoryBudgetError,
            "batches of 38.1 MiB",
        ),
    ],
)
def test_faults_at_the_call(build, options, error, words):
    with pytest.raises(error, match=words):
        tfload.from_queue_pipeline(build, **options)
