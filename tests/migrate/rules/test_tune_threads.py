import pytest

from tests.migrate.support import TF1, becomes, unchanged
from tfload.migrate.rules import RULES

TUNED = f"{TF1}import tfload\nc = tfload.tune_threads().config_proto"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(intra_op_parallelism_threads=4, allow_soft_placement=True)", "(allow_soft_placement=True)"),
        ("(device_count={'CPU': 4}, inter_op_parallelism_threads=1)", "()"),
        ("()\nc.intra_op_parallelism_threads = 4\nf(c)", "()\nf(c)"),
    ],
)
def test_settings_are_replaced(before, after):
    becomes(f"{TF1}c = tf.ConfigProto{before}", TUNED + after, rules=RULES)


def test_a_device_that_is_named_stays():
    text = f"{TF1}tf.ConfigProto(device_count={{'CPU': 2}})\ntf.device('/cpu:1')"
    unchanged(text, (2, "thread-settings", "logical devices"), rules=RULES)


def test_nothing_to_replace():
    unchanged(f"{TF1}tf.ConfigProto(log_device_placement=True)", rules=RULES)
