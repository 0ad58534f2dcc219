import functools
import importlib

import pytest

import tfload
from tests.migrate.support import TF, TF1, becomes, migrated, run, unchanged
from tfload.migrate.rules.tensorflow.contrib import STAND_INS, SUCCESSORS

MEND = "import tfload\ntfload.v1.mend_slim()\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("import tensorflow.contrib.slim as slim\nslim.conv2d(x)", "import tf_slim as slim\nslim.conv2d(x)"),
        ("from tensorflow.contrib import slim\nslim.conv2d(x)", "import tf_slim as slim\nslim.conv2d(x)"),
        ("from tensorflow.contrib import layers as l\nl.flatten(x)", "import tf_slim as l\nl.flatten(x)"),
        ("from tensorflow.contrib.slim.python.slim.data import dataset", "from tf_slim.data import dataset"),
        ("from tensorflow.contrib.layers import flatten, dropout", "from tf_slim import flatten, dropout"),
        (f"{TF}slim = tf.contrib.slim\nslim.conv2d(x)", f"{TF1}import tf_slim\nslim = tf_slim\nslim.conv2d(x)"),
        (f"{TF}tf.contrib.framework.get_global_step()", f"{TF1}tf.train.get_global_step()"),
        (f"{TF}tf.contrib.data.Dataset.range(3)", f"{TF1}tf.data.Dataset.range(3)"),
        (f"{TF}from tensorflow.contrib import lookup\nlookup.HashTable(x)", f"{TF1}tf.lookup.StaticHashTable(x)"),
        (
            "from tensorflow.contrib import lookup\nlookup.HashTable(x)",
            "import tensorflow.compat.v1 as tf1\ntf1.lookup.StaticHashTable(x)",
        ),
        (
            "from tensorflow import (gfile,  # files\n  contrib)\ncontrib.slim.conv2d(x)",
            "from tensorflow.compat.v1 import (gfile,  # files\n  )\nimport tf_slim\ntf_slim.conv2d(x)",
        ),
    ],
)
def test_every_spelling(before, after):
    outcome = migrated({"a.py": f"{before}\n"})["a.py"]
    assert (outcome.after.decode().replace(MEND, ""), outcome.notes) == (f"{after}\n", [])


def test_slim_is_mended_where_it_needs_to_be():
    becomes(f"{TF}tf.contrib.layers.flatten(x)\n", f"{TF1}import tf_slim\n{MEND}tf_slim.flatten(x)\n")
    becomes(f"{TF}tf.contrib.layers.xavier_initializer()\n", f"{TF1}import tf_slim\ntf_slim.xavier_initializer()\n")
    rest = "slim.flatten(tf.placeholder('float32'))\n"
    becomes(f"{TF}import tf_slim as slim\n{rest}", f"{TF1}import tf_slim as slim\n{MEND}{rest}")
    unchanged(f"{TF}import tf_slim as slim\nslim.flatten(tf.zeros([2, 3]))\n")


def test_a_network_is_imported_from_its_own_module():
    after = migrated({"a.py": "import tensorflow.contrib.slim.nets as nets\nnets.vgg.vgg_16(x)\n"})["a.py"]
    assert {"import tf_slim.nets as nets", "import tf_slim.nets.vgg"} < set(after.after.decode().splitlines())
    assert "tf-slim" in after.packages


def test_each_successor_exists():
    for name in SUCCESSORS.values():
        if name.startswith(("tf_slim", "tensorboard")):
            importlib.import_module(name)
        elif "rnn_cell" not in name:
            functools.reduce(getattr, name.split(".")[1:], importlib.import_module("tensorflow"))
    for name in STAND_INS.values():
        assert functools.reduce(getattr, name.split("."), tfload.legacy)


def test_what_has_none_is_reported():
    unchanged(f"{TF1}tf.contrib.layers.embed_sequence(x)\n", (2, "removed-api", "no exact successor"))
    unchanged(f"{TF1}tf.contrib.slim.nothing()\n", (2, "removed-api", "nothing"))


def test_an_import_that_tests_for_a_package_stays():
    unchanged("try:\n    from tensorflow.contrib import nccl\nexcept ImportError:\n    pass\n")


def test_a_name_inside_a_stand_in():
    text = "from tensorflow.examples.tutorials.mnist.input_data import dense_to_one_hot as hot\nimport numpy\n"
    assert run(f"{text}result = hot(numpy.arange(2), 2).tolist()")["result"] == [[1, 0], [0, 1]]
