"""TF1's augmentation on blocks gives each example the draws that one queue thread would."""

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tests.sources.images.support import noise
from tests.v1.support import OURS, REAL, as_dataset, in_session
from tfload.engine import error_handling
from tfload.v1.graph import augmentation

IMAGES = noise(0, (300, 6, 7, 3))
pytestmark = pytest.mark.slow


@pytest.fixture
def on_blocks(monkeypatch):
    """Whether each graph runs on blocks. A block that fails is not gone through again."""
    answers, can_run, first_success = [], augmentation.can_run_on_blocks, error_handling.first_success
    monkeypatch.setattr(
        augmentation, "can_run_on_blocks", lambda *given: answers.append(can_run(*given)) or answers[-1]
    )
    monkeypatch.setattr(error_handling, "first_success", lambda *given: first_success(*given[:2], given[2][:1]))
    return answers


@pytest.fixture(params=["TF1's cond", "TF2's cond"])
def control_flow(request):
    if request.param == "TF1's cond":
        tf.disable_control_flow_v2()
    yield
    tf.enable_control_flow_v2()


def moved(image, seed):
    image = tf.random_crop(tf.image.resize_image_with_crop_or_pad(image, 8, 8), [5, 4, 3], seed=seed)
    return tf.image.random_flip_up_down(tf.image.random_flip_left_right(image, seed=seed + 1), seed=seed + 2)


def recoloured(image, seed):
    image = tf.image.random_brightness(moved(tf.cast(image, tf.float32), seed), 63, seed=seed + 3)
    return tf.image.per_image_standardization(tf.image.random_contrast(image, 0.2, 1.8, seed=seed + 4))


def pipeline(function, threads):
    def build(api):
        (image,) = api.slice_input_producer([IMAGES], num_epochs=1, shuffle=False)
        return api.batch(function(image), 64, threads if api is OURS else 1, allow_smaller_final_batch=True)

    return build


def columns(batches):
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


@pytest.mark.usefixtures("control_flow")
@pytest.mark.parametrize(("function", "threads", "tolerance"), [(moved, 1, 0), (recoloured, 8, 1e-5)])
def test_the_draws_are_those_of_the_queues(on_blocks, function, threads, tolerance):
    build = pipeline(lambda image: [function(image, 1), moved(255 - image, 1)], threads)
    expected = columns(in_session(build, REAL)[0])
    for actual in (in_session(build, OURS)[0], as_dataset(build, OURS)):
        np.testing.assert_allclose(columns(actual), expected, 0, tolerance)
    assert on_blocks == [True, True]


def test_each_example_has_a_draw_of_its_own_without_a_seed(on_blocks):
    def function(image):
        return [image, tf.image.random_brightness(tf.zeros([2]) * tf.cast(image[0, 0, 0], tf.float32), 1)]

    images, shifts = columns(in_session(pipeline(function, 4), OURS)[0])
    np.testing.assert_array_equal(images, IMAGES)
    assert len(set(shifts[:, 0])) > 295 and (shifts[:, 0] == shifts[:, 1]).all() and on_blocks == [True]


@pytest.mark.usefixtures("control_flow")
def test_other_graphs_keep_their_meaning():
    def function(image):
        flip, start = tf.random_uniform([], seed=1) < 0.5, tf.random_uniform([], 0, 12, tf.int32, seed=2)
        # The side that is not taken would fail.
        row = tf.cond(start < 6, lambda: tf.slice(image, [start, 0, 0], [1, 7, 3]), lambda: image[:1])
        return [row, tf.cond(flip, lambda: image[::-1], lambda: image // 2), tf.cond(flip, lambda: 1, lambda: 2)]

    def nested(image):
        first, second = tf.unstack(tf.random_uniform([2], seed=3) < 0.5)
        return [tf.cond(first, lambda: tf.cond(second, lambda: image, lambda: image // 2), lambda: image // 3)] * 2

    for build in (pipeline(function, 1), pipeline(nested, 1)):
        assert in_session(build, OURS)[0] == in_session(build, REAL)[0]
