"""Turn on TF1 behaviour in the programs that run a session, and in no module that they merely import.

Turning it on in an input module would break any Keras program that imports that module.
"""

import ast
from collections.abc import Iterator

from tfload.migrate.module import Module, Use
from tfload.migrate.names import dotted
from tfload.migrate.rules import compat_import
from tfload.migrate.source import Edit, Note

NAME = "graph-mode"

_ALREADY_CHOSEN = ("disable_v2_behavior", "disable_eager_execution", "enable_eager_execution", "enable_v2_behavior")


def check(module: Module) -> Iterator[Edit | Note]:
    sessions = module.sessions
    if not sessions or module.using(*_ALREADY_CHOSEN):
        return
    # TF2 code may open a session on purpose, on a graph of its own.
    if all(use.pinned for use in sessions) and (module.using("Graph") or module.looks_like_tf2 or module.uses_keras):
        return
    if module.uses_keras or module.looks_like_tf2:
        message = (
            "This file runs a session, which needs graph mode, and also uses Keras or eager code, which graph "
            "mode breaks. Remove the session, or build its graph inside `with tf.Graph().as_default():`."
        )
        yield module.source.note(sessions[0].node, NAME, message)
        return
    # A guard would keep the call from a TF1 file that imports this one to run its session.
    importable = _is_importable(module.source.tree, sessions) and all(other.is_modern for other in module.importers)
    for statement in sessions[0].imports:
        # A module that is imported first may build its part of the graph there and then.
        earlier = [first for first, other in module.imports if other.uses and first.lineno < statement.lineno]
        first = next((one for one in earlier if one.col_offset == 0 and module.source.is_alone(one)), None)
        lines = _switch(module, statement if first is None else first)
        if importable and (first or (statement.col_offset == 0 and module.source.is_alone(statement))):
            lines = ['if __name__ == "__main__":', *(f"    {line}" for line in lines)]
        yield module.source.add_after(statement, *lines) if first is None else module.source.add_before(first, *lines)


def _switch(module: Module, statement: ast.stmt) -> list[str]:
    for use in module.uses:
        if isinstance(use.node, ast.alias) and statement in use.imports and not use.name:
            bound = use.node.asname or use.node.name
            return [
                f"{bound}{'' if use.pinned or compat_import.applies(module) else '.compat.v1'}.disable_v2_behavior()"
            ]
    return ["from tensorflow.compat.v1 import disable_v2_behavior", "disable_v2_behavior()"]


def _is_importable(tree: ast.Module, sessions: list[Use]) -> bool:
    """Whether the file has a `__main__` guard, and importing it opens no session."""
    guards = [
        node
        for node in tree.body
        if isinstance(node, ast.If) and isinstance(node.test, ast.Compare) and dotted(node.test.left) == ["__name__"]
    ]
    deferred = guards + [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    return bool(guards) and all(
        any(node.lineno <= use.node.lineno <= (node.end_lineno or 0) for node in deferred) for use in sessions
    )
