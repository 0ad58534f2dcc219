"""Give Keras's arguments their present names and places, and write out the defaults that have changed."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.old_keras import arguments, calls, parameters
from tfload.migrate.text.lists import Arguments, constant, has_keyword
from tfload.migrate.text.source import Edit, Level, Note

NAME = "keras-arguments"

_UNDECIDED = (
    "Up to Keras 2.3 this had another meaning or default, and nothing shows which Keras the project was written for. "
    "Migrate it again with --keras 2 if that was the keras package before 2.4, or else with --keras 3."
)
# Where the difference decides whether a model learns.
_MOST_CHANGED = ("optimizers.Adadelta", "optimizers.Adagrad")


def check(module: Module) -> Iterator[Edit | Note]:
    if not module.is_beside_keras:
        return
    if module.dialect.keras == "3":
        yield from _undecided(module)
        return
    target = module.keras_target
    keras_calls = [(call, name) for call, name in calls.of_names(module) if not name.startswith("=")]
    keras_calls += [
        (call, f"Model.{method.attr}") for call, method in calls.of_methods(module, "compile", "fit", "evaluate")
    ]
    # Inner calls first, since an argument that moves takes their edits along.
    for call, name in sorted(keras_calls, key=lambda pair: module.source.span(pair[0])[1]):
        if name == "callbacks.ModelCheckpoint" and module.dialect.keras != "tf":
            continue  # Its stand-in takes the old arguments.
        keras_call = arguments.KerasCall(module, call, name, target)
        yield from keras_call.edits()
        for parameter in keras_call.lacking():
            message = f"{name.rpartition('.')[2]} has no {parameter} now, and nothing does the same. Rewrite the call."
            yield module.source.note(keras_call.by_name[parameter], NAME, message)
        if name == "callbacks.TensorBoard" and target != "v1":
            module.packages.add("tensorboard")  # TensorFlow no longer brings it.
    yield from _uncalled(module)
    if target == "3" and module.uses_keras:
        for node in module.names.nodes(ast.Constant):
            if node.value == "hard_sigmoid" and isinstance(module.names.parent[node], ast.Call | ast.keyword):
                yield module.source.replace(node, module.importing.spell("tfload.legacy.hard_sigmoid", node))


def _uncalled(module: Module) -> Iterator[Edit]:
    """A class in a table or a variable, as in `{"adadelta": Adadelta}[name]()`."""
    for node, name in calls.named(module):
        is_kept = isinstance(module.names.parent[node], ast.Dict | ast.List | ast.IfExp | ast.Return | ast.arguments)
        if is_kept and (defaults := parameters.changed_defaults(module, name, module.keras_target)):
            yield from parameters.with_defaults(module, node, defaults, module.keras_target)


def _undecided(module: Module) -> Iterator[Note]:
    if "keras" in module.dialect.reasons or not any(item.value.startswith("keras") for item in module.names.imported):
        return
    for call, name in calls.of_names(module):
        has_rate = bool(call.args) or has_keyword(call, "learning_rate")
        if name in _MOST_CHANGED and not has_rate:
            yield module.source.note(call, NAME, _UNDECIDED, Level.RESULTS)
    for call, _ in calls.of_methods(module, "compile"):
        texts = (str(constant(argument)).lower() for argument in Arguments(module.source, call).spans)
        if any(text in ("adadelta", "adagrad") for text in texts):
            yield module.source.note(call, NAME, _UNDECIDED, Level.RESULTS)
