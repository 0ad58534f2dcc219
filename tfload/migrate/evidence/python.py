"""What shows that a file is Python 2, or Python 3.

The python2 rule removes each proof of Python 2 that is listed here, so that a second run finds none.
"""

import ast
import dataclasses
from collections.abc import Iterator

from tfload.migrate.analysis import usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import within
from tfload.migrate.dialect import Clue
from tfload.migrate.python2 import classes, guards, methods, renames, sequences, statements
from tfload.migrate.python2.arithmetic import division, numbers

_SYNTAX = {
    **{ast.JoinedStr: "an f-string", ast.AnnAssign: "an annotation", ast.Nonlocal: "nonlocal"},
    **{ast.YieldFrom: "yield from", ast.AsyncFunctionDef: "async", ast.NamedExpr: ":="},
}
_NAMES = (
    *("urllib.request", "urllib.parse", "urllib.error", "collections.abc", "_pickle", "asyncio"),
    *("dataclasses", "importlib.reload", "importlib.util", "functools.lru_cache", "itertools.zip_longest"),
    *("itertools.accumulate", "time.perf_counter", "time.process_time", "time.monotonic", "os.cpu_count"),
    *("os.scandir", "os.replace", "math.inf", "math.log2", "subprocess.run", "random.choices", "shutil.which"),
    *("tempfile.TemporaryDirectory", "types.SimpleNamespace", "contextlib.suppress", "__future__.annotations"),
)
_BUILTINS = ("FileNotFoundError", "FileExistsError", "PermissionError", "ModuleNotFoundError", "NotADirectoryError")
_KEYWORDS = {"makedirs": "exist_ok", "glob": "recursive", "print": "flush"}
# Python 2 has these only as backports, or they serve code that runs on both.
_PACKAGES = (
    "pathlib",
    "typing",
    "queue",
    "configparser",
    "concurrent",
    "statistics",
    "tkinter",
    "six",
    "builtins",
    "future",
    "past",
)
_FOR_BOTH = {"absolute_import", "division", "print_function"}


@dataclasses.dataclass(frozen=True)
class _Findings:
    """The first of each kind in a file, or nothing."""

    proof_of_2: str
    proof_of_3: str
    sign_of_3: str


def clues(module: Module) -> Iterator[Clue]:
    name, own, program = module.path.name, _findings(module), _findings_of_group(module.group[0])
    if module.has_python2_syntax:
        yield Clue("python", ("2",), f"the syntax of {name}")
    elif own.proof_of_3:
        yield Clue("python", ("3",), f"{own.proof_of_3} in {name}")
    # A Python 3 program may hold an xrange that is never reached.
    elif own.proof_of_2 and not program.proof_of_3:
        yield Clue("python", ("2",), f"{own.proof_of_2} in {name}")
    elif not program.proof_of_2 and module.imports_from("tfload"):
        yield Clue("python", ("3",), f"tfload in {name}")
    elif own.sign_of_3:
        yield Clue("python", ("3",), f"{own.sign_of_3} in {name}", is_proof=False)
    elif guards.futures(module) and not guards.futures(module) >= _FOR_BOTH and not program.sign_of_3:
        yield Clue("python", ("2",), f"__future__ in {name}", is_proof=False)


@usage.once_per_module
def _findings(module: Module) -> _Findings:
    if module.has_python2_syntax:
        return _Findings("the syntax", "", "")
    if proof := next(_proofs_of_3(module), ""):
        return _Findings("", proof, "")
    return _Findings(next(_proofs_of_2(module), ""), "", next(_signs_of_3(module), ""))


@usage.once_per_module
def _findings_of_group(first: Module) -> _Findings:
    findings = [_findings(module) for module in first.group]
    # A program that imports a file with a print statement did not run on Python 3.
    is_python2 = any(module.has_python2_syntax for module in first.group)
    return _Findings(
        max(finding.proof_of_2 for finding in findings),
        "" if is_python2 else max(finding.proof_of_3 for finding in findings),
        max(finding.sign_of_3 for finding in findings),
    )


