"""Whether code may run inside `parse`: traced once as a function, and then run on many examples side by side."""

import ast
import builtins
import re
from collections.abc import Iterator

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Dotted, Function, dotted, is_none
from tfload.migrate.catalog import below_tf
from tfload.migrate.native import flow
from tfload.migrate.native.flow import Refused

_SPACES = "image|math|strings|io|nn|linalg|sparse|random|signal|spectral|audio|dtypes|bitwise|debugging|manip|logging"
_STATELESS = re.compile(
    rf"(({_SPACES}|compat|python_io\.TFRecordCompressionType|image\.ResizeMethod)\.)?\w+(\.\w*_?dtype|\.size)?"
    r"|(io\.)?gfile\.(?i:exists|glob|isdir\w*|listdir\w*)|python_io\.TFRecordOptions|(app\.)?flags\.FLAGS.*"
    r"|io\.TFRecordCompressionType\.\w+|u?(int|float)\d+\.\w+"
)
_STATEFUL = re.compile(
    r"(?i)variables?(?!_scope)|placeholder|summary|py_func|numpy_function|print|assign|count_up|collection|session"
    r"|scatter_(?!nd$)|get_default|reader|queue|writer|seed|write_file|graph|device|template|initiali|table|rnn"
    r"|filenames_once|colocate"
)
# How many arguments come before `seed`. For the other random ops it is one.
_BEFORE_SEED = {"uniform": 4, "normal": 4, "contrast": 3, "saturation": 3, "quality": 3, "dropout": 3}
_BEFORE_SEED |= dict.fromkeys(("crop", "brightness", "hue", "multinomial", "box"), 2)
_LIBRARIES = re.compile(
    r"(math|os\.path|posixpath|operator|itertools|functools|collections|logging|six\.moves|builtins)\..*"
    r"|glob\.glob|os\.(listdir|getcwd)|numpy\.(?!random|save|load).*"
    r"|tfload\.legacy\.(divide|round|array|asarray|stable_order)"
)
_BUILTINS = {
    *("abs", "all", "any", "bool", "bytes", "dict", "divmod", "enumerate", "float", "format", "int", "isinstance"),
    *("len", "list", "map", "max", "min", "object", "pow", "print", "range", "repr", "reversed", "round", "set"),
    *("slice", "sorted", "str", "sum", "tuple", "type", "zip"),
}
_METHODS = {
    *("get_shape", "as_list", "assert_has_rank", "assert_is_compatible_with", "with_rank", "is_fully_defined"),
    *("format", "join", "split", "lower", "upper", "strip", "startswith", "endswith", "replace", "encode", "decode"),
    *("items", "keys", "values", "get", "index", "count", "copy", "astype", "reshape", "tolist"),
}
Definition = tuple[Module, Function | ast.ClassDef]


def public(name: str) -> str:
    """A name below `tf.`, without the private module that old code took it from."""
    return re.sub(r"^python\.(framework\.(ops|dtypes|constant_op)|ops\.(array|math|io|parsing|string)_ops)\.", "", name)


def is_stateless(name: str) -> bool:
    """Whether the op, named below `tf.`, keeps no state."""
    name = public(name)
    return bool(_STATELESS.fullmatch(name)) and (name.startswith(("app.", "flags.")) or not _STATEFUL.search(name))


def is_random(name: str) -> bool:
    return bool(re.search("random|truncated_normal|multinomial|dropout|sample_distorted", name))


def definitions(module: Module, node: ast.AST) -> list[Definition]:
    """The project's functions or classes that a name or a method of `self` stands for, if it can be nothing else."""
    parts = dotted(node)
    if not parts or not isinstance(node, Dotted):
        return []
    if parts[0] == "self":
        classes = (
            (member, owner) for member in (module, *module.importers) for owner in member.names.nodes(ast.ClassDef)
        )
        methods = [(member, item) for member, owner in classes for item in owner.body if isinstance(item, Function)]
        named: list[Definition] = [(member, item) for member, item in methods if [item.name] == parts[1:]]
        return named if any(member is module for member, _ in named) and not module.names.values(node) else []
    home, values, rest = links.definitions(module, node) or (module, [], [])
    candidates: list[Definition] = [(home, value) for value in values if isinstance(value, Function | ast.ClassDef)]
    return candidates if len(candidates) == len(values) and not rest else []


