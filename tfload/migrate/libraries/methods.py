"""Methods of other libraries' objects that are renamed or gone. The source seldom shows an object's type."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.libraries import RULE
from tfload.migrate.text.source import Edit, Note

# For each package that a program has to import, the old names of methods and the new ones.
_RENAMED = {
    "sklearn": {"get_feature_names": "get_feature_names_out"},
    "threading": {"isAlive": "is_alive"},
    "xml": {"getiterator": "iter"},
}
# Those whose successor takes other arguments, or gives something else.
REMEDIES = {
    "numpy": {"itemset": "Write array[index] = value."},
    "pandas": {
        "get_value": "Write frame.at[row, column].",
        "set_value": "Write frame.at[row, column] = value.",
        "reindex_axis": "Write frame.reindex(labels, axis=axis).",
        "from_csv": "Write pandas.read_csv(path, index_col=0).",
        "convert_objects": "Write frame.apply(pandas.to_numeric).",
    },
    "matplotlib": {"tostring_rgb": "Write numpy.asarray(canvas.buffer_rgba())[..., :3].tobytes()."},
}


def changes(module: Module) -> Iterator[Edit | Note]:
    source = module.source
    for package, successors in _RENAMED.items():
        for call, method in _calls(module, package, *successors):
            yield source.rename(method, successors[method.attr])
            if package == "sklearn":
                yield from source.wrap(source.span(call), "", ".tolist()")
    for call, _ in _calls(module, "xml", "getchildren"):
        yield from writing.as_function(module, call, "builtins.list")
    for call, _ in _calls(module, "numpy", "ptp"):
        yield from writing.as_function(module, call, "numpy.ptp")
    for package, remedies in REMEDIES.items():
        for call, method in _calls(module, package, *remedies):
            # Keras's backend and Theano's variables have get_value and set_value too, with fewer arguments.
            if not method.attr.endswith("_value") or len(call.args) == 2 + (method.attr == "set_value"):
                yield source.note(call, RULE, f"{package} has no {method.attr} now. {remedies[method.attr]}")
    if sources.mentions(module, r"\bscipy(?:\.| import )sparse"):
        for attribute in usage.attribute_reads(module, "A"):
            is_own = isinstance(attribute.value, ast.Name) and sources.mentions(module, r"\.A\s*=[^=]|['\"-]A['\"]")
            if not is_own:
                yield from writing.attribute_as_function(module, attribute, "dense")


def _calls(module: Module, package: str, *names: str) -> Iterator[tuple[ast.Call, ast.Attribute]]:
    for call, method in module.method_calls(*names):
        is_function = module.target(method) and method.attr != "from_csv"
        is_own = method.attr in usage.defined_methods(module)
        if usage.program_imports(module, package) and not (is_function or is_own or module.silenced(call, RULE)):
            yield call, method
