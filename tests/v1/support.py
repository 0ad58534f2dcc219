"""Run one input function on TensorFlow's queue runners, which are the oracle, and on tfload."""

import re
import types

import numpy as np
import tensorflow.compat.v1 as tf
from hypothesis import Phase, settings
from tf_slim.data import dataset_data_provider, parallel_reader, prefetch_queue

import tfload

OURS = tfload.v1
_HOMES = (tf.train, tf, dataset_data_provider, parallel_reader, prefetch_queue)
REAL = types.SimpleNamespace(
    **{name: getattr(home, name) for home in _HOMES for name in OURS.__all__ if hasattr(home, name)}
)
# Each example builds and runs several pipelines, so shrinking one would outlast the timeout.
few = settings(max_examples=max(1, settings.default.max_examples // 3), phases=[Phase.explicit, Phase.generate])


def plain(value):
    """Nested lists, which compare and sort."""
    if isinstance(value, tf.SparseTensor | tf.SparseTensorValue):
        return [plain(part) for part in (value.indices, value.values, value.dense_shape)]
    if isinstance(value, dict):
        return [[key, plain(value[key])] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    return np.asarray(value, object if isinstance(value, bytes) else None).tolist()


def described(outputs):
    return tf.nest.map_structure(lambda tensor: f"{tensor.dtype.name} {tensor.shape!r}", outputs)


def op_types(graph):
    definition = graph.as_graph_def()
    return {
        node.op for nodes in (definition.node, *(f.node_def for f in definition.library.function)) for node in nodes
    }


def has_queues(graph):
    return any(re.search("Queue|Reader", kind) for kind in op_types(graph))


def drain(session, outputs, steps=10**5):
    results = []
    try:
        while len(results) < steps:
            results.append(plain(session.run(outputs)))
    except tf.errors.OutOfRangeError:
        pass
    return results


def in_session(build, api, steps=10**5, threads=False, hand_built=False):
    """The results, and the outputs' structure with their static shapes. Ours gets no thread unless asked."""
    with tf.Graph().as_default() as graph:
        outputs = build(api)
        with tf.Session() as session:
            session.run([tf.global_variables_initializer(), tf.tables_initializer()])
            coordinator = tf.train.Coordinator()
            if api is REAL or threads:
                session.run(tf.local_variables_initializer())
                api.start_queue_runners(session, coordinator)
            else:
                assert hand_built or not has_queues(graph)
            try:
                return drain(session, outputs, steps), described(outputs)
            finally:
                coordinator.request_stop()
                coordinator.join(stop_grace_period_secs=20)


def as_dataset(build, api, steps=10**5):
    return [plain(element) for element in tfload.from_queue_pipeline(lambda: build(api)).take(steps)]


def each_way(build, steps=10**5, **options):
    """What TensorFlow gives, and then what tfload gives in a session and as a Dataset of either source."""
    expected, structure = in_session(build, REAL, steps)
    found, our_structure = in_session(build, OURS, steps, **options)
    assert our_structure == structure
    return expected, [found, as_dataset(build, OURS, steps), as_dataset(build, REAL, steps)]


def same_sequence(build, steps=10**5, **options):
    expected, ours = each_way(build, steps, **options)
    for found in ours:
        assert found == expected, (found, expected)
    return expected


def rows(batches):
    """The examples in batches that are lists of tensors."""
    return [row for batch in batches for row in zip(*batch, strict=True)]


def same_multiset(build, **options):
    expected, ours = each_way(build, **options)
    for found in ours:
        assert [len(batch[0]) for batch in found] == [len(batch[0]) for batch in expected]
        assert sorted(rows(found)) == sorted(rows(expected))
    return ours


def numbers(api, count, epochs=1):
    """0, 1, 2 and so on, one at a time."""
    return api.range_input_producer(count, epochs, shuffle=False).dequeue()


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return str(path)


def read_number(api, files):
    return tf.string_to_number(api.TextLineReader().read(files)[1], tf.int32)


def write_tfrecords(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)
    return str(path)


def example(**features):
    kinds = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
    described = {name: {kinds[type(values[0])]: {"value": values}} for name, values in features.items() if values}
    described = {name: tf.train.Feature(**lists) for name, lists in described.items()}
    return tf.train.Example(features={"feature": described}).SerializeToString()
