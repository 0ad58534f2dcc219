"""Sources that grow: workers are replaced where that is safe, and elsewhere the line is named.

test_leaks.py runs these.
"""

import itertools
import multiprocessing
import os
import subprocess
import sys
import time

import numpy as np
import pytest

import tfload
from tests.sources.python import sources
from tests.sources.python.sources import Items, leak
from tests.sources.python.support import STRICT, fails, listed, survivors, workers_growth
from tests.support import joined, linux_only
from tfload.runtime import memory
from tfload.runtime.process.memory_usage import release_freed

pytestmark = [
    *STRICT,
    linux_only,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:.*stays in the workers' copies"),
]
MB = 10**6
LEAK = (
    rf"allocated at {sources.__file__}:\d+ \(`block = np.ones\(size, np.uint8\)`\), "
    rf"and kept at {sources.__file__}:\d+ \(`kept.append\(block\)`\)"
)


@pytest.fixture(autouse=True)
def _nothing_kept():
    # A leak that fills what an earlier test freed would not be growth.
    release_freed()
    yield
    sources.kept.clear()


def leaking_in_workers(size=MB):
    """A function of an index. The main process is spared, so that tests stay small."""
    parent, rng = os.getpid(), np.random.default_rng(0)

    def read(index):
        if os.getpid() != parent:
            leak(size)
        return index, np.random.rand(), rng.random()

    return read


@pytest.mark.parametrize("kind", ["sequence", "shards", "epochs"])
def test_a_leak_of_three_budgets_changes_nothing(kind):
    read = leaking_in_workers(600_000)
    source, options = {
        "sequence": (Items(500, read), {}),
        "shards": (lambda start: map(read, range(start, start + 10)), {"shards": range(0, 500, 10)}),
        "epochs": (lambda: map(read, range(25)), {"repeat": 20}),
    }[kind]

    def epoch(workers):
        return joined(
            tfload.from_generator(source, workers=workers, batch_size=7, seed=1, memory_budget=100 * MB, **options)
        )

    with workers_growth() as peak:
        indices, *draws = epoch(1 if kind == "epochs" else 2)
    assert indices.tolist() == list(range(25 if kind == "epochs" else 500)) * options.get("repeat", 1)
    assert len(np.unique(draws)) == 1000
    np.testing.assert_array_equal(draws, epoch(0)[1:])
    assert MB < peak[0] < 100 * MB


def test_a_restarted_generator_has_a_fresh_seed():
    read = leaking_in_workers()
    dataset = tfload.from_generator(
        lambda: map(read, itertools.count()), restart=True, workers=2, batch_size=5, memory_budget=100 * MB
    )
    with workers_growth() as peak:
        indices, *draws = joined(dataset.take(80))
    assert (indices == 0).sum() > 4
    assert len(np.unique(draws)) == 800
    assert MB < peak[0] < 100 * MB


def test_shards_too_large_for_a_workers_share_get_fewer_workers():
    read = leaking_in_workers()
    dataset = tfload.from_generator(
        lambda start: map(read, range(start, start + 45)), shards=[0, 45, 90, 135], workers=4, memory_budget=120 * MB
    )
    with workers_growth() as peak, pytest.warns(UserWarning, match="so 1 of 4 will run"):
        assert [row[0] for row in listed(dataset)] == list(range(180))
    assert peak[0] < 120 * MB


def test_processes_that_the_source_starts_count_and_are_ended(tmp_path):
    parent = os.getpid()

    class Pooled(Items):
        pool = None

        def __getitem__(self, index):
            if os.getpid() != parent:
                self.pool = self.pool or multiprocessing.get_context("fork").Pool(1)
                self.pool.apply(leak, [2 * MB])
                (tmp_path / str(self.pool.apply(os.getpid))).touch()
            return index

    with workers_growth() as peak:
        assert listed(tfload.from_sequence(Pooled(200, None), workers=1, memory_budget=100 * MB)) == list(range(200))
    helpers = [int(path.name) for path in tmp_path.iterdir()]
    assert len(helpers) >= 4
    assert len(survivors(helpers, 1)) <= 1
    assert peak[0] < 100 * MB


@pytest.mark.parametrize(
    ("shards", "remedy"), [(None, r"pass shards= \(or restart=True"), (2, "make the shards smaller")]
)
def test_no_safe_point_is_an_error_that_names_the_line(shards, remedy):
    read = leaking_in_workers()
    dataset = tfload.from_generator(
        lambda *_: map(read, range(1000)), shards=shards, workers=shards or 1, memory_budget=100 * MB
    )
    rate = r"(9\d\d.\d KiB|1.0 MiB) an element, [\d.]+ .iB a second"
    with workers_growth() as peak:
        fails(dataset, f"MemoryBudgetError: .* has grown by .*{rate}.*{LEAK}.*Mend that line; or {remedy}")
    assert peak[0] < 100 * MB


def test_a_large_temporary_is_not_taken_for_the_leak():
    parent = os.getpid()

    def source():
        for _ in range(2000):
            scratch = np.ones(8 * MB, np.uint8)
            leak(200_000 * (os.getpid() != parent))
            yield scratch[:4]

    fails(tfload.from_generator(source, workers=1, memory_budget=100 * MB), LEAK)


def test_a_leak_in_a_process_that_the_source_starts_is_named():
    parent = os.getpid()

    def source():
        yield from range(10)
        assert os.getpid() != parent
        helper = subprocess.Popen(
            [sys.executable, "-c", "import sys; kept = [b'.' * 10**6 * len(line) for line in sys.stdin]"], stdin=-1
        )
        for index in range(500):
            os.write(helper.stdin.fileno(), b"\n")
            time.sleep(0.005)
            yield index

    fails(
        tfload.from_generator(source, workers=1, memory_budget=60 * MB), "in the processes that the source has started"
    )


def leaking_here(length):
    for index in range(length):
        leak(MB)
        time.sleep(0.001)
        yield index


def test_without_workers_a_warning_comes_first_and_then_the_error(monkeypatch):
    # A machine that has 1 GiB in hand after 300 elements.
    monkeypatch.setattr(memory, "memory_limit", lambda: 16 * 2**30)
    monkeypatch.setattr(memory, "memory_left", lambda: 2**30 + (300 - len(sources.kept)) * MB)
    iterator = tfload.from_generator(leaking_here(600), memory_budget=40 * MB).as_numpy_iterator()
    with pytest.warns(UserWarning, match=f"an element.*{LEAK}.*pass shards="):
        assert list(itertools.islice(iterator, 120)) == list(range(120))
    with pytest.raises(Exception, match=f"MemoryBudgetError: .*{LEAK}.* of memory is left"):
        list(iterator)
    assert len(sources.kept) < 350


def test_growth_elsewhere_is_not_blamed_on_the_source():
    seen = []
    for number in tfload.from_generator(lambda: range(80), memory_budget=20 * MB).as_numpy_iterator():
        leak(MB)
        time.sleep(0.002)
        seen.append(number)
    assert seen == list(range(80))


def test_auto_moves_a_source_that_grows_into_workers():
    def read(index):
        leak(MB)
        time.sleep(0.001)
        return index

    with workers_growth() as peak, pytest.warns(UserWarning, match="is outgrowing memory_budget"):
        dataset = tfload.from_sequence(Items(500, read), batch_size=2, memory_budget=200 * MB)
        assert joined(dataset).tolist() == list(range(500))
    assert len(sources.kept) * MB + peak[0] < (200 + 33) * MB  # The first look reads 33 elements.
