"""What is inferred from the first elements, and what happens to one that does not fit."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfload
from tests.sources.python.support import STRICT, fails, listed

pytestmark = STRICT
Spec = tf.TensorSpec
X, Y, W = np.zeros((4, 3), np.float32), np.zeros(4, np.int32), np.ones(4)
XS, YS, WS = Spec([None, 3], tf.float32), Spec([None], tf.int32), Spec([None], tf.float64)
Pair = collections.namedtuple("Pair", "x y")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "spec"),
    [
        (X, XS),
        ((X,), (XS,)),
        ((X, Y, W), (XS, YS, WS)),
        ([X, Y], (XS, YS)),
        (([X, X], Y), ((XS, XS), YS)),
        (([X] * 5, [Y, Y]), ((XS,) * 5, (YS, YS))),
        ((list(X), Y), (XS, YS)),
        ((X, Y, None), (XS, YS)),
        ((X, Y, [None]), (XS, YS)),
        (({"b": X, "a": Y}, Y), ({"b": XS, "a": YS}, YS)),
        (Pair(X, Y), Pair(XS, YS)),
        ((["a", "b", "c", "d"], Y), (Spec([None], tf.string), YS)),
        ((tf.constant(X), X.astype(">f4")), (XS, XS)),
    ],
)
def test_ready_batches(batch, spec):
    dataset = tfload.from_generator(lambda: [batch] * 10)
    assert dataset.element_spec == spec
    assert len(listed(dataset)) == 10


@pytest.mark.slow
@given(
    st.lists(
        arrays.arrays(
            st.sampled_from(["?", "u1", "i2", "i8", "f2", "f4", "f8", "c8"]),
            arrays.array_shapes(min_dims=0, max_dims=2, max_side=3).map(lambda shape: (40, *shape)),
        ),
        min_size=1,
        max_size=3,
    ),
    st.integers(1, 50),
)
def test_examples_arrive_as_they_were(columns, size):
    named = {f"field {-number}": column for number, column in enumerate(columns)}
    examples = ({name: column[row] for name, column in named.items()} for row in range(40))
    batches = list(tfload.from_generator(examples, batch_size=size).as_numpy_iterator())
    for name, column in named.items():
        np.testing.assert_array_equal(np.concatenate([batch[name] for batch in batches]), column, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"batch_size": 2}, {"workers": 1}, {"shuffle": True}], ids=str)
def test_strings_keep_every_byte(options):
    texts = ["é", "", b"\0a\0\0", "longer than the others"]
    seen = listed(tfload.from_generator(lambda: texts, **options))
    seen = sum(seen, []) if "batch_size" in options else seen  # noqa: RUF017
    assert sorted(seen) == sorted(["é".encode(), b"", b"\0a\0\0", b"longer than the others"])


def test_only_dimensions_that_vary_are_open():
    examples = [np.zeros((2, length, 3)) for length in (1, 2)]
    assert tfload.from_sequence(examples, batch_size=1).element_spec.shape == [None, 2, None, 3]
    assert tfload.from_sequence(examples[:1], batch_size=1, drop_remainder=True).element_spec.shape == [1, 2, 1, 3]
    assert tfload.from_sequence(examples[:1], signature="open").element_spec.shape == [None, None, 3]


@pytest.mark.slow
@given(st.lists(st.lists(st.integers(1, 9), max_size=5), min_size=1, max_size=45).filter(lambda rows: rows[0]))
def test_padding(rows):
    batches = [rows[start : start + 4] for start in range(0, len(rows), 4)]
    expected = [[row + [0] * (max(map(len, batch)) - len(row)) for row in batch] for batch in batches]
    assert listed(tfload.from_generator(lambda: rows, batch_size=4, pad=True)) == expected


def test_lengths_that_vary_need_pad():
    fails(tfload.from_sequence([[1], [1, 2]], batch_size=2), "Pass pad=True")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"x": np.zeros(4), "y": 1}, r"element\['x'\] has shape \(4,\), where \(3,\)"),
        ({"x": np.zeros(1), "y": 1}, r"element\['x'\] has shape \(1,\)"),
        ({"x": 0.0, "y": 1}, r"element\['x'\] has shape \(\)"),
        ({"x": np.zeros(3), "y": 0.5}, r"element\['y'\] holds float64 values that int64 cannot hold"),
        ({"x": np.zeros(3), "y": "1"}, r"element\['y'\] holds string"),
        ({"x": np.zeros(3), "y": None}, r"element\['y'\] is None"),
        ({"x": np.zeros(3), "y": 1, "z": 1}, "element is a dict with the keys"),
    ],
)
def test_a_later_misfit_is_named(odd, words):
    def source():
        return [{"x": np.zeros(3), "y": 1}] * 77 + [odd]

    fails(tfload.from_generator(source, batch_size=5), f"DataError: source, index 77: {words}.*signature=")


def test_a_given_signature_converts_only_what_it_can_hold():
    signature = Spec([], tf.float32), Spec([], tf.uint8)
    assert listed(tfload.from_sequence([(0.5, 255), (1, 2.0)], signature=signature)) == [(0.5, 255), (1.0, 2)]
    fails(tfload.from_sequence([(0.5, 256)], signature=signature), r"index 0: element\[1\] holds int64")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_skipping(workers):
    class Faulty:
        def __len__(self):
            return 20

        def __getitem__(self, index):
            return "text" if index == 7 else index + 0 // (index % 10)

    dataset = tfload.from_sequence(Faulty(), on_error="skip", batch_size=4, workers=workers)
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    with (
        pytest.warns(UserWarning, match="leaves out Faulty, index 0"),
        pytest.warns(UserWarning, match="left out 3 elements"),
    ):
        assert listed(dataset) == [[1, 2, 3, 4], [5, 6, 8, 9], [11, 12, 13, 14], [15, 16, 17, 18], [19]]


def test_skipping_leaves_out_a_misshapen_example_among_the_first():
    rows = [np.full(2 if number == 1 else 3, number) for number in range(9)]
    with pytest.warns(UserWarning, match="leaves out|left out 1 elements"):
        batches = listed(tfload.from_generator(lambda: iter(rows), batch_size=8, on_error="skip"))
    assert batches == [[[number] * 3 for number in range(9) if number != 1]]
