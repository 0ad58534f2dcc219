import logging
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.python.buffer_probe import through_buffer
from tests.sources.python.support import STRICT, fails, listed
from tests.support import joined, run_forked

pytestmark = STRICT


@pytest.mark.slow
@given(st.integers(0, 600), st.integers(1, 50), st.booleans(), st.integers(400, 20_000))
def test_each_row_comes_once_and_whole_however_rows_arrive(length, block_rows, is_ragged, size):
    rows = list(through_buffer(length, block_rows, is_ragged, size))
    assert sorted(rows) == [(number, [number] * (number % 7 if is_ragged else 2)) for number in range(length)]
    assert rows == list(through_buffer(length, 1, is_ragged, size))


@pytest.mark.slow
@pytest.mark.parametrize("is_ragged", [False, True])
def test_the_buffer_keeps_to_its_bytes(is_ragged):
    furthest, peak = map(int, run_forked("tests.sources.python.buffer_probe", str(is_ragged), 200_000).stdout.split())
    assert furthest > 1000
    # With an object a row, these would take over a megabyte.
    assert peak < 200_000 * 1.6


@pytest.mark.slow
@pytest.mark.parametrize("source", [range(2000), lambda: range(2000)], ids=["sequence", "function"])
def test_a_new_order_each_epoch_that_a_seed_repeats(source):
    def epochs(seed):
        dataset = tfload.from_generator(source, shuffle=True, seed=seed, batch_size=100)
        return [joined(dataset).tolist() for _ in range(2)]

    first, second = epochs(1)
    assert sorted(first) == sorted(second) == list(range(2000))
    assert abs(np.corrcoef([first, second, range(2000)])[np.triu_indices(3, 1)]).max() < 0.1
    assert epochs(1) == [first, second] != epochs(2)


def test_auto_shuffles_only_what_has_an_index():
    assert listed(tfload.from_generator(lambda: range(30), shuffle="auto")) == list(range(30))
    assert listed(tfload.from_generator(range(30), shuffle="auto")) != list(range(30))


def test_the_size_that_is_logged_is_the_size_that_is_used(caplog):
    read = []

    def source():
        while True:
            read.append(None)
            yield np.zeros(1000, np.uint8)

    with caplog.at_level(logging.INFO, "tfload"):
        dataset = tfload.from_generator(source, batch_size=1, shuffle=True, memory_budget="3MB")
    rows = int(re.search(r"holds ([\d,]+) elements in [\d.]+ KiB", caplog.text)[1].replace(",", ""))
    next(iter(dataset))
    assert 900 < rows <= 1000
    assert rows < len(read) < rows * 1.2


def test_an_element_larger_than_the_buffer():
    dataset = tfload.from_generator(lambda: [b"a"] * 20 + [bytes(10**6)], shuffle=True, memory_budget="1MB")
    fails(dataset, "MemoryBudgetError: An element of .* does not fit the shuffle buffer")
