"""All that is gathered about one field of fixed-length records."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.inspection import labels
from tfload.inspection.fixed_length import byte_order
from tfload.inspection.report import FileReport
from tfload.inspection.values import Range
from tfload.sources.fixed_length.layout import Field, Layout

_SAMPLE = 4096
_LONGEST_LABEL = 256


class FieldScan:
    def __init__(self, field: Field, layout: Layout, records: int) -> None:
        self.field, self._planar = field, field.name in layout.planar
        width, kind = math.prod(field.shape), field.dtype.kind
        self._named_label = labels.is_label(field.name)
        alone = len(layout.fields) == 1 and width == 1 and kind in "iub"
        short = field.dtype.itemsize <= _LONGEST_LABEL and (width == 1 or (len(field.shape) == 1 and kind in "iufb"))
        self.is_label = alone or (self._named_label and short and kind != "c")
        self._range, self._runs = Range(), labels.LabelRuns()
        self._sample: list[NDArray[Any]] = []
        self._share = _SAMPLE / max(1, records * width)
        self._random = np.random.default_rng(0)

    def values(self, rows: NDArray[np.uint8]) -> NDArray[Any]:
        """A flat row for each record, in the order in which a loader serves it."""
        field = self.field
        values = np.ascontiguousarray(rows[:, field.offset : field.offset + field.size]).view(field.dtype)
        if self._planar:
            return values.reshape(len(rows), field.shape[0], -1).transpose(0, 2, 1).reshape(len(rows), -1)
        return values

    @property
    def shape(self) -> tuple[int, ...]:
        shape = self.field.shape
        return (*shape[1:], shape[0]) if self._planar else shape

    def classes(self, values: NDArray[Any]) -> NDArray[Any]:
        """A label of several values is taken to be one-hot."""
        return values[:, 0] if values.shape[1] == 1 else values.argmax(1)

    def add(self, values: NDArray[Any]) -> None:
        self._range.add(values)
        if self.is_label:
            self._runs.add(self.classes(values))
        if self.field.dtype.kind in "iufc" and self.field.dtype.itemsize > 1:
            sample = values.ravel()
            if self._share < 1:
                sample = sample[self._random.integers(sample.size, size=math.ceil(self._share * sample.size))]
            self._sample.append(sample)

    def reversed_sample(self) -> NDArray[Any] | None:
        """Values from all over the file with their bytes reversed, if that is how they make sense."""
        if self._sample and byte_order.is_reversed(sample := np.concatenate(self._sample), self._named_label):
            return sample.byteswap()
        return None

    def add_to(self, report: FileReport) -> None:
        dtype = self.field.dtype
        name = dtype.name if dtype.isnative else f">{dtype.name}"
        if dtype.kind == "S":
            name = f"S{dtype.itemsize}"
        self._range.add_to(report, self.field.name, name, self.shape)
        self._runs.add_to(report, self.field.name)
