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
    becomes(
        "import tensorflow.contrib.slim as slim\nslim.batch_norm(x)\n",
        "import tf_slim as slim\nimport tfload\ntfload.v1.mend_slim()\nslim.batch_norm(x)\n",
    )


@pytest.mark.parametrize("text", [f"{TF}tf.keras.layers.Dense(3)", f"import os\n{SETTING}{TF1}tf.layers.dense(x, 3)"])
def test_nothing_is_needed(text):
    unchanged(text)


def test_both_kinds_of_layer_are_reported():
    rest = "from keras.layers import Dense\ntf.layers.dense\n"
    becomes(TF + rest, f"import os\n{SETTING}{TF1}{rest}", (2, "tf-keras", "do not mix"))
