"""Mend what a model no longer has or takes, such as `predict_classes` and old forms of `class_weight`."""

import ast
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import dotted
from tfload.migrate.editing import writing
from tfload.migrate.old_keras import calls
from tfload.migrate.text.lists import Arguments
from tfload.migrate.text.source import Edit, Level, Note

NAME = "keras-methods"

# What only old Keras's loop gave to a callback.
_CALLBACKS_NEED = r"\bself\.validation_data\b(?!\s*=[^=])|\bon_batch_end\b"
_AT_A_NODE = ("get_input_at", "get_input_shape_at", "get_output_at", "get_output_shape_at")
_GRAPH_ATTRIBUTES = (
    *(f"{side}_layers{part}" for side in ("input", "output") for part in ("_node_indices", "_tensor_indices")),
    *("container_nodes", "nodes_by_depth", "layers_by_depth", "flattened_layers"),
)
_GONE = {
    "to_yaml": "Keras no longer writes YAML. Use to_json, and model_from_json.",
    "metrics_tensors": "This is gone. Call tfload.legacy.add_metric(model, name, tensor) in place of both appends.",
    **dict.fromkeys(
        _GRAPH_ATTRIBUTES, "A model no longer shows this part of its graph. Use its inputs, outputs and layers."
    ),
}
# Attributes of the image iterators and of Tokenizer: today's name, and the calls that make such an object.
_FLOWS = ("flow", "flow_from_directory", "DirectoryIterator", "NumpyArrayIterator")
_RENAMED = {
    "nb_sample": ("samples", _FLOWS),
    "nb_class": ("num_classes", _FLOWS),
    "num_class": ("num_classes", _FLOWS),
    "N": ("n", _FLOWS),
    "X": ("x", _FLOWS),
    "nb_words": ("num_words", ("Tokenizer",)),
}
_NUMBERED = re.compile(
    r"(?:dense|conv[123]d|activation|dropout|flatten|lstm|gru|batch_normalization|embedding|input|max_pooling[123]d)_\d+"
)
_RENUMBERED = (
    "Old Keras numbered the layers that had no name from 1, and today's first has no number. Give the layer a name, "
    "unless the model is loaded from an old file."
)


def check(module: Module) -> Iterator[Edit | Note]:
    if module.dialect.keras == "3" or not module.is_beside_keras:
        return
    source = module.source
    for call, method in calls.of_methods(module, "predict_classes", "predict_proba"):
        yield from writing.as_function(module, call, method.attr)
    yield from _fit(module)
    if module.keras_target == "3":
        for node in module.attributes.get("lr", ()):
            if getattr(node.value, "attr", "") == "optimizer":
                yield source.rename(node, "learning_rate")
    if module.keras_target == "v1" and module.dialect.keras != "tf":
        yield from _added(module)
    for name, message in _GONE.items():
        if name != "to_yaml" or "import yaml" not in source.text:
            for node in module.attributes.get(name, ()):
                if node not in module.handled:
                    yield source.note(node, NAME, message)
    if module.dialect.keras != "tf":
        if module.keras_target != "3":
            yield from _layers(module)
        yield from _renumbered_layers(module)
        yield from _updates(module)
        yield from _renamed_attributes(module)


def _renamed_attributes(module: Module) -> Iterator[Edit]:
    for old, (new, makers) in _RENAMED.items():
        for node in module.attributes.get(old, ()):
            if _is_of_keras(module, node, makers):
                yield module.source.rename(node, new)


def _is_of_keras(module: Module, node: ast.Attribute, makers: tuple[str, ...]) -> bool:
    """Whether the attribute is taken from what one of Keras's `makers` gave."""
    if not sources.mentions(module, rf"\b(?:{'|'.join(makers)})\("):
        return False
    # A project may have its own copy of the old class.
    if sources.mentions(module, rf"\b(?:def|class) (?:{'|'.join(makers)})\b"):
        return False
    values = sources.values_or_itself(module, node.value)
    if all(usage.last_name(value) in makers for value in values):
        return True
    # The source does not show the object, as of a parameter. A telling name is enough, if nothing else can have it.
    spellings = node.attr.replace("_", "[_-]")
    defined = rf"""\b(?:{spellings}["']|{node.attr}\s*=(?!=)|def {node.attr}\b|self\.{node.attr}\b)"""
    return node.attr.startswith("nb_") and not module.target(node) and not sources.mentions(module, defined)


