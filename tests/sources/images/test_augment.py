"""tfload.Augment, held against SciPy's warp and against what its arguments promise."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.stats
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.sources.images.support import noise
from tests.support import joined
from tfload.sources.images import augment, warp

EVERYTHING = tfload.Augment(rotation=30, shift=0.1, zoom=0.2, shear=10, flip="both", brightness=0.3, contrast=0.3)
HEIGHT, WIDTH = 40, 60


def coordinates(count):
    """Images whose two channels say how far each pixel is from the centre."""
    grid = np.stack(np.mgrid[:HEIGHT, :WIDTH], -1) - [(HEIGHT - 1) / 2, (WIDTH - 1) / 2]
    return np.tile(grid.astype(np.float32), (count, 1, 1, 1))


def measured(**settings):
    """For 640 examples: where the centre comes from, and how that moves with the row and with the column."""
    tf.random.set_seed(0)
    result = tfload.Augment(**settings)(coordinates(640)).numpy()
    row, column = result.shape[1] // 2, result.shape[2] // 2
    middle = result[:, row - 1 : row + 1, column - 1 : column + 1]
    return middle.mean((1, 2)), middle[:, 1, 0] - middle[:, 0, 0], middle[:, 0, 1] - middle[:, 0, 0]


def assert_uniform(values, low, high):
    assert low - 1e-3 <= values.min() and values.max() <= high + 1e-3
    assert scipy.stats.kstest(values, "uniform", (low, high - low)).pvalue > 0.001


@pytest.mark.parametrize("fill", warp.FILLS)
@pytest.mark.parametrize("order", [0, 1])
def test_the_warp_is_scipys(fill, order):
    image = noise(0, (9, 13, 2)).astype(np.float32)

    @given(st.integers(0, 10**6))
    def check(seed):
        matrix = np.random.default_rng(seed).uniform(-1, 1, (2, 3)).astype(np.float32) * np.float32([2, 2, 20])
        actual = warp.warp(tf.constant(image[None]), tf.constant(matrix[None]), (7, 8), fill, not order, 5.0)[0]
        for channel in range(2):
            settings = {"output_shape": (7, 8), "order": order, "mode": fill, "cval": 5}
            expected = scipy.ndimage.affine_transform(image[..., channel], matrix, **settings)
            np.testing.assert_allclose(actual[..., channel], expected, atol=0.02)

    check()


@pytest.mark.slow
def test_each_argument_has_its_range():
    centre, by_row, by_column = measured(rotation=30)
    assert_uniform(np.degrees(np.arctan2(by_row[:, 1], by_row[:, 0])), -30, 30)
    np.testing.assert_allclose([np.hypot(*by_row.T), 1 + (by_row * by_column).sum(1), 1 + centre[:, 0]], 1, atol=1e-3)
    centre, _, _ = measured(shift=0.25)
    assert_uniform(centre[:, 0], -10, 10)
    assert_uniform(centre[:, 1], -15, 15)
    assert abs(np.corrcoef(centre.T)[0, 1]) < 0.15
    _, by_row, by_column = measured(zoom=0.3)
    assert_uniform(1 / by_row[:, 0], 0.7, 1.3)
    np.testing.assert_allclose(by_row[:, 0], by_column[:, 1], atol=1e-3)
    _, by_row, _ = measured(shear=20)
    assert_uniform(np.degrees(np.arctan2(by_row[:, 1], by_row[:, 0])), -20, 20)
    centre, by_row, by_column = measured(crop=0.5)
    assert_uniform(centre[:, 1], -15, 15)
    np.testing.assert_allclose([by_row[:, 0], by_column[:, 1]], 0.5, atol=1e-3)


@pytest.mark.parametrize(
    ("flip", "signs"), [("horizontal", [(1, -1)]), ("vertical", [(-1, 1)]), ("both", [(1, -1), (-1, 1), (-1, -1)])]
)
def test_flips_and_crops_keep_every_value(flip, signs):
    image = noise(0, (6, 7, 3))
    windows = [image[top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    expected = {window[::down, ::right].tobytes() for window in windows for down, right in [(1, 1), *signs]}
    result = tfload.Augment(flip=flip, crop=(4, 5), fill="constant")(np.tile(image, (1000, 1, 1, 1))).numpy()
    assert {example.tobytes() for example in result} == expected


def test_brightness_and_contrast():
    tf.random.set_seed(0)
    images = np.tile(np.float32([[80, 120], [120, 80]]).reshape(2, 2, 1), (640, 1, 1, 1))
    result = tfload.Augment(brightness=0.2, contrast=0.5)(images).numpy().reshape(-1, 4)
    assert_uniform(result.mean(1) / 100, 0.8, 1.2)
    assert_uniform(result.std(1) / result.mean(1) * 5, 0.5, 1.5)
    opaque = tfload.Augment(brightness=0.9)(np.full((64, 2, 2, 4), 200, np.uint8)).numpy()
    assert (opaque[..., 3] == 200).all() and opaque[..., 0].max() == 255 and opaque[..., 0].min() >= 20


@pytest.mark.parametrize("fill", ["nearest", "constant"])
def test_a_mask_gets_its_images_warp_and_keeps_its_labels(fill):
    masks = np.kron(np.random.default_rng(0).choice([3, 70_000, 9], (20, 4, 6)), np.ones((10, 10), int))
    settings = tfload.Augment(rotation=40, shift=0.2, zoom=0.3, flip="both", crop=(30, 44), fill=fill)
    images, targets, weights = settings(
        masks[..., None].astype(np.float32), {"mask": masks, "name": "a"}, np.arange(20)
    )
    assert targets["mask"].shape == (20, 30, 44) and targets["name"] == "a" and list(weights) == list(range(20))
    assert set(np.unique(targets["mask"])) == {3, 70_000, 9} | ({0} if fill == "constant" else set())
    is_flat = np.isin(images[..., 0], [0, 3, 70_000, 9])
    assert is_flat.mean() > 0.7 and np.equal(images[..., 0], targets["mask"])[is_flat].mean() > 0.999


@pytest.mark.slow
def test_seeds_epochs_and_examples(tmp_path):
    np.save(tmp_path / "x.npy", np.tile(noise(0), (21, 1, 1, 1)))

    def epochs(**options):
        data = tfload.from_fixed_records(tmp_path / "x.npy", batch_size=8, transform=EVERYTHING, **options)
        assert data.element_spec == tf.TensorSpec([None, 12, 16, 3], tf.uint8)
        return [example.tobytes() for _ in range(2) for example in joined(data)]

    seeded = epochs(seed=1)
    assert len(set(seeded)) == 42 and epochs(seed=1) == seeded and epochs(seed=1, start_step=4)[:13] == seeded[29:]
    assert len({*seeded, *epochs(seed=2), *epochs()}) == 3 * 42


def test_one_compilation_serves_every_batch_size():
    settings = tfload.Augment(rotation=7)
    for count in (1, 5, 32, 33, 70):
        images = np.arange(count, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((8, 8, 3), np.uint8)
        np.testing.assert_array_equal(settings(images), images)
    assert augment._compiled(settings).experimental_get_tracing_count() == 1
    graph = tf.function(settings).get_concrete_function(tf.TensorSpec([None, 8, 8, 3], tf.uint8)).graph
    assert {op.device for op in graph.get_operations() if "While" in op.type} == {"/device:CPU:0"}


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 3), (5, 8, 8)])
def test_single_images_and_grey_batches(shape):
    image = noise(0, shape)
    result, mask, label = tfload.Augment()(image, image, 3)
    np.testing.assert_array_equal([result, mask], [image, image])
    assert label == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tfload.Augment(shift=4), "shift=4 is not valid. Give a fraction"),
        (lambda: tfload.Augment(rotation=(-5, 5)), "Give degrees"),
        (lambda: tfload.Augment(zoom=float("nan")), "zoom=nan"),
        (lambda: tfload.Augment(flip=True), '"horizontal"'),
        (lambda: tfload.Augment(fill="zero"), '"constant"'),
        (lambda: tfload.Augment(crop=(0.5, 0.5)), "in pixels, or a fraction"),
        (lambda: tfload.Augment(crop=20)(noise(0)), "larger than the images, of 12 x 16"),
        (lambda: EVERYTHING(noise(0)[None], np.zeros((1, 5, 4))), "neither labels nor masks"),
        (lambda: EVERYTHING({"image": noise(0)}), "got a dict"),
        (lambda: tf.data.Dataset.range(64).batch(8).batch(2).map(EVERYTHING), "flat rows"),
        (lambda: tf.function(EVERYTHING).get_concrete_function(tf.TensorSpec([2, None, 5, 3])), "Resize them first"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(tfload.OptionError, match=message):
        call()


def test_many_channels_are_not_taken_for_a_batch():
    with pytest.raises(tfload.OptionError, match="one image with 13 channels or a batch"):
        tfload.Augment(flip="horizontal")(np.zeros((16, 16, 13), np.float32))
