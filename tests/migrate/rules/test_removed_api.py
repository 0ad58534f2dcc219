import pytest

from tests.migrate.support import TF, TF1, becomes, migrated, unchanged
from tfload.migrate.rules import DEFAULT_RULES, tf_keras


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("tf.contrib.seq2seq.BasicDecoder(x)", "tf.while_loop"),
        ("tf.contrib.nccl.all_sum(x)", "no exact successor"),
        ("import tflearn", "does not run on today's TensorFlow"),
        ("tf.estimator.Estimator(f)", "Estimator"),
        ("tf.nn.deconv2d(x)", "tf.nn.deconv2d is not in today's TensorFlow"),
        ("tf.sparse.nothing(x)", "tf.sparse.nothing is not"),
        ("import tf_slim; tf_slim.ops.nothing", "tf-slim has no ops.nothing"),
        ("import keras; keras.layers.Highway", "Neither Keras 3 nor tf-keras has keras.layers.Highway"),
    ],
)
def test_what_is_gone(code, words):
    unchanged(f"{TF1}{code}\n", (2, "removed-api", words))


def test_tf_keras_is_the_remedy_only_for_what_it_has():
    rules = [rule for rule in DEFAULT_RULES if rule is not tf_keras]
    text = "import keras\nkeras.layers.LocallyConnected1D\n"
    unchanged(text, (2, "removed-api", "tf-keras has"), rules=rules)
    assert not migrated({"a.py": text})["a.py"].notes


def test_only_the_use_of_a_removed_import_fails():
    text = "from tensorflow.contrib import nccl\ndef add(x):\n    return nccl.all_sum(x)\n"
    outcome, names = migrated({"a.py": text})["a.py"], {}
    exec(outcome.after, names)
    with pytest.raises(ImportError, match=r"tensorflow\.contrib\.nccl\.all_sum is gone"):
        names["add"](1)
    assert [note.line for note in outcome.notes] == [3]
    (again,) = migrated({"a.py": outcome.after.decode()})["a.py"].notes
    assert "contrib.nccl" in again.message


def test_private_names():
    kept = "from tensorflow.python.client import device_lib\n"
    becomes(f"{TF}{kept}tf.log(device_lib.list_local_devices)", f"{TF1}{kept}tf.log(device_lib.list_local_devices)")
    gone = "from tensorflow.python.framework import ops\nops.RegisterShape\n"
    unchanged(gone, (2, "removed-api", "was private"))


def test_namesakes():
    unchanged(f"{TF}mine.contrib.layers(tf.keras.layers.Dense, tf.stack, tf.__version__)\n")
