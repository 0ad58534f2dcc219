"""Run what `migrate --native` writes. The oracle is the same text, unedited, on TensorFlow's queue runners."""

import runpy
from textwrap import dedent

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.migrate.support import TF1, migrated
from tests.support import write
from tests.v1.conftest import tf1_behaviour  # noqa: F401
from tests.v1.support import described, drain, few, has_queues, plain
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

pytestmark = pytest.mark.usefixtures("tf1_behaviour")
EXAMPLE = "{'n': tf.FixedLenFeature([], tf.int64), 'row': tf.VarLenFeature(tf.int64)}"
# Each has an `inputs()`, and its order is fixed.
PROGRAMS = {
    "a header, a footer, a cut record and gzip": """
        def inputs():
            reader = tf.FixedLengthRecordReader(5, 3, footer_bytes=2, encoding="GZIP")
            _, raw = reader.read(tf.train.string_input_producer(["bytes.gz"], num_epochs=2))
            return tf.train.batch([tf.reshape(tf.decode_raw(raw, tf.uint8), [5])], 4)
        """,
    "two helpers, a result object and a summary": """
        class Result: pass
        def read(queue, width, skip=1):
            result = Result()
            result.width = width
            size = result.width + skip
            reader = tf.FixedLengthRecordReader(record_bytes=size * 2)
            result.key, value = reader.read(queue)
            size = tf.decode_raw(value, tf.int16)
            result.x = tf.reshape(size[skip:], [result.width])
            return result
        def batches(x, least, size, mix):
            threads = 1
            if mix:
                room = least + size
                xs, twice = tf.train.shuffle_batch([x, x * 2], size, room, least, threads)
            else:
                xs, twice = tf.train.batch([x, x * 2], size, threads)
            tf.summary.histogram("xs", xs)
            return tf.reshape(xs, [size, -1]), twice
        def inputs(width=1):
            found = read(tf.train.string_input_producer(["bytes", "bytes"], 1, shuffle=False), width=width + 1)
            least = 10
            return batches(found.x, least, 3, mix=False)
        """,
    "a helper with its own producer, called twice": f"""
        def read_and_decode(name, epochs, scale=1):
            names = [name + ".tfrecord"]
            with tf.name_scope("input"):
                queue = tf.train.string_input_producer(names, num_epochs=epochs)
                reader = tf.TFRecordReader()
                _, record = reader.read(queue)
            example = tf.parse_single_example(record, {EXAMPLE})
            return example["n"] * scale, example["row"]
        def inputs():
            n, row = read_and_decode("a", 3)
            m, _ = read_and_decode("a", None, scale=2)
            first = tf.train.batch({{"n": n, "row": row}}, 4, allow_smaller_final_batch=True)
            second = tf.train.batch([m], 5)
            return first, second
        """,
    "a helper that reads and batches": f"""
        def batches(queue):
            example = tf.parse_single_example(tf.TFRecordReader().read(queue)[1], {EXAMPLE})
            return tf.train.batch([example["row"].values, example["n"]], 3, dynamic_pad=True)
        def inputs():
            queue = tf.train.string_input_producer(["a.tfrecord"], num_epochs=2)
            return batches(queue)
        """,
    "blank lines, a byte order mark and a pattern": """
        def inputs():
            files = tf.train.match_filenames_once("*.txt")
            queue = tf.train.string_input_producer(files, num_epochs=1, shuffle=False)
            return tf.train.batch([tf.TextLineReader().read(queue)[1]], 2, allow_smaller_final_batch=True)
        """,
    "CSV columns as a list, in a class": """
        class Table:
            size = 4
            def scaled(self, x):
                return tf.cond(x > 3, lambda: x * 2, lambda: x)
            def read(self, queue):
                key, line = tf.TextLineReader(skip_header_lines=True).read(queue)
                columns = tf.decode_csv(line, [[0], [0.0]])
                columns[0] = self.scaled(columns[0])
                return columns
            def inputs(self):
                columns = self.read(tf.train.string_input_producer(["a.csv"], 2))
                return tf.train.batch(columns, self.size)
        inputs = Table().inputs
        """,
    "no batch call, at the top of the file": f"""
        reader = tf.TFRecordReader()
        queue = tf.train.string_input_producer(["a.tfrecord"], 1)
        _, record = reader.read(queue)
        example = tf.parse_single_example(record, {EXAMPLE})
        n = tf.cast(example["n"], tf.int32)
        rank = n.shape.ndims
        pair = tf.unstack([n, -n])
        weight = tf.Variable(2)
        def inputs():
            return pair + [n * weight + rank]
        """,
    "whole files, one of them twice": """
        def inputs():
            queue = tf.train.string_input_producer(["a.txt", "b.txt", "a.txt"], 2, False)
            name, contents = tf.WholeFileReader().read(queue)
            return tf.train.batch([contents], 2)
        """,
    "whole files with their names": """
        def inputs():
            queue = tf.train.string_input_producer(("a.txt", "./b.txt"), 2, False)
            name, contents = tf.WholeFileReader().read(queue)
            return tf.train.batch([name, tf.strings.length(contents)], 3)
        """,
    "slices, through a helper": """
        def load(row):
            return tf.strings.length(tf.read_file(row[0])), row[1]
        def inputs(mix=None):
            names, labels = zip(("a.txt", 0), ("b.txt", 1), ("a.csv", 2))
            row = tf.train.slice_input_producer([names, labels], num_epochs=3, shuffle=mix)
            size, label = load(row)
            return tf.train.batch([size, [label]], 2)
        """,
    "slices given straight to a helper": """
        def load(names):
            name, label = tf.train.slice_input_producer([names, [5, 6]], 2, False)
            return tf.read_file(name), label
        def inputs():
            text, label = load(["a.txt", "b.txt"])
            return tf.train.batch([text, label], 2)
        """,
    "arrays in memory": """
        from tensorflow.python.framework import dtypes, ops
        def inputs():
            x = ops.convert_to_tensor([[n, -n] for n in range(7)], dtypes.float32)
            row = tf.train.slice_input_producer([x, list("abcdefg")], 2, shuffle=False, seed=4)
            return tf.train.batch(row, 3)
        """,
    "a result with a constructor, and files from a call": """
        class Line:
            def __init__(self, text):
                self.text = text
        def found():
            with open("a.csv"):
                return ["a.csv"]
        def read(files):
            _, value = tf.TextLineReader().read(tf.train.string_input_producer(files, 1))
            return Line(value)
        def inputs():
            line = read(found())
            return tf.train.batch([line.text], 5)
        """,
    "a row of slices as a list": """
        def inputs():
            row = tf.train.slice_input_producer([["a.txt", "b.txt"], [1, 2], [3, 4]], 4 / 2, False)
            row[0] = tf.read_file(row[0])
            return tf.train.batch([row[0], row[1:]], 2)
        """,
    "a producer in a scope of its own, and None for a number": """
        def inputs(skip=None):
            with tf.name_scope("input"):
                queue = tf.train.string_input_producer(["a.csv"], 1)
            _, line = tf.TextLineReader(skip).read(queue)
            return tf.train.batch([line], 5)
        """,
    "a range": """
        def inputs():
            data = tf.reshape(tf.range(40), [2, 20])
            i = tf.train.range_input_producer(tf.shape(data)[1] // 5, shuffle=False).dequeue()
            x = data[:, i * 5 : i * 5 + 5]
            x.set_shape([2, 5])
            return x
        """,
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("bytes", bytes(range(100)))
    write("bytes.gz", bytes(range(59)), "GZIP")
    write("a.txt", b"\xef\xbb\xbfone\r\n\n  \ntwo")
    write("b.txt", b"three\n")
    write("a.csv", b"n,half\n" + b"".join(b"%d,%f\n" % (n, n / 2) for n in range(11)))
    for name, numbers in (("a", range(10)), ("b", range(10, 20))):
        with tf.io.TFRecordWriter(f"{name}.tfrecord") as writer:
            for n in numbers:
                features = {"n": {"int64_list": {"value": [n]}}, "row": {"int64_list": {"value": range(n % 3)}}}
                features = {name: tf.train.Feature(**lists) for name, lists in features.items()}
                writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def both(text):
    """The files of the old program and of the new."""
    outcome = migrated({"a.py": TF1 + dedent(text)}, (*DEFAULT_RULES, *NATIVE))["a.py"]
    assert b"tfload.v1" not in outcome.after, outcome.notes
    for name, data in (("old.py", outcome.before), ("new.py", outcome.after)):
        with open(name, "wb") as file:
            file.write(data)
    return "old.py", "new.py"


def run(path, *arguments, steps=30):
    with tf.Graph().as_default() as graph:
        outputs = runpy.run_path(path)["inputs"](*arguments)
        assert has_queues(graph) == (path == "old.py")
        with tf.Session() as session:
            session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            coordinator = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(session, coordinator) if path == "old.py" else []
            results = drain(session, outputs, steps)
            coordinator.request_stop()
            coordinator.join(threads)
    return results, described(outputs)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_same_sequence_structure_and_shapes(name):
    old, new = map(run, both(PROGRAMS[name]))
    assert old[0]
    assert new == old


CHOICE = f"""
    def inputs(mix_files, mix):
        queue = tf.train.string_input_producer(["a.tfrecord", "b.tfrecord"], 30, mix_files)
        example = tf.parse_single_example(tf.TFRecordReader().read(queue)[1], {EXAMPLE})
        if mix:
            return tf.train.shuffle_batch([example["n"]], 20, 40, 20)
        return tf.train.batch([example["n"]], 20)
    """


@pytest.mark.slow
@pytest.mark.parametrize(("mix_files", "mix", "orders"), [(False, False, 1), (True, False, 2), (False, True, 30)])
def test_the_same_kind_of_shuffle(mix_files, mix, orders):
    for path in both(CHOICE):
        batches = run(path, mix_files, mix, steps=99)[0]
        assert len(set(map(tuple, batches))) == orders
        assert sorted(np.ravel(batches)) == sorted([*range(20)] * 30)


def test_a_draw_that_does_not_depend_on_the_record_is_still_one_for_each():
    text = """
        def inputs():
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(["a.csv"]))
            noise = tf.random_uniform([], dtype=tf.float64)
            scaled = noise * 2
            return tf.train.batch([line, scaled], 40)
        """
    assert len({value for _, batch in run(both(text)[1], steps=2)[0] for value in batch}) == 80


def test_a_tensor_that_the_source_does_not_show_is_refused_when_the_graph_is_built():
    text = """
        def inputs(make):
            noise = make([])
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(["a.csv"]))
            return tf.train.batch([line, noise + 1], 4)
        """
    with pytest.raises(tfload.ConversionError, match=r"new.py:\d+: this Dataset uses .* a RandomUniform op"):
        run(both(text)[1], tf.random_uniform)


@pytest.mark.slow
def test_a_keras_caller_keeps_working():
    old, new = (runpy.run_path(path)["inputs"] for path in both(PROGRAMS["two helpers, a result object and a summary"]))
    expected, found = (tfload.from_queue_pipeline(build) for build in (old, new))
    assert found.element_spec == expected.element_spec
    assert list(map(plain, found)) == list(map(plain, expected))


def test_arrays_are_shuffled_anew_in_each_epoch():
    text = """
        def inputs():
            x, y = tf.train.slice_input_producer([list(range(30)), list(range(30))], 3)
            return tf.train.batch([x, y], 30)
        """
    batches = run(both(text)[1])[0]
    assert all(x == y and sorted(x) == list(range(30)) for x, y in batches)
    assert len({tuple(x) for x, _ in batches}) == 3


STATEMENTS = [
    *("x = x + k", "x += y", "y = x * 2", "y = k", "y = tf.constant(k)", "k = k + 1", "k = 5", "x, y = y + x, x"),
    *("ks.append(k)", "ks = [k, 1]", "x = x + sum(ks)", "alias = ks", "alias.append(2)", "ks[0] = 9", "alias[0] += 1"),
    *("size = k", "k = size", "size += 1", "box.k = k", "x = x * box.k", "k = box.k", "bump()", "x = scaled(x)"),
    *("if k > 2: x = -x", "if k > 2: k = 1", "for k in range(3): x = x + k", "for _ in ks: y = y + 1"),
    *("f = lambda v: v + k", "x = f(x)", "files.append('a.csv')", "x = tf.add_n([x for k in ks]) + k", "grow(ks)"),
]
FRAME = """
class Box: k = 2
box, SCALE = Box(), 2
def bump():
    global SCALE
    SCALE += 1
    box.k += 1
def scaled(v): return v * SCALE
def grow(items): items.append(3)
def inputs():
    k, y, size, ks, files, f = 2, 1, 3, [1], ["a.csv"], abs
    alias = ks
    queue = tf.train.string_input_producer(files, 1, False)
    {}
    x, _ = tf.decode_csv(tf.TextLineReader(1).read(queue)[1], [[0], [0.0]])
    {}
    batch = tf.train.batch([x, y], size)
    {}
    return batch, tf.constant({})
"""
statements = st.lists(st.sampled_from(STATEMENTS), max_size=5)


@pytest.mark.slow
@few
@given(statements, statements, statements, st.sampled_from(["0", "k", "ks", "size", "box.k"]))
def test_any_statements_are_refused_or_mean_the_same(before, between, after, seen):
    outside = ([line for line in part if "x" not in line and "y" not in line][:2] for part in (before, after))
    text = FRAME.format(*("\n    ".join(part) for part in (next(outside), between, next(outside))), seen)
    if b"get_next" in migrated({"a.py": TF1 + text}, (*DEFAULT_RULES, *NATIVE))["a.py"].after:
        old, new = map(run, both(text))
        assert new == old, text
