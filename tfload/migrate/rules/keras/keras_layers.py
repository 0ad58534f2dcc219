"""Give a program's own layers what they could rely on in old Keras, such as shapes that are tuples."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import sources, usage
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Binding, is_none
from tfload.migrate.catalog import below_keras
from tfload.migrate.old_keras import tables
from tfload.migrate.text.source import Edit

NAME = "keras-layers"

_METHODS = {"build", "call", "step", "compute_output_shape", "get_output_shape_for"}


def check(module: Module) -> Iterator[Edit]:
    if module.keras_target == "3" or not module.dialect.is_keras_1_or_2:
        return
    for kind in module.names.nodes(ast.ClassDef):
        methods = {node.name for node in kind.body if isinstance(node, ast.FunctionDef)}
        if methods & _METHODS and _is_layer(module, kind) and not module.silenced(kind, NAME):
            start = module.source.span(kind)[0]
            decorator = module.importing.spell("tfload.legacy.layer", kind)
            yield Edit(start, start, f"@{decorator}{module.source.newline}{module.source.indent(kind)}", (2,))
            yield from _tests_of_weights(module, kind)


def _tests_of_weights(module: Module, kind: ast.ClassDef) -> Iterator[Edit]:
    """`if self.bias:` asked whether there is one. Today's variables answer with their value."""
    for node in ast.walk(kind):
        test = node.test if isinstance(node, ast.If | ast.IfExp) else None
        values = (
            [binding for binding in module.names.values(test) if not is_none(binding)]
            if isinstance(test, ast.Attribute)
            else []
        )
        if test and values and all(map(_makes_a_weight, values)):
            yield from module.source.wrap(module.source.span(test), "", " is not None")


def _makes_a_weight(value: Binding) -> bool:
    return isinstance(value, ast.Call) and usage.last_name(value) in ("add_weight", "variable")


def _is_layer(module: Module, kind: ast.ClassDef, depth: int = 0) -> bool:
    for base in kind.bases:
        name = below_keras(module.target(base))
        if name and (tables.successor(name) or "").startswith(("layers.", "=tfload.legacy.Recurrent")):
            return True
        home, values = sources.values_of(module, base)
        if depth < 8 and any(
            isinstance(binding, ast.ClassDef) and _is_layer(home, binding, depth + 1) for binding in values
        ):
            return True
    return False
