"""Write tfload/migrate/tables/removed_names.txt: the names that old libraries had, and today's lack.

python tools/removed_names.py OLD_PYTHON, where `make oracle` has installed OLD_PYTHON. Today's scikit-learn,
scikit-image and pandas must be importable.
"""

import importlib
import json
import subprocess
import sys
import warnings
from pathlib import Path

TABLE = Path(__file__).parent.parent / "tfload/migrate/tables/removed_names.txt"
PACKAGES = {
    "numpy": ("linalg", "ma", "testing"),
    "scipy": ("integrate", "interpolate", "linalg", "ndimage", "signal", "spatial.distance", "special", "stats"),
    "sklearn": ("datasets", "decomposition", "metrics", "mixture", "preprocessing", "utils"),
    "skimage": ("color", "draw", "filters", "measure", "morphology", "transform", "util"),
    "pandas": (),
}
LIST_NAMES = """
import importlib, json, sys
modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
print(json.dumps({name: getattr(module, "__all__", None) or dir(module) for name, module in modules.items()}))
"""


def exists(module: str, name: str) -> bool:
    try:
        return hasattr(importlib.import_module(module), name) or bool(importlib.import_module(f"{module}.{name}"))
    except ImportError:
        return False


def main() -> None:
    warnings.simplefilter("ignore")
    modules = [*PACKAGES, *(f"{package}.{name}" for package, names in PACKAGES.items() for name in names)]
    old = json.loads(subprocess.check_output([sys.argv[1], "-E", "-W", "ignore", "-c", LIST_NAMES, *modules]))
    lines = []
    for module, names in sorted(old.items()):
        public = {name for name in names if name[0] != "_"} - {"absolute_import", "division", "print_function"}
        lines.append(" ".join([module, *sorted(name for name in public if not exists(module, name))]))
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
