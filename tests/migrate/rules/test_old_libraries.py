import pkgutil
import sys

import numpy as np
import pytest

import tfload
from tests.migrate.support import becomes, migrated, run, unchanged
from tests.support import run_python
from tfload.migrate.libraries.successors import SUCCESSORS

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
    text = "from sklearn.mixture import GMM\nGMM()\n"
    unchanged(text, (1, "old-libraries", "GaussianMixture"), beside=LEGACY)
    unchanged("import numpy as np\nnp.irr(x)\n", (2, "old-libraries", "numpy.irr is gone"), beside=LEGACY)
    becomes("import os\nfrom sklearn.mixture import GMM\n", "import os\n", beside=LEGACY)


def test_a_name_that_a_star_import_brings():
    files = {"utils.py": "import scipy.misc\n", "a.py": "from utils import *\nscipy.misc.imsave(p, x)\n"}
    outcomes = migrated(files | LEGACY)
    assert outcomes["utils.py"].after == b"import scipy\n"
    assert b"tfload.legacy.imsave(p, x)" in outcomes["a.py"].after


@pytest.mark.parametrize(
    ("imports", "before", "after"),
    [
        ("import numpy as np", "np.load(p)", "np.load(p, allow_pickle=True)"),
        ("import numpy as np", "np.zeros((np.ceil(x), 2))", "np.zeros((int(np.ceil(x)), 2))"),
        (
            "import numpy as np, sys",
            "np.set_printoptions(threshold=np.nan)",
            "np.set_printoptions(threshold=sys.maxsize)",
        ),
        ("import yaml", "yaml.load(f)", "yaml.load(f, Loader=yaml.Loader)"),
        ("import pandas", "f.as_matrix(), f.drop('a', 1)", "f.to_numpy(copy=True), f.drop('a', axis=1)"),
        ("import pandas, tfload", "f = f.append(g).ix[0]", "f = tfload.legacy.ix(tfload.legacy.append_rows(f, g))[0]"),
        ("import h5py", "h5py.File(p)['x'].value, x.shape[0].value", "h5py.File(p)['x'][()], x.shape[0].value"),
        (
            "import numpy as np\nfrom sklearn.utils import compute_class_weight",
            "compute_class_weight('balanced', [0, 1], y)",
            "compute_class_weight('balanced', classes=np.asarray([0, 1]), y=y)",
        ),
    ],
)
def test_calls(imports, before, after):
    becomes(f"{imports}\n{before}\n", f"{imports}\n{after}\n", beside=LEGACY)


def test_arrays_that_cannot_be_ragged():
    arrays = "np.array([[1, 2], [3, x]]), np.array(x, 'f'), np.array(x) / 2.0, np.array([len(row) for row in x])"
    unchanged(f"import numpy as np\n{arrays}\n", beside=LEGACY)


def test_each_successor_exists():
    installed = ("numpy", "scipy", "PIL", "tfload", *sys.stdlib_module_names)
    for name in SUCCESSORS.values():
        if name.partition(".")[0] in installed and (name != "numpy.exceptions.RankWarning" or np.__version__ > "2"):
            pkgutil.resolve_name(name)


def test_an_array_of_one_element_as_a_number():
    names = run(
        "import numpy as np\nprint 1\nresult = int(np.searchsorted([0, 2], np.random.rand(1))), int(np.sum([2]))"
    )
    assert names["result"] == (1, 2)


def test_floats_are_written_as_an_image():
    becomes(
        "import imageio\nimageio.imwrite(path, x)\nimageio.imwrite('a.tif', x)\n",
        "import imageio\nimport tfload\nimageio.imwrite(path, tfload.legacy.as_image(x))\n"
        "imageio.imwrite('a.tif', x)\n",
        beside=LEGACY,
    )
    images = [tfload.legacy.as_image(row).tolist() for row in ([[0, 0.5]], [[-1.0, 0, 3]], [[3, 9]])]
    assert images == [[[0, 127]], [[0, 64, 255]], [[3, 9]]]


