"""The probes cannot import tfload as a rule, so they name its parts in strings and pass over what is missing."""

import ast
import importlib
import re
import runpy

import pytest

from tests.support import ROOT

PROBES = sorted([*ROOT.glob("tfload/verify/probe/tfload_*.py"), ROOT / "tfload/diagnose/tuning/probe/sitecustomize.py"])
MODULE_NAME = re.compile(r"(tfload|tensorflow)(\.\w+)+")


def module_name(node):
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return node.value if is_text and MODULE_NAME.fullmatch(node.value) else None


def test_every_module_that_a_probe_names_exists():
    nodes = [node for path in PROBES for node in ast.walk(ast.parse(path.read_text()))]
    modules = {name: importlib.import_module(name) for name in filter(None, map(module_name, nodes))}
    assert sum(name.startswith("tfload.") for name in modules) >= 4
    # As in import_module("tfload.runtime.cpus").survey.
    attributes = [
        (module_name(node.value.args[0]), node.attr)
        for node in nodes
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Call) and node.value.args
    ]
    attributes = [(name, attribute) for name, attribute in attributes if name]
    assert attributes
    assert [(name, attribute) for name, attribute in attributes if not hasattr(modules[name], attribute)] == []


def test_verify_finds_what_it_patches():
    path = ROOT / "tfload/verify/probe/tfload_patches.py"
    names = runpy.run_path(str(path))
    assert callable(names["_DROP_INS"].limit_epochs)
    assert callable(names["_INPUT"].limit_epochs)
    used = {
        (node.value.id, node.attr)
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and re.fullmatch("_[A-Z_]+", getattr(node.value, "id", ""))
    }
    assert "_OPTIONS" in dict(used)
    assert [(owner, attribute) for owner, attribute in used if not hasattr(names[owner], attribute)] == []


@pytest.mark.parametrize("watch", ["watch_counts", "watch_sessions", "watch_functions"])
def test_tune_finds_what_it_wraps(watch, monkeypatch):
    import tensorflow as tf
    from tensorflow.python.client import session

    from tfload.diagnose.tuning.probe import sitecustomize

    wrapped = []
    monkeypatch.setattr(sitecustomize, "wrap", lambda owner, name, _: wrapped.append((owner, name)))
    modules = [tf] if watch == "watch_functions" else [tf, session]
    getattr(sitecustomize, watch)(None, *modules)
    assert wrapped
    assert [name for owner, name in wrapped if not hasattr(owner, name)] == []
