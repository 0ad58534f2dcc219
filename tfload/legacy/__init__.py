"""Small stand-ins that `tfload migrate` writes for removed APIs that have no faithful successor.

Names load on first use, so a program that needs only Python 2's division does not import TensorFlow.
"""

import importlib
from typing import Any

# Each module below this package, and the names that it gives.
_NAMES: dict[str, tuple[str, ...]] = {}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfload.legacy' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
