"""Change a pipeline from outside, so that it can be compared: its epochs, seeds, pools and random draws."""

import importlib
import sys

import tensorflow as tf

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

v1 = getattr(getattr(tf, "compat", None), "v1", tf)
PINNED = "tfload_pinned"
# Off centre, so that a flip happens and a shift of brightness is not zero.
_UNIFORM, _NORMAL = 0.3, 0.6


def _module(name):
    # type: (str) -> Any
    return importlib.import_module(name)


_INPUT = _module("tensorflow.python.training.input")
_SEEDS = _module("tensorflow.python.framework.random_seed")
_DRAWS = _module("tensorflow.python.ops.gen_random_ops")
_DATASETS = _module("tensorflow.python.data.ops.dataset_ops") if hasattr(tf, "data") else None
try:
    _DROP_INS, _OPTIONS = _module("tfload.v1.api.producers"), _module("tfload.engine.options").Options
except (ImportError, SyntaxError, TypeError, AttributeError):  # Another Python, which need not have it.
    _DROP_INS = _OPTIONS = None


def _is_tfloads_own(prefix="tfload."):
    # type: (str) -> bool
    """Whether the innermost caller outside TensorFlow is a stage of tfload's."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tensorflow"):
        frame = frame.f_back
    return bool(frame.f_globals.get("__name__", "").startswith(prefix))


class Patches(object):
    def __init__(self, request):
        # type: (dict[str, Any]) -> None
        self._request = request
        # How many endless repeats, counted repeats and random draws the program has made.
        self.forced = self.declared = self.draws = 0
        self.uses_tfload = False
        for home in filter(None, (_INPUT, _DROP_INS)):
            self._patch_producers(home)
        if _OPTIONS:
            self._patch_loaders()
        if _DATASETS:
            self._patch_repeat(getattr(_DATASETS, "DatasetV2", _DATASETS.Dataset))
        self._patch_seeds()
        if request["record"]:
            self._patch_pools()
        if request["pinned"]:
            self._patch_draws()

    def _epochs(self, count):
        # type: (Any) -> Any
        """The count to repeat with, in place of the program's `count`. None is endless."""
        if count is None:
            self.forced += 1
            return self._request["epochs"]
        self.declared += 1
        return count * self._request["times"]

    def _patch_producers(self, home):
        # type: (Any) -> None
        limit = home.limit_epochs

        def limit_epochs(tensor, num_epochs=None, name=None):
            # type: (Any, Any, Any) -> Any
            self.uses_tfload |= home is _DROP_INS
            # A drop-in tries its arguments on TensorFlow's own function first.
            is_trial = home is _INPUT and _is_tfloads_own("tfload.v1.graph.fallback")
            return limit(tensor, num_epochs if is_trial else self._epochs(num_epochs), name)

        home.limit_epochs = limit_epochs

    def _patch_loaders(self):
        # type: () -> None
        make = _OPTIONS.from_keywords

        def from_keywords(keywords):
            # type: (Any) -> Any
            self.uses_tfload = True
            return make(dict(keywords, repeat=self._epochs(keywords.get("repeat", 1))))

        _OPTIONS.from_keywords = from_keywords

    def _patch_repeat(self, dataset):
        # type: (Any) -> None
        original = dataset.repeat

        def repeat(data, count=None, **more):
            # type: (Any, Any, **Any) -> Any
            if not _is_tfloads_own():
                count = self._epochs(None if isinstance(count, int) and count < 0 else count)
            return original(data, count, **more)

        dataset.repeat = repeat

    def _patch_seeds(self):
        # type: () -> None
        """Shift all seeds, differently in each run. Those that were equal stay equal."""
        original = _SEEDS.get_seed

        def get_seed(op_seed):
            # type: (Any) -> Any
            first, second = original(op_seed)
            if first is not None:
                first = (first + self._request["salt"]) % (2**31 - 1)
            return first, second

        _SEEDS.get_seed = v1.get_seed = get_seed

    def _patch_pools(self):
        # type: () -> None
        """Shrink shuffling queues to about `min_after_dequeue`. How many more they hold depends on timing."""
        original = v1.RandomShuffleQueue.__init__

        def start(queue, capacity, min_after_dequeue, *args, **kwargs):
            # type: (Any, Any, Any, *Any, **Any) -> None
            most = min_after_dequeue + max(min_after_dequeue // 16, 4)
            original(queue, min(capacity, most) if capacity > 0 else most, min_after_dequeue, *args, **kwargs)

        if self._request["legacy"]:
            v1.RandomShuffleQueue.__init__ = start

    def _patch_draws(self):
        # type: () -> None
        """Make every random op of the user's give one fixed value."""

        def whole(shape, minval, maxval, **_):
            # type: (Any, Any, Any, **Any) -> Any
            return minval + tf.cast(tf.cast(maxval - minval, tf.float64) * _UNIFORM, minval.dtype)

        self._pin("random_uniform_int", whole)
        self._pin("random_uniform", lambda shape, dtype, **_: tf.constant(_UNIFORM, dtype))
        for name in ("random_standard_normal", "truncated_normal"):
            self._pin(name, lambda shape, dtype, **_: tf.constant(_NORMAL, dtype))

    def _pin(self, name, value):
        # type: (str, Any) -> None
        original = getattr(_DRAWS, name)

        def draw(shape, *args, **kwargs):
            # type: (Any, *Any, **Any) -> Any
            if _is_tfloads_own():
                return original(shape, *args, **kwargs)
            self.draws += 1
            return tf.fill(shape, value(shape, *args, **kwargs), name=PINNED)

        setattr(_DRAWS, name, draw)
