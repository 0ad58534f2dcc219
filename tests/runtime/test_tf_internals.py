"""Each use of private TensorFlow behaviour, so that a new release which changes one fails here by name."""

import ast
import inspect
import os
import sys
from pathlib import Path

import pytest
import tensorflow as tf
import tf_slim

from tfload.runtime import dataset_ops, tf_internals


def test_never_fold_leaves_a_mapping_live(tmp_path):
    path = tmp_path / "data"

    def reads_around_a_change(mark):
        def open_file(_):
            mapped = mark(tf.raw_ops.ImmutableConst(dtype=tf.uint8, shape=[1], memory_region_name=str(path)))
            return tf.data.Dataset.from_tensors(mapped).repeat()

        path.write_bytes(b"a")
        iterator = iter(dataset_ops.flat_map(tf.data.Dataset.range(1), open_file))
        first = next(iterator).numpy().tobytes()
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), b"b", 0)
        return first + next(iterator).numpy().tobytes()

    assert reads_around_a_change(tf_internals.never_fold) == b"ab"
    assert reads_around_a_change(lambda tensor: tensor) == b"aa"


def test_single_device_functions_are_not_placed():
    def elsewhere(number):
        with tf.device("/job:absent/device:CPU:9"):
            return number + 1

    assert list(dataset_ops.apply(tf.data.Dataset.range(2), elsewhere).as_numpy_iterator()) == [1, 2]
    with pytest.raises(tf.errors.OpError):
        list(tf.data.Dataset.range(2).map(elsewhere))


def test_new_variable_is_new_for_each_run():
    def counter(start):
        handle = tf_internals.new_variable(start)
        return dataset_ops.apply(
            tf.data.Dataset.range(2), lambda _: tf.raw_ops.ResourceCountUpTo(resource=handle, limit=99, T=tf.int64)
        )

    counts = dataset_ops.interleave(tf.data.Dataset.range(0, 20, 10), counter, 2)
    assert list(counts.as_numpy_iterator()) == [0, 10, 1, 11]


def test_run_first():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        later = tf.timestamp()
        tf_internals.run_first(tf.raw_ops.Assert(condition=False, data=["came first"]), later.op)
        with pytest.raises(tf.errors.InvalidArgumentError, match="came first"):
            session.run(later)


def test_redirect():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        outlet = tf.identity(tf.constant(1))
        tf_internals.redirect(outlet.op, 0, tf.constant(2))
        assert session.run(outlet) == 2


def test_optimised():
    with tf.Graph().as_default() as graph:
        tf.identity(tf.compat.v1.placeholder(tf.float32, name="x") / (tf.constant(250.0) + 5), "y")
    nodes = tf_internals.optimised(graph.as_graph_def(), ["x", "y"]).node
    assert sorted(node.op for node in nodes) == ["Const", "Identity", "Mul", "Placeholder"]


def test_on_collecting():
    with tf.Graph().as_default() as graph:
        heard = []
        tf_internals.on_collecting(graph, heard.append)
        assert heard == [] and [tf.compat.v1.summary.scalar("one", 1)] == heard == graph.get_collection("summaries")


def test_every_private_name_that_slim_uses_is_restored():
    tf_internals.restore_names_for_slim()
    used = set()
    for name, module in list(sys.modules.items()):
        for node in (
            ast.walk(ast.parse(Path(module.__file__).read_text())) if name.startswith(f"{tf_slim.__name__}.") else ()
        ):
            owner = getattr(module, getattr(node.value, "id", ""), None) if isinstance(node, ast.Attribute) else None
            used |= {(owner, node.attr)} if inspect.ismodule(owner) else set()
    assert len(used) > 200
    assert [(owner.__name__, name) for owner, name in used if not hasattr(owner, name)] == []


def test_what_the_monitor_reads(tmp_path):
    data = dataset_ops.apply(tf.data.Dataset.range(6).batch(3), tf.negative)
    iterator = iter(data)
    assert tf_internals.dataset_of(iterator) is data
    assert tf_internals.dataset_of(iter([])) is None
    with tf.profiler.experimental.Profile(str(tmp_path)):
        batch = next(iterator)
    assert (type(batch), tf_internals.first_dimension(batch)) == (tf_internals.EagerTensor, 3)
    (profile,) = tmp_path.rglob("*.xplane.pb")
    planes = tf_internals.profile_planes(profile.read_bytes())
    assert dataset_ops.ProfileName.READ in {text.name for plane in planes for text in plane.stat_metadata.values()}


def test_a_session_is_noticed():
    tf.compat.v1.Session(graph=tf.Graph()).close()
    assert tf_internals.has_made_a_session()


def test_what_remote_training_reads():
    """tests/distribute/strategy pins the attributes of Keras, since its results are wrong without each."""
    iterator = iter(tf.data.Dataset.range(3).map(lambda number: {"b": -number, "a": (number,)}))
    next(iterator)
    assert [list(map(int, parts)) for parts in tf_internals.flat_elements(iterator)] == [[1, -1], [2, -2]]
    assert tf_internals.flat_elements(iter(tf.data.Dataset.range(3).ragged_batch(2).map(tf.ragged.range))) is None
    read, written = tf.Variable(1), tf.Variable(2)
    function = tf.function(lambda count: written.assign_add(read * count)).get_concrete_function(tf.constant(1))
    assert [function.captured_inputs[place - 1] is read.handle for place in tf_internals.only_read(function)] == [True]


def test_functions_of_gives_those_of_the_last_stage():
    dataset = tf.data.Dataset.range(2).map(tf.negative).map(tf.square)
    (function,) = tf_internals.functions_of(dataset)
    assert {"Square", "Neg"} & {op.type for op in function.graph.get_operations()} == {"Square"}
    assert tf_internals.functions_of(dataset.take(1)) == []


def test_computed_once_reaches_the_compiler_and_keeps_the_values():
    doubled = tf.function(lambda x: tf.add(*tf_internals.computed_once(x, x + 1)), jit_compile=True)
    assert doubled(tf.range(3)).numpy().tolist() == [1, 3, 5]
    assert "opt-barrier" in doubled.experimental_get_compiler_ir(tf.range(3))("hlo")
