import pytest
import tensorflow.compat.v1 as tf

from tests.support import linux_only, run_forked
from tests.v1.support import OURS, REAL, in_session, write_tfrecords

pytestmark = pytest.mark.slow
MIB = 2**20


@linux_only
@pytest.mark.parametrize("size", [1000, 200_000])
def test_a_pool_of_gigabytes_keeps_to_the_budget(tmp_path, size):
    path = write_tfrecords(tmp_path / "data", [b"x" * size] * (20 * MIB // size))
    done = run_forked("tests.v1.memory_probe", path, size, 200 * MIB)
    print(f"grew by {int(done.stdout) / MIB:.0f} MiB")
    assert "min_after_dequeue=1,000,000" in done.stderr
    assert int(done.stdout) <= (200 + 64) * MIB


def test_many_rows_are_not_each_charged_for_their_whole_source(tmp_path):
    records = write_tfrecords(tmp_path / "records", [b"%4000d" % number for number in range(1100)])
    (tmp_path / "words").write_bytes(b"a few words, " * 300_000)

    def blocks_of_records(api):
        _, block = api.TFRecordReader().read_up_to(api.string_input_producer([str(records)]), 1024)
        return api.batch([tf.strings.strip(block)], 16, enqueue_many=True)

    def words_of_a_file(api):
        _, text = api.WholeFileReader().read(api.string_input_producer([str(tmp_path / "words")]))
        return api.batch([tf.string_split([text]).values], 256, enqueue_many=True)

    for build in (blocks_of_records, words_of_a_file):
        assert in_session(build, OURS, steps=3) == in_session(build, REAL, steps=3)
