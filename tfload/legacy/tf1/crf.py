"""The linear-chain CRF of tf.contrib.crf. Scores are [batch, time, tags], and transitions [from, to]."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


def crf_log_likelihood(
    inputs: Any, tag_indices: Any, sequence_lengths: Any, transition_params: Any = None
) -> tuple[Any, Any]:
    inputs = tf.convert_to_tensor(inputs)
    count, transitions = inputs.shape.as_list()[2], transition_params
    if transitions is None:
        transitions = tf.get_variable("transitions", [count, count])
    mask = tf.sequence_mask(sequence_lengths, tf.shape(inputs)[1], inputs.dtype)
    chosen = tf.one_hot(tag_indices, count, dtype=inputs.dtype) * mask[:, :, None]
    moves = tf.einsum("bti,ij,btj->b", chosen[:, :-1], transitions, chosen[:, 1:])
    totals = _best_or_all(inputs, transitions, mask, tf.reduce_logsumexp)[-1]
    norm = tf.reduce_logsumexp(totals, 1) * mask[:, 0]
    return tf.reduce_sum(chosen * inputs, [1, 2]) + moves - norm, transitions


def crf_decode(potentials: Any, transition_params: Any, sequence_length: Any) -> tuple[Any, Any]:
    """The best tags, which are 0 past a sequence's end, and their score."""
    potentials = tf.convert_to_tensor(potentials)
    mask = tf.sequence_mask(sequence_length, tf.shape(potentials)[1], potentials.dtype)
    best = _best_or_all(potentials, transition_params, mask, tf.reduce_max)
    has_next = tf.transpose(tf.pad(mask[:, 1:], [[0, 0], [0, 1]]))

    def back(later: Any, step: Any) -> Any:
        scores, goes_on = step
        into_later = tf.gather(tf.transpose(transition_params), later) * goes_on[:, None]
        return tf.argmax(scores + into_later, 1, output_type=tf.int32)

    tags = tf.scan(back, (best, has_next), tf.zeros(tf.shape(mask)[:1], tf.int32), reverse=True)
    return tf.transpose(tags) * tf.cast(mask, tf.int32), tf.reduce_max(best[-1], 1)


def _best_or_all(scores: Any, transitions: Any, mask: Any, reduce: Any) -> Any:
    """[time, batch, tags]: over the paths that end in each tag. It stays as it is past a sequence's end."""

    def forward(before: Any, step: Any) -> Any:
        now, is_real, is_first = step
        after = now + reduce(before[:, :, None] + transitions, 1)
        return tf.where_v2(is_first, now, tf.where_v2(is_real[:, None] > 0, after, before))

    steps = tf.transpose(scores, [1, 0, 2]), tf.transpose(mask), tf.equal(tf.range(tf.shape(scores)[1]), 0)
    return tf.scan(forward, steps, scores[:, 0])


def viterbi_decode(score: Any, transition_params: Any) -> tuple[list[int], float]:
    """For one sequence, in NumPy."""
    best, origins = score[0], []
    for now in score[1:]:
        paths = best[:, None] + transition_params
        origins.append(paths.argmax(0))
        best = now + paths.max(0)
    tags = [int(np.argmax(best))]
    for origin in reversed(origins):
        tags.append(int(origin[tags[-1]]))
    return tags[::-1], np.max(best)
