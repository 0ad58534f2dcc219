"""What the rule writes, and what it refuses. tests/migrate/test_native_runs.py runs its output."""

import json
from pathlib import Path
from textwrap import dedent, indent

import pytest

from tests.migrate.support import TF1, becomes, migrated
from tests.support import ROOT
from tfload.migrate.project import migrate
from tfload.migrate.rules import DEFAULT_RULES, NATIVE

RULES = (*DEFAULT_RULES, *NATIVE)
READ = """
queue = tf.train.string_input_producer(files)
key, record = tf.TFRecordReader().read(queue)
x = tf.decode_raw(record, tf.uint8)
"""
BATCH = "return tf.train.batch([x], 8)\n"


def function(*parts, before=""):
    body = "".join(dedent(part).lstrip("\n") for part in parts)
    return f"{TF1}{dedent(before)}def inputs(files, extra=None):\n{indent(body, '    ')}"


def test_the_sensor_program():
    files = {path.name: path.read_text() for path in (ROOT / "examples/legacy/sensor").glob("*.py")}
    outcomes = migrated(files, RULES)
    for outcome in outcomes.values():
        assert b"tfload.v1" not in outcome.after
    assert dedent(outcomes["sensor_input.py"].after.decode()).endswith(
        dedent("""
        def parse_sample(raw, n_inputs, n_targets):
          sample = Sample()
          floats = tf.decode_raw(raw, tf.float32)
          sample.x = tf.strided_slice(floats, [0], [n_inputs])
          sample.y = tf.strided_slice(floats, [n_inputs], [n_inputs + n_targets])
          return sample


        def inputs(path, batch_size, n_inputs=2, n_targets=1, shuffle=True):
          if not tf.gfile.Exists(path):
            raise ValueError('no such file: ' + path)

          def parse(record):
            sample = parse_sample(record, n_inputs, n_targets)
            sample.x.set_shape([n_inputs])  # batching needs static shapes
            sample.y.set_shape([n_targets])
            return sample.x, sample.y

          dataset = tfload.from_fixed_records(
            [path],
            (n_inputs + n_targets) * FLOAT_BYTES,
            parse=parse,
            compression=None,
            tail="drop",
            batch_size=batch_size,
            drop_remainder=True,
            repeat=None,
            shuffle=shuffle,
          )
          return tfload.get_next(dataset)
        """)
    )
    drop_ins = {name: outcome.after.decode() for name, outcome in migrated(files).items()}
    assert [one.after for one in migrated(drop_ins, RULES).values()] == [one.after for one in outcomes.values()]


def test_comments_strings_and_what_served_the_queue():
    becomes(
        function(
            '''
            # The files.
            queue = tf.train.string_input_producer(files, 3, False)  # Three times.
            _, record = tf.TFRecordReader().read(queue)  # One record.
            # Its ending.
            end = """
        two lines"""
            x = tf.string_join([record, end])
            print("reading", files)
            pool = 100
            room = pool + 8
            return tf.train.shuffle_batch([x], 8, room,  # Room.
                                          pool)
            '''.replace("\n        two", "\n            two")
        ).replace("    two", "two"),
        '''
        import tensorflow.compat.v1 as tf
        import tfload
        def inputs(files, extra=None):
            print("reading", files)

            def parse(record):
                # One record.
                # Its ending.
                end = """
        two lines"""
                x = tf.string_join([record, end])
                return [x]

            # The files.
            # Three times.
            dataset = tfload.from_tfrecords(
                files, parse, batch_size=8, drop_remainder=True, repeat=3, shuffle=True
            )
            # Room.
            return tfload.get_next(dataset)
        ''',
        rules=RULES,
    )


