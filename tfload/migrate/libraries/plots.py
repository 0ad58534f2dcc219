"""Arguments and functions that Matplotlib has removed."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.lists import constant, has_keyword
from tfload.migrate.text.source import Edit

_SEABORN_STYLE = re.compile(r"seaborn(?!-v0_8)(-[a-z-]+)?")


def changes(module: Module) -> Iterator[Edit]:
    if not usage.program_imports(module, "matplotlib", "pylab"):
        return
    source = module.source
    for call, _ in module.method_calls("hold"):
        # To hold is all that it does now.
        statement = module.names.parent[call]
        holds = [constant(argument) for argument in call.args] in ([True], ["on"])
        if holds and isinstance(statement, ast.Expr):
            module.handled.add(call.func)
            yield source.remove(statement)
    for call, method in module.method_calls("gca"):
        if has_keyword(call, "projection"):
            yield source.rename(method, "subplot" if module.target(method) else "add_subplot")
    for call, method in module.method_calls("use", "context", "set_adjustable"):
        name = constant(call.args[0]) if call.args else None
        if name == "box-forced":
            yield source.replace(call.args[0], '"box"')
        elif ".style." in module.target(method) and (style := _SEABORN_STYLE.fullmatch(str(name))):
            yield source.replace(call.args[0], f'"seaborn-v0_8{style[1] or ""}"')
    for call, _ in module.method_calls("subplot", "add_subplot"):
        for size in call.args:
            if numbers.kind(module, size) == "float":
                yield from writing.wrap(module, size, "builtins.int")
