import pytest

import tfload
from tests.migrate.support import becomes, unchanged
from tfload.migrate.rules.queue_input import DROP_INS

TF1 = "import tensorflow.compat.v1 as tf\n"


@pytest.mark.parametrize("name", sorted(DROP_INS))
def test_each_drop_in(name):
    last = name.rpartition(".")[2]
    becomes(f"{TF1}x = tf.{name}(a, b=1)  # keep\n", f"{TF1}import tfload\nx = tfload.v1.{last}(a, b=1)  # keep\n")
    assert last in tfload.v1.__all__


def test_aliases_are_followed():
    becomes(
        "from tensorflow.compat.v1.train import batch as b\nb(x, 2)\n",
        "from tensorflow.compat.v1.train import batch as b\nimport tfload\ntfload.v1.batch(x, 2)\n",
    )
    becomes(f"{TF1}t = tf.train\nt.batch(x, 2)\n", f"{TF1}import tfload\nt = tf.train\ntfload.v1.batch(x, 2)\n")


def test_an_import_inside_a_function():
    becomes(
        "def f():\n\timport tensorflow.compat.v1 as tf; return tf.train.batch(x, 2)\n",
        "def f():\n\timport tensorflow.compat.v1 as tf; import tfload; return tfload.v1.batch(x, 2)\n",
    )


@pytest.mark.parametrize(
    "text",
    [
        "def batch(x):\n    pass\nbatch(1)\n",
        "self.train.batch(x)\n",
        "def f(tf):\n    tf.train.batch(x)\n",
        "tf.data.Dataset.range(3).batch(2)\n",
        "'tf.train.batch(x)'\n",
    ],
)
def test_namesakes(text):
    unchanged(TF1 + text)


def test_a_name_in_doubt_is_reported():
    unchanged(f"{TF1}if fake:\n    tf = Mock()\ntf.train.batch(x, 2)\n", (4, "queue-input", "reassigned"))
    unchanged(f"{TF1}tfload = 3\ntf.train.batch(x, 2)\n", (3, "queue-input", "means something else"))


def test_a_pipeline_is_never_half_converted():
    unchanged(f"{TF1}tf.LMDBReader().read(tf.train.string_input_producer(x))\n", (2, "queue-input", "LMDBReader"))


def test_a_reader_whose_counters_are_used_stays():
    unchanged(f"{TF1}r = tf.TextLineReader()\nr.num_records_produced()\n", (2, "queue-input", "num_records_produced"))
