"""A worker's account of its own growth."""

import sys
import time

from tfload.runtime.process.memory_usage import Gauge, release_freed, trim


class GrowthLimit:
    """A *unit* is the work between two safe points: an element, a shard or a pass."""

    def __init__(self, limit: int) -> None:
        # A leak into memory that the program had freed would not show.
        trim()
        self.gauge, self.limit = Gauge(), limit
        self.base, self.start = self.gauge.read(exact=True), time.monotonic()
        self.grown = self.largest_unit = 0
        self.has_started = False
        self._setting = len(sys.modules), self.gauge.descendants
        self._unit_start = self._released_at = 0

    def measure(self) -> int:
        if not self.has_started:
            self.has_started = True
            used = self.gauge.read(exact=True)
            # Libraries and processes that the first element starts are part of the worker, not growth.
            if len(sys.modules) > self._setting[0] or self.gauge.descendants > self._setting[1]:
                self.base = used
        self.grown = self.gauge.read() - self.base
        if self.grown > max(self.limit // 2, self._released_at + self.limit // 4):
            release_freed()
            self.grown = self._released_at = self.gauge.read(exact=True) - self.base
        self.largest_unit = max(self.largest_unit, self.grown - self._unit_start)
        return self.grown

    def is_spent(self, margin: int = 0) -> bool:
        """At a safe point: whether the next unit might not fit."""
        self._unit_start = self.measure()
        return self.grown + max(margin, self.largest_unit * 5 // 4) > self.limit
