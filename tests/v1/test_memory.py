import pytest

from tests.support import ROOT, linux_only, run_python
from tests.v1.support import write_tfrecords

MIB = 2**20


@linux_only
@pytest.mark.parametrize("size", [1000, 200_000])
def test_a_pool_of_gigabytes_keeps_to_the_budget(tmp_path, size):
    path = write_tfrecords(tmp_path / "data", [b"x" * size] * (20 * MIB // size))
    done = run_python("-m", "tests.v1.memory_probe", path, size, 200 * MIB, cwd=ROOT)
    print(f"grew by {int(done.stdout) / MIB:.0f} MiB")
    assert "min_after_dequeue=1,000,000" in done.stderr
    assert int(done.stdout) <= (200 + 64) * MIB
