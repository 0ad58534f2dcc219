import numpy as np

from tests.migrate.support import TF1, becomes, migrated, run, unchanged
from tests.support import run_python

LEGACY = {"old.py": "import tensorflow as tf\ntf.placeholder()\n"}


def test_the_result_runs():
    names = run(
        """
        import collections, numpy as np
        a = np.fromstring(np.array([1, 2], np.int).tostring(), dtype=np.int).astype(np.float)
        b = np.fromstring(b"ab", "u1"); b[0] = np.product([2, 3])
        print isinstance(a, collections.Iterable)
        """
    )
    assert (names["a"].tolist(), names["a"].dtype, names["b"].tolist()) == ([1, 2], np.float64, [6, 98])


def test_only_in_a_legacy_project():
    becomes("import numpy as np\nnp.float(x)\n", "import numpy as np\nfloat(x)\n", beside=LEGACY)
    unchanged("import numpy as np\nnp.float(x)\n")


def test_namesakes():
    unchanged(
        "import numpy as np\nnp.float32, mine.float, tree.tostring(x), np.fromstring(x, sep=',')\n", beside=LEGACY
    )


def test_what_has_no_successor():
    unchanged("from scipy import misc\nmisc.imread(x)\n", (2, "old-libraries", "Pillow"), beside=LEGACY)


def test_a_flag_that_abseil_has_too():
    text = "import tensorflow as tf\nflags = tf.app.flags\nflags.DEFINE_string('log_dir', 'mine', 'Where.')\n"
    script = migrated({"a.py": text})["a.py"].after.decode() + "print(flags.FLAGS(['a']) and flags.FLAGS.log_dir)"
    assert run_python("-c", script).stdout == "mine\n"
    unchanged(f"{TF1}tf.flags.DEFINE_string('log_dirs', '', '')\n", beside=LEGACY)
    unchanged(f"{TF1}tf.flags.DEFINE_integer('v', 1, '')\n", (2, "old-libraries", "Rename the flag"), beside=LEGACY)
