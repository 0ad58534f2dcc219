"""The arguments of `from_table`, checked at the call."""

import codecs
import dataclasses
import importlib.util
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfload.errors import OptionError

TYPES = ("int64", "float32", "float64", "string")
# Among numbers, and as a label. In other text they are words, as NA is for Namibia.
MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "#N/A", "<NA>")
INSTALL = 'Tables need pyarrow. Install it with: pip install pyarrow (tfload\'s extra "table").'


def has_arrow() -> bool:
    return importlib.util.find_spec("pyarrow") is not None


def folded(name: str) -> str:
    """Names that differ only by this are the same."""
    return name.strip().casefold()


@dataclasses.dataclass(frozen=True)
class TableSettings:
    label: str | None = None
    columns: Any = None
    class_names: Any = None
    names: Any = None
    header_line: int | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quote: str | None = '"'
    decimal: str | None = None
    missing: Any = ()

    def __post_init__(self) -> None:
        if self.label is not None and not isinstance(self.label, str):
            raise OptionError(f"label={self.label!r} is not valid. Give the name of one column.")
        for name in ("class_names", "names", "missing"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _texts(name, getattr(self, name)))
        if self.columns is not None:
            object.__setattr__(self, "columns", _typed_columns(self.columns))
        if self.class_names is not None and (not self.label or len(set(self.class_names)) < len(self.class_names)):
            raise OptionError("class_names needs label=, and each name once.")
        for name in ("separator", "quote"):
            sign = getattr(self, name)
            if sign is not None and not (isinstance(sign, str) and len(sign.encode()) == 1 and sign not in "\r\n"):
                raise OptionError(f"{name}={sign!r} is not valid. Give one ASCII character, or None.")
        if self.decimal not in (None, ".", ","):
            raise OptionError(f'decimal={self.decimal!r} is not valid. Give "." or ",".')
        if self.header_line is not None and (not isinstance(self.header_line, int) or self.header_line < 1):
            raise OptionError(f"header_line={self.header_line!r} is not valid. Give a line's number, from 1.")
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, TypeError):
            raise OptionError(f'encoding={self.encoding!r} is not known. Give one such as "cp1252".') from None


def _texts(name: str, value: Any) -> tuple[str, ...]:
    items = (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)
    if not all(isinstance(item, str) for item in items):
        raise OptionError(f"{name}={value!r} is not valid. Give a list of strings.")
    return items


def _typed_columns(columns: Mapping[str, str | None] | Sequence[str]) -> dict[str, str | None]:
    typed = {name: columns[name] if isinstance(columns, Mapping) else None for name in _texts("columns", columns)}
    for name, kind in typed.items():
        if kind is not None and kind not in TYPES:
            raise OptionError(f"columns gives {name!r} the type {kind!r}. Give one of {', '.join(TYPES)}, or None.")
    return typed
