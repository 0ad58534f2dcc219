"""Report what today's TensorFlow and Keras lack, and no other rule has mended."""

import ast
import functools
import re
from collections.abc import Iterator

from tfload.migrate.analysis import fallbacks
from tfload.migrate.analysis.module import Module
from tfload.migrate.analysis.names import Reference
from tfload.migrate.catalog import below_keras, exists, status, tf_name_of, within
from tfload.migrate.rules.keras import keras_imports
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit, Located, Note

NAME = "removed-api"

_ESTIMATOR = "is gone with Estimator. Rewrite the model for Keras. tfload.from_queue_pipeline takes its input."
_SEQ2SEQ = (
    "is gone, and has no successor. Write the decoder's steps in a tf.while_loop, or on keras.layers.RNN and Attention."
)
_DEAD_PACKAGES = (
    "tflearn",
    "prettytensor",
    "sugartensor",
    "tensorlayer",
    "theano",
    "lasagne",
    "recurrentshop",
    "skflow",
)
_OLD_PROTOBUF = "Today's protobuf refuses what an old protoc wrote. Write its files again, with protoc --python_out."
_BACKEND_TEST = re.compile("backend", re.IGNORECASE)
_IS_THEANO = re.compile(r"""== *["']theano""")
_STAND_IN = "tfload.legacy.Removed"
_REMEDIES = {
    "contrib": "is gone with the rest of tf.contrib, and has no exact successor. Rewrite this part.",
    **dict.fromkeys(("estimator", "contrib.learn", "contrib.timeseries", "python.estimator"), _ESTIMATOR),
    "examples": "is gone with TensorFlow's tutorials. Rewrite this part.",
    **dict.fromkeys(("contrib.seq2seq", "contrib.legacy_seq2seq", "nn.seq2seq"), _SEQ2SEQ),
    "python": "was private to TensorFlow, and is gone. Rewrite this part on public names.",
}
_KERAS_REMEDIES = {
    **dict.fromkeys(("KerasClassifier", "KerasRegressor"), "Call the model's fit in a loop over the splits."),
    **dict.fromkeys(
        ("convert_kernel", "convert_all_kernels_in_model"), "It served Theano's weights: flip each kernel with np.flip."
    ),
    **{"TimeDistributedDense": "Use TimeDistributed(Dense(...)).", "HDF5Matrix": "Use an h5py dataset."},
    "model_from_yaml": "Use model_from_json.",
}


def check(module: Module) -> Iterator[Edit | Note]:
    messages = functools.cache(functools.partial(_message, module))
    for reference in module.references:
        node, name = reference.node, reference.targets[0]
        if name == _STAND_IN:
            name = _stood_for(module, node)
        if len(reference.targets) > 1 or node in module.handled or not (message := messages(name)):
            continue
        is_tried = _is_expected_to_fail(module, node) or _follows_a_tried_import(module, reference)
        if not is_tried and not _is_for_theano(module, reference):
            yield module.source.note(node, NAME, message)
    for statement, dependency in module.imports:
        if dependency.is_generated and "_descriptor.FieldDescriptor(" in dependency.source.text:
            yield module.source.note(statement, NAME, _OLD_PROTOBUF)
    for item in module.names.imported:
        if item.alias in module.handled or not (message := messages(item.target)):
            continue
        if _is_expected_to_fail(module, item.statement) or _is_under_backend_test(module, item.statement, item.target):
            continue
        if not module.references_through(item) or item.name == "*" or item.value != item.target:
            yield module.source.note(item.alias, NAME, message)
        elif not module.silenced(item.alias, NAME):
            stand_in = module.importing.spell(_STAND_IN, item.statement, [item])
            module.importing.replace(item, f'{item.name} = {stand_in}("{item.target}")')


def _stood_for(module: Module, node: Located) -> str:
    """The name whose import an earlier run put off."""
    arguments = getattr(module.names.parent[node], "args", [])
    return str(constant(arguments[0])) if arguments else ""


def _is_expected_to_fail(module: Module, node: Located) -> bool:
    """Whether it is one of two ways that the program tries."""
    for statement in fallbacks.try_statements(module, node):
        is_tried = all(node.lineno < later.lineno for later in (*statement.orelse, *statement.finalbody))
        is_caught = fallbacks.catches_missing_name(module, statement, is_import=isinstance(node, ast.stmt))
        if is_tried and is_caught and len(statement.body) <= 8:
            return True
    return False


def _follows_a_tried_import(module: Module, reference: Reference) -> bool:
    """Whether it is in the same `try` as an import that fails first, and is expected to."""
    for statement in fallbacks.try_statements(module, reference.node):
        for item in reference.imports:
            if module.names.parent[item.statement] is statement and _is_expected_to_fail(module, item.statement):
                return bool(_message(module, item.target))
    return False


def _is_for_theano(module: Module, reference: Reference) -> bool:
    """Whether it, or its import, is reached only if Keras runs on Theano."""
    places = (reference.node, *(item.statement for item in reference.imports[:1]))
    return any(_is_under_backend_test(module, place, reference.targets[0]) for place in places)


def _is_under_backend_test(module: Module, node: ast.AST, target: str) -> bool:
    if within(target, "theano"):
        return fallbacks.is_under_test(module, node, _BACKEND_TEST)
    return "convert_" in target and fallbacks.is_under_test(module, node, _IS_THEANO)


def _message(module: Module, target: str) -> str | None:
    if (name := below_keras(target)) is not None:
        is_private = ".python." in target and module.dialect.keras == "3"
        if is_private or not keras_imports.is_gone(target, module.keras_target):
            return None
        return _for_keras(name, target)
    package = target.partition(".")[0]
    if package in _DEAD_PACKAGES and not any(item.target.startswith(package) for item in module.links):
        return f"The {package} package does not run on today's TensorFlow. Rewrite this part for Keras."
    if within(target, "tf_slim"):
        return None if exists(target) else f"tf-slim has no {target.removeprefix('tf_slim.')}. Rewrite this part."
    name = tf_name_of(target)
    if not within(target, "tensorflow") or not (status(name) == "gone" or within(name, "contrib", "estimator")):
        return None
    family = max((prefix for prefix in _REMEDIES if within(name, prefix)), key=len, default="")
    if _REMEDIES.get(family) in (_ESTIMATOR, _SEQ2SEQ):
        name = family  # It is one cause, however many of its names are used.
    return f"tf.{name} " + _REMEDIES.get(family, "is not in today's TensorFlow. Replace it with its successor.")


def _for_keras(name: str, target: str) -> str:
    if within(target, "keras_contrib"):
        return "The keras-contrib package does not run today. Copy this part of it into the project, and migrate again."
    if keras_imports.successor(target, "v1") and not keras_imports.successor(target, "3"):
        return f"Keras 3 has no keras.{name}. tf-keras has: let the rule tf-keras move the project there."
    remedy = _KERAS_REMEDIES.get(name.rpartition(".")[2], "Nothing does the same, so rewrite this part.")
    return f"Neither Keras 3 nor tf-keras has keras.{name}. {remedy}"
