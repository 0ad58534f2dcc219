"""The examples, run as a user runs them."""

import re
import shutil

from tests.support import FASHION, ROOT, linux_only, needs_fashion, run_forked, run_python

EXAMPLES = ROOT / "examples"
LINE = "y = 3.00 x0 -2.00 x1 +0.50"
# Runs a script, and then prints the types of the ops in its graph, those inside functions included.
WITH_OPS = """
import runpy, sys, warnings
warnings.filterwarnings("error", ".*tfload")
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
import tensorflow as tf
graph = tf.compat.v1.get_default_graph().as_graph_def()
print(*{node.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for node in nodes})
"""


def run_migrated(name, folder, *arguments):
    shutil.copytree(EXAMPLES / "legacy" / name, folder, dirs_exist_ok=True)
    run_python("-m", "tfload", "migrate", folder)
    *_, result, ops = run_python("-c", WITH_OPS, "train.py", *arguments, cwd=folder).stdout.splitlines()
    assert "IteratorGetNextSync" in ops
    assert not re.search("Queue|Reader", ops)
    return result


def test_the_sensor_program(tmp_path):
    run_python(EXAMPLES / "legacy/sensor/make_data.py", cwd=tmp_path)
    assert run_migrated("sensor", tmp_path) == "validation loss 0.000000"


@needs_fashion
def test_the_fashion_program(tmp_path):
    steps, accuracy = re.fullmatch(r"steps (\d+) accuracy (.*)", run_migrated("fashion", tmp_path, FASHION)).groups()
    assert steps == "937"
    assert 0.81 < float(accuracy) < 0.85


@needs_fashion
def test_keras_on_fashion_mnist():
    assert float(run_python(EXAMPLES / "fashion_mnist.py").stdout.rpartition("test accuracy")[2]) >= 0.85


def test_the_demo():
    output = run_python(EXAMPLES / "demo.py").stdout
    for line in ("+tfload.v1.start_queue_runners()", "validation loss 0.000000", LINE):
        assert line in output


def test_fourteen_workers_read_each_example_once():
    """A fifth of the epoch. The example asserts that itself."""
    script = "import runpy, sys; names = runpy.run_path(sys.argv[1])['after'].__globals__; names['SHARDS'] = 200\n"
    script += "names['read_an_epoch'](names['after']())"
    assert "Warning" not in run_python("-c", script, EXAMPLES / "fourteen_workers.py").stderr


@linux_only
def test_training_on_a_server(server):
    assert LINE in run_forked("examples.remote", server.address).stdout


@linux_only
def test_a_cluster():
    assert run_forked("examples.cluster", "synchronous").stdout.count(f"CollectiveAllReduceStrategy: {LINE}") == 2
