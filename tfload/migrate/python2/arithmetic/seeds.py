"""From the same seed, Python 3's `random` shuffles and picks in another way."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.libraries.arrays import numpy_star
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit, Level, Note

_CHANGED = ("shuffle", "sample", "choice", "randint", "randrange", "Random")
_SUCCESSORS = {f"random.{name}": f"tfload.legacy.{name}" for name in _CHANGED}


def changes(module: Module) -> Iterator[Edit | Note]:
    if not module.group_has("seeds random", _seeds) or _is_hidden(module):
        return
    yield from redirect(module, guards.RULE, _SUCCESSORS.get)
    for seed in _seeds(module):
        if isinstance(constant(seed), str | float):
            message = "This seed gives other numbers than in Python 2. Use the integer that its hash() was there."
            yield module.source.note(seed, guards.RULE, message, Level.RESULTS)


def _seeds(module: Module) -> list[ast.expr]:
    calls = usage.calls_to(module, "random.seed", "random.Random")
    return [call.args[0] for call in calls if call.args and constant(call.args[0]) is not None]


def _is_hidden(module: Module) -> bool:
    """Whether `random` is not the standard module, as after `from numpy import *`."""
    items = [item for item in module.names.imported if item.package == "random"]
    last_star = max((item.statement.lineno for item in numpy_star.imports(module)), default=0)
    return any(item in module.links or (item.name == "random" and item.statement.lineno < last_star) for item in items)
