"""Count and report what `on_error="skip"` leaves out."""

import threading
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.errors import DataError, warn
from tfload.pipeline import attempts, pumped

# An endless Dataset of which nothing is sound would never give a batch.
_MOST_IN_A_ROW = 100_000


class Tally:
    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._records = self._files = self._in_a_row = 0

    @property
    def wants_a_cause(self) -> bool:
        return not self._records

    def records(self, count: int, cause: str, sound: int = 0) -> None:
        """`sound` others were kept meanwhile."""
        with self._lock:
            before, self._records = self._records, self._records + count
            self._in_a_row = 0 if sound else self._in_a_row + count
        if self._in_a_row >= _MOST_IN_A_ROW:
            raise DataError(
                f"{self._name}: {self._in_a_row:,} records in a row failed. Check that parse suits the data."
            )
        if count and not before:
            warn(f'on_error="skip" leaves out {cause}')
        elif len(str(self._records)) > max(len(str(before)), 2):
            warn(f'{self._name}: on_error="skip" has left out {self._records:,} records so far.')

    def rest_of_file(self, error: DataError) -> None:
        with self._lock:
            self._files += 1
        warn(f'on_error="skip" leaves out all that follows the damage in {error}')

    def reported(self, dataset: tf.data.Dataset) -> tf.data.Dataset:
        """With a warning at its end that gives the totals."""

        def report() -> Any:
            with self._lock:
                records, files, self._records, self._files = self._records, self._files, 0, 0
            if records or files:
                warn(f'{self._name}: on_error="skip" left out {records:,} records, and the rest of {files:,} files.')
            return np.int64(0)

        return attempts.followed_by(dataset, lambda: pumped.call(report, [], tf.TensorSpec([], tf.int64))[0])
