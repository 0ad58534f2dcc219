"""`from numpy import *` brings fewer of NumPy's names than it did, and hides more built-ins."""

import ast
import builtins
import itertools
from collections.abc import Iterator

from tfload.migrate.analysis import links, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Imported, first_part
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.libraries.successors import removed_part, successor
from tfload.migrate.python2 import guards
from tfload.migrate.text.source import Edit, Note

_HIDDEN_NOW = ("abs", "bool", "max", "min", "pow", "round")
_NEVER_BROUGHT = {*dir(builtins), "long", "unicode", "sys", "warnings"}


@usage.once_per_module
def imports(module: Module) -> list[Imported]:
    """The star imports that bring NumPy's names, be it through the project's files."""
    return [item for item in module.names.star_imports if _leads_to_numpy(module, item, {module})]


def _leads_to_numpy(module: Module, item: Imported, seen: set[Module]) -> bool:
    if item not in module.links:
        return item.target in ("numpy.*", "pylab.*", "matplotlib.pylab.*")
    home = module.links[item][0]
    if home in seen:
        return False
    seen.add(home)
    return any(_leads_to_numpy(home, inner, seen) for inner in home.names.star_imports)


def changes(module: Module) -> Iterator[Edit | Note]:
    if not imports(module):
        return
    last = imports(module)[-1]
    later = [item.target for item in module.names.star_imports if item.statement.lineno > last.statement.lineno]
    hidden = set()
    for node in module.names.unbound:
        name = first_part(node)
        assert isinstance(name, ast.Name)
        is_gone = name.id not in _NEVER_BROUGHT and removed_part(f"numpy.{name.id}")
        if not (is_gone or name.id in _HIDDEN_NOW) or links.exported(module, name.id) is not None:
            continue
        if not is_gone:
            hidden.add(name.id)
        elif not ("itertools.*" in later and hasattr(itertools, name.id)):
            yield from _replace(module, name)
    # pylab puts the built-ins back itself.
    if hidden and "pylab" not in last.target:
        yield module.source.add_after(last.statement, f"from builtins import {', '.join(sorted(hidden))}")


def _replace(module: Module, name: ast.Name) -> Iterator[Edit | Note]:
    if module.silenced(name, RULE) or not guards.runs_on_python3(module, name):
        return
    new = successor(f"numpy.{name.id}")
    if new is None:
        yield module.source.note(name, RULE, f"numpy.{name.id} is gone. Rewrite what uses it.")
    elif "." in new:
        yield module.source.replace(name, writing.spell(module, new, name))
    else:
        yield module.source.replace(name, module.importing.spell(new, name))
