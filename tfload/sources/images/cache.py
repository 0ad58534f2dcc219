"""Decoded images in the engine's cache, each found by the name, size and times of its file."""

import concurrent.futures
import dataclasses
import hashlib
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfload.engine.budget import Budget, element_bytes
from tfload.engine.cache import disk
from tfload.engine.cache.store import RowStore, short_hash
from tfload.engine.plan.caching import plan_cache
from tfload.runtime.memory import format_bytes
from tfload.sources.python.elements import arrays
from tfload.sources.python.elements.arrays import Array


def key_of(*identity: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "little", signed=True)


class ImageCache:
    def __init__(
        self, specs: Sequence[tf.TensorSpec], count: int, cache: Any, budget_total: int, kept_as: Callable[[], Any]
    ) -> None:
        """`cache` is the option. `kept_as` gives what is decoded and how, and the keys of all those images."""
        self._specs, self._store, self.note = specs, None, "none, because it is turned off"
        # Of one image that is not in the cache, lately.
        self.decode_seconds = 0.0
        budget, folder = Budget(budget_total), None
        least_rows = max(1, count // 5)
        if cache not in (False, "auto"):
            folder, least_rows = cache, 0
            disk.make_folder(folder)
        if cache and (plan := plan_cache(specs, None, count, folder, budget, least_rows)):
            if folder:
                work, keys = kept_as()
                plan = dataclasses.replace(plan, kept_as=(short_hash(work), short_hash(keys)))
            self._store, rows = RowStore(plan), min(count, plan.capacity)
            weakref.finalize(self, self._store.close)
            size = format_bytes(rows * element_bytes(specs, otherwise=0))
            self.note = f"up to {rows:,} decoded images: {size} in {plan.folder}"
        elif cache:
            self.note = "none, because there is no room for a fifth of the images on a disk, or for their index"
        self.index_bytes = budget.total - budget.left

    def rows(
        self, keys: Sequence[int], decode: Callable[[int], Sequence[Array] | None], threads: int
    ) -> tuple[list[Array], Array]:
        """The columns of these images, and which of them are sound.

        `decode` gets the place of each that is not here, and returns its columns, or None to leave it out.
        """
        key_array, is_sound = np.array(keys, np.int64), np.ones(len(keys), bool)
        ticket, is_hit, *hits = self._store.lookup(key_array) if self._store else (0, ~is_sound)
        if hits and is_hit.all():
            return hits, is_sound
        columns = [arrays.empty((len(keys), *spec.shape), np.dtype(spec.dtype.name)) for spec in self._specs]
        for column, cached in zip(columns, hits, strict=False):
            column[is_hit] = cached

        def fill(place: int) -> None:
            start = time.thread_time()
            values = decode(place)
            self.decode_seconds += (time.thread_time() - start - self.decode_seconds) / 8
            is_sound[place] = values is not None
            for column, value in zip(columns, values or (), strict=False):
                column[place] = value

        _for_each(fill, np.flatnonzero(~is_hit).tolist(), threads)
        if self._store and (is_new := is_sound & ~is_hit).any():
            self._store.add(ticket, *_kept([key_array, *columns], is_new))
        return _kept(columns, is_sound), is_sound

    def close(self) -> None:
        if self._store:
            self._store.close()


def _for_each(fill: Callable[[int], None], places: Iterable[int], threads: int) -> None:
    if threads == 1:
        list(map(fill, places))
        return
    with concurrent.futures.ThreadPoolExecutor(threads, "tfload decoding") as pool:
        list(pool.map(fill, places))


def _kept(columns: list[Array], is_kept: Array) -> list[Array]:
    return columns if is_kept.all() else [column[is_kept] for column in columns]
