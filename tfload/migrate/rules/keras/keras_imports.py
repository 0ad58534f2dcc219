"""Send Keras's names to where they are now, in the Keras that the project is to run on."""

import ast
import functools
import re
from collections.abc import Iterator

from tfload.migrate.analysis import sources
from tfload.migrate.analysis.module import Module
from tfload.migrate.catalog import below_keras, exists, within
from tfload.migrate.editing import writing
from tfload.migrate.editing.redirect import redirect
from tfload.migrate.old_keras import calls, needs, tables
from tfload.migrate.text.lists import constant
from tfload.migrate.text.source import Edit

NAME = "keras-imports"

_ROOTS = {"v1": "tensorflow.compat.v1.keras", "v2": "tensorflow.keras"}
_OPTIMIZERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam", "Optimizer")
# Today's have these names, and do something else than Keras 1's and 2's.
_CHANGED = {"callbacks.ModelCheckpoint": "ModelCheckpoint", "backend.batch_dot": "batch_dot"}
_CHANGED |= {
    f"{home}.{kind}_crossentropy": f"{'backend' if home == 'backend' else 'losses'}.{kind}_crossentropy"
    for home in ("backend", "losses", "metrics")
    for kind in ("binary", "categorical", "sparse_categorical")
}
_CHANGED |= {
    f"{home}.{name}": f"losses.{name}" for home in ("losses", "metrics") for name in ("hinge", "squared_hinge")
}
_SPATIAL = re.compile(r"layers\.(Conv|Convolution|(Max|Avg|Average)Pool(ing)?)2D")
_CHANNELS_FIRST = r"""(?:set_image_\w+\(|(?:data_format|dim_ordering)\s*=\s*)["'](?:th|channels_first)["']"""
_CHANGED_IN_KERAS_3 = {"optimizers.Nadam": "Nadam"} | {
    f"{home}.hard_sigmoid": "hard_sigmoid" for home in ("backend", "activations")
}


@functools.cache
def successor(full_name: str, target: str, prefer_tf: bool = False) -> str | None:
    """The full name under which the target has it, which may be the same one."""
    name = below_keras(full_name)
    if name is None:
        return None
    keeps_package = within(full_name, "keras") and not prefer_tf
    if target == "3" and keeps_package and exists(full_name) and tables.has("3", name):
        return full_name
    new = name if tables.has(target, name) else tables.successor(name)
    if new is None:
        return None
    if new.startswith("="):
        return new[1:] if target != "3" or not new.startswith("=tf_keras") else None
    if not tables.has(target, new):
        return None
    if target == "v2" and new.removeprefix("optimizers.") in _OPTIMIZERS:
        new = new.replace("optimizers.", "optimizers.legacy.")
    if new == "__version__" and target != "3":
        return "tf_keras.__version__"
    stays = keeps_package and exists(f"keras.{new}".rstrip("."))
    return f"{_ROOTS.get(target, 'keras' if stays else 'tensorflow.keras')}.{new}".rstrip(".")


def is_gone(full_name: str, target: str) -> bool:
    """Whether importing it by this very name fails."""
    name = below_keras(full_name)
    if name is None:
        return False
    if target != "3":
        return not (within(full_name, "tensorflow.keras", _ROOTS["v1"]) and tables.has(target, name))
    full_name = full_name.replace(".compat.v1", "")
    return not (within(full_name, "keras", "tensorflow.keras") and exists(full_name) and tables.has("3", name))


def check(module: Module) -> Iterator[Edit]:
    if not module.keras_names:
        return
    target, replaced = module.keras_target, _replaced(module)
    moved = _moved_to_tf(module) if target == "3" else set()

    def choose(full_name: str) -> str | None:
        name = below_keras(full_name)
        if name is None or (within(full_name, "tensorflow.python") and module.dialect.keras == "3"):
            return None
        if stand_in := replaced.get(name) or replaced.get(tables.successor(name) or ""):
            return f"tfload.legacy.{stand_in}"
        new = successor(full_name, target, within(full_name, *moved))
        same = (full_name, full_name.replace(".compat.v1", "")) if target == "3" else (full_name,)
        return None if new in same else new

    yield from _imdb(module)
    yield from _by_place(module)
    for item in module.names.imported:
        # `import keras.layers` gives a name to `keras` too.
        names_package = item.is_plain and item.value == "keras" != item.target
        if names_package and target != "3" and not module.silenced(item.alias, NAME):
            module.importing.retarget(item, _ROOTS[target])
            module.handled.add(item.alias)
    yield from redirect(module, NAME, choose, lambda name: "python.keras" not in name and is_gone(name, target))


