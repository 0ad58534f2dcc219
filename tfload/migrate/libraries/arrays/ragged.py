"""`np.array` of items that differ in shape made an array of objects, and raises now."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import calls_to_mend
from tfload.migrate.libraries.arrays import scalars
from tfload.migrate.python2.arithmetic import numbers
from tfload.migrate.text.source import Edit

_CONVERTERS = {"numpy.save": 1, "numpy.random.permutation": 0, "numpy.shape": 0}
_MOST_DEPTH = 4
# What these give is one array, image or number.
_PACKAGES = ("numpy", "PIL", "cv2", "scipy", "skimage", "imageio", "pandas", "math")
_FLAT_CALLS = ("range", "xrange", "len", "int", "float", "str", "convert", "resize", "crop", "getdata", "astype")
_NUMERIC_METHODS = ("astype", "reshape", "mean", "std", "transpose", "argmax", "T", "dot")
_NUMERIC_CALLS = (
    *("reshape", "expand_dims", "mean", "transpose", "argmax", "to_categorical", "constant", "convert_to_tensor"),
    *("fit", "predict", "evaluate", "train_on_batch", "fromarray", "imsave"),
)


def changes(module: Module) -> Iterator[Edit]:
    for name in ("array", "asarray"):
        for call in calls_to_mend(module, f"numpy.{name}"):
            if len(call.args) != 1 or call.keywords or call.func in module.handled:
                continue
            items = call.args[0]
            # Arrays of one element passed for numbers.
            has_arrays = any(scalars.may_be_an_array(module, item) for item in getattr(items, "elts", ()))
            if not _is_regular(module, items) and (has_arrays or not _is_used_as_numbers(module, call)):
                module.handled.add(call.func)
                yield writing.call_instead(module, call, name)


def converted_lists(module: Module) -> Iterator[Edit]:
    """Wrap the lists that functions such as `np.save` turn into arrays themselves."""
    for target, position in _CONVERTERS.items():
        for call in calls_to_mend(module, target):
            for items in call.args[position : position + 1]:
                if _may_be_a_list(module, items) and not _is_regular(module, items):
                    yield from writing.wrap(module, items, "asarray")


def _may_be_a_list(module: Module, node: ast.expr) -> bool:
    values = usage.first_values(module, node)
    return any(isinstance(value, ast.List | ast.Tuple | ast.ListComp) for value in values)


def _is_regular(module: Module, node: object, depth: int = 0) -> bool:
    if isinstance(node, ast.List | ast.Tuple):
        return _are_alike(module, node.elts) and (bool(node.elts) or depth == 0)
    if isinstance(node, ast.ListComp):
        return _are_alike(module, [node.elt, node.elt])
    if isinstance(node, ast.Call):
        if usage.builtin(module, node) in ("list", "sorted", "tuple") and node.args:
            return _is_regular(module, node.args[0], depth + 1)
        if usage.builtin(module, node) == "map" and node.args:
            return getattr(node.args[0], "id", "") in ("int", "float") or getattr(node.args[0], "attr", "") == "get"
        return module.target(node.func).partition(".")[0] in _PACKAGES or usage.last_name(node) in _FLAT_CALLS
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and isinstance(node.left, ast.List):
        return len(node.left.elts) == 1
    if isinstance(node, ast.Name) and depth < _MOST_DEPTH:
        values = module.names.values(node)
        return 0 < len(values) < usage.MOST_VALUES and all(_is_regular(module, value, depth + 1) for value in values)
    return _is_scalar(module, node) or getattr(node, "attr", "") in ("shape", "size", "values")


def _are_alike(module: Module, items: list[ast.expr]) -> bool:
    if len(items) < 2 and not any(isinstance(item, ast.List | ast.Tuple | ast.ListComp) for item in items):
        return True
    rows = [item.elts for item in items if isinstance(item, ast.List | ast.Tuple)]
    if len(rows) == len(items):
        return len(set(map(len, rows))) == 1 and _are_alike(module, [item for row in rows for item in row])
    if any(scalars.may_be_an_array(module, item) for item in items):
        return False
    # Beside a number stand numbers.
    return not rows and any(_is_scalar(module, item) for item in items)


def _is_scalar(module: Module, node: object) -> bool:
    is_arithmetic = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Sub | ast.Div | ast.Pow)
    return isinstance(node, ast.Constant | ast.Compare) or is_arithmetic or bool(numbers.kind(module, node))


def _is_used_as_numbers(module: Module, call: ast.Call) -> bool:
    for use in usage.uses(module, call):
        parent = module.names.parent[use]
        if isinstance(parent, ast.BinOp) or usage.attribute_of(module, use) in _NUMERIC_METHODS:
            return True
        if usage.last_name(usage.receiving_call(module, use)) in _NUMERIC_CALLS:
            return True
    return False
