"""import_meta_graph for a program whose graph has tf.data functions."""

import secrets
from typing import Any

import tensorflow as tf

from tfload.runtime import tf_internals


def import_meta_graph(
    meta_graph_or_file: Any, clear_devices: bool = False, import_scope: str | None = None, **kwargs: Any
) -> Any:
    """tf.train.import_meta_graph, which also works after the program has built its input again.

    TensorFlow gives imported ops new names where theirs are taken. It refuses functions, so this renames them.

    >>> import_meta_graph("model.meta").restore(session, "model")
    """
    saved = tf.compat.v1.MetaGraphDef()
    if not isinstance(meta_graph_or_file, tf.compat.v1.MetaGraphDef):
        meta_graph_or_file = tf_internals.read_meta_graph(meta_graph_or_file)
    saved.CopyFrom(meta_graph_or_file)
    _rename_functions(saved.graph_def)
    return tf.compat.v1.train.import_meta_graph(saved, clear_devices, import_scope, **kwargs)


def _rename_functions(graph: Any) -> None:
    """All get new names, since the program may also build its input after the import."""
    suffix, functions = secrets.token_hex(4), graph.library.function
    names = {function.signature.name: f"{function.signature.name}_{suffix}" for function in functions}
    for function in functions:
        function.signature.name = names[function.signature.name]
    for gradient in graph.library.gradient:
        gradient.function_name, gradient.gradient_func = names[gradient.function_name], names[gradient.gradient_func]
    for node in (*graph.node, *(node for function in functions for node in function.node_def)):
        node.op = names.get(node.op, node.op)
        for value in node.attr.values():
            for called in [value.func] if value.HasField("func") else value.list.func:
                called.name = names.get(called.name, called.name)
