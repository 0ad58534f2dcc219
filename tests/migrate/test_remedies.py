"""Each remedy that a note gives is followed here: the note is then gone, and the program computes what it should.

Those for a flag or a comment are beside their rules, and those for the whole command in tests/cli.
"""

import dataclasses
import importlib.util
import json
import subprocess
import sys

import pytest

from tests.migrate.support import TF, TF1, migrated, run, run_apart
from tests.support import run_forked
from tfload.migrate.libraries import methods, successors


@dataclasses.dataclass(frozen=True)
class Remedy:
    words: str
    """Part of the note."""
    program: str
    """With `{}` where the remedy applies. It leaves `result`."""
    before: str
    after: str
    result: object
    needs: str = "numpy"
    dialect: dict = dataclasses.field(default_factory=lambda: {"tensorflow": "1"})

    def texts(self):
        return [self.program.replace("{}", part) + "\n" for part in (self.before, self.after)]


def python2(words, program, before, after, result):
    return Remedy(words, program, before, after, result, dialect={"python": "2"})


def keras2(words, program, before, after, result):
    head = "import keras, numpy as np\nfrom keras import layers\n"
    return Remedy(words, head + program, before, after, result, dialect={"keras": "2"})


def pandas(words, before, after, result):
    program = "import numpy, pandas\nframe = pandas.DataFrame({'a': [1, 2], 'b': ['3', '4']})\n{}"
    return Remedy(words, program, before, after, result, "pandas")


def sklearn(words, before, after, result):
    return Remedy(
        words, "import numpy as np\nx = np.array([[0.0], [0], [9], [9]])\n{}", before, after, result, "sklearn"
    )


