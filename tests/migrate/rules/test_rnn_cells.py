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
    assert b"by_scope" not in outcome.after


ENCODER_AND_DECODER = """
import tensorflow as tf
from tensorflow.python.ops import rnn_cell
steps = tf.unpack(tf.ones([2, 1, 4]))
single = rnn_cell.GRUCell(4)
stack = rnn_cell.MultiRNNCell([rnn_cell.DropoutWrapper(rnn_cell.BasicRNNCell(4))] * 2)
projected = rnn_cell.OutputProjectionWrapper(rnn_cell.BasicLSTMCell(4), 4)
results = []
for name, cell in [("single", single), ("stack", stack), ("projected", projected)]:
    with tf.variable_scope(name):
        start = cell.zero_state(1, tf.float32)
        encoded = tf.nn.rnn(cell, steps, start)[0][0]
        count = len(tf.trainable_variables(name))
        decoded = tf.nn.rnn(cell, steps, start, scope="decoder")[0][0]
        with tf.variable_scope("RNN", reuse=True):
            encoded_again = cell(steps[0], start)[0]
        with tf.variable_scope("decoder", reuse=True):
            decoded_again = cell(steps[0], start)[0]
        assert len(tf.trainable_variables(name)) == 2 * count
        pairs = (encoded, decoded), (encoded, encoded_again), (decoded, decoded_again)
        results.append([tf.reduce_all(tf.equal(*pair)) for pair in pairs])
session = tf.Session()
session.run(tf.initialize_all_variables())
print([list(map(bool, row)) for row in session.run(results)])
"""


@pytest.mark.slow
def test_a_cell_has_the_weights_of_the_scope_that_it_is_called_in(tmp_path):
    assert run_apart(tmp_path, ENCODER_AND_DECODER) == f"{[[False, True, True]] * 3}\n"
