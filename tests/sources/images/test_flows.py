"""Lowered flows give what the flow itself gives."""

import itertools
import os
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tensorflow.keras.preprocessing import image as keras_images

import tfload
from tests.sources.images.support import noise, save
from tests.support import linux_only, run_forked
from tfload.runtime.keras.keras_images import module_of

pytestmark = pytest.mark.filterwarnings("ignore:Please import `affine_transform`", "ignore:'mode' parameter")
Generator = keras_images.ImageDataGenerator
EDITIONS = pytest.mark.parametrize("kind", [Generator, tf_keras.preprocessing.image.ImageDataGenerator])
WARPS = {"rotation_range": 25, "width_shift_range": 0.2, "zoom_range": 0.2, "horizontal_flip": True}
IMAGES, LABELS = noise(0, (10, 12, 16, 3)), np.arange(10)
# As the docs state it, of values from 0 to 255.
TOLERANCE = 0.05


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("classes")
    for number in range(10):
        picture = Image.fromarray(noise(number, (20 + number, 24, 3))).convert(["RGB", "L", "P"][number % 3])
        save(path / f"{'ab'[number % 2]}/{number}.{'png' if number % 3 else 'jpg'}", picture)
    return path


def notes(dataset):
    return [line.removeprefix("Flow:    ") for line in tfload.explain(dataset).splitlines() if line.startswith("Flow")]


def assert_same(actual, expected, tolerance=0.0):
    actual, expected = tf.nest.flatten(actual), tf.nest.flatten(expected)
    assert [(part.shape, part.dtype) for part in actual] == [(part.shape, part.dtype) for part in expected]
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 0, tolerance)


def check_lowered(make, tolerance=0.0, note="is lowered"):
    """Over two epochs of a seeded flow."""
    flow, dataset = make(), tfload.from_generator(iter_of(make()))
    steps = 2 * len(flow)
    assert_same(list(dataset.take(steps).as_numpy_iterator()), [next(flow) for _ in range(steps)], tolerance)
    assert note in notes(dataset)[0]


def iter_of(flow):
    while True:
        yield next(flow)


@pytest.mark.slow
@EDITIONS
@settings(max_examples=10)
@given(
    st.fixed_dictionaries(
        {"fill_mode": st.sampled_from(["nearest", "constant", "reflect", "wrap"]), "shear_range": st.just(15.0)},
        optional={
            "rotation_range": st.sampled_from([10, 180]),
            "width_shift_range": st.sampled_from([0.3, 3, 2.5, [-1, 4]]),
            "height_shift_range": st.sampled_from([0.2, 2, [0.1, 0.3]]),
            "zoom_range": st.sampled_from([0.3, [0.5, 0.9]]),
            "channel_shift_range": st.just(40.0),
            "horizontal_flip": st.just(True),
            "vertical_flip": st.just(True),
            "interpolation_order": st.just(0),
            "data_format": st.just("channels_first"),
        },
    )
)
def test_the_same_draws_give_the_same_pictures(kind, options):
    images = IMAGES.transpose(0, 3, 1, 2) if "data_format" in options else IMAGES
    check_lowered(lambda: kind(cval=7, **options).flow(images, LABELS, batch_size=4, seed=3), TOLERANCE)


@pytest.mark.parametrize(
    "options",
    [
        {"horizontal_flip": True, "vertical_flip": True, "rescale": 1 / 255},
        {"brightness_range": (0.3, 1.8), "channel_shift_range": 30.0},
        {"samplewise_center": True, "samplewise_std_normalization": True},
        {"featurewise_center": True, "featurewise_std_normalization": True, "rescale": 0.5},
        {"featurewise_center": True, "zca_whitening": True},
        {"preprocessing_function": lambda image: image[::-1] * np.random.rand(), "horizontal_flip": True},
    ],
)
@pytest.mark.parametrize("images", [IMAGES[:, :4, :5], IMAGES[:, :4, :5, :1] - 99.0])
def test_without_a_warp_every_value_is_equal(options, images):
    generator = Generator(**options)
    generator.fit(images)
    check_lowered(lambda: generator.flow((images, [LABELS, -LABELS]), np.eye(10), 4, sample_weight=LABELS / 2, seed=1))


@EDITIONS
@pytest.mark.parametrize(
    "options",
    [
        {"class_mode": "categorical", "subset": "training", "interpolation": "bicubic"},
        {"class_mode": "binary", "subset": "validation", "color_mode": "grayscale"},
        {"class_mode": "sparse", "classes": ["b", "a"], "color_mode": "rgba", "keep_aspect_ratio": True},
        {"class_mode": "input"},
        {"class_mode": None, "shuffle": False},
    ],
)
def test_directories(kind, options, folder):
    generator = kind(rescale=1 / 255, validation_split=0.4)
    check_lowered(lambda: generator.flow_from_directory(folder, (12, 16), batch_size=4, seed=1, **options))


@pytest.mark.parametrize(
    ("class_mode", "column"),
    [("categorical", "tags"), ("sparse", "name"), ("raw", ["x", "y"]), ("multi_output", ["x", "y"])],
)
def test_data_frames(class_mode, column, folder):
    import pandas

    files = sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))
    columns = {"name": list("abc" * 4)[:10], "tags": [["a", "c"], ["b"]] * 5, "x": LABELS, "y": LABELS / 3}
    frame = pandas.DataFrame({"filename": files, **columns})
    options = {"y_col": column, "weight_col": "y", "class_mode": class_mode, "batch_size": 4, "seed": 2}
    check_lowered(
        lambda: Generator(**WARPS).flow_from_dataframe(frame, folder, target_size=(12, 16), **options), TOLERANCE
    )


