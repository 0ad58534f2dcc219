"""`make soak` takes long. These show that it still runs, and that it can fail."""

import numpy as np
import pytest

from soak import endurance
from soak.endurance import MB, Round
from soak.loaders import LOADERS, numbers
from tests.support import ROOT, linux_only, run_python


@pytest.mark.parametrize(
    ("round_of", "holds"),
    [
        (lambda number: Round(1, 1, 900 * MB), True),
        (lambda number: Round(1 + number, 1 + number, 900 * MB), True),
        (lambda number: Round(2, 1, 900 * MB), False),
        (lambda number: Round(1, 1 + number, 900 * MB), False),
        (lambda number: Round(1, 1, (900 + 20 * number) * MB), False),
    ],
    ids=["steady", "the machine slows", "size costs more", "age costs more", "a leak"],
)
def test_the_verdict(round_of, holds):
    assert endurance.judge(list(map(round_of, range(8))))[1] == holds


@pytest.mark.slow
@pytest.mark.parametrize("name", LOADERS)
def test_each_loader_gives_its_numbers(tmp_path, name):
    LOADERS[name].write(tmp_path, 320)
    epoch = LOADERS[name].load(tmp_path, 320, batch_size=32)
    assert sorted(np.concatenate(list(map(numbers, epoch())))) == list(range(320))


def test_a_value_that_left_its_number_is_seen():
    with pytest.raises(AssertionError, match="not those of its number"):
        numbers((np.array([[1, 1], [0, 0]]), np.array([0, 1])))


@pytest.mark.slow
@linux_only
def test_a_fault_runs():
    output = run_python("-m", "soak.faults", "--only", "Ctrl-C during write", "--rounds", 2, cwd=ROOT).stdout
    assert output.splitlines()[2].endswith("| yes |")
