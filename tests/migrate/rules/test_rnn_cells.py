import pytest

from tests.migrate.support import TF, migrated, run_apart

BEFORE_1_0 = """
import tensorflow as tf
steps = tf.unpack(tf.placeholder(tf.float32, [5, 2, 3]))
cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.BasicLSTMCell(4), tf.placeholder(tf.float32))
outputs, _ = tf.nn.rnn(tf.nn.rnn_cell.MultiRNNCell([cell] * 3), steps, dtype=tf.float32)
both = tf.nn.rnn_cell.GRUCell(2)
outputs = tf.nn.bidirectional_rnn(both, both, outputs, dtype=tf.float32)[0]
print([v.get_shape().as_list()[0] for v in tf.trainable_variables() if "kernel" in v.name])
tf.get_variable_scope().reuse_variables()
tf.train.AdamOptimizer().minimize(tf.reduce_sum(outputs))
tf.Session().run(tf.initialize_all_variables())
"""


@pytest.mark.slow
def test_each_use_has_weights_of_its_own_and_an_optimizer_can_follow_reuse(tmp_path):
    assert run_apart(tmp_path, BEFORE_1_0) == f"{[3 + 4, 4 + 4, 4 + 4, *[4 + 2] * 4]}\n"


def test_in_tensorflow_1_the_choice_is_told():
    text = f"{TF}tf.contrib.rnn.MultiRNNCell([cell for _ in sizes]), tf.contrib.rnn.MultiRNNCell([make() for _ in s])"
    outcome = migrated({"a.py": text})["a.py"]
    assert (outcome.after.count(b"separate_cells("), [note.rule for note in outcome.notes]) == (1, ["rnn-cells"])
