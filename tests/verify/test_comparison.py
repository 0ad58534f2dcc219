"""Real processes on real files: planted faults, and correct migrations that must raise no alarm."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

from tests.verify.support import compared
from tfload.errors import WorkerError

pytestmark = pytest.mark.slow
OLD = """
import numpy as np
import tensorflow as tf

def example(raw):
    values = tf.decode_raw(raw, tf.int32)
    return tf.cast(tf.reshape(values[:36], [6, 6]), tf.float32) / 7, values[36]

def crops(raw, seed=1):
    x, label = example(raw)
    return tf.random_crop(x, [3, 3], seed), tf.random_crop(-x, [3, 3], seed), label

def noisy(raw):
    x, label = example(raw)
    x = tf.py_func(lambda x: x + np.random.rand(6, 6).astype("f4"), [x], tf.float32)
    return tf.reshape(x, [6, 6]), label

def flips(raw):
    x, label = example(raw)
    return tf.image.random_flip_up_down(tf.image.random_flip_left_right(x[..., None])), label

def join():
    files = tf.train.string_input_producer(["a", "b"], shuffle=False)
    return tf.train.batch_join([example(tf.FixedLengthRecordReader(148).read(files)[1]) for _ in "ab"], 16, capacity=1)

def inputs(parse=example, epochs=None, mix=True, files=("a",)):
    _, raw = tf.FixedLengthRecordReader(148).read(tf.train.string_input_producer(files, epochs))
    if mix:
        return tf.train.shuffle_batch(parse(raw), 16, 200, 60, num_threads=4)
    return tf.train.batch(parse(raw), 16, num_threads=4)
"""
NEW = """
import numpy as np
import tensorflow as tf
import tfload

@tf.autograph.experimental.do_not_convert
def example(raw, start=0):
    values = tf.io.decode_raw(raw, tf.int32)
    return tf.cast(tf.reshape(values[start : start + 36], [6, 6]), tf.float32) * (1 / 7), values[36]

def crops(raw, paired=True):
    x, label = example(raw)
    one = tf.image.random_crop(x, [3, 3])
    return one, -one if paired else tf.image.random_crop(-x, [3, 3]), label

def noisy(raw, size=1):
    x, label = example(raw)
    return x + tf.random.stateless_uniform([6, 6], tf.numpy_function(seeds, [], tf.int64)[:2], 0, size), label

def one_coin(raw):
    x, label = example(raw)
    return tf.where(tf.random.uniform([]) < 0.5, x[::-1, ::-1], x)[..., None], label

def seeds():
    return np.random.randint(2**30, size=2)

def inputs(parse=example, epochs=None, mix=True, files=("a",), **more):
    options = {"batch_size": 16, "drop_remainder": True, "repeat": epochs, "shuffle": mix or "files", **more}
    return tfload.from_fixed_records(files, 148, parse=parse, **options)
