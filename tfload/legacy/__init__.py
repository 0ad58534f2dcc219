"""Small stand-ins that `tfload migrate` writes for removed APIs that have no faithful successor.

Names load on first use, so a program that needs only Python 2's division does not import TensorFlow.
"""

import importlib
from typing import Any

# Each module below this package, and the names that it gives.
_NAMES: dict[str, tuple[str, ...]] = {
    "arithmetic": ("divide", "divide_in_place", "dividing", "round", "cmp", "cmp_to_key", "comparable"),
    "arrays": (
        *("array", "asarray", "asscalar", "alen", "asfarray", "in1d", "msort", "trapz", "cast"),
        *("NINF", "PZERO", "NZERO"),
    ),
    "files": ("open", "StringIO"),
    "frames": ("append_rows", "ix"),
    "functions": ("filter", "map", "stable_order", "apply", "execfile", "getargspec"),
    "scikit_learn": (
        *("KFold", "StratifiedKFold", "LeaveOneOut", "ShuffleSplit", "StratifiedShuffleSplit"),
        "linear_assignment",
    ),
    "scipy_images": (
        *("imread", "imsave", "imresize", "imrotate", "imfilter", "imshow"),
        *("toimage", "fromimage", "bytescale"),
    ),
    "strings": (
        *("as_text", "as_bytes", "text_or_bytes", "decode", "encode", "unicode", "with_text_arguments"),
        *("join", "zfill", "translate"),
    ),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfload.legacy' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
