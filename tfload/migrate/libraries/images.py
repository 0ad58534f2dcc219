"""Defaults of Pillow and scikit-image that have changed since their last releases for Python 2."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import calls_to_mend
from tfload.migrate.python2 import guards
from tfload.migrate.text.lists import Arguments, has_keyword
from tfload.migrate.text.source import Edit

_OLD_RESIZE = {"mode": '"constant"', "anti_aliasing": "False"}


def changes(module: Module) -> Iterator[Edit]:
    source = module.source
    for call in calls_to_mend(module, "skimage.transform.rescale"):
        if not has_keyword(call, "channel_axis"):
            yield writing.call_instead(module, call, "rescale")
    if not guards.is_surely_python2(module):
        return
    for call in usage.calls_to(module, "skimage.transform.resize", "skimage.transform.rescale"):
        arguments = Arguments(source, call)
        missing = [f"{name}={default}" for name, default in _OLD_RESIZE.items() if name not in arguments.keywords]
        if missing and len(call.args) <= 3 and not arguments.is_unpacked:
            yield arguments.append(*missing)
    if not any(item.target.startswith(("PIL", "Image")) for item in module.names.imported):
        return
    for call, method in module.method_calls("resize"):
        # An array's `resize` returns nothing, so its call is a statement.
        is_used = not isinstance(module.names.parent[call], ast.Expr)
        is_foreign = module.target(method) or "resize" in usage.defined_methods(module)
        if is_used and not is_foreign and len(call.args) == 1 and not call.keywords:
            yield Arguments(source, call).append(writing.spell(module, "PIL.Image.NEAREST", call))
