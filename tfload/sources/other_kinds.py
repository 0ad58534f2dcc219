"""Refuse a file that is sound, but not of the kind that a loader reads, and say what it is."""

from collections.abc import Container

from tfload.errors import DataError
from tfload.sources import compression, file_types
from tfload.sources.compression import Content
from tfload.sources.file_types import Kind


def kind_of(file: Content) -> Kind | None:
    """What it is after inflating, if that shows."""
    if kind := file_types.identify(file.head):
        return kind
    if file.compression and (inner := compression.by_content(file.head)):
        name = f"a file that is compressed twice ({inner.lower()} inside {file.compression.lower()})"
        return Kind(name, "Decompress it once.", may_hold_records=False)
    return None


def refuse(file: Content, expected: str, allowed: Container[Kind] = (), otherwise: str = "") -> None:
    """`otherwise` tells how to read its bytes all the same."""
    kind = kind_of(file)
    if kind is not None and kind not in allowed:
        raise DataError(f"{file.path}: this is {kind.name}, not {expected}. {kind.remedy} {otherwise}".rstrip())
