"""fit_generator and its kin become fit, evaluate and predict over tfload.from_generator or from_sequence."""

import ast
import contextlib
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.editing import writing
from tfload.migrate.old_keras.calls import GENERATOR_METHODS, is_on_super
from tfload.migrate.old_keras.generator_call import WORKER_OPTIONS, GeneratorCall, Unclear
from tfload.migrate.text.lists import Arguments, argument_of
from tfload.migrate.text.source import Edit, Note

NAME = "fit-generator"

_METHODS = ("fit", "evaluate", "predict")
# Their models have methods of these names too.
_OTHER_LIBRARIES = ("torch", "poutyne", "pytoune", "torchsample", "deepchem")


def check(module: Module) -> Iterator[Edit | Note]:
    called = set()
    for call, method in module.method_calls(*GENERATOR_METHODS, *_METHODS):
        called.add(method)
        if module.silenced(call, NAME):
            continue
        is_keras = _is_keras(module, call, method)
        # These run as they are, so they are rewritten only for speed.
        if (not is_keras or module.keras_target == "v2") and _fits_on_a_flow(module, call, method):
            with contextlib.suppress(Unclear):
                yield from list(GeneratorCall(module, call, method, NAME).rewritten())
            continue
        if not is_keras:
            continue
        if module.keras_target != "3":
            yield from _on_tf_keras(module, call, method)
            continue
        try:
            if method.attr in GENERATOR_METHODS:
                _check_owner(module, method)
            yield from list(GeneratorCall(module, call, method, NAME).rewritten())
        except Unclear as why:
            remedy = f"Call {method.attr.removesuffix('_generator')} on tfload.from_generator(...) by hand."
            yield module.source.note(call, NAME, f"This {method.attr} is unchanged, because {why}. {remedy}")
    if "_generator" in module.source.text:
        for node in module.names.nodes(ast.Attribute):
            is_gone = node.attr in GENERATOR_METHODS and module.keras_target == "3" and not module.target(node)
            if is_gone and node not in called and not sources.defines(module.project, node.attr):
                message = f"Keras 3 has no {node.attr}, and it is not called here. Mend the place where it is."
                yield module.source.note(node, NAME, message)


def _on_tf_keras(module: Module, call: ast.Call, method: ast.Attribute) -> Iterator[Edit]:
    """tf-keras has tf.keras's methods. Those of Keras 1 and 2 differed from them."""
    is_old = module.dialect.is_keras_1_or_2 and module.keras_target == "v1"
    if is_old and method.attr in GENERATOR_METHODS and not is_on_super(method):
        yield from writing.as_function(module, call, method.attr)
        if module.dialect.keras == "1":
            yield Arguments(module.source, call).append('counts="samples"')


def _fits_on_a_flow(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    may_have_flows = module.keras_target != "v1" and sources.mentions(module, "ImageDataGenerator")
    if not may_have_flows or not method.attr.startswith("fit"):
        return False
    data = argument_of(call, "x", 0) or argument_of(call, "generator")
    if sources.kind(module, data) not in ("sequence", "generator"):
        return False
    return sources.holds_a_flow(module, data) and not sources.is_own_method(module, method)


def _is_keras(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    if method.attr in _METHODS:
        # Keras 2.3 to 2.15 took the workers in `fit` itself.
        options = {keyword.arg for keyword in call.keywords} & set(WORKER_OPTIONS)
        return bool(options - {"workers"} or (options and module.uses_keras))
    may_be_keras = bool(module.keras_names) or not module.imports_from(*_OTHER_LIBRARIES)
    return may_be_keras and not sources.is_own_method(module, method)


def _check_owner(module: Module, method: ast.Attribute) -> None:
    inside = module.names.enclosing(method)
    home, values = sources.values_of(module, method.value)
    is_model = any(isinstance(value, ast.Call) and "keras" in home.target(value.func) for value in values)
    if sources.defines(module.project, method.attr) and not is_model and not (inside and inside.name == method.attr):
        raise Unclear(f"the project has a {method.attr} of its own, which this may be")
