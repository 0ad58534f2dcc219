"""All that is gathered about the features of tf.train.Example records, and the function that parses them."""

from typing import Any

import numpy as np

from tfload.inspection import labels
from tfload.inspection.report import FileReport
from tfload.inspection.values import Range

MOST_FEATURES = 1000
_LONGEST_NAME, _LONGEST_LABEL = 1024, 64
_HELD_VALUES = 2**16


def name_of(key: bytes) -> str:
    return key.decode(errors="backslashreplace")


class _Feature:
    def __init__(self, key: bytes, kind: str, length: int) -> None:
        self.kind, self.second_kind = kind, ""
        self.shortest = self.longest = length
        self.records = 0
        self.is_label = labels.is_label(name_of(key))
        self.range, self.runs = Range(), labels.LabelRuns()
        self._values: list[Any] = []
        self._labels: list[Any] = []

    def add(self, kind: str, values: Any) -> None:
        if kind != self.kind:
            self.second_kind = kind
            return
        length = len(values)
        self.records += 1
        if length != self.shortest or length != self.longest:
            self.shortest, self.longest = min(self.shortest, length), max(self.longest, length)
        for start in range(0, length, _HELD_VALUES):
            part = values[start : start + _HELD_VALUES]
            self._values += map(len, part) if kind == "bytes" else part
            if len(self._values) > _HELD_VALUES:
                self.flush()
        if self.is_label and length == 1:
            self._labels.append(values[0][-_LONGEST_LABEL:] if kind == "bytes" else values[0])

    def flush(self) -> None:
        """Fold the values that are held into the statistics. A NumPy call for each record would cost too much."""
        self.range.add(np.array(self._values, np.float64 if self.kind == "float32" else np.int64))
        self.runs.add(np.array(self._labels))
        self._values, self._labels = [], []

    def shape(self, examples: int) -> tuple[int | None, ...]:
        if self.records < examples or self.shortest != self.longest or not self.longest:
            return (None,)
        return () if self.longest == 1 else (self.longest,)


class Features:
    def __init__(self) -> None:
        self.examples = 0
        self._features: dict[bytes, _Feature] = {}
        self._held, self._left_out = 0, False

    def add(self, example: dict[bytes, tuple[str, Any]]) -> None:
        self.examples += 1
        for key, (kind, values) in example.items():
            if key not in self._features:
                if len(self._features) == MOST_FEATURES or len(key) > _LONGEST_NAME:
                    self._left_out = True
                    continue
                self._features[key] = _Feature(key, kind, len(values))
            self._features[key].add(kind, values)
            self._held += len(values)
        if self._held > _HELD_VALUES:
            self._held = 0
            for feature in self._features.values():
                feature.flush()

    def add_to(self, report: FileReport) -> None:
        for key, feature in sorted(self._features.items()):
            name = name_of(key)
            feature.flush()
            feature.range.add_to(report, name, feature.kind, feature.shape(self.examples))
            feature.runs.add_to(report, name)
            if feature.second_kind:
                report.problem(
                    "mixed-types",
                    f"{name!r} is {feature.kind} in some records and {feature.second_kind} in others, so it cannot be "
                    "parsed, and the call leaves it out. Write the file again with one type.",
                )
            elif missing := self.examples - feature.records:
                report.advise(
                    "missing-feature",
                    f"{name!r} is missing from {missing:,} of {self.examples:,} records. The call gives it as a "
                    "SparseTensor, so choose a default_value for it, or leave those records out.",
                )
        if self._left_out:
            report.advise(
                "not-read",
                f"some features are left out: only the first {MOST_FEATURES:,} with names of up to "
                f"{_LONGEST_NAME:,} bytes are examined.",
            )

    def parser(self) -> tuple[str, bool]:
        """The source of `parse`, if a feature can be parsed, and whether its results need padding."""
        lines, varies = [], False
        # Padding would make a missing label class 0. And a batch cannot be both padded and sparse.
        has_gaps = any(
            feature.records < self.examples and not feature.second_kind for feature in self._features.values()
        )
        for key, feature in sorted(self._features.items()):
            if feature.second_kind or not key or name_of(key).encode() != key:
                continue
            dtype, shape = f"tf.{feature.kind.replace('bytes', 'string')}", feature.shape(self.examples)
            if None in shape and has_gaps:
                spec = f"VarLenFeature({dtype})"
            elif None in shape:
                spec, varies = f"FixedLenSequenceFeature([], {dtype}, allow_missing=True)", True
            else:
                spec = f"FixedLenFeature({list(shape)}, {dtype})"
            lines.append(f"        {name_of(key)!r}: tf.io.{spec},\n")
        source = f"def parse(record):\n    return tf.io.parse_single_example(record, {{\n{''.join(lines)}    }})\n\n"
        return source if lines else "", varies
