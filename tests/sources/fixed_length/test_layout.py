import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.support import joined, write
from tfload.sources.fixed_length.layout import parse_layout

TYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16", "?", "S5"]
fields = st.tuples(st.sampled_from("<>"), st.sampled_from(TYPES), st.lists(st.integers(1, 3), max_size=2))


@pytest.mark.slow
@given(fields=st.lists(fields, min_size=2, max_size=6), align=st.booleans(), seed=st.integers(0, 99))
def test_every_field_has_the_value_that_numpy_reads(tmp_path, fields, align, seed):
    dtype = np.dtype([(f"f{n}", order + kind, tuple(shape)) for n, (order, kind, shape) in enumerate(fields)], align)
    data = np.random.default_rng(seed).choice(np.array([0, 0, 1, 10, 65, 200, 255], "u1"), 11 * dtype.itemsize)
    expected = data.view(dtype)
    dataset = tfload.from_fixed_records(write(tmp_path / "data", data), dtype, batch_size=4, compression=None)
    for name, values in joined(dataset).items():
        assert dataset.element_spec[name].shape.as_list() == [None, *dtype[name].shape]
        if dtype[name].base.kind == "S":
            assert values.tolist() == expected[name].tolist()
        else:
            assert values.dtype == dtype[name].base.newbyteorder("=")
            np.testing.assert_array_equal(values, expected[name] != 0 if values.dtype == bool else expected[name])


@pytest.mark.parametrize(
    "layout",
    [
        "x:float32[2,3],label:>int16[1],id:uint8",
        " x : <f4 [2, 3] , label:>i2[1], id:u1",
        {"x": ("float32", (2, 3)), "label": (">i2", 1), "id": np.uint8},
        {"x": (np.dtype("f4"), [2, 3]), "label": (">int16", np.int64(1)), "id": "uint8"},
        [("x", "f4", (2, 3)), ("label", ">i2", (1,)), ("id", "u1")],
    ],
)
def test_spellings_of_one_layout(layout):
    assert str(parse_layout(layout)) == "x:float32[2,3],label:>i2[1],id:uint8"
    assert parse_layout(layout).record_bytes == 27


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        (12, "uint8[12]"),
        ("12", "uint8[12]"),
        (np.float32, "float32"),
        ("int16[3]", "int16[3]"),
        (("f8", 1), "float64[1]"),
    ],
)
def test_layouts_without_names(layout, text):
    assert str(parse_layout(layout)) == f"value:{text}"


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("x:flot32", "unknown type 'flot32'"),
        ("x:float32[2", "is not a field"),
        ("x:float32[]", "is not a field"),
        ("x:f4,x:f4", "two fields named 'x'"),
        ("x:f4[0]", "1 or more"),
        ("x:f4[99999,99999]", "must have 1 to"),
        ({"x": "object"}, "cannot hold"),
        ({"x": "U4"}, "cannot hold"),
        ({"x": None}, "unknown type"),
        ({"x": ("f4", 2.5)}, "whole numbers"),
        ({1: "f4"}, "field name"),
        ({}, "no fields"),
        (0, "1 or more"),
        (2.5, "unknown type"),
    ],
)
def test_bad_layouts(layout, message):
    with pytest.raises(tfload.LayoutError, match=message):
        parse_layout(layout)


@given(st.text("xy:,[]<>fiu8412 ", max_size=14))
def test_any_text_is_a_layout_that_reads_back_or_a_layout_error(text):
    try:
        layout = parse_layout(text)
    except tfload.LayoutError:
        return
    assert parse_layout(str(layout)).fields == layout.fields
