"""The names of classes, as found in the data."""

import unicodedata
from collections.abc import Iterable

from tfload.errors import DataError
from tfload.terminal import shortened


def in_order(names: Iterable[str], place: str) -> list[str]:
    """Sorted. Two spellings of one name would split its class in silence, so they are refused."""
    ordered, spellings = sorted(set(names)), dict[str, str]()
    for name in ordered:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
        if (first := spellings.setdefault(plain, name)) != name:
            raise DataError(
                f"{place}: the labels {shortened(first, 40)!a} and {shortened(name, 40)!a} look like one class. Spell "
                "them alike, or if they are two, list all classes in class_names=."
            )
    return ordered
