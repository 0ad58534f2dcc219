"""The orders and draws that a seed gave in release 0bb444e. A run that resumes after an upgrade depends on them."""

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, written

# The first eight values of two epochs.
RECORDED = {
    "more than one window": (
        ("fixed", [300_000], {"shuffle": True}),
        [32558, 216702, 90840, 110291, 150197, 292773, 74903, 242853],
        [7040, 51361, 71088, 129857, 236416, 145828, 94692, 70689],
    ),
    "a shard": (
        ("fixed", [10] * 3, {"shuffle": True, "shard": (1, 2)}),
        [11, 15, 17, 27, 7, 23, 13, 19],
        [13, 5, 3, 29, 1, 11, 19, 7],
    ),
    "the order of files": (("fixed", [10] * 3, {"shuffle": "files"}), [*range(10, 18)], [*range(20, 28)]),
    "whole files": (("files", [30], {"shuffle": True}), [20, 8, 4, 16, 21, 2, 15, 14], [21, 27, 3, 5, 29, 10, 12, 17]),
    "draws": (
        ("files", [30], {"parse": lambda _: tf.random.uniform([], 0, 1000, tf.int64)}),
        [305, 758, 840, 345, 552, 335, 398, 143],
        [468, 404, 706, 703, 8, 340, 237, 745],
    ),
}


def two_epochs(dataset):
    return [np.concatenate(list(dataset.take(2).as_numpy_iterator())).tolist() for _ in range(2)]


@pytest.fixture(autouse=True)
def no_global_seed():
    tf.random.set_seed(None)


@pytest.mark.slow
@pytest.mark.parametrize("case", RECORDED)
def test_files(tmp_path, case):
    (kind, counts, options), *epochs = RECORDED[case]
    assert two_epochs(loaded(kind, written(kind, tmp_path, counts), seed=7, batch_size=4, **options)) == epochs


def test_a_sequence():
    dataset = tfload.from_sequence(list(range(30)), shuffle=True, workers=0, seed=7, batch_size=4)
    assert two_epochs(dataset) == [[14, 17, 12, 26, 9, 11, 28, 10], [12, 3, 4, 23, 9, 10, 1, 11]]
