"""Turn on TF1 behaviour in the programs that run a session, and in no module that they merely import.

Turning it on in an input module would break any Keras program that imports that module.
"""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import links
from tfload.migrate.analysis.module import Module, Use
from tfload.migrate.text.source import Edit, Note

NAME = "graph-mode"

_ALREADY_CHOSEN = ("disable_v2_behavior", "disable_eager_execution", "enable_eager_execution", "enable_v2_behavior")


def check(module: Module) -> Iterator[Edit | Note]:
    if module.keras_target == "v1":
        return  # The move to tf-keras has turned it on.
    sessions = module.sessions or _graph_of_a_script(module)
    chosen = module.using(*_ALREADY_CHOSEN, "contrib.eager.enable_eager_execution")
    if not sessions or chosen or all(module.silenced(use.node, NAME) for use in sessions):
        return
    # TF2 code may open a session on purpose, on a graph of its own.
    if all(use.pinned for use in sessions) and not module.tf1_names and (module.using("Graph") or module.is_modern):
        return
    if module.is_modern:
        message = (
            "This file runs a session, which needs graph mode, and also uses Keras or eager code, which graph "
            "mode breaks. Remove the session, or run it inside `with tf.Graph().as_default():`, with tf.compat.v1 "
            "before the TF1 names."
        )
        yield module.source.note(sessions[0].node, NAME, message)
        return
    # A guard would keep the call from a TF1 file that imports this one to run its session.
    importable = _is_importable(module, sessions) and all(neighbour.is_modern for neighbour in module.importers)
    for item in sessions[0].imports:
        statement = item.statement
        # A module that is imported first may build its part of the graph there and then.
        first = _first_import_of_tf_code(module, statement.lineno)
        lines = _switch(module, first or statement)
        if importable and _is_alone_at_top(module, first or statement):
            lines = ['if __name__ == "__main__":', *(f"    {line}" for line in lines)]
        yield module.source.add_after(statement, *lines) if first is None else module.source.add_before(first, *lines)


def _first_import_of_tf_code(module: Module, last_line: int) -> ast.stmt | None:
    for statement, dependency in module.imports:
        if statement.lineno <= last_line and links.loads_tensorflow(dependency) and _is_alone_at_top(module, statement):
            return statement
    return None


def _is_alone_at_top(module: Module, statement: ast.stmt) -> bool:
    return statement.col_offset == 0 and module.source.is_alone(statement)


def _graph_of_a_script(module: Module) -> list[Use]:
    """A script with no session of its own, which eager mode would stop all the same."""
    uses = [use for use in module.using("placeholder", "train.export_meta_graph") if not (use.is_import or use.pinned)]
    return uses if module.main_guards and not module.importers and not module.is_modern else []


def _switch(module: Module, statement: ast.stmt) -> list[str]:
    for item in module.names.imported:
        value = module.importing.value(item)
        if item.statement is statement and value in ("tensorflow", "tensorflow.compat.v1"):
            return [f"{item.name}{'.compat.v1' if value == 'tensorflow' else ''}.disable_v2_behavior()"]
    return ["from tensorflow.compat.v1 import disable_v2_behavior", "disable_v2_behavior()"]


def _is_importable(module: Module, sessions: list[Use]) -> bool:
    """Whether the file has a `__main__` guard, and importing it opens no session."""
    deferred = [
        *module.main_guards,
        *(node for node in module.source.tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)),
    ]
    return bool(module.main_guards) and all(
        any(node.lineno <= use.node.lineno <= (node.end_lineno or 0) for node in deferred) for use in sessions
    )
