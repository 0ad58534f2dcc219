import pytest

from tests.migrate.support import TF, TF1, becomes, migrated, run, unchanged


@pytest.mark.parametrize(
    ("before", "after", "use"),
    [
        ("import tensorflow as tf", "import tensorflow.compat.v1 as tf", "tf.placeholder"),
        ("import tensorflow", "import tensorflow.compat.v1 as tensorflow", "tensorflow.placeholder"),
        ("import os, tensorflow as t  # ML", "import os, tensorflow.compat.v1 as t  # ML", "t.gfile.Exists"),
        ("from tensorflow import gfile as g", "from tensorflow.compat.v1 import gfile as g", "g.Exists"),
        ("from tensorflow.train import Saver", "from tensorflow.compat.v1.train import Saver", "Saver"),
        ("import tensorflow.train as train", "import tensorflow.compat.v1.train as train", "train.Saver"),
    ],
)
def test_every_spelling(before, after, use):
    becomes(f"{before}\n{use}()\n", f"{after}\n{use}()\n")


@pytest.mark.parametrize(
    "text",
    [
        "import tensorflow as tf\ntf.nn.dropout(x, rate=0.1)\n",
        "import tensorflow as tf\ntf.compat.v1.placeholder('float32')\n",
        "import tensorflow.compat.v1 as tf\ntf.placeholder('float32')\n",
        "import tensorflow as tf\ndef f(tf):\n    return tf.placeholder\n",
        "import tensorflow as tf\nprint('tf.placeholder')  # tf.placeholder\n",
        "import mine as tf\ntf.placeholder()\n",
        "from . import tensorflow as tf\ntf.placeholder()\n",
        "",
    ],
)
def test_code_that_is_not_tf1(text):
    unchanged(text)


def test_a_file_of_both_versions_is_reported():
    unchanged("import tensorflow as tf\ntf.placeholder()\ntf.optimizers.Adam()\n", (2, "compat-import", "line 3"))


def test_a_star_import():
    assert run("from tensorflow import *\nfrom tensorflow.app import flags\nx = log(1.0)\n")["x"] == 0


def test_a_file_whose_tf_another_takes():
    common = "import tensorflow as tf\n"
    for user in ("from common import tf\n", f"{common}from common import *\n"):
        outcomes = migrated({"a.py": f"{user}tf.log(x)\n", "common.py": common})
        assert (outcomes["common.py"].after, outcomes["a.py"].notes) == (b"import tensorflow.compat.v1 as tf\n", [])


def test_a_name_that_differs_follows_the_project():
    keeps_half = "import tensorflow as tf\ndef drop(x):\n    return tf.nn.dropout(x, 0.9)\n"
    main = "import tensorflow as tf\nimport middle\ntf.placeholder()\n"
    outcomes = migrated({"main.py": main, "middle.py": "import net\n", "net.py": keeps_half, "stray.py": keeps_half})
    assert outcomes["net.py"].after.startswith(b"import tensorflow.compat.v1 as tf\n")
    assert outcomes["stray.py"].after == outcomes["net.py"].after


def test_a_file_that_hands_its_graph_to_a_tf1_file():
    main = "import tensorflow as tf\nfrom util import run\nrun(tf.nn.dropout(x, 0.8))\n"
    files = {
        "util.py": "import tensorflow as tf\nrun = tf.Session().run\n",
        "main.py": main,
        "new.py": f"import keras, tfload\n{main}",
    }
    assert [outcome.changed for outcome in migrated(files).values()] == [True, True, False]


@pytest.mark.parametrize("name", ["tf", "*"])
def test_tf_from_another_module_is_reported(name):
    unchanged(f"from common import {name}\ntf.placeholder()\n", (2, "compat-import", "another module"))


def test_dropout_that_is_told_what_to_keep():
    for call in ("tf.nn.dropout(x, self.keep_probability)\n", "tf.nn.dropout(x, keep_prob=p)\n"):
        becomes(TF + call, TF1 + call)
    unchanged(f"{TF}tf.nn.dropout(x, 1 - keep_prob)\n")


def test_dropout_with_no_sign_of_either_version_is_reported():
    unchanged(f"{TF}tf.nn.dropout(x, 0.9)\n", (2, "compat-import", "nothing shows which"))
    unchanged(f"{TF}tf.nn.dropout(x, 0.9)\n", beside={"main.py": f"{TF}import a\ntf.GradientTape()\n"})


@pytest.mark.parametrize("head", [TF, f"import keras\n{TF}"])
def test_a_file_that_migrated_code_imports_is_reported(head):
    main = f"{TF1}import a, keras\ntf.placeholder()\n"
    note = head.count("\n") + 1, "compat-import", "nothing shows which"
    unchanged(f"{head}tf.nn.dropout(x, 0.9)\n", note, beside={"main.py": main})


def test_a_keyword_that_only_tf1_took():
    for call in ("tf.nn.softmax(x, dim=1)\n", "tf.nn.moments(x, [1], keep_dims=True)\n"):
        becomes(TF + call, TF1 + call)
    unchanged(f"{TF}tf.nn.softmax(x, axis=1), tf.nn.l2_normalize(x, dim=1), mine(x, dim=1)\n")
