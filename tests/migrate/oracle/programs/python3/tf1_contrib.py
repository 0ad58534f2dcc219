"""The parts of tf.contrib and the tutorials that have stand-ins."""
import gzip
import struct

import numpy as np
import tensorflow as tf
from recording import fixed, record
from tensorflow.contrib import crf, learn, legacy_seq2seq, rnn
from tensorflow.contrib.framework.python.ops import add_arg_scope
from tensorflow.contrib.rnn.python.ops.core_rnn_cell import _linear
from tensorflow.examples.tutorials.mnist import input_data
from tensorflow.python.ops import array_ops, control_flow_ops
from tensorflow.python.util import nest

hparams = tf.contrib.training.HParams(size=32, rate=0.1, sizes=[1, 2], name="a", on=True)
hparams.parse("size=2,rate=1,sizes=[3, 4],name=b c,on=false").add_hparam("more", 5)
hparams.parse_json('{"rate": 3}').set_hparam("more", 6)
record("hparams", [hparams.values(), repr(hparams.rate), "size" in hparams, hparams.get("none", 1), hparams.to_json(sort_keys=True)])
for text in ("size=0.5", "unknown=1", "sizes=3", "on=maybe"):
    try:
        hparams.parse(text)
    except ValueError:
        record(text, "refused")

record("modes", [learn.ModeKeys.INFER, tf.estimator.ModeKeys.PREDICT, tf.estimator.ModeKeys.TRAIN, nest.is_sequence([])])
texts = ["the cat's hat, the CAT", "a HTTPServer is well-made", "the hat is a hat of 9 cats"]
for least in (0, 1):
    words = learn.preprocessing.VocabularyProcessor(5, min_frequency=least)
    rows = list(words.fit_transform(texts))
    words.save("vocabulary")
    words = learn.preprocessing.VocabularyProcessor.restore("vocabulary")
    record("words %d" % least, [rows, len(words.vocabulary_), list(words.transform(["new hat"])), list(words.reverse(rows))])

for part, count in (("train", 9), ("t10k", 3)):
    with gzip.open(part + "-images-idx3-ubyte.gz", "wb") as file:
        file.write(struct.pack(">4i", 2051, count, 2, 1) + np.arange(2 * count, dtype="u1").tobytes())
    with gzip.open(part + "-labels-idx1-ubyte.gz", "wb") as file:
        file.write(struct.pack(">2i", 2049, count) + np.arange(count, dtype="u1").tobytes())
mnist = input_data.read_data_sets(".", one_hot=True, validation_size=2)
np.random.seed(1)
record("mnist", [[mnist.train.next_batch(3) for _ in range(6)], mnist.train.epochs_completed, mnist.test.images])
plain = input_data.read_data_sets(".", dtype=tf.uint8, reshape=False, validation_size=2).validation
record("plain mnist", [plain.images, plain.labels, plain.num_examples, str(plain.labels.dtype)])

x, lengths = tf.constant(fixed((3, 4, 2))), tf.constant([4, 2, 1])
tags, weights = tf.constant([[0, 1, 1, 0], [1, 0, 0, 0], [1, 1, 0, 1]]), tf.sequence_mask(lengths, 4, tf.float32)
likelihood, transitions = crf.crf_log_likelihood(x, tags, lengths)
best, score = crf.crf_decode(x, transitions, lengths)
cell = rnn.OutputProjectionWrapper(rnn.GRUCell(3), 2)
steps, _ = legacy_seq2seq.rnn_decoder(tf.unstack(x, axis=1), cell.zero_state(3, tf.float32), cell, lambda last, _: -last)
by_step = steps, tf.unstack(tags, axis=1), tf.unstack(weights, axis=1)
results = {
    "crf": [likelihood, best * tf.cast(weights, tf.int32), score, tf.gradients(likelihood, transitions)],
    "losses": [legacy_seq2seq.sequence_loss_by_example(*by_step), legacy_seq2seq.sequence_loss(*by_step)],
    "of tensors": [tf.contrib.seq2seq.sequence_loss(x, tags, weights, t, b) for t in (True, False) for b in (True, False)],
    "stack": rnn.stack_bidirectional_dynamic_rnn([rnn.LSTMBlockCell(2)], [rnn.GRUCell(1)], x, dtype=tf.float32, sequence_length=lengths),
    "normalized": tf.nn.dynamic_rnn(rnn.LayerNormBasicLSTMCell(3), x, dtype=tf.float32, scope="normalized"),
    "linear": _linear([x[:, 0], x[:, 1]], 2, True),
    "private": control_flow_ops.cond(tf.constant(True), lambda: array_ops.stack([1, 2]), lambda: tf.constant([0, 0])),
    "scoped": add_arg_scope(lambda t: 2 * t)(lengths),
}
with tf.Session() as session:
    variables = sorted(tf.global_variables(), key=lambda variable: variable.name)
    session.run([variable.assign(fixed(variable.shape.as_list(), n)) for n, variable in enumerate(variables)])
    record("variables", [variable.name for variable in variables])
    for name in sorted(results):
        record(name, session.run(results[name]))
record("viterbi", crf.viterbi_decode(fixed((5, 3)), fixed((3, 3), 1)))
