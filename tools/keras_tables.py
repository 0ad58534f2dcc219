"""Write the tables from which the codemod knows old Keras, by comparing real installations.

`make tables` installs those and calls this: python tools/keras_tables.py FOLDER
"""

import importlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

TABLES = Path(__file__).parent.parent / "tfload/migrate/tables"
# Where a name is looked for, after its own package.
PACKAGES = ("layers", "models", "utils", "backend", "losses", "initializers", "regularizers", "constraints")
# Modules that a star import of Keras also brought, and that programs relied on.
FOREIGN = ("numpy", "tensorflow", "os", "warnings", "json", "re", "time", "sys", "copy")
# These have submodules that are public. In the other packages, a submodule's names are the package's.
NESTED = ("applications", "datasets", "preprocessing", "wrappers")
PRIVATE_MODULES = (
    *("backend", "utils.conv_utils", "utils.generic_utils", "utils.layer_utils", "utils.data_utils", "engine.node"),
    *(
        "applications.imagenet_utils",
        "preprocessing.image",
        "layers.rnn.dropout_rnn_cell_mixin",
        "layers.merging.base_merge",
    ),
)
Dump = dict[str, dict[str, str | list[str]]]


def dumps(old: Path) -> dict[str, Dump]:
    python37 = old / "py37/bin/python"
    runs = {
        "1": ([python37, "keras", "--source"], {"PYTHONPATH": str(old / "keras1")}),
        "2": ([python37, "keras", "--source"], {}),
        "tf": ([python37, "tensorflow.keras"], {}),
        "3": ([sys.executable, "keras._tf_keras.keras"], {}),
        "v1": ([sys.executable, "tf_keras.api._v1.keras"], {"TF_USE_LEGACY_KERAS": "1"}),
        "v2": ([sys.executable, "tf_keras.api._v2.keras"], {"TF_USE_LEGACY_KERAS": "1"}),
    }
    script = Path(__file__).with_name("dump_keras.py")
    return {
        version: json.loads(subprocess.check_output([python, script, *arguments], env=os.environ | settings))
        for version, ((python, *arguments), settings) in runs.items()
    }


def successor(name: str, old: Dump, today: Dump) -> str | None:
    """Today's name for an old one, `=module` for another package's, `-` if there is none, or None if it is unknown."""
    identity, last = str(old["members"][name]), name.rpartition(".")[2]
    if ":" not in identity:
        root, _, path = identity.partition(".")
        if root != "keras":
            return f"={identity}" if identity in FOREIGN else None
        if path not in today["members"] and not path.startswith(NESTED):
            path = path.partition(".")[0]
        return path if path in today["members"] else None
    home, _, own_name = identity.partition(":")
    if "keras" not in home:
        return None
    twins = [twin for twin, same in old["members"].items() if same == identity]
    twins.sort(key=lambda twin: (not twin.endswith(f".{own_name}"), twin.count("."), twin))
    own_package = home.split(".")[1:2]
    packages = own_package if set(own_package) & today["members"].keys() else PACKAGES
    guesses = [f"{package}.{spelling}" for package in packages for spelling in (own_name, last)]
    for candidate in (*twins, *guesses):
        if ":" in today["members"].get(candidate, ""):
            return candidate
    for module in PRIVATE_MODULES:
        for private in (own_name, own_name.lstrip("_")):
            if hasattr(importlib.import_module(f"tf_keras.src.{module}"), private):
                return f"src.{module}.{private}"
    return None if last.startswith("_") else "-"


def successors(by_version: dict[str, Dump]) -> dict[str, str]:
    table = {}
    for version in ("1", "2"):
        for name in by_version[version]["members"]:
            if name not in by_version["v1"]["members"] and (
                new := successor(name, by_version[version], by_version["v1"])
            ):
                table[name] = new
    return table


def signatures(by_version: dict[str, Dump], table: dict[str, str]) -> Iterator[str]:
    """Under today's names, for all that the old versions had."""
    names = set()
    for version in ("1", "2", "tf"):
        own = {table.get(name, name): entry for name, entry in by_version[version]["signatures"].items()}
        own |= {name: entry for name, entry in by_version[version]["signatures"].items() if name not in table}
        own = {name: entry for name, entry in own.items() if name in by_version["v1"]["signatures"]}
        names |= own.keys()
        yield from (" ".join([f"{version}:{name}", *entry]) for name, entry in own.items())
    for version in ("3", "v1", "v2"):
        own = by_version[version]["signatures"]
        yield from (" ".join([f"{version}:{name}", *own[name]]) for name in names & own.keys())


def main() -> None:
    by_version = dumps(Path(sys.argv[1]).resolve())
    table = successors(by_version)
    (TABLES / "keras_successors.txt").write_text("".join(f"{old} {new}\n" for old, new in sorted(table.items())))
    (TABLES / "keras_signatures.txt").write_text("".join(f"{line}\n" for line in sorted(signatures(by_version, table))))


if __name__ == "__main__":
    main()
