"""What shows which Keras a file was written for."""

import ast
from collections.abc import Iterator

from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import within
from tfload.migrate.dialect import Clue
from tfload.migrate.old_keras import arguments, calls, needs, tables, target
from tfload.migrate.text.lists import constant, ending, has_keyword

_BEFORE_3, _UP_TO_2_3, _SINCE_2 = ("1", "2", "tf"), ("1", "2"), ("2", "tf", "3")
_KERAS_1_KEYWORDS = ("nb_epoch", "samples_per_epoch", "nb_val_samples", "val_samples", "nb_worker", "show_accuracy")
_KERAS_2_KEYWORDS = ("epochs", "steps_per_epoch", "validation_steps", "steps", "workers")
_KERAS_2_NAMES = ("initializers", "losses", "utils.Sequence", "utils.to_categorical", "backend.image_data_format")
_KERAS_3_NAMES = ("ops", "random", "saving", "Variable", "Layer", "config")
# Keras 2.9 moved the image functions here.
_MOVED_IN_2_9 = ("utils.load_img", "utils.img_to_array", "utils.pad_sequences")
# Sizes that are far likelier a kernel and its stride than a kernel's two sides.
_STRIDED = {(size, 2) for size in range(3, 8)}
# The versions that are left possible, what shows it, and whether that is proof.
_Found = tuple[tuple[str, ...], str, bool]


def clues(module: Module) -> Iterator[Clue]:
    if target.MARKER in module.source.text:
        yield Clue("keras", ("3",), f"{module.path.name} is migrated")
        return
    for find in (_todays, _names, _calls, _methods, _habits):
        for versions, sign, is_proof in find(module):
            yield Clue("keras", versions, f"{sign} in {module.path.name}", is_proof)


def _todays(module: Module) -> Iterator[_Found]:
    is_migrated = module.imports_from("tfload")
    if module.keras_names and (is_migrated or any(within(name, *_KERAS_3_NAMES) for _, name in module.keras_names)):
        yield ("3",), "today's names", False


def _names(module: Module) -> Iterator[_Found]:
    if module.imports_from("tensorflow.python.keras", "tensorflow.contrib.keras") and not module.looks_like_tf2:
        yield ("tf",), "a private path to tf.keras", True
    for name in dict.fromkeys(name for _, name in module.keras_names):
        new = tables.successor(name) or ""
        if within(name, "initializations", "utils.visualize_util"):
            yield ("1",), f"keras.{name}", True
        elif new.endswith(("legacy.Merge", "legacy.merge")):
            yield _UP_TO_2_3, f"keras.{name}", True
            yield ("1",), f"keras.{name}", False
        elif not tables.has("3", name) and target.SETTING not in module.source.text:
            # A name with no successor is still there after a migration, so it is only a sign.
            yield _BEFORE_3, f"keras.{name}", new.startswith("=") or tables.has("v1", new or name)
        is_new_layer = new.startswith("layers.") and tables.signature("2", new) and not tables.signature("1", new)
        if is_new_layer or within(name, *_KERAS_2_NAMES):
            yield _SINCE_2, f"keras.{name}", True
    if any(within(name, *_MOVED_IN_2_9) for _, name in module.keras_names):
        yield ("tf", "3"), "keras.utils", True


def _calls(module: Module) -> Iterator[_Found]:
    for call, name in calls.of_names(module):
        keras_1, keras_2, keras_3 = (tables.signature(version, name) for version in "123")
        known = [signature.defaults if signature else {} for signature in (keras_1, keras_2, keras_3)]
        for keyword in filter(None, (keyword.arg for keyword in call.keywords)):
            in_1, in_2, in_3 = (keyword in parameters for parameters in known)
            if name.endswith("Model"):
                in_1, in_2, in_3 = keyword in ("input", "output"), keyword.endswith("puts"), keyword.endswith("puts")
            if keyword in ("input_dim", "input_length", "weights", "name"):
                continue
            if in_1 and not in_2 and not in_3:
                yield _UP_TO_2_3 if keyword != "epsilon" else _BEFORE_3, f"{keyword}=", True
                yield ("1",), f"{keyword}=", False
            elif in_2 and keras_1 and not in_1:
                yield _SINCE_2, f"{keyword}=", True
            if (in_2 and keras_3 and not in_3 and keyword != "alpha") or keyword == "batch_input_shape":
                yield _BEFORE_3, f"{keyword}=", True
        is_2d_convolution = name.startswith("layers.Conv") and name.endswith("2D")
        if is_2d_convolution and len(call.args) > 1 and isinstance(call.args[1], ast.Tuple):
            yield _SINCE_2, "a kernel's size as a pair", True
        if name == "callbacks.ModelCheckpoint" and _path_lacks_suffix(call, ".h5", ".keras"):
            yield _BEFORE_3, "a checkpoint's name", True
        if arguments.has_keras_1_kernel(call, name) and len({ast.dump(size) for size in call.args[1:3]}) == 1:
            yield ("1",), "a kernel's size as two arguments", False


def _path_lacks_suffix(call: ast.Call, *suffixes: str) -> bool:
    """Whether the source shows how the first argument ends, and that is with none of these."""
    end = ending(call.args[0]) if call.args else None
    return bool(end and not end.endswith(suffixes))


def _methods(module: Module) -> Iterator[_Found]:
    if not module.is_beside_keras:
        return
    for _, method in calls.of_methods(module, *calls.GENERATOR_METHODS, "predict_classes"):
        yield _BEFORE_3, method.attr, True
    for call, method in calls.of_methods(module, "fit", *calls.GENERATOR_METHODS):
        if method.attr == "fit_generator" and len(call.args) > 3:
            yield ("1", "tf"), "fit_generator's fourth argument by position", True
        for keyword in call.keywords:
            if keyword.arg in _KERAS_1_KEYWORDS:
                yield _UP_TO_2_3, f"{keyword.arg}=", True
                yield ("1",), f"{keyword.arg}=", False
            elif keyword.arg in _KERAS_2_KEYWORDS:
                yield _SINCE_2, f"{keyword.arg}=", True
    for call, _ in calls.of_methods(module, "save_weights"):
        if _path_lacks_suffix(call, ".weights.h5"):
            yield _BEFORE_3, "a name for save_weights", True
    yield from ((_BEFORE_3, f".{name}", True) for name in needs.REMOVED_ATTRIBUTES if name in module.attributes)


def _habits(module: Module) -> Iterator[_Found]:
    """From the most telling to the least."""
    if not module.keras_names:
        return
    if module.looks_like_tf2:
        yield ("tf", "3"), "TensorFlow 2 code", False
    for call, name in calls.of_names(module):
        old, new = (tables.signature(version, name) for version in ("2", "3"))
        added = (new.defaults.keys() - old.defaults.keys()) if old and new and name.startswith("callbacks.") else set()
        if has_keyword(call, *added):
            yield ("tf", "3"), "an argument of Keras 2.4 or later", False
        if arguments.has_keras_1_kernel(call, name) and (constant(call.args[1]), constant(call.args[2])) in _STRIDED:
            yield ("tf", "3"), "a stride by position", False
    is_tf_keras = module.imports_from("tensorflow.keras") or module.using("keras")
    if is_tf_keras:
        yield ("tf", "3"), "tf.keras", False
    elif module.uses_keras:
        yield ("1", "2", "3"), "the keras package", False
    # TensorFlow 2's tutorials began with such a line too.
    if module.imports_from("__future__") and not is_tf_keras:
        yield _BEFORE_3, "__future__", False
    if "val_acc'" in module.source.text or 'val_acc"' in module.source.text:
        yield _BEFORE_3, "val_acc", False
