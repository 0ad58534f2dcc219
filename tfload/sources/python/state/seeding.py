"""Random state by epoch and by index or shard, so that it does not matter which process reads an element."""

import dataclasses
import gc
import hashlib
import itertools
import pickle
import random
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfload.runtime.process.memory_usage import without_garbage_collection
from tfload.sources.python.state.threads import seed_opencv

GENERATOR_TYPES = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
# The objects behind the functions of `random` and `np.random`.
PYTHONS, NUMPYS = random.random.__self__, np.random.rand.__self__  # type: ignore[attr-defined]
# Seeding more generators than these for each element would take longer than reading it.
MOST_SEEDED = 32
_datasets = itertools.count()


def global_generators() -> list[Any]:
    torchs = _torch_generator()
    return [PYTHONS, NUMPYS] if torchs is None else [PYTHONS, NUMPYS, torchs]


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def derive(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


@dataclasses.dataclass(frozen=True)
class Keys:
    numpy: int
    python: int

    @classmethod
    def from_seed(cls, seed: int | None) -> "Keys":
        """Without a seed, from the global generators, so that a script that seeds those is repeatable."""
        if seed is not None:
            return cls(derive("numpy", seed), derive("python", seed))
        # They are read and not advanced, so the count tells one Dataset from the next.
        number = next(_datasets)
        return cls(derive(number, fingerprint(NUMPYS)), derive(number, random.getstate()))

    def of(self, *parts: object) -> "Keys":
        return Keys(derive(self.numpy, *parts), derive(self.python, *parts))


class Randomness:
    """The global generators of Python, NumPy and PyTorch, and those that a source owns."""

    def __init__(self, keys: Keys, owned: Sequence[Any] = ()) -> None:
        self._keys = keys
        self.generators = [*global_generators(), *owned]
        self._torchs = _torch_generator()
        # Generators that are in step, such as one for images and one for their masks, stay in step.
        twins: dict[bytes, int] = {}
        self._owned = [
            (generator, derive(keys.numpy, twins.setdefault(fingerprint(generator), number)))
            for number, generator in enumerate(owned)
        ]

    def seed(self, number: int) -> None:
        random.seed(self._keys.python << 64 | number)
        np.random.seed(_words(self._keys.numpy, number))
        if self._torchs is not None:
            self._torchs.manual_seed(derive(self._keys.numpy, "torch", number))
        seed_opencv(self._keys.python + number * 2_654_435_761)
        for generator, key in self._owned:
            if isinstance(generator, random.Random):
                generator.seed(key << 64 | number)
            elif isinstance(generator, np.random.BitGenerator):
                generator.state = type(generator)(_words(key, number)).state
            elif (kind := _get(generator)["bit_generator"]) == "MT19937":
                generator.seed(_words(key, number))
            else:
                generator.set_state(getattr(np.random, kind)(_words(key, number)).state)

    def get(self) -> list[Any]:
        return [_get(generator) for generator in self.generators]

    def set(self, states: list[Any]) -> None:
        for generator, state in zip(self.generators, states, strict=True):
            _set(generator, state)


class RngScope:
    """Within `with rng_scope:` the generators are the source's. Afterwards they are as the user left them.

    With a `number` they start from that seed, and each use goes on where the last one stopped.
    """

    def __init__(self, randomness: Randomness, number: int | None = None) -> None:
        self._randomness, self._number = randomness, number
        self._inner: list[Any] | None = None

    def __enter__(self) -> None:
        self._outer = self._randomness.get()
        if self._inner is not None:
            self._randomness.set(self._inner)
        elif self._number is not None:
            self._randomness.seed(self._number)

    def __exit__(self, *_: object) -> None:
        if self._number is not None:
            self._inner = self._randomness.get()
        self._randomness.set(self._outer)


def distinct(generators: Iterable[Any], besides: Sequence[Any] = ()) -> list[Any]:
    """One object for each stream of numbers that can be seeded, apart from the global ones and those `besides`."""
    streams = [getattr(generator, "bit_generator", generator) for generator in generators]
    known = [PYTHONS, NUMPYS, *besides]
    # A RandomState stands for the BitGenerator in it.
    wrappers = [stream for stream in (*streams, *known) if isinstance(stream, np.random.RandomState)]
    left_out = set(map(id, [*known, *gc.get_referents(*wrappers)]))
    by_id = {id(stream): stream for stream in streams if not isinstance(stream, random.SystemRandom)}
    return [stream for key, stream in by_id.items() if key not in left_out]


def all_generators() -> list[Any]:
    """Those of the whole process. With TensorFlow loaded, finding them takes up to a tenth of a second."""
    kinds, pending = set[int](), list[type](GENERATOR_TYPES)
    while pending:
        kinds.add(object.__hash__(kind := pending.pop()))
        pending += kind.__subclasses__()
    # Another thread that is building a tuple fails if it gets to run while we hold that. So these three lazy steps
    # run in one call into C, with no Python between them, not even a metaclass's hash or a finaliser.
    objects: list[Any] = []
    fill = map(objects.extend, itertools.starmap(gc.get_objects, [()]))
    select = itertools.compress(objects, map(kinds.__contains__, map(object.__hash__, map(type, objects))))
    release = itertools.starmap(objects.clear, [()])
    with without_garbage_collection():
        _, *generators, _ = itertools.chain(fill, select, release)
    return distinct(generators)


def fingerprint(*generators: Any) -> bytes:
    return pickle.dumps(list(map(_get, generators)))


def _words(key: int, number: int) -> list[int]:
    return [key >> 32, key & 0xFFFFFFFF, number >> 32, number & 0xFFFFFFFF]


def _get(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    if isinstance(generator, np.random.BitGenerator):
        return generator.state
    return generator.get_state().numpy()


def _set(generator: Any, state: Any) -> None:
    if isinstance(generator, random.Random):
        generator.setstate(state)
    elif isinstance(generator, np.random.RandomState):
        if state["bit_generator"] == "MT19937":
            # NumPy reads the 624 words one by one, which is several times faster from a list.
            state = {**state, "state": {**state["state"], "key": state["state"]["key"].tolist()}}
        generator.set_state(state)
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = state
    else:
        generator.set_state(sys.modules["torch"].from_numpy(state))
