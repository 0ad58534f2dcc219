import pytest

import tfload
from tests.distribute.support import X, Y


@pytest.fixture
def records(tmp_path):
    tfload.write_fixed_records(tmp_path / "train.dat", {"x": X, "label": Y})
    return tmp_path / "train.dat"
