"""The examples, run as a user runs them."""

import re
import runpy
import shutil

import pytest

from tests.support import FASHION, ROOT, linux_only, needs_fashion, run_forked, run_python

pytestmark = [linux_only, pytest.mark.slow]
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


def run_script(folder, script, *arguments):
    return run_forked("tests.run_script", folder, script, *arguments)


def run_migrated(name, folder, *arguments):
    shutil.copytree(EXAMPLES / "legacy" / name, folder, dirs_exist_ok=True)
    run_python("-m", "tfload", "migrate", folder)
    (folder / "with_ops.py").write_text(WITH_OPS)
    *_, result, ops = run_script(folder, folder / "with_ops.py", "train.py", *arguments).stdout.splitlines()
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
def test_keras_on_fashion_mnist(tmp_path):
    assert float(run_script(tmp_path, EXAMPLES / "fashion_mnist.py").stdout.rpartition("test accuracy")[2]) >= 0.85


def test_the_demo(tmp_path):
    done = run_script(tmp_path, EXAMPLES / "demo.py")
    output = done.stdout
    assert not re.search(r"(?m)^(WARNING|[IWE]0000|\d{4}-)", output + done.stderr)
    for line in ("+tfload.v1.start_queue_runners()", "validation loss 0.000000", LINE):
        assert line in output


def test_fourteen_workers_read_each_example_once(tmp_path):
    """A fifth of the epoch. The example asserts that itself."""
    (tmp_path / "short.py").write_text(
        "import runpy, sys; names = runpy.run_path(sys.argv[1])['after'].__globals__; names['SHARDS'] = 200\n"
        "names['read_an_epoch'](names['after']())"
    )
    errors = run_script(tmp_path, tmp_path / "short.py", EXAMPLES / "fourteen_workers.py").stderr
    # Its leak is a change, and that is all there is to say.
    assert errors.count("Warning") == errors.count("stays in the workers' copies") == 1


def test_training_on_a_server(server):
    assert LINE in run_forked("examples.remote", server.address).stdout


def test_a_cluster():
    assert run_forked("examples.cluster", "synchronous").stdout.count(f"CollectiveAllReduceStrategy: {LINE}") == 2


@needs_fashion
def test_image_folders(tmp_path):
    """A twentieth of the images, on which the original reaches about 0.79."""
    example = runpy.run_path(EXAMPLES / "image_folders.py")
    example["write_folders"](FASHION, "train", tmp_path / "train", 3000)
    example["write_folders"](FASHION, "t10k", tmp_path / "test", 1000)
    run_python("-m", "tfload", "migrate", example["PROGRAM"], "--output", tmp_path / "migrated.py")
    assert "tfload.from_sequence(train" in (tmp_path / "migrated.py").read_text()
    output = run_script(tmp_path, tmp_path / "migrated.py", tmp_path, 4).stdout
    assert float(re.search(r"accuracy (\S+)", output)[1]) > 0.72
