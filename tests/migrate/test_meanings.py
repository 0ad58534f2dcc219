"""Old code that today's packages would run differently is mended, or else reported."""

import numpy as np
import pytest

from tests.migrate.support import TF, TF1, becomes, migrated, run

KERAS = "from keras.layers.core import Dense\nimport keras\n"


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("result = filter(str.isdigit, 'a1b2')", "12"),
        ("list = [1]\nresult = map(str, list)", ["1"]),
        ("result = {1: 2, 3: 4}\nfor k in result.keys(): del result[k]", {}),
        ("class A:\n    def next(self): return 1\nresult = A().next() + iter([2]).next()", 3),
        ("xs = [x for x in 'ab']\nresult = [x for x in xs]\nx = 1\nprint x", ["a", "b"]),
    ],
)
def test_python_2_results(code, result):
    assert run(f"print 1\n{code}\n")["result"] == result


@pytest.mark.parametrize(
    ("code", "rule", "words"),
    [
        ("print 1\n[x for x in y]\nprint x", "python2", "from line 2"),
        ("try: a\nexcept E, e: pass\nprint e", "python2", "from line 2"),
        ("def f():\n    pass\n    exec 'q = 1'", "python2", "exec"),
        ("class A:\n    def has_key(s, k): print k\nx.has_key(1)", "python2", "has_key"),
        (f"{TF}tf.mul(a, b)\ntf.reverse(x, mask)", "old-names", "list of axes"),
        (f"{TF}pass\ntf.mul(a, b)  # tfload: ignore[oldnames]", "comments", "oldnames"),
    ],
)
def test_reported_on_the_third_line(code, rule, words):
    (note,) = migrated({"a.py": f"{code}\n"})["a.py"].notes
    assert (note.line, note.rule, note.advice, words in note.message) == (3, rule, False, True)


def test_a_mask_for_reverse():
    names = run(f"{TF}result = tf.reverse(tf.mul([[1, 2], [3, 4]], 1), [False, True])\n")
    assert np.array_equal(names["result"], [[2, 1], [4, 3]])


def test_dropout_through_a_star_import():
    others = {"net.py": "from a import *\ny = tf.nn.dropout(x, 0.8)\n", "m.py": f"{TF}import net\ntf.placeholder(t)\n"}
    becomes(TF, TF1, beside=others)


def test_next_on_a_flow():
    after = migrated({"a.py": f"{KERAS}def f(d):\n    g = d.flow(x)\n    return g.next()\n"})["a.py"].after
    assert b"return next(g)" in after


def test_a_long_metric_name():
    text = "import keras\nm.compile(metrics=['mae'])\nm.fit_generator(g)\nStop('val_mean_absolute_error')\n"
    assert b"metrics=['mean_absolute_error']" in migrated({"a.py": text})["a.py"].after


@pytest.mark.parametrize(("layer", "last"), [("Dense(1, input_shape=(None, 2))", [2]), ("Embedding(2, 1)", [])])
def test_batches_whose_size_changes_late(layer, last):
    names = run(
        f"import keras, numpy as np\nmodel = keras.Sequential([keras.layers.{layer}])\nmodel.compile('sgd', 'mse')\n"
        f"shapes = [(2, 3 + i // 10) for i in range(30)]\n"
        f"batches = ((np.ones([*s, *{last}], 'int32'), np.ones([*s, 1])) for s in shapes)\n"
        "model.fit_generator(batches, 30, verbose=0)\n"
    )
    assert names["model"].optimizer.iterations == 30