def test_files_are_loaded_once_for_all_datasets_and_again_if_they_change(tmp_path, monkeypatch):
    for number in range(12):
        save(tmp_path / f"a/{number:02}.png", np.full((4, 4, 3), number, np.uint8))
    flow, opened, real = Generator().flow_from_directory(tmp_path, (4, 4), batch_size=5, shuffle=False), [], Image.open

    def epoch():
        return [int(image[0, 0, 0]) for images, _ in tfload.from_sequence(flow) for image in images]

    assert epoch() == list(range(12))
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file) or real(file))
    save(tmp_path / "a/11.png", np.full((4, 4, 3), 99, np.uint8))
    assert epoch() == [*range(11), 99]
    # The two of the trial, which the flow loads itself.
    assert len(opened) == 1 + 2


@pytest.mark.slow
def test_predictions_line_up_with_the_flows_attributes(folder):
    flow = Generator().flow_from_directory(folder, (12, 16), batch_size=3, shuffle=False)
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D()])
    expected = [np.mean(keras.utils.load_img(folder / name, target_size=(12, 16)), (0, 1)) for name in flow.filenames]
    np.testing.assert_allclose(model.predict(tfload.from_sequence(flow), verbose=0), expected, rtol=1e-5)


class Own(Generator):
    def apply_transform(self, image, parameters):
        return super().apply_transform(image, parameters)


@pytest.mark.parametrize("masks_kind", [Generator, Own])
@pytest.mark.parametrize("way", ["zip", "generator", "function"])
def test_images_and_masks_stay_paired(masks_kind, way):
    options = {**WARPS, "preprocessing_function": lambda image: np.roll(image, np.random.randint(9), 1)}

    def flows():
        return zip(
            *(kind(**options).flow(IMAGES, batch_size=4, seed=5) for kind in (Generator, masks_kind)), strict=True
        )

    def pairs():
        yield from flows()

    dataset = tfload.from_generator({"zip": flows, "generator": pairs, "function": lambda: pairs}[way]())
    batches = list(dataset.take(9).as_numpy_iterator())
    for images, masks in batches:
        assert_same(images, masks, TOLERANCE)
    assert_same(batches, list(itertools.islice(flows(), 9)), TOLERANCE)
    assert "is lowered" in notes(dataset)[0]


def test_unseeded_flows_draw_anew_and_a_callback_may_change_the_generator():
    generator = Generator(**WARPS)
    dataset = tfload.from_sequence(generator.flow(np.tile(IMAGES[0], (10, 1, 1, 1)), batch_size=4), workers=3)
    assert len({image.tobytes() for _ in range(2) for batch in dataset.as_numpy_iterator() for image in batch}) == 20
    generator.__init__(rescale=2)
    assert_same(next(dataset.as_numpy_iterator())[0], IMAGES[0] * np.float32(2))


@pytest.mark.parametrize(
    ("kind", "options", "reason"),
    [
        (Own, {}, "its generator's apply_transform is not Keras's"),
        (Generator, {"fill_mode": "mirror"}, "fill_mode='mirror'"),
        (Generator, {"interpolation_order": 3}, "interpolation_order=3"),
        (Generator, {"dtype": "float64"}, "not float32"),
    ],
)
def test_what_cannot_be_matched_runs_as_it_is(kind, options, reason):
    check_lowered(lambda: kind(**WARPS, **options).flow(IMAGES, batch_size=4, seed=1), note=reason)


def test_patches_wide_pixels_and_subclasses_run_as_they_are(tmp_path, monkeypatch):
    for number in range(6):
        save(tmp_path / f"a/{number}.png", noise(number, (4, 4)).astype(np.uint16) * 200)
    options = {"target_size": (4, 4), "color_mode": "grayscale", "batch_size": 4, "seed": 1}
    check_lowered(lambda: Generator().flow_from_directory(tmp_path, **options), note="more than 8 bits")

    class Constant(keras_images.NumpyArrayIterator):
        def _get_batches_of_transformed_samples(self, rows):
            return np.asarray(rows)

    check_lowered(lambda: Constant(IMAGES, None, Generator(), 4, seed=1), note="code of its own")
    module = module_of(Generator().flow(IMAGES))
    monkeypatch.setattr(module, "apply_affine_transform", lambda image, *_, **__: 255 - image)
    check_lowered(lambda: Generator(**WARPS).flow(IMAGES, batch_size=4, seed=1), note="a trial gave other batches")
    monkeypatch.setattr(module.image_utils, "load_img", lambda *_, **__: Image.new("L", (4, 4), np.random.randint(99)))
    check_lowered(lambda: Generator().flow_from_directory(tmp_path, **options), note="replaced load_img")


@pytest.mark.slow
@linux_only
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2 if hasattr(os, "sched_getaffinity") else True, reason="one core")
@pytest.mark.parametrize(("seconds", "stays"), [(0, True), (0.01, False)])
def test_workers_are_kept_for_a_slow_function(seconds, stays):
    def function(image):
        time.sleep(seconds)
        return np.full_like(image, os.getpid() % 2**20)

    flow = Generator(**WARPS, preprocessing_function=function).flow(np.tile(IMAGES, (4, 1, 1, 1)), batch_size=2)
    processes = {int(batch[0, 0, 0, 0]) for batch in tfload.from_sequence(flow, workers=2)}
    assert (processes == {os.getpid() % 2**20}) is stays


@pytest.mark.slow
def test_one_thread_and_no_eager_execution(folder):
    assert "is lowered" in run_forked("tests.sources.images.in_graph_mode", folder).stdout
