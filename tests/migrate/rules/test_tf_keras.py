import subprocess
import sys

import pytest

from tests.migrate.support import TF, TF1, becomes, migrated, unchanged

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
    becomes(TF + rest, f"import os\n{SETTING}{TF1}tf.disable_v2_behavior()\n{rest}")


def test_slims_batch_norm():
    outcome = migrated({"a.py": "import tensorflow.contrib.slim as slim\nslim.batch_norm(x)\n"})["a.py"]
    assert outcome.packages == ["tf-keras", "tf-slim"]


@pytest.mark.parametrize("text", [f"{TF}tf.keras.layers.Dense(3)", f"import os\n{SETTING}{TF1}tf.layers.dense(x, 3)"])
def test_nothing_is_needed(text):
    unchanged(text)


def test_both_kinds_of_layer_are_reported():
    rest = "from keras.layers import Dense\ntf.layers.dense\n"
    becomes(TF + rest, f"import os\n{SETTING}{TF1}{rest}", (2, "tf-keras", "do not mix"))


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


def test_layers_cells_and_slim_train(tmp_path):
    (tmp_path / "train.py").write_bytes(migrated({"train.py": PROGRAM})["train.py"].after)
    done = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    first, last = map(float, done.stdout.split())
    assert last < first / 10
