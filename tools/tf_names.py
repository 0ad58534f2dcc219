"""Write tfload/migrate/tf_names.txt, from which the codemod knows TensorFlow's API without importing it.

Run it with the newest TensorFlow: python tools/tf_names.py
"""

import types
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

TABLE = Path(__file__).parent.parent / "tfload/migrate/tf_names.txt"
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


if __name__ == "__main__":
    TABLE.write_text(table())
