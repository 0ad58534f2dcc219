"""Write the tables from which the codemod knows TensorFlow, Keras and tf-slim without importing them.

`make tables` runs it with the newest TensorFlow: python tools/tf_names.py FOLDER, where FOLDER has the old ones.
"""

import functools
import importlib
import json
import pkgutil
import subprocess
import sys
import types
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
from tf_keras.api._v1.keras.__internal__.legacy import rnn_cell as rnn_cells

TABLE = Path(__file__).parent.parent / "tfload/migrate/tables/tf_names.txt"
MEMBERS = TABLE.with_name("module_names.txt")
PRIVATE = TABLE.with_name("tf_private_names.txt")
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
    for member in sorted(packages & names - {"src"}):
        yield from members(importlib.import_module(f"{module.__name__}.{member}"), f"{name}.{member}")


def tf_members(path: str) -> Iterator[str]:
    """Likewise, with all that either version of today's API has."""
    modules = [
        functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), root)
        for root in (tf, tf.compat.v1)
    ]
    names = {name: vars(module)[name] for module in filter(None, modules) for name in vars(module) if name[0] != "_"}
    yield " ".join([f"tf.{path}", *sorted(names)])
    for name in sorted(filter(lambda name: is_api(names[name]), names)):
        yield from tf_members(f"{path}.{name}")


def is_api(member: object) -> bool:
    return type(member) is types.ModuleType and member.__name__.startswith("tensorflow._api")


def members_table() -> str:
    roots = {"keras": "keras", "tensorflow.keras": "keras._tf_keras.keras", "tf_slim": "tf_slim"}
    roots |= {"tf_keras.v1": "tf_keras.api._v1.keras", "tf_keras.v2": "tf_keras.api._v2.keras"}
    lines = [line for name, real in roots.items() for line in members(importlib.import_module(real), name)]
    packages = {name for root in (tf, tf.compat.v1) for name, member in vars(root).items() if is_api(member)}
    lines += [line for name in sorted(packages - NOT_COMPARED) if name[0] != "_" for line in tf_members(name)]
    lines.append(" ".join(["tf.nn.rnn_cell", *(name for name in dir(rnn_cells) if name[0].isupper())]))
    return "\n".join(lines) + "\n"


def private_table(old_names: dict[str, str], twins: dict[str, str]) -> str:
    """The private names that are gone, and some of contrib's, each with the public one that replaces it, or a dash."""
    lines, gone = [], set()
    for name, public in sorted(old_names.items()):
        module, _, last = name.rpartition(".")
        is_module = module not in old_names
        try:
            imported = importlib.import_module(f"tensorflow.{name if is_module else module}")
            is_there = is_module or hasattr(imported, last)
        except ImportError:
            is_there = False
            gone.add(name if is_module else module)
        if public.startswith("raw_ops.") and not hasattr(tf.raw_ops, public.removeprefix("raw_ops.")):
            public = ""
        if not is_there and (public or is_module or module not in gone):
            lines.append(f"{name} {public or '-'}\n")
    return "".join([*(f"{name} {public}\n" for name, public in sorted(twins.items())), *lines])


if __name__ == "__main__":
    TABLE.write_text(table())
    MEMBERS.write_text(members_table())
    dumping = [Path(sys.argv[1], "py37/bin/python"), Path(__file__).with_name("dump_tensorflow.py")]
    PRIVATE.write_text(private_table(*json.loads(subprocess.check_output(dumping))))
