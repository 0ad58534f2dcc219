import subprocess
import sys

import pytest

from tests.migrate.support import MOVE, TF, TF1, becomes, migrated, run_apart, unchanged

SETTING = 'os.environ["TF_USE_LEGACY_KERAS"] = "1"\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.layers.dense(x, 3)",) * 2,
        ("tf.nn.rnn_cell.GRUCell(3)",) * 2,
        ("tf.contrib.rnn.GRUCell(3)", "tf.nn.rnn_cell.GRUCell(3)"),
    ],
)
def test_the_setting_comes_before_tensorflow(before, after):
    becomes(f'"""Doc."""\n{TF}{before}\n', f'"""Doc."""\nimport os\n{SETTING}{TF1}{after}\n')
    becomes(f"import os\n{TF}{before}\n", f"import os\n{SETTING}{TF1}{after}\n")


def test_the_script_that_imports_such_a_file_has_it_too():
    outcomes = migrated(
        {"main.py": "import sys\nimport middle\n", "middle.py": "import net\n", "net.py": f"{TF}tf.layers.dense\n"}
    )
    assert outcomes["main.py"].after.decode() == f"import sys\nimport os\n{SETTING}import middle\n"
    assert (outcomes["middle.py"].changed, outcomes["main.py"].packages) == (False, ["tf-keras"])


def test_keras_layers_in_a_session():
    rest = "tf.Session().run(tf.keras.layers.Dense(3)(tf.placeholder('float32')))\n"
    becomes(TF + rest, MOVE + TF1 + rest)


HEAD = "import keras\nfrom keras import backend as K\nfrom keras.layers.core import Dense\n"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("K.function([a], [b])", "keras.backend.function"),
        ("x = keras.Input((1,))\ndef loss(t, p): return K.mean(p * x)", "an op on a model's own tensors"),
        ("def make(x): return Dense(1)(K.abs(x))", "an op on a model's own tensors"),
        ("keras.optimizers.SGD(decay=0.1)", "decay="),
        ("critic.trainable = False", ".trainable"),
        ("class Own(keras.layers.Layer): pass", "a subclass of Layer"),
        ("keras.models.load_model(path)", "keras.models.load_model"),
        ("keras.Model(x, [a, b])", "a model with several outputs"),
        ("Dense(1, name='a'), {'a': y}", "targets by their output's name"),
        ("Dense(1, name=scope + '/a')", "a layer's name with a slash"),
        ("o = keras.optimizers.SGD()\nfor m in models: m.compile(o, 'mse')", "an optimizer that may serve two models"),
        ("m.fit_generator(g, **options)", "fit_generator with arguments that cannot be seen"),
        ("def loss(t, p): return K.mean(K.abs(t - p) + K.epsilon())", None),
        ("keras.layers.Lambda(lambda x: K.abs(x))", None),
        ("critic.trainable = False  # tfload: ignore[tf-keras]", None),
    ],
)
def test_what_moves_a_project(code, reason):
    outcomes = migrated({"a.py": f"{HEAD}{code}\n", "other.py": "import keras\n", "plain.py": "import os\n"})
    moved = [outcome.after.decode().startswith(MOVE) for outcome in outcomes.values()]
    assert moved == [bool(reason), bool(reason), False]
    said = [f"The project moves to the tf-keras package, because of {reason} in a.py."]
    said.append("Code that was written for TensorFlow 1 runs it in graph mode.")
    assert (outcomes["a.py"].decisions, outcomes["a.py"].packages) == ((said, ["tf-keras"]) if reason else ([], []))


@pytest.mark.slow
def test_a_program_of_tensorflow_2_stays_eager(tmp_path):
    text = f"{TF}o = tf.keras.optimizers.SGD(lr=0.5, decay=0.1)\nprint(float(o.lr), o.get_config()['decay'])\n"
    assert run_apart(tmp_path, text).split() == ["0.5", "0.1"]