REFUSALS = {
    "a seed fixes its order": function(READ.replace("(files)", "(files, seed=1)"), BATCH),
    "`tf.random_crop` has a seed": function(READ, "x = tf.random_crop(x, [2], 7)\n", BATCH),
    "`tf.image.random_flip_up_down` has a seed": function(
        READ, "x = flip(x)\n", BATCH, before="def flip(x):\n    return tf.image.random_flip_up_down(x, seed=1)\n"
    ),
    "uses `tf.summary.histogram`": function(READ, "tf.summary.histogram('x', x)\n", BATCH),
    "uses `tf.py_func`": function(READ, "x = tf.py_func(len, [x], tf.int64)\n", BATCH),
    "`tf.Assert` is not used": function(READ, "tf.Assert(x[0] > 0, [x])\n", BATCH),
    "what `extra` does": function(READ, "x = extra(x)\n", BATCH),
    "what `extra.lookup` does": function(READ, "x = extra.lookup(x)\n", BATCH),
    "the reader's key, `key`": function(READ, "return tf.train.batch([key, x], 8)\n"),
    "the reader's key, `found.key`": function(
        "found = read(tf.train.string_input_producer(files))\nreturn tf.train.batch([found.key], 8)\n",
        before="""
        class Found: pass
        def read(queue):
            found = Found()
            found.key, record = tf.TFRecordReader().read(queue)
            return found
        """,
    ),
    "`x` is per-example": function(READ, "return tf.train.batch([x], 8), x\n"),
    "`record` is per-example": function(READ, "y = tf.train.batch([x], 8)\nreturn y, tf.train.batch([record], 4)\n"),
    "queue is used in 2 places": function(READ, "print(queue.size())\n", BATCH),
    "reader is used in 2 places": function(
        "reader = tf.TFRecordReader()\nextra.append(reader)\n", READ.replace("tf.TFRecordReader()", "reader"), BATCH
    ),
    "`noise` comes from `tf.random_uniform`": function("noise = tf.random_uniform([])\n", READ, "x += noise\n", BATCH),
    "`extra` comes from `tf.placeholder`": function(READ, "x = x + extra\n", BATCH)
    + "inputs([], tf.placeholder('uint8'))\n",
    "`size` comes from `tf.placeholder`": function(
        "size = tf.placeholder('int32')\n", READ, "return tf.train.batch([x], size)\n"
    ),
    "may change `files`": function(READ, "files.append('more')\n", BATCH),
    "`alias += ['more']` may change `files`": function("alias = files\n", READ, "alias += ['more']\n", BATCH),
    "may change `SCALE`": function(
        READ,
        "x = scaled(x)\nbump()\n",
        BATCH,
        before="SCALE = 1\ndef scaled(x):\n    return x * SCALE\ndef bump():\n    global SCALE\n    SCALE += 1\n",
    ),
    "`size` cannot be computed outside batch": function(
        READ, "return batch(x)\n", before="N = 2\ndef batch(x, size=N):\n    return tf.train.batch([x], size)\nN = 3\n"
    ),
    "may change `os.listdir('.')`": function(
        READ.replace("(files)", "(os.listdir('.'))"), "open('new', 'w')\n", BATCH, before="import os\n"
    ),
    "it batches a tuple": function(READ, "return tf.train.batch([tf.nn.moments(x, [0]), x], 8)\n"),
    "batches a tuple as": function(READ, "x = tf.cond(x > 0, lambda: (x, x), lambda: (x, -x))\n", BATCH),
    "capacity would no longer": function(READ, "return tf.train.batch([x], 8, capacity=extra())\n"),
    "`size` comes from `tf.constant`": function("size = tf.constant(8)\n", READ, "return tf.train.batch([x], size)\n"),
    "`input:0` by its name": function(READ, "tf.train.batch([x], 8, name='input')\nextra.run('input:0')\n"),
    "goes on after a run that fails": function(
        READ, "while True:\n    try:\n        extra.run(x)\n    except tf.errors.InvalidArgumentError:\n        pass\n"
    ),
    "may change `extra`": function(READ, "x = x + extra\nextra = 2\nprint(extra)\n", BATCH),
    "`extra` has one value from before": function(READ, "extra = extra + x\nx = extra\n", BATCH),
    "changes `extra`, which outlives": function(READ, "extra.append(x)\n", BATCH),
    "leaves the per-example code early": function(READ, "if extra:\n    return x\n", BATCH),
    "batch different things": function(READ, "if extra:\n    return tf.train.batch([x, x], 8)\n", BATCH),
    "`tfload.v1.batch_join` has no plain form": function(READ, "return tf.train.batch_join([[x], [x]], 8)\n"),
    "enqueue_many": function(READ, "return tf.train.batch([x], 8, enqueue_many=True)\n"),
    "a tuple as one tensor": function(READ, "pair = x, x\nreturn tf.train.batch([pair, x], 8)\n"),
    "cannot all be seen": function(READ, "return tf.train.batch([x], 8, **extra)\n"),
    "several statements on a line": function(READ, "x = x + 1; y = 2\n", BATCH),
    "in memory": function("x, = tf.train.slice_input_producer([files])\nx += 1\n", BATCH),
    "under tf.control_dependencies": function("with tf.control_dependencies([extra]):\n" + indent(READ + BATCH, "  ")),
    "in a loop": function(
        "queue = tf.train.string_input_producer(files)\nfor _ in files:\n    extra += tf.TFRecordReader().read(queue)\n"
    ),
    "cannot be followed from here": function(READ, "return x\n", before="def batch(x):\n    " + BATCH),
    "`size` means one thing in read": function(
        "size = 2\nx = read(tf.train.string_input_producer(files))\n",
        BATCH,
        before="size = 1\ndef read(queue):\n    return tf.FixedLengthRecordReader(size).read(queue)[1]\n",
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_keeps_its_drop_ins(reason):
    files = {"a.py": REFUSALS[reason]}
    outcome = migrated(files, RULES)["a.py"]
    assert outcome.after == migrated(files)["a.py"].after
    (note,), (moved,) = outcome.notes, outcome.notes_after
    assert (note.rule, note.advice) == ("native", True)
    assert reason in note.message
    assert "tf.train." in note.code[note.column - 1 :][:9]
    assert moved.code[moved.column - 1 :].startswith("tfload.v1.")


def test_aligned_readers_keep_theirs():
    files = {"a.py": (ROOT / "examples/legacy/fashion/train.py").read_text()}
    assert migrated(files, RULES)["a.py"].after == migrated(files)["a.py"].after


def test_a_comment_switches_it_off():
    text = function(READ.replace("(files)", "(files)  # tfload: ignore[native]"), BATCH)
    outcome = migrated({"a.py": text}, RULES)["a.py"]
    assert b"tfload.v1.batch" in outcome.after
    assert not outcome.notes


def test_a_helper_stays_for_a_caller_that_was_not_named(tmp_path):
    helper = "def read(queue):\n    return tf.TFRecordReader().read(queue)[1]\n"
    path = tmp_path / "a.py"
    path.write_text(function("x = read(tf.train.string_input_producer(files))\n", BATCH, before=helper))
    assert b"def read(" not in migrate({path: path.read_bytes()}, RULES)[0].after
    (tmp_path / "b.py").write_text("from a import read\n")
    after = migrate({path: path.read_bytes()}, RULES)[0].after
    assert b"def read(" in after
    assert b"from_tfrecords" in after


def test_a_variable_that_another_file_imports_stays():
    text = TF1 + "files = ['a', 'b']" + READ + "y = tf.train.batch([x], 8)\n"
    assert b"get_next" in migrated({"a.py": text}, RULES)["a.py"].after
    assert b"get_next" not in migrated({"a.py": text, "b.py": "import a\nprint(a.x)\n"}, RULES)["a.py"].after


@pytest.mark.parametrize(("end", "margin"), [("\r\n", "    "), ("\n", "\t"), ("\r", "  ")])
def test_line_ends_and_indentation(end, margin):
    def styled(text):
        return text.replace("    ", margin).replace("\n", end).encode()

    text, path = function(READ, "x = x + 1  # größer\n", BATCH).replace("files", "f"), Path("/absent/a.py")
    (plain,), (other,) = (migrate({path: data}, RULES) for data in (text.encode(), styled(text).rstrip()))
    assert b"get_next" in other.after
    assert other.after.split() == plain.after.split()
    assert other.after.startswith(styled(plain.after.decode().partition("dataset")[0]))


def test_notebooks():
    def converted(*cells):
        notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]}
        (outcome,) = migrate({Path("/absent/a.ipynb"): json.dumps(notebook).encode()}, RULES)
        return [cell["source"] for cell in json.loads(outcome.after)["cells"]], outcome.notes

    cells, notes = converted(TF1, "%pwd", READ.lstrip() + "y = tf.train.batch([x], 8)", "print(y)")
    assert (cells[1], cells[3], notes) == ("%pwd", "print(y)", [])
    assert cells[2].strip().startswith("def parse(record):")
    (note,) = converted(TF1, READ, "y = tf.train.batch([x], 8)")[1]
    assert (note.cell, note.line) == (2, 2)
    assert "several cells" in note.message