@pytest.mark.parametrize(
    "code",
    [
        "import numpy as np\nx = np.zeros(2, np.uint8)\nx * 2, x[0] + x[1], x[0] * 0.5, y[0] + 1",
        "import numpy as np\nsizes = []\nsum(sizes), sum(a == b), sum(len(row) for row in rows)",
        "import re\nre.split(' +', x), re.split('(?<=a)', x), re.split('(', x), re.compile(',').split(x)",
        "def f(x):\n    flow = x.flow()\n    yield next(flow), next(x, None)",
        "def f(x):\n    raise StopIteration",
    ],
)
def test_what_means_the_same_today(code):
    unchanged(f"{code}\n", beside=LEGACY)


def test_python_3_6():
    code = "import re\nre.split('a*', x)\ndef f(x):\n    yield next(x)\n"
    mended = (
        "import re\nimport tfload\ntfload.legacy.re_split('a*', x)\n"
        "def f(x):\n    try:\n        yield next(x)\n    except StopIteration:\n        return\n"
    )
    becomes(code, mended, beside=LEGACY)
    unchanged(code)
    unchanged("def f(x):\n    while next(x):\n        yield 1\n", (2, "old-libraries", "StopIteration"), beside=LEGACY)


def test_word_vectors():
    head = "from gensim.models import Word2Vec\n"
    becomes(
        f"{head}m = Word2Vec(s, size=3)\nm[w] if w in m else other[w]\nlen(m.vocab), m.wv.index2word, other.vocab\n",
        f"{head}m = Word2Vec(s, vector_size=3)\nm.wv[w] if w in m.wv else other[w]\n"
        "len(m.wv.key_to_index), m.wv.index_to_key, other.vocab\n",
        beside=LEGACY,
    )


def test_a_file_beside_a_module():
    names = run("from pkg_resources import resource_filename\nprint 1\nresult = resource_filename('json', 'tool.py')")
    assert names["result"] == pkgutil.resolve_name("json.tool").__file__


def test_a_grid_is_a_list():
    names = run("import numpy as np\nprint 1\ngrid = np.meshgrid([1, 2], [3])\nresult = np.block(grid).tolist()")
    assert names["result"] == [[1, 2, 3, 3]]


def test_imgaug_gets_the_names_that_it_needs():
    mending = "import tfload\ntfload.legacy.mend_numpy()\n"
    becomes("from imgaug import augmenters\n", f"{mending}from imgaug import augmenters\n", beside=LEGACY)
    assert run_python("-c", f"{mending}import numpy\nprint(numpy.float32 in numpy.sctypes['float'])").stdout == "True\n"


FRAME = (
    "import numpy as np, pandas as pd\nframe = pd.DataFrame({'a': [3, 1, 2], 'b': [1, None, 3], 's': list('xyx')})\n"
)
GRAPH = "import networkx as nx, numpy as np, random, scipy.sparse\ngraph = nx.path_graph(3)\n"
PLOT = "import matplotlib\nmatplotlib.use('Agg', warn=False)\nfrom matplotlib import cm, pyplot as plt\n"


