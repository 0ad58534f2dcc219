import pytest

from tests.migrate.support import unchanged


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("tf.contrib.slim.conv2d(x)", "tf-slim"),
        ("tf.estimator.Estimator(f)", "Estimator"),
        ("tf.layers.dense(x, 3)", "tf-keras"),
        ("tf.pack([x])", "tf.pack is not in today's TensorFlow"),
        ("model.fit_generator(g)", "Call fit instead"),
    ],
)
def test_each_is_reported_once(code, words):
    again = "" if "generator" in code else f"{code}\n"
    unchanged(f"import tensorflow.compat.v1 as tf\n{code}\n{again}", (2, "removed-api", words))


def test_namesakes():
    unchanged("import tensorflow as tf\nmine.contrib.layers(tf.keras.layers.Dense, tf.stack, tf.__version__)\n")
