"""Which label file belongs to which data file."""

import itertools
import os
import re

from tfload.errors import DataError, warn
from tfload.sources import compression
from tfload.sources.filesystem import storage
from tfload.sources.filesystem.paths import Selection

Key = tuple[str, ...]

# Whole words tell x_train_1 from x_test_2, and letters tell trainX from testX.
_WORD, _LETTER = r"\d+|[^\W\d_]+", r"\d+|[^\W\d_]"
_REMEDY = "Give path and label_files as two lists of files, in which each label file has the place of its data file."


def paired(data: Selection, labels: Selection) -> list[str]:
    """The label file of each data file. Two lists pair by their order, and otherwise the names have to agree."""
    if len(data.paths) != len(labels.paths):
        raise DataError(
            f"path names {len(data.paths):,} files ({data.paths[0]} first), but label_files names "
            f"{len(labels.paths):,} ({labels.paths[0]} first). Give one label file for each data file."
        )
    pairs = list(zip(sorted(data.paths), sorted(labels.paths), strict=True))
    mismatch = _first_mismatch(pairs, _LETTER) and _first_mismatch(pairs, _WORD)
    if data.is_listed and labels.is_listed:
        if not mismatch:
            _warn_if_crossed(list(zip(data.paths, labels.paths, strict=True)), dict(pairs))
        return labels.paths
    if mismatch:
        path, label_path = mismatch
        raise DataError(
            f"{path}: in sorted order its label file is {label_path}, but the names do not show that the two "
            f"belong together. {_REMEDY}"
        )
    return list(map(dict(pairs).__getitem__, data.paths))


def _warn_if_crossed(pairs: list[tuple[str, str]], by_name: dict[str, str]) -> None:
    for path, label_path in pairs:
        if label_path != by_name[path]:
            warn(
                f"{path} is paired with {label_path}, which has its place in the list, though the name "
                f"{by_name[path]} fits it. If the lists come from glob.glob or os.listdir, sort them."
            )
            return


def _first_mismatch(pairs: list[tuple[str, str]], token: str) -> tuple[str, str] | None:
    """The first pair whose names do not differ from the other pairs' in the same way."""
    data_keys, label_keys = (_keys(paths, token) for paths in zip(*pairs, strict=True))
    seen: dict[Key, tuple[str, str]] = {}
    for pair, data_key, label_key in zip(pairs, data_keys, label_keys, strict=True):
        if data_key != label_key or seen.setdefault(data_key, pair) != pair:
            return pair
    return None


def _keys(paths: tuple[str, ...], token: str) -> list[Key]:
    """What tells each name from the others: 1 and 2 for x_01.npy and x_02.npy."""
    names = [re.findall(token, _comparable(path)) for path in paths]
    shared_start = _shared_start(names)
    names = [name[shared_start:] for name in names]
    shared_end = _shared_start([name[::-1] for name in names])
    names = [name[: len(name) - shared_end] for name in names]
    if token == _WORD:
        # Such as the x of train/x_1 and test/x_2.
        shared_words = set(filter(str.isalpha, names[0])).intersection(*names)
        names = [[word for word in name if word not in shared_words] for name in names]
    return [tuple(word.lstrip("0") for word in name) for name in names]


def _shared_start(names: list[list[str]]) -> int:
    is_shared = (len(set(words)) == 1 for words in zip(*names, strict=False))
    return sum(itertools.takewhile(bool, is_shared))


def _comparable(path: str) -> str:
    folder = os.path.dirname(path)
    if storage.is_url(path):
        folder = os.path.dirname(storage.urls.split_query(path)[0])
    return f"{folder}/{compression.plain_name(path)}".casefold()