def test_slims_batch_norm():
    outcome = migrated({"a.py": "import tensorflow.contrib.slim as slim\nslim.batch_norm(x)\n"})["a.py"]
    assert outcome.packages == ["tf-keras", "tf-slim"]


@pytest.mark.parametrize("text", [f"{TF}tf.keras.layers.Dense(3)", f"import os\n{SETTING}{TF1}tf.layers.dense(x, 3)"])
def test_nothing_is_needed(text):
    unchanged(text)


def test_both_kinds_of_layer_come_from_tf_keras():
    after = f"{MOVE}{TF1}from tensorflow.compat.v1.keras.layers import Dense\ntf.layers.dense\n"
    becomes(f"{TF}from keras.layers import Dense\ntf.layers.dense\n", after)


PROGRAM = """
import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn
slim = tf.contrib.slim
data = np.random.RandomState(0).rand(64, 3, 2).astype(np.float32)
x, y = tf.train.batch(tf.train.slice_input_producer([data, data.sum((1, 2))]), 16)
last = tf.nn.dynamic_rnn(rnn.BasicLSTMCell(8), x, dtype=tf.float32)[0][:, -1]
hidden = slim.fully_connected(last, 8, normalizer_fn=slim.batch_norm)
loss = tf.losses.mean_squared_error(y, tf.layers.dense(hidden, 1)[:, 0])
step = tf.train.AdamOptimizer(0.05).minimize(loss)
with tf.train.MonitoredTrainingSession() as session:
    losses = [session.run([loss, step])[0] for _ in xrange(100)]
print losses[0], losses[-1]
"""


@pytest.mark.slow
def test_layers_cells_and_slim_train(tmp_path):
    (tmp_path / "train.py").write_bytes(migrated({"train.py": PROGRAM})["train.py"].after)
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    first, last = map(float, done.stdout.split())
    assert last < first / 10


def test_todays_program_with_names_that_old_ones_had_too():
    unchanged(
        "import keras\nlayer = keras.layers.LSTM(1)\nlayer.reset_states(), options.input_names, layer.trainable\n"
    )


@pytest.mark.slow
def test_channels_first_trains_on_a_cpu_with_eager_execution(tmp_path):
    text = """
        import numpy as np, tensorflow as tf
        from keras.layers import Conv2D
        tf.enable_eager_execution()
        layer = Conv2D(2, 1, data_format="channels_first", kernel_initializer="ones")
        with tf.GradientTape() as tape:
            result = layer(np.ones((1, 3, 4, 5), "float32"))
        print(list(result.numpy().shape), tape.gradient(result, layer.bias).numpy().tolist())
        """
    assert run_apart(tmp_path, text, keras="2") == "[1, 2, 4, 5] [20.0, 20.0]\n"


def test_a_cell_that_is_reached_by_a_private_name():
    text = "from tensorflow.python.ops import rnn_cell_impl\nclass Cell(rnn_cell_impl.RNNCell): pass\n"
    assert migrated({"a.py": text})["a.py"].after.decode().startswith(f"import os\n{SETTING}")


def test_the_choice_takes_the_place_of_an_import_that_goes():
    tail = "K.gradients(a, b)\n"
    becomes(
        f"size = 1\n\nfrom keras.layers import Highway\nfrom keras import backend as K\n{tail}",
        f"size = 1\n\n{MOVE}from tensorflow.compat.v1.keras import backend as K\n{tail}",
    )


@pytest.mark.slow
def test_tensorboard_trains_on_without_data_for_its_embeddings(tmp_path):
    text = """
        import numpy as np, keras
        model = keras.models.Sequential([keras.layers.Embedding(2, 1, input_length=1), keras.layers.Flatten()])
        model.compile("sgd", "mse")
        board = keras.callbacks.TensorBoard(embeddings_freq=1)
        print(model.fit(np.ones((1, 1)), np.ones(1), epochs=2, verbose=0, callbacks=[board]).epoch)
        """
    assert run_apart(tmp_path, text, keras="2") == "[0, 1]\n"
