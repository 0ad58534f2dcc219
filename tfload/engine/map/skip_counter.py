"""Count and report what `on_error="skip"` leaves out."""

import collections
import threading
from collections.abc import Sequence

from tfload.errors import DataError, warn

_MOST_NAMED = 3


class SkipCounter:
    def __init__(self, unit: str = "records", most_in_a_row: int = 100_000) -> None:
        """It raises at `most_in_a_row`, or an endless Dataset of which nothing is sound would hang."""
        self._unit, self._most_in_a_row, self._lock = unit, most_in_a_row, threading.Lock()
        self._by_file: collections.Counter[str] = collections.Counter()
        self._cut_files: set[str] = set()
        self._in_a_row = 0

    @property
    def wants_a_cause(self) -> bool:
        return not self._by_file

    def records(self, paths: Sequence[str], cause: str, sound: int = 0) -> None:
        """`paths` has the file of each record that is left out. `sound` others were kept meanwhile."""
        with self._lock:
            before = self._by_file.total()
            self._by_file.update(paths)
            total = before + len(paths)
            self._in_a_row = 0 if sound else self._in_a_row + len(paths)
            if paths and self._in_a_row >= self._most_in_a_row:
                count, self._in_a_row = self._in_a_row, 0
                raise DataError(f"{paths[-1]}: {count:,} {self._unit} in a row failed. The last was {cause}")
            if paths and not before:
                warn(f'on_error="skip" leaves out {cause}')
            elif len(str(total)) > max(len(str(before)), 2):
                warn(f'on_error="skip" has left out {total:,} {self._unit} so far{_most_affected(self._by_file)}.')

    def rest_of_file(self, path: str, error: DataError) -> None:
        with self._lock:
            self._cut_files.add(path)
        warn(f'on_error="skip" leaves out all that follows the damage in {error}')

    def report(self) -> None:
        """Warn of the totals, and start again."""
        with self._lock:
            by_file, self._by_file = self._by_file, collections.Counter()
            cut_files, self._cut_files = self._cut_files, set()
        text = f'on_error="skip" left out {by_file.total():,} {self._unit}{_most_affected(by_file)}'
        if cut_files:
            warn(f"{text}, and the rest of {len(cut_files):,} files.")
        elif by_file:
            warn(f"{text}.")


def _most_affected(by_file: collections.Counter[str]) -> str:
    if not by_file:
        return ""
    named = by_file.most_common(_MOST_NAMED)
    parts = [f"{count:,} in {path}" for path, count in named]
    if others := len(by_file) - len(named):
        parts.append(f"{by_file.total() - sum(count for _, count in named):,} in {others:,} other files")
    return f" ({', '.join(parts)})"
