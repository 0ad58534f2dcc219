"""A flow's files, each loaded once by Keras's own `load_img`."""

import collections
import functools
import os
import threading
import weakref
from typing import Any

import numpy as np
import PIL
import tensorflow as tf

from tfload.runtime.cpus import available_cpus
from tfload.runtime.keras import keras_images
from tfload.sources.images.cache import ImageCache, key_of
from tfload.sources.python.elements.arrays import Array

# Quicker images are mostly Python's work, which threads would only take from one another.
_WORTH_THREADS_SECONDS = 0.0004
_MOST_THREADS, _RECENT_CACHES = 16, 8
# A cache lasts as long as a flow of its files does, or a Dataset that has read one lately.
_by_work: "weakref.WeakValueDictionary[object, ImageCache]" = weakref.WeakValueDictionary()
_by_flow: "weakref.WeakKeyDictionary[Any, tuple[object, ImageCache]]" = weakref.WeakKeyDictionary()
_lock = threading.Lock()


class WidePixels(Exception):
    """An image has more than 8 bits."""


class FlowFiles:
    def __init__(self, cache: Any, budget_total: int) -> None:
        self._cache, self._budget_total = cache, budget_total
        self.recent: collections.deque[ImageCache] = collections.deque(maxlen=_RECENT_CACHES)

    @functools.cached_property
    def cpus(self) -> int:
        return available_cpus()

    def images(self, flow: Any, rows: Any) -> Array:
        """uint8, with the channels last."""
        load, settings, all_paths = keras_images.image_loader(flow), _settings(flow), flow.filepaths
        assert load is not None
        cache, paths = self.cache_of(flow), [all_paths[row] for row in rows]

        def decode(place: int) -> list[Array]:
            with load(paths[place], **settings) as image:
                pixels = np.atleast_3d(np.asarray(image))
            if pixels.dtype != np.uint8:
                raise WidePixels
            return [pixels]

        threads = min(self.cpus, _MOST_THREADS) if cache.decode_seconds > _WORTH_THREADS_SECONDS else 1
        return cache.rows(list(map(_key, paths)), decode, threads)[0][0]

    def cache_of(self, flow: Any) -> ImageCache:
        settings = _settings(flow), self._cache
        with _lock:
            known_settings, cache = _by_flow.get(flow, (None, None))
            if cache is None or known_settings != settings:
                cache = self._shared_cache(flow)
                _by_flow[flow] = settings, cache
            if cache not in self.recent:
                self.recent.append(cache)
            return cache

    def _shared_cache(self, flow: Any) -> ImageCache:
        paths = flow.filepaths
        work = key_of("flow", PIL.__version__, _settings(flow), paths)
        if (cache := _by_work.get((work, self._cache))) is None:
            spec = tf.TensorSpec([*flow.target_size, {"rgb": 3, "rgba": 4, "grayscale": 1}[flow.color_mode]], tf.uint8)
            cache = ImageCache([spec], len(paths), self._cache, self._budget_total, lambda: (work, [*map(_key, paths)]))
            _by_work[work, self._cache] = cache
        return cache


def _settings(flow: Any) -> dict[str, Any]:
    names = ("color_mode", "target_size", "interpolation", "keep_aspect_ratio")
    return {name: getattr(flow, name) for name in names}


def _key(path: str) -> int:
    status = os.stat(path)
    return key_of(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
