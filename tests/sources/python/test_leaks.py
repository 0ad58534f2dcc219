from pathlib import Path

import pytest

from tests.support import linux_only, run_forked

pytestmark = [linux_only, pytest.mark.slow]


def test_sources_that_grow():
    """In a process of their own: a worker copies more pages from a heap that thousands of tests have left in pieces."""
    assert " passed" in run_forked("pytest", "-q", Path(__file__).with_name("leak_cases.py")).stdout


def test_memory_is_flat_over_many_examples_and_epochs():
    """The benchmark fails unless it is."""
    run_forked("benchmarks.leaks", "flat", "--examples", 120_000, "--epochs", 24)
