import pytest

import tfload
from tests.migrate.support import TF, TF1, becomes, migrated, unchanged
from tests.support import run_forked
from tfload.migrate.rules import DEFAULT_RULES, NATIVE
from tfload.migrate.rules.pipelines.queue_input import DROP_INS


def test_each_drop_in():
    for name in DROP_INS:
        last, rest = name.rpartition(".")[2], "(tf.log(a), b=1)  # keep\n"
        becomes(f"{TF}x = tf.{name}{rest}", f"{TF1}import tfload\nx = tfload.v1.{last}{rest}")
        assert last in tfload.v1.__all__


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("from tensorflow.python.ops import data_flow_ops", "data_flow_ops.FIFOQueue"),
        ("from tensorflow.python.training import input as i", "i.batch"),
        ("import tf_slim as slim", "slim.prefetch_queue.prefetch_queue"),
        ("from tensorflow.compat.v1.train import *", "shuffle_batch"),
        ("from common import *", "tf.train.batch"),
        ("import common", "common.tf.train.batch"),
    ],
)
def test_other_spellings(head, name):
    after = f"{head}\nimport tfload\ntfload.v1.{name.rpartition('.')[2]}(x)\n"
    becomes(f"{head}\n{name}(x)\n", after, beside={"common.py": TF})


def test_a_reader_as_a_default():
    rest = "def f(reader):\n    if not reader:\n        reader = {}.TFRecordReader\n    return reader\n"
    becomes(TF1 + rest.format("tf"), f"{TF1}import tfload\n" + rest.format("tfload.v1"))


def test_tfload_is_imported_once_and_under_a_free_name():
    head = "from tensorflow.compat.v1 import train\n"
    becomes(
        f"{TF1}{head}train.batch(tf.WholeFileReader)",
        f"{TF1}import tfload\n{head}tfload.v1.batch(tfload.v1.WholeFileReader)",
    )
    becomes(f"{TF1}tfload = 3\ntf.train.batch", f"{TF1}import tfload as tfload_\ntfload = 3\ntfload_.v1.batch")


def test_an_eager_queue_stays():
    unchanged(f"{TF}tf.queue.FIFOQueue(1, tf.int32), tf.io.match_filenames_once(x)")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("class Mine(tf.TFRecordReader): ...", "Mine extends"),
        ("getattr(tf.train, 'batch')(x)", "by name"),
        ("tf.FIFOQueue.from_list(i, queues)", "no drop-in"),
    ],
)
def test_what_stays_is_reported(code, words):
    unchanged(TF1 + code, (2, "queue-input", words))


def test_aliases_are_followed():
    becomes(
        "from tensorflow.compat.v1.train import batch as b\nb(x, 2)\n",
        "from tfload.v1 import batch as b\nb(x, 2)\n",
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


def test_a_pipeline_is_never_half_converted():
    unchanged(f"{TF1}tf.LMDBReader().read(tf.train.string_input_producer(x))\n", (2, "queue-input", "LMDBReader"))


def test_a_reader_whose_counters_are_used_stays():
    unchanged(f"{TF1}r = tf.TextLineReader()\nr.num_records_produced()\n", (2, "queue-input", "num_records_produced"))


RESUMING = """
import os
import tensorflow as tf
def inputs():
    _, line = tf.TextLineReader().read(tf.train.string_input_producer(["a.csv"]))
    return tf.train.batch([tf.string_to_number(line)], 3)
total = tf.assign_add(tf.Variable(0.0), tf.reduce_sum(inputs()), name="total")
saver = tf.train.Saver()
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    if os.path.exists("model.meta"):
        tf.train.import_meta_graph("model.meta").restore(session, "./model")
    print(session.run(total))
    saver.save(session, "./model")
with tf.Graph().as_default(), tf.Session() as session:
    tf.train.import_meta_graph("model.meta").restore(session, "./model")
    print(session.run("total:0"))
"""


@pytest.mark.slow
@pytest.mark.parametrize("rules", [DEFAULT_RULES, (*DEFAULT_RULES, *NATIVE)], ids=["drop-ins", "native"])
def test_a_saved_graph_is_imported_beside_the_built_one(rules, tmp_path):
    after = migrated({"a.py": RESUMING}, rules)["a.py"].after
    assert (b"from_text_lines" in after) == (rules != DEFAULT_RULES)
    (tmp_path / "a.py").write_bytes(after)
    (tmp_path / "a.csv").write_text("1\n2\n3\n" * 20_000)
    runs = [run_forked("tests.run_script", tmp_path, tmp_path / "a.py").stdout.split() for _ in range(2)]
    assert runs == [["6.0", "12.0"], ["12.0", "18.0"]]
