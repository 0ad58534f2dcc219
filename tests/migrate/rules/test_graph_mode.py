import pytest

from tests.migrate.support import becomes, migrated, unchanged


@pytest.mark.parametrize("driver", ["Session", "InteractiveSession", "train.Supervisor", "app.run"])
def test_a_script_that_runs_a_graph(driver):
    becomes(
        f"import tensorflow as tf\ntf.{driver}()\n",
        f"import tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\ntf.{driver}()\n",
    )


def test_a_script_that_can_be_imported_leaves_its_importer_eager():
    rest = "def main():\n    tf.Session()\nif __name__ == '__main__':\n    main()\n"
    switch = 'if __name__ == "__main__":\n    tf.disable_v2_behavior()\n'
    becomes(f"import tensorflow as tf\n{rest}", f"import tensorflow.compat.v1 as tf\n{switch}{rest}")


def test_a_tf1_test_case_and_no_other():
    rest = "tf.placeholder(tf.int32)\ntf.test.main()\n"
    becomes(f"import tensorflow as tf\n{rest}", f"import tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n{rest}")
    unchanged("import tensorflow as tf\ntf.test.main()\n")


def test_without_a_name_for_tensorflow():
    becomes(
        "from tensorflow import Session\nSession()\n",
        """
        from tensorflow.compat.v1 import Session
        from tensorflow.compat.v1 import disable_v2_behavior
        disable_v2_behavior()
        Session()
        """,
    )


@pytest.mark.parametrize(
    "text",
    [
        "import tensorflow.compat.v1 as tf\ndef inputs():\n    return tf.placeholder('float32')\n",
        "import tensorflow.compat.v1 as tf\ntf.disable_eager_execution()\ntf.Session()\n",
        "import tensorflow as tf\nwith tf.Graph().as_default():\n    tf.compat.v1.Session()\n",
    ],
)
def test_no_session_or_a_mode_already_chosen(text):
    unchanged(text)


def test_a_session_beside_keras_is_reported():
    rest = "import keras, tfload\ntf.Session().run(x)\n"
    becomes(
        f"import tensorflow as tf\n{rest}", f"import tensorflow.compat.v1 as tf\n{rest}", (3, "graph-mode", "Keras")
    )


@pytest.mark.parametrize(
    ("rest", "switched"),
    [
        ("tf.Session().run(tf.keras.datasets.mnist)", True),
        ("tf.contrib.slim.learning.train(op)", True),
        ("if __name__ == '__main__':\n    tf.placeholder(t)", True),
        ("tf.keras.Model()\ntf.app.run()", False),
    ],
)
def test_what_counts_as_running_a_graph(rest, switched):
    outcome = migrated({"a.py": f"import tensorflow as tf\n{rest}\n"})["a.py"]
    assert (b"tf.disable_v2_behavior()" in outcome.after, outcome.notes) == (switched, [])


def test_the_switch_comes_before_a_module_that_builds_a_graph():
    files = {"main.py": "import os\nimport model\nimport tensorflow as tf\ntf.Session()\n"}
    after = migrated({**files, "model.py": "import tensorflow as tf\nx = tf.placeholder()\n"})["main.py"].after.decode()
    assert after.splitlines()[2:5] == ["disable_v2_behavior()", "import model", "import tensorflow.compat.v1 as tf"]


@pytest.mark.parametrize(("entry", "guarded"), [("import lib\nlib.go()\n", False), ("import keras, lib\n", True)])
def test_only_a_newer_importer_is_spared_the_switch(entry, guarded):
    lib = "import tensorflow as tf\ndef go():\n    tf.Session()\nif __name__ == '__main__':\n    go()\n"
    after = migrated({"lib.py": lib, "entry.py": entry})["lib.py"].after.decode()
    assert ("\ntf.disable_v2_behavior()" not in after) == guarded