def _replaced(module: Module) -> dict[str, str]:
    """The stand-ins for names that still exist."""
    version, target = module.dialect.keras, module.keras_target
    replaced = dict(_CHANGED) if version in ("1", "2") else {}
    if version != "3" and target == "3":
        replaced |= _CHANGED_IN_KERAS_3
    if version != "3" and target == "v1":
        replaced["callbacks.TensorBoard"] = "TensorBoard"
    if version in ("1", "2") and target != "3":
        replaced |= {"models.load_model": "load_model", "models.save_model": "save_model"}
        if sources.mentions(module, needs.MASKS):
            replaced |= {"layers.Bidirectional": "Bidirectional", "layers.TimeDistributed": "TimeDistributed"}
        if sources.mentions(module, r"\bMerge\("):
            replaced |= {"models.Sequential": "Sequential", "Sequential": "Sequential"}
    # Keras 1 had a function of this name, and Keras 2 a module.
    if any(name == "layers.merge" and module.names.call_of(node) for node, name in module.keras_names):
        replaced["layers.merge"] = "merge"
    return replaced


def _moved_to_tf(module: Module) -> set[str]:
    """Keras 3 keeps `keras.backend`, but its old functions are in `tensorflow.keras.backend` alone."""
    moved = {
        reference.base
        for reference in module.references
        if reference.base != "keras" and within(successor(reference.targets[0], "3") or "", "tensorflow.keras")
    }
    for item in module.names.imported:
        # The users may be in other files, and tensorflow.keras has all that keras has.
        is_lent = item.name == "*" or (bool(module.borrowers) and within(item.value, "keras.backend"))
        if is_lent and within(item.value, "keras.backend", "keras.preprocessing"):
            moved.add(item.value)
    return moved


def _imdb(module: Module) -> Iterator[Edit]:
    if module.dialect.keras != "3":
        for call, name in calls.of_names(module):
            has_no_start = any(keyword.arg == "start_char" and constant(keyword) is None for keyword in call.keywords)
            if name == "datasets.imdb.load_data" and has_no_start:
                yield from _respelled(module, call.func, "tfload.legacy.load_imdb")


def _by_place(module: Module) -> Iterator[Edit]:
    """Names whose successor depends on how they are used."""
    if module.keras_target == "3" or not module.dialect.is_keras_1_or_2:
        return
    for node, name in calls.named(module):
        call, new = module.names.call_of(node), ""
        keywords = {keyword.arg: keyword for keyword in call.keywords} if call else {}
        if name.startswith("optimizers.") and isinstance(module.names.parent[node], ast.ClassDef):
            # These are the classes whose `get_updates` a subclass can replace.
            new = f"tf_keras.src.optimizers.optimizer_v1.{name.rpartition('.')[2]}"
        elif name == "layers.Lambda" and call:
            if "output_shape" in keywords or call.args[1:] or needs.makes_variables(module, call):
                new = "tfload.legacy.Lambda"
        elif name == "layers.BatchNormalization" and constant(keywords.get("mode")) == 2:
            new = "tfload.legacy.BatchStatistics"
        elif name == "layers.UpSampling2D" and constant(keywords.get("interpolation")) == "bilinear":
            new = "tfload.legacy.CornerUpSampling2D"
        elif call and _SPATIAL.fullmatch(name) and _needs_another_layout(module):
            yield from writing.wrap(module, node, "on_any_device")
        if new:
            yield from _respelled(module, node, new)


def _needs_another_layout(module: Module) -> bool:
    """Whether layers with channels first have to be replaced. In graph mode, `use_tf_keras` mends them all."""
    return module.keras_target == "v2" and sources.mentions(module, _CHANNELS_FIRST)


def _respelled(module: Module, node: ast.expr, new: str) -> Iterator[Edit]:
    if not module.silenced(node, NAME):
        module.handled.add(node)
        module.importing.respelled.add(node)
        yield module.source.replace(node, module.importing.spell(new, node))
