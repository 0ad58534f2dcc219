"""Data sets whose loaders no longer take all their old arguments."""

from typing import Any

import numpy as np

from tfload.legacy.old_keras import package


def load_imdb(
    path: str = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int | None = 3,
) -> Any:
    """`imdb.load_data`, which now fails without both a `start_char` and an `index_from`."""
    load = package.current().datasets.imdb.load_data
    if start_char is not None or index_from:
        return load(path, num_words, skip_top, maxlen, seed, start_char, oov_char, index_from)
    # Load it with each number one higher.
    shifted = [None if number is None else number + 1 for number in (num_words or None, skip_top, oov_char)]
    parts = load(path, shifted[0], shifted[1], maxlen, seed, None, shifted[2], 1)
    return tuple((_lowered(texts), labels) for texts, labels in parts)


def _lowered(texts: Any) -> Any:
    lowered = np.empty(len(texts), object)
    for place, text in enumerate(texts):
        lowered[place] = [word - 1 for word in text]
    return lowered
