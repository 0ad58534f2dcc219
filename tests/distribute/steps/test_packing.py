import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tfload.distribute.steps import packing

SPEC = {"a": tf.TensorSpec([None, None], tf.int16), "b": (tf.TensorSpec([], tf.string), None)}
matrices = arrays.arrays("int16", arrays.array_shapes(min_dims=2, max_dims=2, min_side=0))


@pytest.mark.slow
def test_a_loop_gives_each_batch_its_own_result():
    step, result = packing.trace_step(lambda batch: (tf.transpose(batch["a"]), batch["b"][0] + "!"), SPEC)
    run = tf.function(lambda *packed: packing.run_steps(step, *packing.unpack_in_graph(packed)), autograph=False)
    run = run.get_concrete_function(*packing.packed_specs(SPEC))

    @settings(max_examples=60)
    @given(st.lists(st.tuples(matrices, st.binary(max_size=3)), min_size=1, max_size=5))
    def check(batches):
        packed = packing.pack([[matrix, np.array(text, object)] for matrix, text in batches])
        done, *results = run(*map(tf.constant, packed))
        for flat, (matrix, text) in zip(packing.unpack(done, list(map(packing.array, results))), batches, strict=True):
            turned, louder = packing.StepResult(result, flat).outputs()
            np.testing.assert_array_equal(turned, matrix.T, strict=True)
            assert louder.numpy() == text + b"!"

    check()


def test_a_size_is_fixed_until_it_varies():
    variants = packing.TraceCache(lambda spec: spec.shape.as_list())
    batches = [np.zeros(shape) for shape in ((4, 2), (4, 2), (3, 2), (1, 2), (4, 2), (4,), (4, 5))]
    shapes = [shape for shape, _ in variants.steps(batches)]
    assert shapes == [[4, 2], [4, 2], [None, 2], [None, 2], [4, 2], [4], [None, None]]


def test_sparse_and_ragged_batches_keep_their_values():
    dense = np.array([[1, 0], [0, 2], [0, 0]])
    data = tf.data.Dataset.from_tensors((tf.sparse.from_dense(dense), tf.ragged.constant([[1], [], [2, 3]])))
    ((spec, flat),) = packing.TraceCache(lambda spec: spec).steps(iter(data))
    sparse, ragged = packing.StepResult(spec, flat).outputs()
    assert (tf.sparse.to_dense(sparse).numpy().tolist(), ragged.to_list()) == (dense.tolist(), [[1], [], [2, 3]])