PYTHON = [
    python2("Use the integer", "import random\nrandom.seed({})\nresult = random.randint(0, 999)", "'a'", "1", 134),
    python2(
        "Write metaclass=",
        "class Meta(type):\n    size = 1\n{}\nresult = A.size",
        "__metaclass__ = Meta\nclass A: pass",
        "class A(metaclass=Meta): pass",
        1,
    ),
    python2(
        "Give it a dict",
        "def f():\n    {}\nresult = f()",
        "exec 'a = 1'\n    return a",
        "d = dict()\n    exec 'a = 1' in d\n    return d['a']",
        1,
    ),
    python2("set it here", "rows = [n for n in range(3)]\n{}result = n", "", "n = rows[-1]\n", 2),
    python2("call .encode()", "result = len({})", "'é'", "bytearray('é'.encode())", 2),
    Remedy(
        "Catch StopIteration",
        "def f(x):\n{}\nresult = list(f(iter([1])))",
        "    while next(x):\n        yield 1",
        "    try:\n        while next(x):\n            yield 1\n    except StopIteration:\n        return",
        [1],
    ),
]
LIBRARIES = [
    Remedy("array[index] =", "import numpy\na = numpy.zeros(1)\n{}\nresult = a[0]", "a.itemset(0, 2)", "a[0] = 2", 2),
    Remedy(
        "Use importlib",
        "import importlib.metadata, importlib.resources\n{}",
        "import pkg_resources\npkg_resources.get_distribution('numpy'), pkg_resources.resource_string('json', "
        "'tool.py')",
        "result = importlib.metadata.distribution('numpy').name, "
        "importlib.resources.files('json').joinpath('tool.py').is_file()",
        ("numpy", True),
    ),
    pandas("frame.at[row, column].", "result = frame.get_value(1, 'a')", "result = frame.at[1, 'a']", 2),
    pandas("column] = value", "frame.set_value(1, 'a', 5)", "frame.at[1, 'a'] = 5\nresult = frame.a.sum()", 6),
    pandas("frame.reindex(", "frame.reindex_axis(['b'], axis=1)", "result = list(frame.reindex(['b'], axis=1))", ["b"]),
    pandas(
        "index_col=0",
        "pandas.DataFrame.from_csv('f')",
        "frame.to_csv('f')\nresult = list(pandas.read_csv('f', index_col=0))",
        ["a", "b"],
    ),
    pandas("to_numeric", "frame.convert_objects()", "result = frame.apply(pandas.to_numeric).b.sum()", 7),
    pandas(
        "Copy it, change",
        "frame.a.values[0] = 5",
        "a = frame.a.values.copy()\na[0] = 5\nframe['a'] = a\nresult = frame.a.sum()",
        7,
    ),
    sklearn(
        "SimpleImputer",
        "from sklearn.preprocessing import Imputer\nImputer()",
        "from sklearn.impute import SimpleImputer\nresult = SimpleImputer().fit(x).transform([[np.nan]])[0, 0]",
        4.5,
    ),
    sklearn(
        "GaussianMixture",
        "from sklearn.mixture import GMM\nGMM(2)",
        "from sklearn.mixture import GaussianMixture\nresult = GaussianMixture(2).fit(x).means_.max().round()",
        9,
    ),
    sklearn(
        'svd_solver="randomized"',
        "from sklearn.decomposition import RandomizedPCA\nRandomizedPCA(1)",
        "from sklearn.decomposition import PCA\nresult = PCA(1, svd_solver='randomized').fit_transform(x).max()",
        pytest.approx(4.5),
    ),
    sklearn(
        "splitters of",
        "from sklearn.cross_validation import LabelKFold\nLabelKFold([0, 0, 1, 1], 2)",
        "from sklearn.model_selection import GroupKFold\n"
        "result = sorted(list(b) for _, b in GroupKFold(2).split(x, groups=[0, 0, 1, 1]))",
        [[0, 1], [2, 3]],
    ),
    Remedy(
        "center as a pair",
        "import skimage.draw\nresult = len(skimage.draw.{}[0])",
        "circle(2, 2, 2)",
        "disk((2, 2), 2)",
        9,
        "skimage",
    ),
    Remedy(
        "buffer_rgba",
        "import numpy\nfrom matplotlib import figure\nfrom matplotlib.backends import backend_agg\n"
        "canvas = backend_agg.FigureCanvasAgg(figure.Figure((1, 1), 10))\ncanvas.draw()\nresult = {}",
        "canvas.tostring_rgb()",
        "numpy.asarray(canvas.buffer_rgba())[..., :3].tobytes()",
        b"\xff" * 300,
        "matplotlib",
    ),
    Remedy(
        "Use pickle.load",
        "import networkx, pickle\nG = networkx.path_graph(3)\n{}",
        "networkx.write_gpickle(G, 'f')",
        "result = len(pickle.loads(pickle.dumps(G)))",
        3,
        "networkx",
    ),
    Remedy(
        "networkx 1",
        "import networkx\nG = networkx.path_graph(2)\n{}",
        "G.nodes_iter(), G.edge[0][1]",
        "G.subgraph([0]).copy().add_node(5)\n"
        "result = list(G.nodes()), list(G.edges()), dict(G.degree())[0], len(G[0][1])",
        ([0, 1], [(0, 1)], 1, 0),
        "networkx",
    ),
]
ONES = "x = np.ones((2, 3, 1))\n"
KERAS = [
    keras2(
        "TimeDistributed(Dense",
        ONES + "result = layers.{}(x).shape[1:]",
        "TimeDistributedDense(4)",
        "TimeDistributed(layers.Dense(4))",
        (3, 4),
    ),
    keras2(
        "h5py dataset",
        ONES + "import h5py\nh5py.File('f', 'w').create_dataset('x', data=x).file.close()\nresult = len({}[:1])",
        "keras.utils.HDF5Matrix('f', 'x')",
        "h5py.File('f', 'r')['x']",
        1,
    ),
    keras2(
        "np.flip",
        "kernel = np.arange(2).reshape(2, 1, 1, 1)\nresult = {}.ravel().tolist()",
        "keras.utils.conv_utils.convert_kernel(kernel)",
        "np.flip(kernel, (0, 1))",
        [1, 0],
    ),
    keras2(
        "in a loop over the splits",
        "def build():\n    model = keras.Sequential([layers.Dense(1, kernel_initializer='zeros')])\n"
        "    model.compile('sgd', 'mse', run_eagerly=True)\n    return model\nx = np.zeros((2, 1))\n{}",
        "keras.wrappers.scikit_learn.KerasRegressor(build)",
        "result = [build().fit(x[rows], x[rows], verbose=0).history['loss'] for rows in ([0], [1])]",
        [[0], [0]],
    ),
    keras2(
        "Use its inputs, outputs and layers",
        "x = keras.Input((1,))\nmodel = keras.Model(x, layers.Dense(1)(x))\nresult = len(model.{})",
        "input_layers_node_indices",
        "inputs",
        1,
    ),
    keras2(
        "([a, b],)",
        "def pairs():\n    while True:\n        yield {}\nx = np.ones((1, 1))\n"
        "a, b = keras.Input((1,)), keras.Input((1,))\n"
        "result = keras.Model([a, b], layers.Add()([a, b])).predict_generator(pairs(), 1).tolist()",
        "[x, x]",
        "([x, x],)",
        [[2]],
    ),
    keras2(
        "Give the layer a name",
        "model = keras.Sequential([layers.Dense(2{})])\nresult = model.get_layer('dense_1').units",
        "",
        ", name='dense_1'",
        2,
    ),
]
TENSORFLOW = [
    Remedy(
        "list of axes",
        TF + "mask, old = [True], tf.pack\nresult = tf.reverse([1, 2], {}).numpy().tolist()",
        "mask",
        "[0]",
        [2, 1],
        dialect={"tensorflow": "0"},
    ),
    Remedy(
        "Write tf.compat.v1 before",
        TF + "result = float({}.log(tf.random.Generator.from_seed(0).uniform([], 1, 1) + tf.keras.ops.zeros(())))\n"
        "tf.optimizers",
        "tf",
        "tf.compat.v1",
        0,
        dialect={},
    ),
    Remedy("as rate=", TF + "result = tf.nn.dropout([1.0], {}).numpy().tolist()", "0.0", "rate=0.0", [1], dialect={}),
    Remedy(
        "tensorflow.compat.v1 as tf", "{}result = tf.nn.dropout([1.0], 1.0).numpy().tolist()", TF, TF1, [1], dialect={}
    ),
    Remedy(
        "Import TensorFlow here",
        "{}result = float(tf.log(1.0))",
        "from common import tf\n",
        TF,
        0,
    ),
    Remedy(
        "tf.Graph().as_default()",
        TF + "tf.GradientTape\n{}",
        "tf.Session().run(tf.placeholder_with_default(1, []))",
        "with tf.Graph().as_default():\n"
        "    result = tf.compat.v1.Session().run(tf.compat.v1.placeholder_with_default(1, []))",
        1,
        dialect={},
    ),
    Remedy(
        "takes its input",
        TF + "import tfload\ndef inputs():\n"
        "    return tf.train.batch(tf.train.slice_input_producer([[1, 2]], 1, False), 2)\n{}",
        "tf.estimator.Estimator(len).train(inputs)",
        "result = [batch.tolist() for batch in tfload.from_queue_pipeline(inputs).as_numpy_iterator()]",
        [[1, 2]],
    ),
    Remedy(
        "in a tf.while_loop",
        TF + "{}",
        "tf.contrib.seq2seq.dynamic_decode(decoder)",
        "result = int(tf.while_loop(lambda step, state: step < 3, lambda step, state: (step + 1, 2 * state), (0, "
        "1))[1])",
        8,
    ),
]
# These change the process: they turn on graph mode, or choose tf-keras.
IN_GRAPH_MODE = [
    keras2(
        "Use to_json",
        "model = keras.Sequential([layers.Dense(2, input_dim=1)])\nresult = keras.models.{}.count_params()",
        "model_from_yaml(model.to_yaml())",
        "model_from_json(model.to_json())",
        4,
    ),
    keras2(
        "tfload.legacy.add_metric",
        "import tfload\nmodel = keras.Sequential([layers.Dense(1, input_dim=1)])\nmodel.compile('sgd', 'mse')\n{}\n"
        "result = float(model.test_on_batch(np.ones((1, 1)), np.ones(1))[1])",
        "model.metrics_tensors += [keras.backend.max(model.input)]",
        "tfload.legacy.add_metric(model, 'most', keras.backend.max(model.input))",
        1,
    ),
    keras2(
        "Copy this part of it",
        "{}\nresult = keras.Sequential([Swish(input_shape=(1,))]).predict(np.zeros((1, 1))).tolist()",
        "from keras_contrib.layers import Swish",
        "class Swish(keras.engine.Layer):\n    def call(self, x):\n        return x * keras.backend.sigmoid(x)",
        [[0]],
    ),
]


