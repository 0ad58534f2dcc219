"""Calls that NumPy once accepted, and refuses now."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import calls_to_mend
from tfload.migrate.python2 import guards
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.lists import Arguments, argument_of, constant, has_keyword
from tfload.migrate.text.source import Edit

_STACKS = tuple(f"numpy.{name}" for name in ("stack", "vstack", "hstack", "dstack", "column_stack", "row_stack"))
_HISTOGRAMS = ("numpy.histogram", "numpy.histogram2d", "numpy.histogramdd", "matplotlib.pyplot.hist")
_GIVE_ARRAYS = ("numpy.", "scipy.", "cv2.", "PIL.", "skimage.", "imageio.", "array.")
# The position of the argument that holds sizes.
_SIZES = {
    **{f"numpy.{name}": 0 for name in ("zeros", "ones", "empty", "full", "ndarray", "eye")},
    **{"numpy.reshape": 1, "numpy.tile": 1, "numpy.linspace": 2, "numpy.logspace": 2},
}


def changes(module: Module) -> Iterator[Edit]:
    source = module.source
    for call, method in module.method_calls("tostring"):
        if call.args or call.keywords:
            continue
        if _may_have_tostring(module, method.value):
            yield from writing.as_function(module, call, "tostring")
        else:
            yield source.rename(method, "tobytes")
    for call in calls_to_mend(module, "numpy.fromstring"):
        if len(call.args) < 3 and not has_keyword(call, "sep"):
            # fromstring made a copy, which could be written to.
            yield _renamed(module, call, "frombuffer")
            yield from source.wrap(source.span(call), "", ".copy()")
    for call in calls_to_mend(module, *_STACKS):
        if call.args and _is_iterator(module, call.args[0]):
            span = source.span(call.args[0])
            is_bare = span[1] == source.span(call)[1]
            function = writing.spell(module, "builtins.list", call)
            yield from source.wrap((span[0] + is_bare, span[1] - is_bare), f"{function}(", ")")
    # These gave lists before NumPy 2.
    for call in calls_to_mend(module, "numpy.meshgrid", "numpy.broadcast_arrays"):
        if not _is_only_read(module, call):
            yield from writing.wrap(module, call, "builtins.list")
    for call in calls_to_mend(module, "numpy.set_printoptions"):
        threshold = argument_of(call, "threshold", 1)
        if threshold and source.text_of(threshold).strip("'\"").rpartition(".")[2] == "nan":
            yield source.replace(threshold, writing.spell(module, "sys.maxsize", call))
    for call in calls_to_mend(module, "numpy.load"):
        yield from _load(module, call)
    for call in calls_to_mend(module, "numpy.array"):
        copy = argument_of(call, "copy")
        if copy and constant(copy) is False:
            yield source.replace(copy, writing.spell(module, "tfload.legacy.IF_NEEDED", call))
    for call in calls_to_mend(module, "numpy.sum"):
        if len(call.args) == 1 and isinstance(call.args[0], ast.GeneratorExp) and not call.keywords:
            yield writing.call_instead(module, call, "sum")
    for call in calls_to_mend(module, *_HISTOGRAMS):
        if not has_keyword(call, "density"):
            yield from source.rename_keywords(call, {"normed": "density"})
    for index in _lists_of_slices(module):
        yield from writing.wrap(module, index, "builtins.tuple")
    for size in dict.fromkeys(_sizes(module)):
        if not isinstance(size, ast.Starred) and _is_float(module, size):
            yield from writing.wrap(module, size, "builtins.int")


def _may_have_tostring(module: Module, owner: ast.expr) -> bool:
    """Whether it may be something other than an array or an image, such as a drawing, which has kept the method."""
    if "tostring" in usage.defined_methods(module) or usage.program_imports(module, "svgwrite"):
        return True
    values = usage.first_values(module, owner)
    makers = (module.target(value.func) for value in values if isinstance(value, ast.Call))
    return any(maker and not maker.startswith(_GIVE_ARRAYS) for maker in makers)


def _renamed(module: Module, call: ast.Call, name: str) -> Edit:
    if isinstance(call.func, ast.Attribute):
        return module.source.rename(call.func, name)
    return writing.call_instead(module, call, f"numpy.{name}")


def _is_iterator(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.GeneratorExp):
        return True
    # In Python 2 these are made lists anyway.
    is_lazy = usage.builtin(module, node) in ("map", "zip") or usage.last_name(node) == "values"
    return is_lazy and not guards.is_python2(module)


def _is_only_read(module: Module, call: ast.Call) -> bool:
    parent = module.names.parent[call]
    is_unpacked = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Tuple | ast.List)
    return is_unpacked or isinstance(parent, ast.Subscript | ast.Starred) or usage.builtin(module, parent) == "list"


def _load(module: Module, call: ast.Call) -> Iterator[Edit]:
    arguments = Arguments(module.source, call)
    if arguments.is_unpacked or len(call.args) != 1 or "mmap_mode" in arguments.keywords:
        return
    added = [] if "allow_pickle" in arguments.keywords else ["allow_pickle=True"]
    if guards.is_python2(module) and added and "encoding" not in arguments.keywords:
        added.append('encoding="latin1"')
    if added:
        yield arguments.append(*added)


def _lists_of_slices(module: Module) -> Iterator[ast.expr]:
    """Indexes that are such a list, which NumPy took for a tuple."""
    if not usage.builtin_calls(module, "slice"):
        return
    filled = {
        (module.names.enclosing(call), getattr(method.value, "id", ""))
        for call, method in module.method_calls("append", "insert")
        if call.args and usage.builtin(module, call.args[-1]) == "slice"
    }
    for subscript in module.names.nodes(ast.Subscript):
        index = subscript.slice
        values = module.names.values(index)[: usage.MOST_VALUES] if isinstance(index, ast.Name) else [index]
        is_filled = isinstance(index, ast.Name) and (module.names.enclosing(index), index.id) in filled
        if is_filled or any(_holds_slices(module, node) for node in values):
            yield index


def _holds_slices(module: Module, node: object) -> bool:
    if isinstance(node, ast.BinOp):
        return _holds_slices(module, node.left) or _holds_slices(module, node.right)
    if isinstance(node, ast.ListComp):
        item = node.elt
        items = [item.body, item.orelse] if isinstance(item, ast.IfExp) else [item]
    else:
        items = node.elts if isinstance(node, ast.List) else []
    return any(usage.builtin(module, item) == "slice" for item in items)


def _sizes(module: Module) -> Iterator[ast.expr]:
    """What has to be an integer now."""
    for target, position in _SIZES.items():
        for call in usage.calls_to(module, target):
            for argument in call.args[position : position + 1]:
                yield from getattr(argument, "elts", [argument])
    for call, method in module.method_calls("reshape"):
        for argument in () if module.target(method) else call.args:
            yield from getattr(argument, "elts", [argument])
    for call in usage.calls_to(module, "random.randint", "random.randrange"):
        yield from call.args
    for part in module.names.nodes(ast.Slice):
        bounds = [bound for bound in (part.lower, part.upper) if bound and _is_float(module, bound)]
        if bounds and not numbers.is_by_label(module, part):
            yield from bounds
    for subscript in module.names.nodes(ast.Subscript):
        # A single float may be a dict's key.
        if isinstance(subscript.slice, ast.Tuple) and any(isinstance(part, ast.Slice) for part in subscript.slice.elts):
            if getattr(subscript.value, "attr", "") not in ("loc", "ix", "r_", "c_"):
                yield from subscript.slice.elts
        elif module.target(getattr(subscript.slice, "func", subscript)) in ("numpy.floor", "numpy.ceil", "numpy.round"):
            yield subscript.slice


def _is_float(module: Module, node: ast.expr) -> bool:
    return numbers.kind(module, node) == "float"
