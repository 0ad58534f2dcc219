import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.migrate.support import TF, TF1, becomes, migrated, run, unchanged
from tfload.migrate.catalog import BEFORE_1_0, exists, removed_private_names
from tfload.migrate.rules.tensorflow.old_names import MOVED


def test_the_result_computes_what_the_original_did():
    names = run(
        TF + "a, b = tf.unpack(tf.pack([[[1., 2.]], [[0., 1.]]]))\n"
        "joined = tf.concat(1, [tf.mul(a, a), tf.sub(a, b), tf.select(a > 1, a, tf.neg(a))])\n"
        "parts = tf.split(1, 3, joined)\n"
        "loss = tf.nn.softmax_cross_entropy_with_logits(a, b)\n"
    )
    assert [part.numpy().tolist() for part in names["parts"]] == [[[1, 4]], [[1, 1]], [[-1, 2]]]
    np.testing.assert_allclose(names["loss"], [np.log(np.e + np.e**2) - 2], rtol=1e-5)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tf.image_summary('a', x, max_images=2)", "tf.summary.image('a', x, max_outputs=2)"),
        ("tf.train.SummaryWriter(path)", "tf.summary.FileWriter(path)"),
        ("tf.batch_matmul(a, b, adj_y=True)", "tf.matmul(a, b, adjoint_b=True)"),
        ("tf.log(tf.concat(axis, [a, b]))", "tf.log(tf.concat(axis=axis, values=[a, b]))"),
        ("tf.log(tf.concat([a, b], 1), tf.split(x, 2, 1))", "tf.log(tf.concat([a, b], 1), tf.split(x, 2, 1))"),
    ],
)
def test_names_and_arguments(before, after):
    becomes(TF + before, TF1 + after)


def test_a_private_name_that_moved():
    head = "from tensorflow.python.ops import control_flow_ops as c\n"
    after = migrated({"a.py": f"{TF}{head}c.cond(tf.log(x)), c.switch(x)\n"})["a.py"].after.decode()
    assert after == f"{TF1}{head}tf.cond(tf.log(x)), c.switch(x)\n"


@pytest.mark.parametrize("head", [TF, TF1])
def test_todays_order_is_left(head):
    unchanged(f"{head}tf.nn.softmax_cross_entropy_with_logits(labels, logits)\n")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "tf.nn.nce_loss(w, b, x, y, 5, 9)",
            "tf.nn.nce_loss(weights=w, biases=b, inputs=x, labels=y, num_sampled=5, num_classes=9)",
        ),
        ("tf.log(tf.split(dim, n, x))", "tf.log(tf.split(axis=dim, num_or_size_splits=n, value=x))"),
        ("tf.image.resize_images(x, 4, w)", "tf.image.resize_images(x, (4, w))"),
        ("tf.log(tf.zeros_initializer([2]))", "tf.log(tf.zeros([2]))"),
    ],
)
def test_an_order_that_only_the_projects_other_files_show(before, after):
    becomes(TF + before, TF1 + after, beside={"old.py": f"{TF}tf.mul(a, b)"})


def test_each_successor_exists():
    names = {*BEFORE_1_0.values(), *MOVED.values(), *removed_private_names().values()}
    names = {name for name in names if exists(f"tf.{name}") and not name.startswith(("layers.", "nn.rnn_cell."))}
    assert all(functools.reduce(getattr, name.split("."), tf.compat.v1) for name in names - {"-"})


def test_the_old_order_through_array_ops():
    names = run(
        "import tensorflow as tf\nfrom tensorflow.python.ops import array_ops\n"
        "left, right = array_ops.split(1, 2, [[1, 2], [3, 4]])\n"
        "result = tf.reduce_sum(array_ops.concat(0, [right, left]), 1, keep_dims=True)\n"
    )
    assert names["result"].numpy().tolist() == [[2], [4], [1], [3]]
