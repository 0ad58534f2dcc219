"""The splitters of `sklearn.cross_validation`, which took the data's size or labels and could be looped over.

Each gives a list of (training indices, test indices), which also serves as `cv=`.
"""

import importlib
from typing import Any

import numpy as np

Splits = list[tuple[Any, Any]]


def _generator(random_state: Any) -> Any:
    if random_state is None:
        return np.random
    return random_state if hasattr(random_state, "shuffle") else np.random.RandomState(random_state)


def _folds(count: int, n_folds: int, generator: Any) -> Any:
    """The fold of each row. Without a generator, the rows stay in order."""
    if not 2 <= n_folds <= count:
        raise ValueError(f"n_folds must be from 2 to the number of rows, {count}, not {n_folds}")
    rows, folds = np.arange(count), np.empty(count, int)
    if generator is not None:
        generator.shuffle(rows)
    for fold, members in enumerate(np.array_split(rows, n_folds)):
        folds[members] = fold
    return folds


def _splits(folds: Any, n_folds: int) -> Splits:
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in range(n_folds)]


def KFold(n: int, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> Splits:
    return _splits(_folds(int(n), n_folds, _generator(random_state) if shuffle else None), n_folds)


def StratifiedKFold(y: Any, n_folds: int = 3, shuffle: bool = False, random_state: Any = None) -> Splits:
    labels, generator = np.asarray(y), _generator(random_state) if shuffle else None
    folds = np.empty(len(labels), int)
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        folds[labels == label] = _folds(max(count, n_folds), n_folds, generator)[:count]
    return _splits(folds, n_folds)


def LeaveOneOut(n: int) -> Splits:
    return KFold(n, n)


def _model_selection() -> Any:
    return importlib.import_module("sklearn.model_selection")


def ShuffleSplit(
    n: int, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> Splits:
    options = {"test_size": test_size, "train_size": train_size, "random_state": random_state}
    return list(_model_selection().ShuffleSplit(n_iter, **options).split(np.arange(n)))


def StratifiedShuffleSplit(
    y: Any, n_iter: int = 10, test_size: Any = 0.1, train_size: Any = None, random_state: Any = None
) -> Splits:
    options = {"test_size": test_size, "train_size": train_size, "random_state": random_state}
    return list(_model_selection().StratifiedShuffleSplit(n_iter, **options).split(y, y))


def linear_assignment(X: Any) -> Any:
    """The (row, column) pairs of the cheapest assignment."""
    return np.column_stack(importlib.import_module("scipy.optimize").linear_sum_assignment(X))


def jaccard_similarity_score(y_true: Any, y_pred: Any, normalize: bool = True, sample_weight: Any = None) -> Any:
    """With one label a row, this is the accuracy. With several, a row without any scores 1."""
    truth, guess = np.asarray(y_true), np.asarray(y_pred)
    if truth.ndim == 2 and truth.shape[1] > 1:
        shared, either = np.logical_and(truth, guess).sum(1), np.logical_or(truth, guess).sum(1)
        scores = np.where(either, shared / np.maximum(either, 1), 1.0)
    else:
        scores = truth.ravel() == guess.ravel()
    if normalize:
        return np.average(scores, weights=sample_weight)
    return scores.sum() if sample_weight is None else np.dot(scores, sample_weight)
