"""Give a program's own layers what they could rely on in old Keras, such as shapes that are tuples."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import is_none
from tfload.migrate.catalog import below_keras
from tfload.migrate.old_keras import tables
from tfload.migrate.text.source import Edit

NAME = "keras-layers"

_METHODS = {"build", "call", "step", "compute_output_shape", "get_output_shape_for"}


def check(module: Module) -> Iterator[Edit]:
    if module.keras_target == "3" or not module.dialect.is_keras_1_or_2:
        return
    for layer in module.names.nodes(ast.ClassDef):
        methods = {node.name for node in layer.body if isinstance(node, ast.FunctionDef)}
        if methods & _METHODS and _is_layer(module, layer) and not module.silenced(layer, NAME):
            yield module.source.decorate(layer, module.importing.spell("tfload.legacy.layer", layer))
            yield from _tests_of_weights(module, layer)


def _tests_of_weights(module: Module, layer: ast.ClassDef) -> Iterator[Edit]:
    """`if self.bias:` asked whether there is one. Today's variables answer with their value."""
    for node in ast.walk(layer):
        if isinstance(node, ast.If | ast.IfExp) and isinstance(node.test, ast.Attribute):
            makers = [usage.last_name(value) for value in module.names.values(node.test) if not is_none(value)]
            if makers and all(maker in ("add_weight", "variable") for maker in makers):
                yield from module.source.wrap(module.source.span(node.test), "", " is not None")


def _is_layer(module: Module, layer: ast.ClassDef, depth: int = 0) -> bool:
    for base in layer.bases:
        name = below_keras(module.target(base))
        if name and (tables.successor(name) or "").startswith(("layers.", "=tfload.legacy.Recurrent")):
            return True
        home, values = sources.values_of(module, base)
        if depth < 8 and any(
            isinstance(binding, ast.ClassDef) and _is_layer(home, binding, depth + 1) for binding in values
        ):
            return True
    return False
