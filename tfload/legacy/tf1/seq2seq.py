"""The plain decoder and the losses of tf.nn.seq2seq, later tf.contrib.legacy_seq2seq."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow.compat.v1 as tf


def rnn_decoder(
    decoder_inputs: Sequence[Any], initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """With a `loop_function`, each input after the first is made from the last output."""
    outputs: list[Any] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder"):
        for step, step_input in enumerate(decoder_inputs):
            if step and loop_function:
                with tf.variable_scope("loop_function", reuse=True):
                    step_input = loop_function(outputs[-1], step)
            if step:
                tf.get_variable_scope().reuse_variables()
            output, state = cell(step_input, state)
            outputs.append(output)
    return outputs, state


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: Any = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """Each of the first three has one tensor for each step."""
    with tf.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n([_entropy(scores, labels, softmax_loss_function) * weight for scores, labels, weight in steps])
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """Of lists with one tensor for each step, or as in tf.contrib.seq2seq, of tensors [batch, time, ...]."""
    if isinstance(logits, list | tuple):
        losses = sequence_loss_by_example(
            logits, targets, weights, average_across_timesteps, softmax_loss_function, name
        )
        return tf.reduce_mean(losses) if average_across_batch else tf.reduce_sum(losses)
    scores = tf.reshape(logits, [-1, tf.shape(logits)[2]])
    losses = tf.reshape(_entropy(scores, tf.reshape(targets, [-1]), softmax_loss_function), tf.shape(targets)) * weights
    axes = [axis for axis, is_mean in enumerate((average_across_batch, average_across_timesteps)) if is_mean]
    return tf.div_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(weights, axes)) if axes else losses


def _entropy(logits: Any, labels: Any, function: Callable[..., Any] | None) -> Any:
    if function:
        return function(labels=labels, logits=logits)
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(labels, [-1]), logits=logits)
