"""Random state by epoch and by index or shard, so that it does not matter which process reads an element."""

import dataclasses
import hashlib
import itertools
import pickle
import random
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

_datasets = itertools.count()
# The global generators are lent to one source at a time.
_lending = threading.RLock()
# A source that reads another tfload Dataset on another thread would otherwise wait for itself.
_PATIENCE = 5.0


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
        return cls(derive(number, _fingerprint(np.random)), derive(number, random.getstate()))

    def of(self, *parts: object) -> "Keys":
        return Keys(derive(self.numpy, *parts), derive(self.python, *parts))


class Randomness:
    """Python's and NumPy's global generators, and those that a source owns."""

    def __init__(self, keys: Keys, owned: Mapping[str, Any]) -> None:
        self._keys = keys
        self._all = [random, np.random, *owned.values()]
        # Generators that are in step, such as one for images and one for their masks, stay in step.
        twins: dict[bytes, str] = {}
        self._owned = [
            (generator, derive(keys.numpy, twins.setdefault(_fingerprint(generator), path)))
            for path, generator in sorted(owned.items())
        ]

    def seed(self, number: int) -> None:
        random.seed(self._keys.python << 64 | number)
        np.random.seed(_words(self._keys.numpy, number))
        for generator, key in self._owned:
            if isinstance(generator, random.Random):
                generator.seed(key << 64 | number)
            elif not isinstance(generator, np.random.RandomState):
                _bits(generator).state = type(_bits(generator))(_words(key, number)).state
            elif (kind := _get(generator)["bit_generator"]) == "MT19937":
                generator.seed(_words(key, number))
            else:
                generator.set_state(getattr(np.random, kind)(_words(key, number)).state)

    def is_unused(self, number: int) -> bool:
        """Whether nothing was drawn since `seed(number)`. It leaves the generators in no particular state."""
        drawn = list(map(_draw, self._all))
        self.seed(number)
        return drawn == list(map(_draw, self._all))

    def get(self) -> list[Any]:
        return [_get(generator) for generator in self._all]

    def set(self, states: list[Any]) -> None:
        for generator, state in zip(self._all, states, strict=True):
            _set(generator, state)


class RngScope:
    """Within `with rng_scope:` the generators are the source's. Afterwards they are as the user left them.

    With a `number` they start from that seed, and each use goes on where the last one stopped.
    """

    def __init__(self, randomness: Randomness, number: int | None = None) -> None:
        self._randomness, self._number = randomness, number
        self._inner: list[Any] | None = None

    def __enter__(self) -> None:
        self._locked = _lending.acquire(timeout=_PATIENCE)
        self._outer = self._randomness.get()
        if self._inner is not None:
            self._randomness.set(self._inner)
        elif self._number is not None:
            self._randomness.seed(self._number)

    def __exit__(self, *_: object) -> None:
        try:
            if self._number is not None:
                self._inner = self._randomness.get()
            self._randomness.set(self._outer)
        finally:
            if self._locked:
                _lending.release()


def _words(key: int, number: int) -> list[int]:
    return [key >> 32, key & 0xFFFFFFFF, number >> 32, number & 0xFFFFFFFF]


def _bits(generator: Any) -> Any:
    return getattr(generator, "bit_generator", generator)


def _draw(generator: Any) -> float:
    return generator.random_raw() if isinstance(generator, np.random.BitGenerator) else generator.random()


def _get(generator: Any) -> Any:
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return _bits(generator).state


def _set(generator: Any, state: Any) -> None:
    if generator is random or isinstance(generator, random.Random):
        generator.setstate(state)
    elif generator is np.random or isinstance(generator, np.random.RandomState):
        if state["bit_generator"] == "MT19937":
            # NumPy reads the 624 words one by one, which is several times faster from a list.
            state = {**state, "state": {**state["state"], "key": state["state"]["key"].tolist()}}
        generator.set_state(state)
    else:
        _bits(generator).state = state


def _fingerprint(generator: Any) -> bytes:
    return pickle.dumps(_get(generator))
