"""Python 2's shuffles and picks. Each scales one `random()`, whose numbers for an integer seed have not changed."""

import math
import random
from typing import Any

from tfload.legacy.functions import stable_order

_FLOAT_RANGE = 2**53


class Random(random.Random):
    """`random.Random`, with the values of Python 2.

    >>> Random(1).sample(range(10), 3)
    [1, 7, 6]
    """

    def _index(self, count: int) -> int:
        return int(self.random() * count)

    def choice(self, seq: Any) -> Any:
        return seq[self._index(len(seq))]

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    def randrange(self, start: Any, stop: Any = None, step: Any = 1) -> int:
        if stop is None:
            start, stop = 0, start
        if any(int(bound) != bound for bound in (start, stop, step)):
            raise ValueError(f"randrange({start}, {stop}, {step}) needs whole numbers")
        values = range(int(start), int(stop), int(step))
        if not values or abs(values.stop - values.start) >= _FLOAT_RANGE:
            return random.randrange(values.start, values.stop, values.step)
        return self.choice(values)

    def shuffle(self, x: Any, random: Any = None) -> None:
        draw = random or self.random
        for last in range(len(x) - 1, 0, -1):
            picked = int(draw() * (last + 1))
            x[last], x[picked] = x[picked], x[last]

    def sample(self, population: Any, k: int) -> list[Any]:  # type: ignore[override]
        population, size = stable_order(population), len(population)
        if not 0 <= k <= size:
            raise ValueError(f"cannot sample {k} of {size} items")
        # Python 2 drew from a shrinking copy up to this size. Above it, it drew again on a repeat.
        most_copied = 21
        if k > 5:
            most_copied += 4 ** math.ceil(math.log(3 * k, 4))
        if size <= most_copied or hasattr(population, "keys"):
            return self._take(list(population), k)
        indexes: dict[int, None] = {}
        while len(indexes) < k:
            indexes[self._index(size)] = None
        return [population[index] for index in indexes]

    def _take(self, pool: list[Any], count: int) -> list[Any]:
        taken = []
        for _ in range(count):
            index = self._index(len(pool))
            taken.append(pool[index])
            pool[index] = pool[-1]
            pool.pop()
        return taken


class _ModuleRandom(Random):
    """Draws from the generator that `random.seed` sets."""

    def random(self) -> float:
        return random.random()


_shared = _ModuleRandom()
choice, randint, randrange = _shared.choice, _shared.randint, _shared.randrange
sample, shuffle = _shared.sample, _shared.shuffle