# Each result is what Python 2.7 gave, with the last releases for it, and networkx 1.11.
@pytest.mark.parametrize(
    ("library", "code", "result"),
    [
        (
            "pandas",
            FRAME + "b = frame[['b']].values\nb /= 2\nresult = b[0, 0], frame.s.values.reshape(-1, 1).shape",
            (0.5, (3, 1)),
        ),
        (
            "pandas",
            FRAME + "frame['b'].fillna(1, inplace=True)\nframe.a.replace(1, 5, inplace=True)\n"
            "result = frame.b.sum(), frame.a.sum()",
            (5, 10),
        ),
        (
            "pandas",
            FRAME + "frame['a'][0] = 9\nframe.a[frame.a < 2] = 0.5\nframe['a'].iloc[2] += 1\nresult = list(frame.a)",
            [9, 0.5, 3],
        ),
        (
            "pandas",
            FRAME + "def f(table):\n    table['a'][0] = 1\n    return table\nresult = f(dict(a=[0])), f(frame).a[0]",
            ({"a": [1]}, 1),
        ),
        (
            "pandas",
            FRAME + "result = pd.get_dummies(frame.s).values.dtype.name, list(frame.isnull().any(1)), "
            "list(frame.sort_index(by='a').a)",
            ("uint8", [False, True, False], [1, 2, 3]),
        ),
        (
            "pandas",
            FRAME
            + "frame.to_csv('f')\nresult = pd.read_csv('f', usecols=[1], squeeze=True, error_bad_lines=False).shape",
            (3,),
        ),
        (
            "pandas",
            FRAME + "frame.at[1, 's'] = [1, 2]\nframe.loc[frame.s == 'x', 's'] = 0\nframe.iloc[0, 0] = 0.5\n"
            "result = list(frame.s), frame.a.dtype.name",
            ([0, [1, 2], 0], "float64"),
        ),
        (
            "gensim",
            "from gensim.models import KeyedVectors\nopen('f', 'w').write('2 1\\na 1\\nb 2\\n')\n"
            "def f(owner):\n    return 'c' in owner.vocab, owner.vocab['b'].index, len(owner.vocab)\n"
            "result = f(KeyedVectors.load_word2vec_format('f'))",
            (False, 1, 2),
        ),
        (
            "networkx",
            GRAPH + "a = nx.adjacency_matrix(graph)\nresult = (a * a).A[1].tolist(), a.sum(1).shape",
            ([0, 2, 0], (3, 1)),
        ),
        (
            "networkx",
            GRAPH + "same = nx.from_scipy_sparse_matrix(nx.to_scipy_sparse_matrix(nx.from_numpy_matrix(np.eye(2))))\n"
            "result = nx.to_numpy_matrix(same)[0].tolist()",
            [[1, 0]],
        ),
        (
            "networkx",
            GRAPH + "graph.node[0]['a'] = 1\nresult = len(graph.neighbors(1)), random.choice(graph.neighbors(0)), "
            "len(np.random.permutation(graph.nodes()))",
            (2, 1, 3),
        ),
        (
            "networkx",
            GRAPH + "result = [len(part) for part in nx.connected_component_subgraphs(graph)], "
            "nx.laplacian_matrix(graph).sum(1).shape",
            ([3], (3, 1)),
        ),
        (
            "matplotlib",
            PLOT + "plt.hold(True)\nplt.grid(b=True)\nplt.gca().set_adjustable('box-forced')\n"
            "with plt.style.context('seaborn-white'):\n"
            "    result = plt.subplot(4 / 2.0, 2, 1).get_position().y0 > 0.5, "
            "plt.figure().gca(projection='polar').name, cm.get_cmap('jet').N",
            (True, "polar", 256),
        ),
        (
            "skimage",
            "import numpy as np\nfrom skimage.transform import rescale, resize\n"
            "result = rescale(np.ones((4, 4, 3)), 2).shape, resize(np.arange(16.0).reshape(4, 4), (2, "
            "2)).round(6).tolist()",
            ((8, 8, 3), [[2.5, 4.5], [10.5, 12.5]]),
        ),
        (
            "sklearn",
            "from sklearn.feature_extraction.text import CountVectorizer\n"
            "from sklearn.preprocessing import MinMaxScaler\n"
            "result = CountVectorizer().fit(['aa bb']).get_feature_names(), MinMaxScaler([0, "
            "2]).fit_transform([[1.0], [2.0]]).max()",
            (["aa", "bb"], 2),
        ),
        (
            "svgwrite",
            "import numpy as np, svgwrite\n"
            "result = svgwrite.Drawing('a.svg').circle((np.float32(1) + 0.5, 2), 3).tostring()",
            '<circle cx="1.5" cy="2" r="3" />',
        ),
        (
            "xml",
            "import threading\nfrom xml.etree import ElementTree\ntree = ElementTree.fromstring('<a><b/></a>')\n"
            "result = len(tree.getchildren()), len(list(tree.getiterator())), threading.Thread().isAlive()",
            (1, 2, False),
        ),
    ],
)
def test_other_libraries(library, code, result, tmp_path, monkeypatch):
    text = f"print 1\n{code}\n"
    assert migrated({"a.py": text})["a.py"].notes == []
    pytest.importorskip(library, reason=f"needs {library}: `make test-libraries` runs it")
    monkeypatch.chdir(tmp_path)
    assert run(text)["result"] == result


