"""Until Python 3.7, `re.split` did not split where its pattern matched nothing."""

import ast
import importlib
import re
import sys
import warnings
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted
from tfload.migrate.editing import writing
from tfload.migrate.libraries import calls_to_mend
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import argument_of, constant
from tfload.migrate.text.source import Edit

# Only the parser of `re` tells how long a match can be.
_PARSER = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_MOST_VALUES = 10


def changes(module: Module) -> Iterator[Edit]:
    for call in calls_to_mend(module, "re.split"):
        if _matches_empty(module, argument_of(call, "pattern", 0)):
            yield writing.call_instead(module, call, "re_split")
    if usage.calls_to(module, "re.compile"):
        for call, method in module.method_calls("split"):
            is_compiled = not isinstance(method.value, ast.Constant) and _matches_empty(module, method.value, False)
            if is_compiled:
                yield from writing.as_function(module, call, "re_split")


def _matches_empty(module: Module, node: object, takes_text: bool = True, depth: int = 0) -> bool:
    if isinstance(node, Dotted) and depth < 3:
        values = module.names.values(node)[:_MOST_VALUES]
        return any(_matches_empty(module, value, takes_text, depth + 1) for value in values)
    if isinstance(node, ast.Call) and module.target(node.func) == "re.compile":
        return _matches_empty(module, argument_of(node, "pattern", 0), True, depth)
    pattern = constant(node) if isinstance(node, ast.Constant) else None
    if not takes_text or not isinstance(pattern, str | bytes):
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shortest, longest = _PARSER.parse(pattern).getwidth()
    except (re.error, OverflowError):
        return False
    # Python 3.5 and 3.6 refused a pattern that is always empty, so a Python 3 program with one is newer.
    return shortest == 0 and (longest > 0 or guards.is_surely_python2(module))