def _added(module: Module) -> Iterator[Edit]:
    """A model's own losses, and metrics that two statements in a row append to its lists."""
    for call, method in calls.of_methods(module, "add_loss"):
        if dotted(method.value) != ["self"]:
            yield from writing.as_function(module, call, "add_loss")
    source, appends = module.source, {}
    for call, method in module.method_calls("append"):
        if isinstance(method.value, ast.Attribute) and len(call.args) == 1:
            appends[method.value.attr, source.text_of(method.value.value), call.lineno] = call, method.value
    for (attribute, model, line), (call, tensors) in appends.items():
        naming = appends.get(("metrics_names", model, line - 1)) or appends.get(("metrics_names", model, line + 1))
        if attribute != "metrics_tensors" or not naming:
            continue
        statement = module.names.parent[naming[0]]
        if isinstance(statement, ast.Expr) and statement not in module.handled:
            module.handled.update((tensors, statement))
            name, tensor = (module.take(source.span(append.args[0])) for append in (naming[0], call))
            yield source.remove(statement)
            yield source.replace(call, f"{writing.spell(module, 'add_metric', call)}({model}, {name}, {tensor})")


def _updates(module: Module) -> Iterator[Edit]:
    """Up to Keras 2.0.6, an optimizer's `get_updates` took the weights, their constraints, and then the loss."""
    for call, _ in module.method_calls("get_updates"):
        arguments = Arguments(module.source, call)
        if len(call.args) == 3 and not arguments.is_unpacked:
            weights, constraints, loss = call.args
            module.take(arguments.spans[constraints])
            yield from arguments.remove(constraints)
            yield arguments.name(weights, "params")
            yield arguments.name(loss, "loss")


def _fit(module: Module) -> Iterator[Edit]:
    has_old_loop = module.keras_target == "v1" and module.dialect.keras != "tf"
    for call, method in calls.of_methods(module, "fit", "fit_generator"):
        if has_old_loop and method.attr == "fit_generator":
            continue
        if has_old_loop and sources.mentions(module, _CALLBACKS_NEED):
            yield from writing.as_function(module, call, "fit")
            continue
        arguments = Arguments(module.source, call)
        weights = arguments.keywords.get("class_weight")
        if weights and not _is_plain(module, weights.value):
            yield from writing.wrap_in_stand_in(module, arguments.value_span(weights), "class_weight", call)


def _is_plain(module: Module, weights: ast.expr) -> bool:
    """Whether it is from classes to weights, which is all that today's Keras takes."""
    if module.target(getattr(weights, "func", weights)) == "tfload.legacy.class_weight":
        return True
    values = sources.values_or_itself(module, weights)
    keys = [key for binding in values for key in (binding.keys if isinstance(binding, ast.Dict) else [None])]
    return all(isinstance(key, ast.Constant) and isinstance(key.value, int) for key in keys)


def _layers(module: Module) -> Iterator[Edit]:
    """What tf-keras's layers no longer have, or no longer let a program change."""
    for node in usage.attribute_reads(module, "_keras_shape"):
        yield from writing.attribute_as_function(module, node, "tensorflow.compat.v1.keras.backend.int_shape")
    for call, method in calls.of_methods(module, *_AT_A_NODE):
        yield from writing.as_function(module, call, method.attr)
    for call, method in module.method_calls("pop"):
        if isinstance(method.value, ast.Attribute) and method.value.attr == "layers" and not call.args:
            yield from writing.attribute_as_function(module, method.value, "pop_layer", whole=call)
    for node in module.attributes.get("name", ()):
        if isinstance(node.ctx, ast.Store):
            makers = (getattr(binding, "func", node) for binding in sources.values_of(module, node.value)[1])
            if "layer" in module.source.text_of(node.value) or any("keras" in module.target(maker) for maker in makers):
                yield module.source.rename(node, "_name")


def _renumbered_layers(module: Module) -> Iterator[Note]:
    for call, _ in module.method_calls("get_layer"):
        name = next((part.value for part in ast.walk(call) if isinstance(part, ast.Constant)), None)
        is_given = name in sources.captures(module, r"""name\s*=\s*["'](\w+)["'](?!\s*\)\s*\.)""")
        if isinstance(name, str) and _NUMBERED.fullmatch(name) and not is_given:
            yield module.source.note(call, NAME, _RENUMBERED, Level.RESULTS)
