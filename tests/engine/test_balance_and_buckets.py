"""`balance=` and `bucket=`, on each kind of source."""

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.images.support import numbered_classes
from tests.support import joined, write

LABELS = np.repeat([0, 1, 5], [3, 17, 70])
LENGTHS = np.random.default_rng(0).integers(1, 60, 700)
# Each row is filled with its own number, from 1.
ROWS = [np.full(length, number) for number, length in enumerate(LENGTHS, 1)]


def labelled(kind, folder, **options):
    """A Dataset of (number, label)."""
    rows = np.arange(len(LABELS))
    if kind == "arrays":
        return tfload.from_arrays((rows, LABELS), **options)
    if kind == "one-hot":
        return tfload.from_arrays((rows, np.eye(6)[LABELS]), transform=lambda x, y: (x, tf.argmax(y, 1)), **options)
    if kind == "gzip":
        records = write(folder / "a", np.stack([rows, LABELS], 1).astype("<i8"), "GZIP")
        return tfload.from_fixed_records(records, "x:int64,label:int64", **options)
    if kind == "images":
        numbered_classes(folder, np.bincount(LABELS)[[0, 1, 5]], (1, 1, 3))
        return tfload.from_images(folder, 1, **options).map(lambda x, y: (x[:, 0, 0, 0], tf.gather([0, 1, 5], y)))
    np.savetxt(folder / "a.csv", np.stack([rows, LABELS], 1), "%d", ",", header="x,y", comments="")
    if kind == "table":
        return tfload.from_table(folder, label="y", transform=lambda x, y: (x["x"], y), **options)
    return tfload.from_text_lines(folder, lambda line: tf.io.decode_csv(line, [0, 0]), skip_header_lines=1, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrays", "one-hot", "gzip", "images", "table", "text"])
def test_each_class_comes_equally_often(kind, tmp_path):
    data = labelled(kind, tmp_path, balance=True, seed=1)
    epochs = [joined(data) for _ in range(2)]
    for rows, labels in epochs:
        np.testing.assert_array_equal(labels, LABELS[rows])
        assert list(np.bincount(labels)[[0, 1, 5]]) == [30] * 3 and len(data) == 3
        times = np.bincount(rows, minlength=90)
        assert [set(times[label == LABELS]) for label in (0, 1, 5)] == [{10}, {1, 2}, {0, 1}]
    assert set(epochs[0][0]) != set(epochs[1][0])


def test_balance_keeps_to_its_split_reaches_every_row_and_resumes(tmp_path):
    own = set(joined(labelled("arrays", tmp_path, split=(0, 0.7)))[0])
    options = {"balance": True, "split": (0, 0.7), "seed": 1, "repeat": 40, "batch_size": 10}
    rows, labels = joined(labelled("arrays", tmp_path, **options))
    assert set(rows) == own and np.ptp(np.bincount(labels)[[0, 1, 5]]) < 20
    np.testing.assert_array_equal(joined(labelled("arrays", tmp_path, start_step=33, **options))[0], rows[330:])


def sequences(kind, folder, **options):
    """A Dataset of (row, its number)."""
    if kind == "arrays":
        return tfload.from_arrays((ROWS, np.arange(1, 701)), **options)
    if kind == "sequence":
        return tfload.from_sequence([(row, row[0]) for row in ROWS], **options)
    if kind == "generator":
        return tfload.from_generator(lambda: ((row, row[0]) for row in ROWS), **options)
    if kind == "Dataset":
        rows = tf.data.Dataset.from_tensor_slices(LENGTHS).enumerate(1)
        return tfload.from_generator(rows.map(lambda number, length: (tf.fill([length], number), number)), **options)
    (folder / "a.txt").write_text("".join(f"{' '.join(map(str, row))}\n" for row in ROWS))

    def parse(line):
        row = tf.strings.to_number(tf.strings.split(line), tf.int64)
        return row, row[0]

    return tfload.from_text_lines(folder, parse, **options)


def numbers_by_batch(data):
    """It also checks that each row is whole, and padded to its batch's longest."""
    batches = []
    for rows, own in data.as_numpy_iterator():
        lengths = LENGTHS[own - 1]
        np.testing.assert_array_equal(rows, own[:, None] * (np.arange(lengths.max()) < lengths[:, None]))
        batches.append(own.tolist())
    return batches


KINDS = pytest.mark.parametrize("kind", ["arrays", "text", "sequence", "generator", "Dataset"])


@pytest.mark.slow
@KINDS
def test_similar_lengths_share_a_batch(kind, tmp_path):
    data = sequences(kind, tmp_path, bucket=True, batch_size=8, shuffle=True, seed=1)
    first, second = numbers_by_batch(data), numbers_by_batch(data)
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(range(1, 701)) and first != second
    assert sorted(map(len, first)) == [4] + [8] * 87
    longest = np.array([LENGTHS[np.array(batch) - 1].max() for batch in first])
    assert longest @ list(map(len, first)) < 1.1 * LENGTHS.sum()
    assert abs(np.corrcoef(longest[:60], np.arange(60))[0, 1]) < 0.5
    if kind in ("arrays", "text", "sequence"):
        assert len(data) == 88


@pytest.mark.slow
@KINDS
@pytest.mark.parametrize("drops", [False, True])
def test_given_lengths_make_the_buckets_of_tensorflow(kind, drops, tmp_path):
    options = {"batch_size": 8, "drop_remainder": drops}
    rows = tf.data.Dataset.from_tensor_slices((np.arange(1, 701), LENGTHS))
    theirs = rows.bucket_by_sequence_length(
        lambda _, length: tf.cast(length, tf.int32), [2, 20, 50], [8] * 4, drop_remainder=drops
    )
    ours = sequences(kind, tmp_path, bucket=[2, 20, 50], **options)
    assert sorted(numbers_by_batch(ours)) == sorted(own.tolist() for own, _ in theirs.as_numpy_iterator())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["arrays", "text", "sequence"])
@pytest.mark.parametrize("bucket", [True, [30]])
def test_buckets_resume(kind, bucket, tmp_path):
    def run(start_step, epochs):
        data = sequences(kind, tmp_path, bucket=bucket, batch_size=50, shuffle=True, seed=1, start_step=start_step)
        return [batch for _ in range(epochs) for batch in numbers_by_batch(data)]

    assert run(18, 2) == run(0, 3)[18:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tfload.from_arrays(LABELS, balance=True), r"\(features, label\)"),
        (lambda: tfload.from_arrays((LABELS, LABELS / 7), balance=True), "one class for each example"),
        (lambda: tfload.from_arrays((LABELS, np.ones((90, 2))), balance=True), "one class for each example"),
        (lambda: tfload.from_sequence(ROWS, balance=True), "class_weight"),
        (lambda: tfload.from_arrays(LABELS, bucket=True), "whose length varies"),
        (lambda: tfload.from_sequence([1, 2], bucket=True, batch_size=2), "whose length varies"),
        (lambda: tfload.from_sequence(ROWS, bucket=True), "needs a batch_size"),
        (lambda: tfload.from_arrays(ROWS, bucket=[5, 3]), "rising lengths"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(tfload.OptionError, match=message):
        call()
