"""The range of a field's values, gathered a block at a time, and a glimpse of the first."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.inspection.report import FIRST_VALUES, FieldSummary, FileReport

_SHOWN_BYTES = 32


@dataclasses.dataclass
class Range:
    low: Any = None
    high: Any = None
    nan: int = 0
    infinite: int = 0

    def add(self, values: NDArray[Any]) -> None:
        if values.dtype.kind == "S":
            values = np.char.str_len(values)
        elif values.dtype.kind == "b":
            values = (values.view(np.uint8) != 0).view(np.uint8)
        elif values.dtype.kind in "fc" and not (finite := np.isfinite(values)).all():
            nan = int(np.count_nonzero(np.isnan(values)))
            self.nan += nan
            self.infinite += values.size - int(np.count_nonzero(finite)) - nan
            values = values[finite]
        parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
        for part in parts:
            if part.size:
                self.include(part.min().item(), part.max().item())

    def include(self, low: float, high: float) -> None:
        self.low = low if self.low is None else min(self.low, low)
        self.high = high if self.high is None else max(self.high, high)

    def add_to(self, report: FileReport, name: str, dtype: str, shape: tuple[int | None, ...]) -> None:
        report.fields.append(FieldSummary(name, dtype, shape, self.low, self.high, self.nan, self.infinite))
        if self.nan or self.infinite:
            report.advise(
                "not-finite",
                f"{name!r} has {self.nan:,} NaN and {self.infinite:,} infinite values, which would make a loss NaN. "
                "Replace them, or leave those records out.",
            )


def glimpse(values: Sequence[Any] | NDArray[Any]) -> list[Any]:
    """The first few in a form that JSON can hold, and "..." if there are more."""
    first = list(map(_plain, values[:FIRST_VALUES]))
    return [*first, "..."] if len(values) > FIRST_VALUES else first


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return f"{value[:_SHOWN_BYTES]!r}..." if len(value) > _SHOWN_BYTES else repr(value)
    if isinstance(value, complex) or not math.isfinite(value):
        return f"{value:.6g}"
    return value
