import os
import subprocess
import sys

import pytest
import tensorflow as tf

import tfload
from tfload.diagnose import threads

PROGRAM = """
import os
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
import tensorflow as tf, tfload
config = tfload.tune_threads().config_proto(allow_soft_placement=True)
tf.ones(1) + 1
tfload.tune_threads()
print(tf.config.threading.get_intra_op_parallelism_threads(), tf.config.threading.get_inter_op_parallelism_threads())
print(config.intra_op_parallelism_threads, config.inter_op_parallelism_threads, config.allow_soft_placement)
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs an affinity mask")
def test_the_counts_follow_the_usable_cpus():
    command = [sys.executable, "-W", "error:tfload", "-c", PROGRAM]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.stdout == "1 1\n1 1 True\n", done.stderr


def test_one_op_gets_no_more_threads_than_there_are_cores():
    chosen = threads._choose(usable=16, logical=16, physical=8)
    assert (chosen.intra_op, chosen.inter_op) == (8, 16)
    assert "8 cores" in chosen.reason


def test_a_late_call_says_so():
    tf.ones(1) + 1
    with pytest.warns(UserWarning, match="too late"):
        tfload.tune_threads()
