"""Have tf.layers, RNN cells and slim's batch_norm come from the tf-keras package, since Keras 3 has none of them."""

import ast
from collections.abc import Iterator

from tfload.migrate import links
from tfload.migrate.catalog import within
from tfload.migrate.module import Module, Use
from tfload.migrate.names import Imported
from tfload.migrate.rules import contrib
from tfload.migrate.source import Edit, Note

NAME = "tf-keras"

_SETTING = "TF_USE_LEGACY_KERAS"
_LAYERS = ("layers", "nn.rnn_cell", "python.ops.rnn_cell")
_TRAINING = ("fit", "fit_generator", "train_on_batch")


def _layers(module: Module) -> list[Use]:
    cells = [use for use in module.using("contrib.rnn") if contrib.successor(f"tensorflow.{use.name}")]
    return module.using(*_LAYERS) + cells + (module.using("keras") if builds_graphs_with_keras(module) else [])


def builds_graphs_with_keras(module: Module) -> bool:
    """Whether tf.keras layers go into a session's graph, which Keras 3's cannot."""
    if not module.uses_keras or module.looks_like_tf2 or not module.tf1_names or module.method_calls(*_TRAINING):
        return False
    if any(within(item.target, "keras") for item in module.names.imported):
        return False
    users = links.users(module)
    return any(one.sessions for one in users) and not any(one.method_calls(*_TRAINING) for one in users)


def is_used(module: Module) -> bool:
    """Whether this file's tf.keras is tf-keras, or is going to be."""
    return any(_SETTING in one.source.text or _layers(one) for one in links.loaded(module))


def check(module: Module) -> Iterator[Edit | Note]:
    # slim's networks all use its batch_norm.
    slim = module.using("contrib.slim", "contrib.layers")
    if any(use.name.endswith("batch_norm") or ".nets." in use.name for use in slim if not use.pinned):
        module.packages.add("tf-keras")
    below = links.reach([module], links.imported)
    if _SETTING in module.source.text or not any(map(_layers, {module, *below})):
        return
    own = _layers(module)
    if (own and all(module.silenced(use.node, NAME) for use in own)) or not (
        own or module.sessions or not module.importers
    ):
        return
    module.packages.add("tf-keras")
    statements = [
        item.statement for item in module.names.imported if within(item.target, "tensorflow", "tf_slim", "keras")
    ]
    statements += [statement for statement, other in module.imports if any(one.uses for one in links.loaded(other))]
    first = min(statements, key=lambda statement: statement.lineno)
    top = next(node for node in (first, *module.names.ancestors(first)) if node in module.source.tree.body)
    assert isinstance(top, ast.stmt)
    for item in module.names.imported:
        if within(item.target, "keras") and module.uses_keras:
            message = "This is Keras 3, whose layers do not mix with those of tf.layers. Import tensorflow.keras."
            yield module.source.note(item.statement, NAME, message)
            break
    # TensorFlow reads the setting as it is imported.
    earlier = [value for value in module.names.at_top("os") if isinstance(value, Imported) and value.value == "os"]
    has_os = any(item.statement.col_offset == 0 and item.statement.lineno < top.lineno for item in earlier)
    yield module.source.add_before(top, *["import os"] * (not has_os), f'os.environ["{_SETTING}"] = "1"')
