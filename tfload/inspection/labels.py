"""Whether records come grouped by their label."""

import collections
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfload.inspection.report import FileReport

_NAME = re.compile(r"(.*[/_.])?(labels?|targets?|class|category)(_?id)?|y", re.IGNORECASE)
_WORDS = ("label", "target", "class", "category", "")
# More different values than this are not classes.
_MOST_CLASSES = 2**15


def is_label(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def likeliest(names: Iterable[str]) -> str | None:
    """A "y" may also be a coordinate, and a "category" a feature."""

    def doubt(name: str) -> int:
        return next(rank for rank, word in enumerate(_WORDS) if word in name.lower())

    return min(filter(is_label, names), key=lambda name: (doubt(name), len(name)), default=None)


class LabelRuns:
    """Compares how often the label changes with how often it would in a random order."""

    def __init__(self) -> None:
        self._counts: collections.Counter[Any] = collections.Counter()
        self._changes, self._last = 0, None

    def add(self, labels: NDArray[Any]) -> None:
        labels = labels[labels == labels]  # NaN is no class.
        if not labels.size or len(self._counts) > _MOST_CLASSES:
            return
        self._changes += int(np.count_nonzero(labels[1:] != labels[:-1]))
        self._changes += int(self._last is not None and self._last != labels[0])
        self._last = labels[-1]
        classes, counts = (part[: _MOST_CLASSES + 1].tolist() for part in np.unique(labels, return_counts=True))
        self._counts.update(dict(zip(classes, counts, strict=True)))

    def add_to(self, report: FileReport, name: str) -> None:
        total, classes = self._counts.total(), len(self._counts)
        if not 1 < classes <= _MOST_CLASSES:
            return
        expected = total - sum(count * count for count in self._counts.values()) / total
        one_run_each = self._changes == classes - 1
        if expected >= 10 and self._changes < expected * (0.5 if one_run_each else 0.1):
            report.advise(
                "sorted-labels",
                f"the records are {'sorted' if one_run_each else 'grouped'} by {name!r}: its {classes:,} values come "
                f"in {self._changes + 1:,} runs, where a random order gives about {expected + 1:,.0f}. "
                "Pass shuffle=True, and do not take the file's end for validation.",
            )