def _proofs_of_2(module: Module) -> Iterator[str]:
    shebang = statements.SHEBANG.match(module.source.text)
    if shebang and shebang[1].startswith("2") and not module.silences.cover(0, guards.RULE):
        yield f"#!python{shebang[1]}"
    yield from renames.proofs(module)
    for _, method in methods.dict_calls(module):
        is_of_pandas = method.attr == "iteritems" and usage.program_imports(module, "pandas")
        if not is_of_pandas and method.attr not in usage.defined_methods(module):
            yield method.attr
    yield from ("a print statement" for _ in statements.print_statements(module))
    yield from ("a sort by cmp" for _ in classes.comparisons(module))
    for node in division.divisions(module):
        if not isinstance(node, ast.BinOp) or not numbers.is_count(module, node):
            continue
        if not _has_float(node) and guards.is_open(module, node):
            yield "`/` in a range or a slice"
    for call in usage.builtin_calls(module, *sequences.LAZY):
        if sequences.needs_a_list(module, call) and guards.is_open(module, call):
            yield f"{usage.last_name(call)} as a list"


def _has_float(node: ast.expr) -> bool:
    return any(
        isinstance(getattr(part, "value", None), float) or usage.last_name(part) == "float" for part in ast.walk(node)
    )


def _proofs_of_3(module: Module) -> Iterator[str]:
    names = module.names
    yield from (text for kind, text in _SYNTAX.items() if names.nodes(kind))
    shebang = statements.SHEBANG.match(module.source.text)
    if shebang and shebang[1].startswith("3"):
        yield f"#!python{shebang[1]}"
    for function in names.nodes(ast.FunctionDef):
        if function.returns or any(parameter.annotation for parameter in function.args.args):
            yield "an annotation"
        if function.args.kwonlyargs:
            yield "a keyword-only parameter"
    yield from ("metaclass=" for owner in names.nodes(ast.ClassDef) if owner.keywords)
    yield from ("raise from" for statement in names.nodes(ast.Raise) if statement.cause)
    yield from ("@" for node in names.nodes(ast.BinOp) if type(node.op) is ast.MatMult)
    yield from ("a starred item" for node in names.nodes(ast.Starred) if not isinstance(names.parent[node], ast.Call))
    if any(item.target.startswith(("future.", "builtins.")) for item in names.imported):
        return  # These give Python 2 the names below.
    yield from (text for node, text in _calls_of_3(module) if guards.runs_on_python3(module, node))
    for item in names.imported:
        if within(item.target, *_NAMES) and guards.runs_on_python3(module, item.statement):
            yield item.target
    for reference in module.references:
        if reference.targets[0] in _NAMES and guards.runs_on_python3(module, reference.node):
            yield reference.targets[0]
    for node in names.unbound:
        if isinstance(node, ast.Name) and node.id in _BUILTINS and guards.runs_on_python3(module, node):
            yield node.id


def _calls_of_3(module: Module) -> Iterator[tuple[ast.Call, str]]:
    yield from ((call, "super()") for call in usage.builtin_calls(module, "super") if not call.args)
    for call in usage.calls_named(module, *_KEYWORDS):
        name = usage.last_name(call)
        for keyword in call.keywords:
            is_known = name == "print" or module.target(call.func) in ("os.makedirs", "glob.glob")
            if is_known and keyword.arg == _KEYWORDS[name]:
                yield call, f"{name}({keyword.arg}=)"
            elif name == "print" and keyword.arg and "print_function" not in guards.futures(module):
                yield call, f"print({keyword.arg}=)"
    for call in [*usage.builtin_calls(module, "open"), *usage.calls_to(module, "pickle.load", "pickle.loads")]:
        for keyword in call.keywords:
            if keyword.arg in ("encoding", "newline", "errors"):
                yield call, f"{usage.last_name(call)}({keyword.arg}=)"


def _signs_of_3(module: Module) -> Iterator[str]:
    for item in module.names.imported:
        if item.package in _PACKAGES and item not in module.links:
            yield item.target
    if "print_function" not in guards.futures(module):
        yield from ("print(a, b)" for call in usage.builtin_calls(module, "print") if len(call.args) > 1)
    for node in division.divisions(module):
        is_rounded_up = usage.last_name(module.names.parent[node]) == "ceil"
        if isinstance(node, ast.BinOp) and is_rounded_up and not _has_float(node):
            yield "ceil(a / b)"
    for call in usage.builtin_calls(module, "list"):
        if call.args and usage.builtin(module, call.args[0]) in sequences.LAZY:
            yield f"list({usage.last_name(call.args[0])}())"