class Purity:
    """Checks code and all that it calls, and remembers what it has seen."""

    def __init__(self, excused: set[ast.AST] | None = None) -> None:
        self.seen: list[tuple[Module, ast.AST]] = []
        self._excused = excused or set()

    def require(self, module: Module, node: ast.AST) -> None:
        if (module, node) in self.seen:
            return
        self.seen.append((module, node))
        for inner in self._walk(node):
            if isinstance(inner, ast.Global | ast.Nonlocal | ast.Yield | ast.YieldFrom | ast.Await | ast.NamedExpr):
                raise Refused(f"its per-example code has {flow.quoted(inner)}")
            if isinstance(inner, Function):
                self._require_contained(module, inner)
            elif isinstance(inner, Dotted) and isinstance(inner.ctx, ast.Load):
                self._require_name(module, inner)
            elif isinstance(inner, ast.Call):
                self._require_call(module, inner)

    def _walk(self, node: ast.AST) -> Iterator[ast.AST]:
        if node not in self._excused:
            yield node
            for child in () if dotted(node) else ast.iter_child_nodes(node):
                yield from self._walk(child)

    def _require_contained(self, module: Module, function: Function) -> None:
        outer = flow.changes(module, *function.body) - (flow.variables(function) - {"self"})
        outer -= {"self"} if function.name == "__init__" else set()
        if outer and (name := min(outer)) not in flow.variables(flow.scope_of(module, function)) - {"self"}:
            raise Refused(f"{function.name} changes `{name}`, which outlives the example")

    def _require_name(self, module: Module, node: ast.expr) -> None:
        target = module.target(node)
        name = module.tf_name(node)
        is_own = target.startswith("tfload.") and not _LIBRARIES.fullmatch(target)
        if is_own or target.startswith(("tf_slim", "keras")) or (below_tf(target) and not is_stateless(name)):
            raise Refused(f"its per-example code uses `{ast.unparse(node)}`")
        for home, definition in definitions(module, node):
            self.require(home, definition)

    def _require_call(self, module: Module, call: ast.Call) -> None:
        name, spelt = module.tf_name(call.func), ast.unparse(call.func)
        if name:
            self._require_name(module, call.func)
            seeds = [keyword.value for keyword in call.keywords if keyword.arg in ("seed", "seed2", None)]
            seeds += call.args[_BEFORE_SEED.get(re.split("[._]", name)[-1], 1) :][:1]
            seeds += [argument for argument in call.args if isinstance(argument, ast.Starred)]
            if is_random(name) and not all(map(is_none, seeds)):
                raise Refused(f"`{spelt}` has a seed, and its draws would change on several threads")
            if isinstance(module.names.parent[call], ast.Expr) and not name.startswith("logging."):
                raise Refused(f"the result of `{spelt}` is not used, so it never ran, and in a function it would")
        elif not (definitions(module, call.func) or is_harmless(module, call) or _changes_its_object(module, call)):
            raise Refused(f"the source does not show what `{spelt}` does")


def _changes_its_object(module: Module, call: ast.Call) -> bool:
    return getattr(call.func, "attr", "") in flow.CHANGING_METHODS and not module.target(call.func)


def is_harmless(module: Module, call: ast.Call) -> bool:
    """Whether it is a known function of Python or NumPy that changes nothing."""
    if target := module.target(call.func):
        return bool(_LIBRARIES.fullmatch(target))
    if isinstance(call.func, ast.Name) and not module.names.values(call.func):
        builtin = getattr(builtins, call.func.id, None)
        return call.func.id in _BUILTINS or (isinstance(builtin, type) and issubclass(builtin, Exception))
    return getattr(call.func, "attr", "") in _METHODS


def is_pure(module: Module, node: ast.AST) -> bool:
    try:
        Purity().require(module, node)
    except Refused:
        return False
    return True


def may_change(module: Module, statement: ast.stmt) -> set[str]:
    """The variables that may hold something else once it has run."""
    names = flow.writes(module, statement)
    for call in flow.calls_in(statement):
        if not is_harmless(module, call) and not module.target(call.func).startswith(("tensorflow.", "tfload.")):
            arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
            names |= {argument.id for argument in arguments if isinstance(argument, ast.Name)}
            if isinstance(call.func, ast.Attribute) and not module.target(call.func):
                names.add(flow.root(call.func))
            for home, definition in definitions(module, call.func):
                names |= flow.declared(definition)
                names |= flow.changes(home, *definition.body) - flow.variables(definition)
    return names


def has_effects(module: Module, node: ast.AST, seen: tuple[ast.AST, ...] = ()) -> bool:
    """Whether it may change a Python object or a global that was there before it ran."""
    fresh = set()
    if isinstance(node, Function):
        fresh = flow.binds(*node.body) - {parameter.arg for parameter in node.args.args}
    for inner in ast.walk(node):
        if isinstance(inner, ast.Global | ast.Nonlocal):
            return True
        is_stored = isinstance(inner, ast.Attribute | ast.Subscript) and not isinstance(inner.ctx, ast.Load)
        if is_stored and flow.root(inner) not in fresh:
            return True
        if isinstance(inner, ast.AugAssign) and flow.root(inner.target) not in fresh:
            return True
        if isinstance(inner, ast.Call) and not is_harmless(module, inner):
            callees, callers = definitions(module, inner.func), (*seen, node)
            if any(has_effects(home, callee, callers) for home, callee in callees if callee not in callers):
                return True
            builds = module.target(inner.func).startswith(("tensorflow.", "tfload.", "time."))
            is_known = builds or getattr(inner.func, "attr", "") in ("read", "set_shape")
            if not (is_known or callees or flow.root(inner.func) in fresh):
                return True
    return False
