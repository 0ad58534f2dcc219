"""Write the tables from which the codemod knows TensorFlow, Keras and tf-slim without importing them.

Run it with the newest TensorFlow: python tools/tf_names.py
"""

import importlib
import pkgutil
import types
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

TABLE = Path(__file__).parent.parent / "tfload/migrate/tables/tf_names.txt"
MEMBERS = TABLE.with_name("module_names.txt")
# These have lost names that no version of today's API has.
OLDEST_MODULES = ("image", "nn", "summary", "train")
# Lazily loaded, not exported, or the same by construction.
NOT_COMPARED = {"compat", "keras", "raw_ops", "lite", "experimental", "mlir", "python", "core", "compiler", "tools"}


def compare(old: types.ModuleType, new: types.ModuleType, prefix: str = "") -> Iterator[str]:
    for name in sorted({*dir(old), *dir(new)}):
        if name.startswith("_"):
            continue
        before, after = vars(old).get(name, old), vars(new).get(name, new)
        if name in NOT_COMPARED:
            same = True
        elif before is old or after is new:
            yield f"{prefix}{name} {'v2' if before is old else 'v1'}"
            continue
        elif isinstance(before, types.ModuleType) and isinstance(after, types.ModuleType):
            same = True
            if prefix.count(".") < 2 and before.__name__.startswith("tensorflow."):
                yield from compare(before, after, f"{prefix}{name}.")
        else:
            same = before is after or (isinstance(before, str | int) and before == after)
        if not same or not prefix:
            yield f"{prefix}{name} {'same' if same else 'differs'}"


def table() -> str:
    return "\n".join(sorted(compare(tf.compat.v1, tf))) + "\n"


def members(module: types.ModuleType, name: str) -> Iterator[str]:
    """A line for this module and for those below it: its name, and its members'."""
    path = getattr(module, "__path__", [])
    inside = {info.name for info in pkgutil.iter_modules(path) if not info.name.endswith("_test")}
    names = {member for member in {*dir(module), *inside} if not member.startswith("_")}
    yield " ".join([name, *sorted(names)])
    packages = {info.name for info in pkgutil.iter_modules(path) if info.ispkg}
    for member in sorted(packages & names - {"src", "ops"}):
        yield from members(importlib.import_module(f"{module.__name__}.{member}"), f"{name}.{member}")


def members_table() -> str:
    roots = {"keras": "keras", "tensorflow.keras": "keras._tf_keras.keras", "tf_slim": "tf_slim"}
    lines = [line for name, real in roots.items() for line in members(importlib.import_module(real), name)]
    for name in OLDEST_MODULES:
        either = {*dir(getattr(tf, name)), *dir(getattr(tf.compat.v1, name))}
        lines.append(" ".join([f"tf.{name}", *sorted(member for member in either if not member.startswith("_"))]))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())
    MEMBERS.write_text(members_table())
