"""Move a project to the tf-keras package where it needs what Keras 3 lacks, such as graph mode or tf.layers."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis import links, sources
from tfload.migrate.analysis.module import Module, Use
from tfload.migrate.analysis.names import Imported
from tfload.migrate.catalog import within
from tfload.migrate.old_keras.target import MARKER, SETTING
from tfload.migrate.rules.tensorflow import contrib, old_names
from tfload.migrate.text.source import Edit

NAME = "tf-keras"

_PACKAGES = ("tensorflow", "tf_slim", "keras", "keras_applications", "keras_contrib", "keras_preprocessing")
_LAYERS = ("layers", "nn.rnn_cell", "python.ops.rnn_cell")


def _layers(module: Module) -> list[Use]:
    cells = [use for use in module.using("contrib.rnn") if contrib.successor(f"tensorflow.{use.name}")]
    private = [use for use in module.using("python", "models") if _leads_to_layers(use.name)]
    return module.using(*_LAYERS) + cells + private


def _leads_to_layers(name: str) -> bool:
    """Whether a private name is sent to a public one that tf-keras provides."""
    new = old_names.successor(f"tensorflow.{name}") or ""
    return within(new.removeprefix("tensorflow.compat.v1."), *_LAYERS)


def check(module: Module) -> Iterator[Edit]:
    if module.decisions or (module.keras_target != "3" and sources.mentions(module, r"use_tf_keras\(")):
        yield from _move(module)
        return
    # slim's networks all use its batch_norm.
    slim = module.using("contrib.slim", "contrib.layers")
    if any(use.name.endswith("batch_norm") or ".nets." in use.name for use in slim if not use.pinned):
        module.packages.add("tf-keras")
    if SETTING in module.source.text or not module.group_has("tf.layers", _layers):
        return
    if not links.loads(module, "tf.layers", _layers):
        return
    own = _layers(module)
    if own and all(module.silenced(use.node, NAME) for use in own):
        return
    if not own and not module.sessions and module.importers:
        return
    module.packages.add("tf-keras")
    top = _first_import(module)
    if top is None:
        return
    # TensorFlow reads the setting as it is imported.
    earlier = [value for value in module.names.at_top("os") if isinstance(value, Imported) and value.value == "os"]
    has_os = any(item.statement.col_offset == 0 and item.statement.lineno < top.lineno for item in earlier)
    yield module.source.add_before(top, *["import os"] * (not has_os), f'os.environ["{SETTING}"] = "1"')


def _move(module: Module) -> Iterator[Edit]:
    """Every file that imports TensorFlow or Keras makes the choice first, as any of them may be the first to run."""
    module.packages.add("tf-keras")
    if module.imports_from(*_PACKAGES) and MARKER not in module.source.text and (top := _first_import(module)):
        mode = "graph_mode=False" if module.keras_target == "v2" else ""
        yield module.source.add_before(top, "import tfload", f"tfload.legacy.{MARKER}{mode})")
        module.importing.provide("import tfload", top)


def _first_import(module: Module) -> ast.stmt | None:
    """The first top-level statement that may import TensorFlow."""
    statements = [item.statement for item in module.names.imported if within(item.target, *_PACKAGES)]
    if module.keras_target == "3":
        statements += [statement for statement, dependency in module.imports if links.loads_tensorflow(dependency)]
    if not statements:
        return None
    first = min(statements, key=lambda statement: statement.lineno)
    *_, top, _ = first, *module.names.ancestors(first)
    assert isinstance(top, ast.stmt)
    return top
