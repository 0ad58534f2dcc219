"""The comparisons themselves, on arrays from NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfload.verify import content, distributions, order
from tfload.verify.recording import Component, ExampleSplit, Header, Recording

seeds = st.integers(0, 2**32).map(np.random.default_rng)


def recorded(*columns):
    components = [Component(f"[{n}]", column.dtype.name, None, False) for n, column in enumerate(columns)]
    recording = Recording(Header(components, "", ""), ExampleSplit(len(columns[0])), keeps_values=True)
    recording.add(columns)
    return recording


@pytest.mark.parametrize("shape", [(50, 3), (50, 40)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_only_the_last_bits_are_rounding(dtype, shape):
    def differs(new):
        sides = recorded(old), recorded(new)
        content.forgive_rounding(*sides)
        return content.first_in_sequence(*sides, [0])

    old = np.random.default_rng(0).uniform(1, 2, shape).astype(dtype)
    old[..., -1] *= 1e6
    assert not differs(np.nextafter(old, np.inf))
    new = old.copy()
    new.reshape(50, -1)[7, 0] *= 1 + (1e-9 if dtype == "f8" else 1e-4)
    assert differs(new).startswith("At step 1, row 7, output[0]")


def test_a_sparse_tensors_indices_do_not_widen_the_rounding_of_its_values():
    def sparse(columns, values):
        recording = Recording(Header([Component("", values.dtype.name, None, True)], "", ""), ExampleSplit(20), True)
        recording.add([np.column_stack([rows, columns]), values, np.array([20, 2**21])])
        return recording

    def differs(old, new):
        content.forgive_rounding(old, new)
        return content.first_in_sequence(old, new, [0])

    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(20), np.arange(20) % 3 + 5)
    columns, values = rng.integers(2**19, 2**20, len(rows)), rng.random(len(rows), "f4")
    assert not differs(sparse(columns, values), sparse(columns, np.nextafter(values, 2)))
    assert differs(sparse(columns, values), sparse(columns, values / 2))
    shifted = columns + (np.arange(len(rows)) == 2)
    assert "output at [2, 0]" in differs(sparse(columns, values), sparse(shifted, values))
    assert differs(sparse(columns, columns + 2**60), sparse(columns, columns + 2**60 + 1))


@given(seeds, st.sampled_from([30, 100, 2000]))
def test_two_full_shuffles_are_alike(rng, count):
    old, new = ([np.concatenate([rng.permutation(count) for _ in "12"]) for _ in "12"] for _ in "12")
    assert order.difference(old, new, may_mix=True) is None


@given(seeds)
def test_a_shuffle_within_each_file_is_less(rng):
    old = [rng.permutation(400) for _ in "12"]
    new = [np.concatenate([100 * file + rng.permutation(100) for file in rng.permutation(4)]) for _ in "12"]
    assert "far less" in order.difference(old, new, may_mix=True)


@pytest.mark.parametrize("seed", range(3))
def test_augmentation_on_the_same_images(seed):
    def augmented(axis=2, shift=0.0):
        x = np.tile(images, (15, 1, 1))
        x = np.where(rng.random((len(x), 1, 1)) < 0.5, np.flip(x, axis), x)
        return recorded(x + shift * rng.random((len(x), 1, 1), "f4"), np.tile(np.arange(100) % 3, 15))

    rng = np.random.default_rng(seed)
    images = rng.random((100, 5, 5), "f4")
    assert distributions.difference(augmented(), augmented(), [0], 1) is None
    assert distributions.difference(augmented(shift=1), augmented(shift=1), [0], 1) is None
    assert "never had" in distributions.difference(augmented(), augmented(axis=1), [0], 1)
    assert "The mean" in distributions.difference(augmented(shift=1), augmented(shift=1.3), [0], 1)


def test_turns_count_if_any_run_of_the_old_readers_shows_them():
    in_files = np.arange(200)
    head_start, turns = np.roll(in_files, 100), in_files.reshape(2, -1).T.ravel()
    assert "one file after another" in order.lost_interleaving(in_files, [in_files, head_start, turns], in_files)
    assert order.lost_interleaving(in_files, [in_files, head_start], in_files) is None
    assert order.lost_interleaving(in_files, [turns], turns) is None
