"""The package as pip installs it, away from the checkout. Its dependencies are those of this environment."""

import ast
import collections
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys

import jedi
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support import ROOT, linux_only, run_forked, run_python

pytestmark = pytest.mark.slow
PIP = "--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"
TRAIN = """
import keras, tfload
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.1), "mse")
layout = "x:float32[2],label:float32[1]"
data = tfload.from_fixed_records("training.dat", layout, batch_size=256, shuffle=True, repeat=None)
model.fit(data, steps_per_epoch=800, verbose=0, shuffle=False)
print(tfload.__file__, *model.get_weights()[0].ravel().round(1))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder of packages from the wheel, and one from a git URL."""
    folder = tmp_path_factory.mktemp("install")
    source, git = folder / "source", ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    shutil.copytree(ROOT / "tfload", source / "tfload", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for step in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "All"]):
        subprocess.run([*git, *step], cwd=source, check=True, timeout=60)
    run_python("-m", "pip", "wheel", *PIP, "--wheel-dir", folder, source)
    for name, given in (("wheel", *folder.glob("*.whl")), ("git", f"git+{source.as_uri()}")):
        run_python("-m", "pip", "install", *PIP, "--no-compile", "--target", folder / name, given)
    return folder


def contents(package):
    files = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package): path.read_bytes() for path in files}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_every_file_is_shipped(installed, way):
    assert contents(installed / way / "tfload") == contents(ROOT / "tfload")
    assert (installed / way / "tfload/py.typed").exists()
    assert [path.read_bytes() for path in (installed / way).glob("*-info/**/LICENSE")] == [
        (ROOT / "LICENSE").read_bytes()
    ]


def test_it_migrates_and_trains(installed, tmp_path):
    shutil.copytree(ROOT / "examples/legacy/sensor", tmp_path, dirs_exist_ok=True)
    where = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(installed / "wheel")}}
    run_python("make_data.py", **where)
    run_python(installed / "git/bin/tfload", "migrate", "--native", ".", **where)
    assert (tmp_path / "train.py").read_bytes() == (ROOT / "examples/migrated/sensor/train.py").read_bytes()
    assert run_python("-c", TRAIN, **where).stdout == f"{installed / 'wheel/tfload/__init__.py'} 3.0 -2.0\n"


@linux_only
def test_the_main_job_needs_nothing_of_linux(tmp_path):
    shutil.copytree(ROOT / "examples/legacy/sensor", tmp_path, dirs_exist_ok=True)
    assert run_forked("tests.without_linux", tmp_path).stdout.endswith("True\n" * 3)
    assert (tmp_path / "train.py").read_bytes() == (ROOT / "examples/migrated/sensor/train.py").read_bytes()


@pytest.mark.parametrize(
    ("module", "function", "argument"), [("tfload", "from_tfrecords", "parse"), ("tfload.v1", "batch", "dynamic_pad")]
)
def test_an_editor_completes_the_lazy_names(installed, tmp_path, monkeypatch, module, function, argument):
    monkeypatch.setattr(jedi.settings, "cache_directory", str(tmp_path))
    project = jedi.Project(tmp_path, sys_path=[str(installed / "wheel")])

    def typed(text):
        return jedi.Script(f"import tfload\n{text}", project=project, environment=jedi.InterpreterEnvironment())

    assert {each.name for each in typed(f"{module}.").complete()} >= set(importlib.import_module(module).__all__)
    (signature,) = typed(f"{module}.{function}(").get_signatures()
    assert argument in [each.name for each in signature.params]


def requirements(installed):
    """Those of the wheel, without its extras."""
    (wheel,) = importlib.metadata.distributions(name="tfload", path=[str(installed / "wheel")])
    given = map(Requirement, wheel.requires)
    return {canonicalize_name(each.name): each for each in given if "extra" not in str(each.marker)}


def test_the_range_of_keras_is_the_one_that_is_tested(installed):
    pins = [re.search(r"(?m)^keras==(.+)$", path.read_text())[1] for path in ROOT.glob("constraints*.txt")]
    oldest, *_, newest = sorted(map(Version, pins))
    tested = f">={oldest.major}.{oldest.minor},<{newest.major}.{newest.minor + 1}"
    assert requirements(installed)["keras"].specifier == tested


def test_all_that_it_imports_is_required(installed):
    nodes = [node for path in (ROOT / "tfload").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module}
    names |= {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    tops = {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"compression"}
    # Python 3.10's packages_distributions misses those that have no top_level.txt.
    owners = collections.defaultdict(set)
    for each in importlib.metadata.distributions():
        for top in {file.parts[0].removesuffix(".py") for file in each.files or ()}:
            owners[top].add(canonicalize_name(each.name))
    required = set(requirements(installed))
    # TensorFlow brings it.
    required.add("typing-extensions")
    # from_table says how to install it.
    required.add("pyarrow")
    foreign = (top for top in tops if not top.startswith("tfload"))
    assert not [top for top in foreign if required.isdisjoint(owners[top])]
