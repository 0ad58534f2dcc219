"""Libraries that take only Python's numbers.

Before NumPy 2, arithmetic on a float32 and a Python number gave a float64, which is a `float`. Now it gives a float32.
"""

from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import calls_to_mend
from tfload.migrate.text.lists import Arguments, has_keyword, is_unpacked
from tfload.migrate.text.source import Edit


def changes(module: Module) -> Iterator[Edit]:
    for call in calls_to_mend(module, "json.dump", "json.dumps"):
        # `vars(args)` holds a program's flags.
        may_hold_numpy = call.args and usage.builtin(module, call.args[0]) != "vars"
        if may_hold_numpy and not has_keyword(call, "default", "cls") and not is_unpacked(call):
            yield Arguments(module.source, call).append(f"default={writing.spell(module, 'json_number', call)}")
    # Only its checks refuse a float32. What it writes is the same without them.
    for call in calls_to_mend(module, "svgwrite.Drawing", "svgwrite.drawing.Drawing"):
        if not has_keyword(call, "debug") and not is_unpacked(call):
            yield Arguments(module.source, call).append("debug=False")
