"""Libraries that take only Python's numbers.

Before NumPy 2, arithmetic on a float32 and a Python number gave a float64, which is a `float`. Now it gives a float32.
"""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit


def changes(module: Module) -> Iterator[Edit]:
    for call in usage.calls_to(module, "json.dump", "json.dumps"):
        if _lacks(module, call, "default", "cls") and call.args and not _is_settings(module, call.args[0]):
            yield Arguments(module.source, call).append(f"default={writing.spell(module, 'json_number', call)}")
    # Only its checks refuse a float32. What it writes is the same without them.
    for call in usage.calls_to(module, "svgwrite.Drawing", "svgwrite.drawing.Drawing"):
        if _lacks(module, call, "debug"):
            yield Arguments(module.source, call).append("debug=False")


def _lacks(module: Module, call: ast.Call, *keywords: str) -> bool:
    """Whether the call can be given one of these keywords."""
    arguments = Arguments(module.source, call)
    return not (arguments.is_unpacked or arguments.keywords.keys() & keywords or module.silenced(call, RULE))


def _is_settings(module: Module, data: ast.expr) -> bool:
    """Whether it is a program's flags, as in `vars(args)`."""
    return usage.builtin(module, data) == "vars"
