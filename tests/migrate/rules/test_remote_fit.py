import pytest

from tests.migrate.support import TF, unchanged

CONNECT = f"{TF}tf.config.experimental_connect_to_host('server:2222')\n"


def test_a_local_fit():
    unchanged(f"{CONNECT}model.fit(x)", (2, "remote-fit", "tfload.remote"))


@pytest.mark.parametrize(
    "rest",
    [
        "with tf.device('/job:worker'):\n    model.fit(x)",
        "with strategy.scope():\n    m = f()\nm.fit(x)",
        "tf.add(1, 2)",
    ],
)
def test_work_that_is_placed(rest):
    unchanged(CONNECT + rest)