"""
TWO_FILES = "mix=False, files=['a', 'b']"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name in "ab":
        np.column_stack([rng.integers(0, 999, (101, 36)), np.arange(101) % 3]).astype("<i4").tofile(name)
    Path("short").write_bytes(Path("a").read_bytes()[:-148] + Path("a").read_bytes()[:148])
    Path("old.py").write_text(OLD)
    Path("new.py").write_text(NEW)


@pytest.mark.parametrize(
    ("old", "new", "check", "words"),
    [
        ("inputs()", "inputs(lambda raw: example(raw, 1))", "multiset", "are not among the old"),
        ("inputs(mix=False)", "inputs(lambda raw: example(raw, 1), mix=False)", "sequence", "At step 1, row 0"),
        ("inputs()", "inputs(transform=lambda x, y: (x, y[::-1]))", "multiset", "has the output[0] of that at"),
        ("inputs()", "inputs(mix=False)", "shuffling", "the new one does not"),
        ("inputs()", "inputs(epochs=1)", "repetition", "ends after step 6"),
        ("inputs(epochs=2)", "inputs(epochs=2, drop_remainder=False)", "steps", "now 13, the last with 10"),
        ("inputs(crops)", "inputs(lambda raw: crops(raw, False))", "distributions", "correlation of output[0] with"),
        ("inputs(epochs=1)", "inputs(epochs=1, files=['short'])", "multiset", "The counts of 2 examples differ"),
        (f"inputs({TWO_FILES})", f"inputs({TWO_FILES}, shuffle=True)", "shuffling", "the new one mixes them"),
        ("inputs(noisy)", "inputs(lambda raw: noisy(raw, 90))", "distributions", "The mean of output[0]"),
        ("inputs(flips)", "inputs(one_coin)", "distributions", "different values, and now takes 202"),
        ("inputs()", "inputs(batch_size=None, mix=False).shuffle(5).batch(16, True)", "shuffling", "far less"),
        ("join()", "inputs(files=['a', 'b'], shuffle=False)", "shuffling", "one file after another"),
        ("inputs()", "inputs(lambda raw: example(raw)[::-1])", "dtypes", "output[0] was float32, and is now int32"),
        ("inputs()", "inputs(lambda raw: example(raw)[0])", "structure", "and is now output."),
        ("inputs()", "inputs(batch_size=8)", "shapes", "[16, 6, 6], and now has [8, 6, 6]"),
        ("inputs()", "inputs(files=['absent'])", "runs", "new.py:29: DataError"),
    ],
    ids=[
        *("a shifted offset", "a shifted offset in order", "swapped labels", "a lost shuffle", "a missing repeat"),
        *("a kept last batch", "unpaired crops", "one record in a hundred", "a new shuffle", "more noise"),
        *(
            "one coin for two flips",
            "a weak shuffle",
            "a join in sequence",
            "dtypes",
            "structure",
            "shapes",
            "a failure",
        ),
    ],
)
def test_a_planted_fault_is_caught(probes, old, new, check, words):
    checks = compared(probes, "old.py", "new.py", old, new)
    assert (checks["all"], checks[check][0]) == ("different", "different"), checks
    assert words in checks[check][1]


@pytest.mark.parametrize(
    ("call", "established"),
    [
        ("inputs(epochs=1)", {"multiset", "shuffling"}),
        ("inputs(epochs=2, mix=False)", {"sequence"}),
        (f"inputs({TWO_FILES})", {"repetition", "multiset", "shuffling"}),
        ("inputs(crops)", {"repetition", "multiset", "shuffling", "distributions"}),
        ("inputs(noisy)", {"repetition", "multiset", "shuffling", "distributions"}),
    ],
)
def test_a_correct_port_is_the_same(probes, call, established):
    checks = compared(probes, "old.py", "new.py", call)
    assert checks.pop("all") == "same", checks
    assert checks.keys() == {"structure", "dtypes", "shapes", "steps", *established}


def test_sparse_padded_and_text_outputs_on_drop_ins(probes):
    text = dedent("""
        import tensorflow.compat.v1 as tf
        _, line = tf.TextLineReader().read(tf.train.string_input_producer(["lines"]))
        words = tf.string_split([line])
        batch = tf.train.batch({"words": words, "sizes": tf.strings.length(words.values)}, 4, dynamic_pad=True)
        tf.Session().run(batch)
        """).replace('["lines"]', '["lines", "more"]')
    Path("lines").write_text("".join(f"{'é ' * (n % 4)}{n}\n" for n in range(41)))
    Path("more").write_text("a bb\nccc\nd d d d d\n")
    Path("old.py").write_text(text)
    Path("new.py").write_text(
        "import tfload" + text.replace("tf.train.", "tfload.v1.").replace("tf.Text", "tfload.v1.Text")
    )
    checks = compared(probes, "old.py", "new.py", "batch")
    assert (checks["all"], checks["multiset"][1]) == ("same", "88 examples"), checks


def test_what_cannot_be_established(probes):
    Path("gen.py").write_text("import numpy as np\ndef numbers():\n    while True:\n        yield np.random.rand(4)\n")
    assert compared(probes, "gen.py", "gen.py", "numbers()")["content"][0] == "inconclusive"
    Path("wrapper.py").write_text("from new import *\n")
    assert compared(probes, "wrapper.py", "new.py", "inputs()", "inputs(batch_size=8)")["old side"][0] == "inconclusive"


def test_an_old_side_that_fails_is_an_error(probes):
    with pytest.raises(WorkerError, match=r"NotFoundError: .*absent"):
        compared(probes, "old.py", "new.py", "inputs(files=['absent'])")
    with pytest.raises(WorkerError, match="no queue runner fills"):
        compared(probes, "old.py", "new.py", "tf.FIFOQueue(1, tf.int32).dequeue()")
