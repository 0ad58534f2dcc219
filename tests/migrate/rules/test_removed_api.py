import pytest

from tests.migrate.support import TF, TF1, becomes, unchanged


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("tf.contrib.seq2seq.BasicDecoder(x)", "no exact successor"),
        ("tf.estimator.Estimator(f)", "Estimator"),
        ("tf.nn.deconv2d(x)", "tf.nn.deconv2d is not in today's TensorFlow"),
        ("tf.keras.backend.get_session()", "Keras 3 has no keras.backend.get_session"),
        ("from tensorflow.examples.tutorials.mnist import input_data", "tf.keras.datasets"),
    ],
)
def test_each_is_reported_once(code, words):
    unchanged(f"{TF1}{code}\n{code}\n", (2, "removed-api", words))


def test_a_private_import_gets_advice_in_tf1_code_alone():
    private = "from tensorflow.python.client import device_lib\n"
    unchanged(TF + private)
    becomes(f"{TF}{private}tf.log(x)", f"{TF1}{private}tf.log(x)", (2, "removed-api", "private"))


def test_namesakes():
    unchanged(f"{TF}mine.contrib.layers(tf.keras.layers.Dense, tf.stack, tf.__version__)\n")
