"""An error, or a count of what is skipped, names the file that is at fault and no other."""

import warnings

import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, number, values, written
from tests.support import WAYS, read_plain_files

pytestmark = pytest.mark.slow
ODD = 57
SOURCES = [
    *((kind, "", "") for kind in ("tfrecords", "text", "files")),
    ("fixed", "gz", ""),
    *(("fixed", "", way) for way in (*WAYS, "ranged")),
]


def open_shape(value):
    return tf.fill([tf.where(value == ODD, 1, 3)], value)


def declared_shape(value):
    result = open_shape(value)
    result.set_shape([3])
    return result


@pytest.fixture(params=SOURCES, ids=lambda source: " ".join(source).strip())
def source(request, tmp_path, monkeypatch):
    """A loader of the numbers to 90, and the file and the place of the odd one."""
    kind, pack, way = request.param
    written(kind, tmp_path, [40, 30, 20], pack)
    if way == "ranged":
        monkeypatch.setattr("tfload.sources.fixed_length.catalog.Catalog.is_native", False)
    if way:
        read_plain_files(monkeypatch, way)

    def load(function, **options):
        if kind == "fixed":
            return tfload.from_fixed_records(tmp_path, "<i8", parse=function, batch_size=8, **options)
        return loaded(kind, tmp_path, lambda text: function(number(text)), batch_size=8, **options)

    if kind == "files":
        return load, f"{tmp_path}/{ODD:05}", ""
    return load, f"{tmp_path}/00001", ", line 18" if kind == "text" else ", record 17"


@pytest.mark.parametrize("function", [open_shape, declared_shape])
def test_an_example_of_the_wrong_shape(source, function):
    load, path, place = source
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        list(load(function, shuffle=True, seed=1, start_step=1, repeat=2))
    assert str(caught.value).startswith(f"tfload.DataError: {path}{place}: parse ")
    assert "(1,)" in str(caught.value) and "(3,)" in str(caught.value)

    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        rows = values(load(function, shuffle=True, on_error="skip"))
    assert sorted(rows) == [[value] * 3 for value in range(90) if value != ODD]
    first, total = (str(warning.message) for warning in said if "skip" in str(warning.message))
    assert first.startswith(f'on_error="skip" leaves out {path}{place}: ')
    assert total.startswith(f'on_error="skip" left out 1 records (1 in {path})')


def test_shapes_may_differ_with_padding_or_without_batches(tmp_path):
    def load(**options):
        return loaded("text", written("text", tmp_path, [4]), lambda text: tf.range(number(text)), **options)

    assert values(load(pad=True)) == [[0, 0, 0], [0, 0, 0], [0, 1, 0], [0, 1, 2]]
    assert [len(row) for row in load(batch_size=None)] == [0, 1, 2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"line 2: .*pad=True"):
        list(load())
    with pytest.raises(tfload.OptionError, match=r"different shapes.*pad=True"):
        load(on_error="skip")