def followed(remedy):
    """The text once the remedy is followed. The original has to get the note."""
    if importlib.util.find_spec(remedy.needs) is None:
        pytest.skip(f"needs {remedy.needs}: `make test-libraries` runs it")
    before, after = remedy.texts()
    notes = migrated({"a.py": before}, **remedy.dialect)["a.py"].notes
    assert any(remedy.words in note.message for note in notes), notes
    return after


@pytest.mark.parametrize("remedy", [*PYTHON, *LIBRARIES, *KERAS, *TENSORFLOW], ids=lambda remedy: remedy.words)
def test_a_remedy_works(remedy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run(followed(remedy), **remedy.dialect)["result"] == remedy.result


@pytest.mark.slow
def test_the_remedies_for_graph_mode_work(tmp_path):
    text = "import json\n" + "".join(followed(remedy) + "print(json.dumps(result))\n" for remedy in IN_GRAPH_MODE)
    lines = run_apart(tmp_path, text, keras="2").splitlines()
    assert list(map(json.loads, lines)) == [remedy.result for remedy in IN_GRAPH_MODE]


@pytest.mark.slow
def test_a_renamed_flag_works(tmp_path):
    program = (
        TF + "tf.flags.DEFINE_enum({}, 'a', ['a'], '')\nprint(tf.flags.FLAGS(['a.py']) and tf.flags.FLAGS.variant)"
    )
    assert run_apart(tmp_path, followed(Remedy("Rename the flag", program, "'v'", "'variant'", "a"))) == "a\n"


@pytest.mark.slow
def test_layers_share_their_weights_without_separate_cells(tmp_path):
    program = TF + (
        "cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.BasicRNNCell(2)] * 3)\n"
        "with tf.Session():\n    tf.nn.dynamic_rnn(cell, tf.ones([1, 1, 2]), dtype=tf.float32)\n"
        "print(len(tf.trainable_variables()))\n"
    )
    outcome = migrated({"a.py": program})["a.py"]
    assert "remove separate_cells" in outcome.notes[0].message
    (tmp_path / "a.py").write_bytes(outcome.after.replace(b"tfload.legacy.separate_cells", b""))
    assert run_forked("tests.run_script", tmp_path, tmp_path / "a.py").stdout == "2\n"


OLD_PB2 = """# Generated by the protocol buffer compiler.  DO NOT EDIT!
from google.protobuf import descriptor as _descriptor
_descriptor.FieldDescriptor(
    name='size', full_name='Net.size', index=0, number=1, type=5, cpp_type=1, label=1, default_value=0,
    message_type=None, enum_type=None, containing_type=None, is_extension=False, extension_scope=None)
"""


def test_files_that_protoc_writes_again_work(tmp_path):
    pytest.importorskip("grpc_tools", reason="needs grpcio-tools: `make test-libraries` runs it")
    files = {"a.py": "import net_pb2\nprint net_pb2.Net(size=3).size\n", "net_pb2.py": OLD_PB2}

    def migrate_and_run():
        outcomes = migrated(files)
        for name, outcome in outcomes.items():
            (tmp_path / name).write_bytes(outcome.after)
        process = subprocess.run([sys.executable, "a.py"], cwd=tmp_path, capture_output=True, text=True)
        return [note.message for outcome in outcomes.values() for note in outcome.notes], process

    (message,), process = migrate_and_run()
    assert "protoc --python_out" in message
    assert "Descriptors cannot be created directly" in process.stderr

    (tmp_path / "net.proto").write_text('syntax = "proto2";\nmessage Net { optional int32 size = 1; }\n')
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=."]
    subprocess.run([*protoc, "--python_out=.", "net.proto"], cwd=tmp_path, check=True)
    files["net_pb2.py"] = (tmp_path / "net_pb2.py").read_text()
    messages, process = migrate_and_run()
    assert (messages, process.stdout) == ([], "3\n"), process.stderr


def test_no_remedy_for_a_library_is_left_out():
    remedies = [text for table in (successors.REMEDIES, *methods.REMEDIES.values()) for text in table.values() if text]
    assert [text for text in remedies if not any(remedy.words in text for remedy in LIBRARIES)] == []
