"""Which label file belongs to which data file."""

import re
from collections.abc import Callable
from typing import Any

from tfload.errors import DataError, warn


def paired(paths: list[str], label_paths: list[str]) -> list[str]:
    """The label file of each data file: the one in the same place when both lists are sorted."""
    if len(paths) != len(label_paths):
        raise DataError(
            f"path names {len(paths):,} files ({paths[0]} first), but label_files names {len(label_paths):,} "
            f"({label_paths[0]} first). Give one label file for each data file."
        )
    sorted_alike = _in_order_of(paths, label_paths, str)
    # Either could be what was meant: the order given, or that of the numbers, as with x2 and y02.
    for other, why in (
        (label_paths, "has its place in the list"),
        (_in_order_of(paths, label_paths, _by_number), "has its number"),
    ):
        for path, meant, chosen in zip(paths, other, sorted_alike, strict=True):
            if meant != chosen:
                warn(
                    f"{path} is paired with {chosen}, not with {meant} which {why}, because files are paired "
                    "in sorted order. If that is wrong, rename the files so that they sort alike."
                )
                return sorted_alike
    return sorted_alike


def _in_order_of(paths: list[str], label_paths: list[str], key: Callable[[str], Any]) -> list[str]:
    places = sorted(range(len(paths)), key=lambda place: key(paths[place]))
    return [label for _, label in sorted(zip(places, sorted(label_paths, key=key), strict=True))]


def _by_number(path: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), path)
