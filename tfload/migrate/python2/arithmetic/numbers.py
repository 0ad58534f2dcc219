"""Whether an expression is certain to hold integers, or certain to hold floats."""

import ast
from collections.abc import Iterator
from typing import Literal

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.python2 import guards

Kind = Literal["int", "float", ""]

_MOST_DEPTH = 40
_LIBRARIES = ("math", "numpy", "tensorflow", "keras", "time", "random", "scipy")
_FLOAT_TYPES = ("float", "float16", "float32", "float64", "double", "floatx")
_FLOAT_FUNCTIONS = (
    *_FLOAT_TYPES,
    *("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tanh", "sigmoid", "softmax", "std", "var", "norm"),
    *("time", "clock", "to_float", "random", "rand", "randn", "uniform", "normal", "random_normal", "epsilon"),
)
_FLOAT_NAMES = ("math.pi", "math.e", "numpy.pi", "numpy.e", "numpy.inf")
_FLOAT_NUMPY = ("numpy.mean", "numpy.average", "numpy.floor", "numpy.ceil", "numpy.rint", "numpy.linspace")
_KEEP_KIND = ("abs", "sum", "max", "min", "square", "reduce_sum", "reduce_mean", "mean", "round")
_EXACT = ast.Add | ast.Sub | ast.Mult | ast.FloorDiv | ast.Mod


def floors(module: Module) -> bool:
    """Whether `/` rounded integers down in this file."""
    return guards.is_python2(module) and "division" not in guards.futures(module)


@usage.once_per_module
def _known(_: Module) -> dict[int, Kind]:
    return {}


def kind(module: Module, node: object, depth: int = 0) -> Kind:
    if isinstance(node, ast.Constant):
        if isinstance(node.value, float):
            return "float"
        return "int" if isinstance(node.value, int) else ""
    if not isinstance(node, ast.expr) or depth > _MOST_DEPTH:
        return ""
    known = _known(module)
    if id(node) not in known:
        known[id(node)] = _kind(module, node, depth + 1)
    return known[id(node)]


def _kind(module: Module, node: ast.expr, depth: int) -> Kind:
    if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
        return kind(module, node.operand, depth)
    if isinstance(node, ast.BinOp):
        return _of_operation(module, node, depth)
    if isinstance(node, ast.Call):
        return _of_call(module, node, depth)
    if isinstance(node, ast.Subscript):
        is_shape = getattr(node.value, "attr", "") == "shape" or usage.last_name(node.value) in ("get_shape", "as_list")
        return "int" if is_shape and not isinstance(node.slice, ast.Slice) else ""
    if module.target(node) in _FLOAT_NAMES:
        return "float"
    return _of_variable(module, node, depth) if isinstance(node, ast.Name) else ""


def _of_operation(module: Module, node: ast.BinOp, depth: int) -> Kind:
    left, right = kind(module, node.left, depth), kind(module, node.right, depth)
    if isinstance(node.op, ast.Mod) and not left:
        return ""
    if "float" in (left, right) or (isinstance(node.op, ast.Div) and not floors(module)):
        return "float"
    is_exact = isinstance(node.op, _EXACT | ast.Div) or isinstance(node.right, ast.Constant)
    return "int" if left == right == "int" and is_exact else ""


def _of_call(module: Module, call: ast.Call, depth: int) -> Kind:
    name, target = usage.last_name(call), module.target(call.func)
    builtin, is_library = usage.builtin(module, call), target.partition(".")[0] in _LIBRARIES
    if builtin in ("len", "int", "long", "ord"):
        return "int"
    if builtin == "float" or target in _FLOAT_NUMPY or (is_library and name in _FLOAT_FUNCTIONS):
        return "float"
    if builtin == "round" or target in ("math.floor", "math.ceil"):
        return "float" if guards.is_surely_python2(module) else ""
    if name == "astype" or (is_library and name == "cast"):
        words = module.source.text_of(call.args[-1]) if call.args else ""
        return "float" if words.strip("'\"()").rpartition(".")[2] in _FLOAT_TYPES else ""
    if (builtin or is_library) and name in _KEEP_KIND and len(call.args) == 1 and not call.keywords:
        return "float" if kind(module, call.args[0], depth) == "float" else ""
    return ""


def _of_variable(module: Module, name: ast.Name, depth: int) -> Kind:
    values, known = module.names.values(name), _known(module)
    if not values:
        return ""
    if len(values) == 1 and values[0] is None:
        return "int" if _counts_a_loop(module, name) else ""
    if id(values) not in known:
        known[id(values)] = ""  # While a value refers to the variable itself.
        kinds = {kind(module, value, depth) for value in values}
        known[id(values)] = kinds.pop() if len(kinds) == 1 else ""
    return known[id(values)]


def _counts_a_loop(module: Module, name: ast.Name) -> bool:
    for outer in module.names.ancestors(name):
        if isinstance(outer, ast.For) and getattr(outer.target, "id", "") == name.id:
            return usage.builtin(module, outer.iter) in ("range", "xrange")
        if isinstance(outer, ast.Lambda | ast.FunctionDef) or hasattr(outer, "generators"):
            break
    return False


def is_count(module: Module, node: ast.expr) -> bool:
    """Whether the value, or a sum or product with it, is given to `range` or bounds a slice."""
    return any(_counts(module, use) for use in destinations(module, node))


def is_size(module: Module, node: ast.expr) -> bool:
    """Whether it is part of a shape. Early NumPy took floats there, so this proves no version."""
    for use in destinations(module, node):
        parent = module.names.parent[use]
        call = usage.receiving_call(module, parent if isinstance(parent, ast.Tuple | ast.List) else use)
        if usage.last_name(call) in ("zeros", "ones", "empty", "ndarray", "reshape"):
            return True
    return False


def destinations(module: Module, node: ast.expr) -> Iterator[ast.expr]:
    """The terms that the value ends up in."""
    for use in usage.uses(module, _whole_term(module, node)):
        yield _whole_term(module, use)


def _whole_term(module: Module, node: ast.expr) -> ast.expr:
    parent = module.names.parent[node]
    while isinstance(parent, ast.UnaryOp) or (
        isinstance(parent, ast.BinOp) and isinstance(parent.op, _EXACT | ast.Div)
    ):
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mod) and parent.right is node:
            break
        node, parent = parent, module.names.parent[parent]
    return node


def _counts(module: Module, node: ast.expr) -> bool:
    parent = module.names.parent[node]
    if isinstance(parent, ast.Slice):
        return not is_by_label(module, parent)
    return usage.builtin(module, parent) in ("range", "xrange")


def is_by_label(module: Module, part: ast.Slice) -> bool:
    """Whether the slice is one that takes floats."""
    subscript = module.names.nearest(part, ast.Subscript)
    return getattr(subscript.value, "attr", "") in ("loc", "ix", "mgrid", "ogrid", "r_", "c_")
