"""Count and report what `on_error="skip"` leaves out."""

import collections
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine import error_handling
from tfload.errors import DataError, warn
from tfload.runtime import py_dataset

# An endless Dataset of which nothing is sound would never give a batch.
_MOST_IN_A_ROW = 100_000
_MOST_NAMED = 3


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By file: the records that were left out, and how often its rest was.
        self._records: collections.Counter[str] = collections.Counter()
        self._rests: collections.Counter[str] = collections.Counter()
        self._total = self._in_a_row = 0

    @property
    def wants_a_cause(self) -> bool:
        return not self._total

    def records(self, paths: Sequence[str], cause: str, sound: int = 0) -> None:
        """`paths` has the file of each record that is left out. `sound` others were kept meanwhile."""
        with self._lock:
            self._records.update(paths)
            before, self._total = self._total, self._total + len(paths)
            self._in_a_row = 0 if sound else self._in_a_row + len(paths)
            if paths and self._in_a_row >= _MOST_IN_A_ROW:
                raise DataError(
                    f"{paths[-1]}: {self._in_a_row:,} records in a row failed, the last in this file. "
                    "Check that parse suits the data."
                )
            if paths and not before:
                warn(f'on_error="skip" leaves out {cause}')
            elif len(str(self._total)) > max(len(str(before)), 2):
                warn(f'on_error="skip" has left out {self._total:,} records so far{_by_file(self._records)}.')

    def rest_of_file(self, path: str, error: DataError) -> None:
        with self._lock:
            self._rests[path] += 1
        warn(f'on_error="skip" leaves out all that follows the damage in {error}')

    def reported(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """With a warning at its end that gives the totals."""

        def report() -> Any:
            with self._lock:
                records, self._records = self._records, collections.Counter()
                rests, self._rests, self._total = self._rests, collections.Counter(), 0
            if records or rests:
                warn(
                    f'on_error="skip" left out {records.total():,} records{_by_file(records)}, '
                    f"and the rest of {len(rests):,} files."
                )
            return np.int64(0)

        return error_handling.followed_by(dataset, lambda: py_dataset.call(report, [], tf.TensorSpec([], tf.int64))[0])


def _by_file(records: collections.Counter[str]) -> str:
    most = records.most_common(_MOST_NAMED)
    parts = [f"{count:,} in {path}" for path, count in most]
    if others := len(records) - len(most):
        parts.append(f"{records.total() - sum(count for _, count in most):,} in {others:,} other files")
    return f" ({', '.join(parts)})" if parts else ""