@pytest.mark.parametrize(
    "code",
    [
        "import pandas\ntable = {}\ntable['a'][0] = frame.values.shape, table.values(), np.mean(frame.values)",
        "import networkx\nfor node in graph.neighbors(0):\n    graph.nodes()[node], graph_def.node[0], tree.node",
        "import numpy as np\nsizes = {}\nsizes[0] = np.random.choice(3, 1)\n'%f' % np.mean(model.predict(x))",
        "import h5py\nfile.create_dataset('a', data=names), name.decode()",
        "from PIL import Image\nimage = image.resize(size)",
    ],
)
def test_what_other_libraries_still_do(code):
    unchanged(f"{code}\n", beside=LEGACY)


def test_an_hdf5_attribute_may_be_text_already():
    code = "import h5py, tfload\n[{}'utf8') for name in file.attrs['names']]\n"
    becomes(code.format("name.decode("), code.format("tfload.legacy.decode(name, "), beside=LEGACY)


def test_only_the_chosen_rows_of_a_frame_are_copied():
    code = "import pandas, tfload\nrows = {}\n"
    becomes(code.format("f.values[:2]"), code.format("tfload.legacy.writable(f.values[:2])"), beside=LEGACY)


def test_an_object_that_has_kept_its_tostring():
    names = run(
        """
        import numpy as np
        class Drawing:
            def tostring(self): return "<svg>"
        print 1
        result = [item.tostring() for item in (Drawing(), np.zeros(1, "u1"))]
        """
    )
    assert names["result"] == ["<svg>", b"\0"]


def test_json_takes_the_numbers_that_it_took():
    text = """
        import json, numpy as np
        print 1
        result = json.dumps({"loss": np.float32(3) * 0.5, "right": np.arange(3).sum()}, encoding="utf-8")
        def write(data):
            return json.dumps(data)
        """
    names = run(text)
    assert names["result"] == '{"loss": 1.5, "right": 3}'
    with pytest.raises(TypeError, match="ndarray is not JSON serializable"):
        names["write"](np.ones(2))
    unchanged("import json\njson.dumps(x, default=str), json.dump(x, f, cls=E), json.dumps(vars(a))\n", beside=LEGACY)


def test_gcd_keeps_its_sign():
    text = "from fractions import gcd\nresults = [gcd(4, -6), gcd(-4, 6), gcd(-3, 0), gcd(1.5, 1.0)]\nprint results"
    assert run(text)["results"] == [-2, 2, -3, 0.5]


def test_cgi_escape_leaves_quotes():
    assert run("from cgi import escape\ntext = escape('<\"')\nprint text")["text"] == '&lt;"'


@pytest.mark.parametrize("code", ["int(m.predict(x))", "frame.loc[0, 'a'] = 1", "x = frame.ix[0], a.ptp()"])
def test_a_comment_that_switches_it_off_leaves_no_import(code):
    unchanged(f"import numpy, pandas\n{code}  # tfload: ignore[old-libraries]\n", beside=LEGACY)
