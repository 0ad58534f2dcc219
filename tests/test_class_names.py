"""Rules for the source as a whole. ruff and import-linter check the others."""

import ast
import collections

from tests.support import ROOT


def test_no_two_classes_share_a_name():
    homes = collections.defaultdict(list)
    for path in ROOT.glob("tfload/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(path.relative_to(ROOT)))
    assert len(homes) > 100
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
