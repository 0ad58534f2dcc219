"""from_tfrecords, from_text_lines and from_files, with the options that all loaders share."""

import codecs
import itertools
import os

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfload
from tests.sources.support import PACK, loaded, number, tfrecord_bytes, values, written
from tests.support import WAYS, read_plain_files

KINDS = ("tfrecords", "text", "files")
each_kind = pytest.mark.parametrize("kind", KINDS)


@each_kind
def test_order_batches_and_passes(tmp_path, kind):
    dataset = loaded(kind, written(kind, tmp_path, [70, 0, 1, 29]), batch_size=32, repeat=2, drop_remainder=True)
    assert dataset.element_spec == tf.TensorSpec([32], tf.int64)
    assert values(dataset) == [*range(100), *range(92)]
    assert dataset.cardinality() == 6


@pytest.mark.slow
@each_kind
def test_a_seed_repeats_a_shuffle_and_a_run_resumes(tmp_path, kind):
    options = {"shuffle": True, "seed": 1, "batch_size": 16, "repeat": 2}
    dataset = loaded(kind, written(kind, tmp_path, [30] * 10), **options)
    first, second = values(dataset), values(dataset)
    assert sorted(first[:300]) == sorted(first[300:]) == sorted(second[:300]) == list(range(300))
    assert len({tuple(first[:300]), tuple(first[300:]), tuple(second[:300])}) == 3
    assert abs(np.corrcoef(first[:300], range(300))[0, 1]) < 0.25
    assert values(loaded(kind, tmp_path, start_step=21, **options)) == first[21 * 16 :]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "counts"), [("tfrecords", [10, 1]), ("text", [4, 3, 4]), ("files", [2]), ("text", [2])]
)
@pytest.mark.filterwarnings("ignore:.*the dataset is empty")
def test_shards_are_disjoint_and_complete(tmp_path, kind, counts):
    written(kind, tmp_path, counts)
    shards = [values(loaded(kind, tmp_path, shard=(index, 3), shuffle=True)) for index in range(3)]
    assert sorted(one for shard in shards for one in shard) == list(range(sum(counts)))
    assert max(map(len, shards)) - min(map(len, shards)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tfrecords", "text", "fixed"])
@pytest.mark.parametrize("pack", list(PACK)[1:])
def test_compression_is_found_by_content(tmp_path, kind, pack):
    path = written(kind, tmp_path, [30_000]) / "00000"
    data, cut = path.read_bytes(), None if pack == "zlib" else 1003
    # In two streams, where the format allows that.
    path.write_bytes(PACK[pack](data[:cut]) + (PACK[pack](data[cut:]) if cut else b""))
    assert values(loaded(kind, path, batch_size=4096)) == list(range(30_000))


@pytest.mark.slow
def test_many_files_mix_within_a_small_budget(tmp_path):
    got = values(
        loaded("text", written("text", tmp_path, [400] * 300), shuffle=True, memory_budget="20MB", batch_size=500)
    )
    assert sorted(got) == list(range(120_000))
    assert len({one // 400 for one in got[:500]}) > 20


SPELLINGS = {
    "BOM and CRLF": lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: text.replace("é\n", "é\n\n  \n\r\n").encode() + b"\n\n",
    "no last newline": lambda text: text.rstrip().encode(),
    "CR CR LF": lambda text: text.replace("\n", "\r\r\n").encode() + b"\r\r\n",
    "CR CR LF, compressed": lambda text: PACK["gz"](text.replace("\n", "\r\r\n").encode()),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.slow
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_text_as_people_save_it(tmp_path, spelling):
    lines = [f"{one},\t é" for one in range(20_000)]
    (tmp_path / "数据 [1] ~.txt").write_bytes(SPELLINGS[spelling]("\n".join(["name", *lines, ""])))
    for other in ("README.txt", ".hidden"):
        (tmp_path / other).write_text("other")
    (tmp_path / "empty.csv").touch()
    dataset = tfload.from_text_lines(tmp_path, skip_header_lines=1, batch_size=5000)
    assert values(dataset) == [line.encode() for line in lines]


@pytest.mark.slow
@settings(max_examples=8)
@given(
    st.lists(st.binary(max_size=130) | st.just(b"x" * 0x8B1F), min_size=1, max_size=20),
    st.sampled_from(["raise", "skip"]),
)
def test_any_bytes_come_back_from_a_tfrecord_file(tmp_path, records, on_error):
    (tmp_path / "data").write_bytes(tfrecord_bytes(tmp_path, records))
    assert values(tfload.from_tfrecords(tmp_path / "data", on_error=on_error)) == records


def test_a_folder_of_classes(tmp_path):
    for name in ("cats/1.txt", "dogs/deep/2.jpg", "dogs/.DS_Store", ".git/x", "README.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    found = tfload.from_files(tmp_path, batch_size=None).as_numpy_iterator()
    assert list(found) == [(os.fsencode(tmp_path / name), name.encode()) for name in ("cats/1.txt", "dogs/deep/2.jpg")]


@pytest.mark.slow
def test_keras_trains_and_a_session_reads(tmp_path):
    def parse(line):
        x = tf.cast(number(line), tf.float32)[None] / 100
        return x, 2 * x

    dataset = loaded("text", written("text", tmp_path, [100]), parse, shuffle=True, repeat=None)
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    assert model.fit(dataset, steps_per_epoch=100, epochs=2, verbose=0, shuffle=False).history["loss"][-1] < 1e-3
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(loaded("text", tmp_path, batch_size=3))
        session.run(iterator.initializer)
        assert session.run(iterator.get_next()).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", ["tfrecords", "text", "fixed"])
def test_joined_gzip_files_with_an_empty_one_among_them(tmp_path, kind):
    path = written(kind, tmp_path, [20]) / "00000"
    data = path.read_bytes()
    path.write_bytes(b"".join(map(PACK["gz"], [b"", data[:16], b"", data[16:]])))
    assert values(loaded(kind, path)) == list(range(20))


@pytest.mark.parametrize(("data", "end"), [(b"%s\rb\rc", b"\r"), (b"a\rb%s\nd\re\nf", b"\n")])
def test_the_line_end_is_found_after_a_long_line(tmp_path, data, end):
    (tmp_path / "text").write_bytes(data := data % (b"a" * 200_000))
    assert values(tfload.from_text_lines(tmp_path)) == data.split(end)


def test_a_header_that_leaves_nothing_is_reported(tmp_path):
    with pytest.raises(tfload.DataError, match="there is no line to load"):
        loaded("text", written("text", tmp_path, [3]), skip_header_lines=3)


def test_none_from_parse_is_named(tmp_path):
    with pytest.raises(tfload.Error, match=r"None at \['b'\]"):
        loaded("text", written("text", tmp_path, [3]), lambda line: {"a": line, "b": None})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "pack", "way"),
    [("tfrecords", "", ""), ("text", "", ""), ("fixed", "gz", ""), *(("fixed", "", way) for way in (*WAYS, "ranged"))],
)
def test_only_the_files_are_shuffled(tmp_path, monkeypatch, kind, pack, way):
    read_plain_files(monkeypatch, way)
    if way == "ranged":
        monkeypatch.setattr("tfload.sources.fixed_length.catalog.Catalog.is_native", False)
    options = {"shuffle": "files", "seed": 2, "batch_size": 4, "repeat": 40}
    found = values(loaded(kind, written(kind, tmp_path, [3, 1, 4], pack), **options))
    orders = itertools.permutations([(0, 1, 2), (3,), (4, 5, 6, 7)])
    assert set(map(tuple, np.reshape(found, (40, 8)))) == {sum(order, ()) for order in orders}
    assert values(loaded(kind, tmp_path, start_step=5, **options)) == found[20:]
    shards = [values(loaded(kind, tmp_path, shuffle="files", shard=(index, 2))) for index in range(2)]
    assert sorted(shards[0] + shards[1]) == list(range(8))


def test_a_file_that_is_named_twice_is_given_twice(tmp_path):
    first, second = sorted(written("files", tmp_path, [2]).iterdir())
    assert values(loaded("files", tf.constant([str(second), str(first), str(second)]))) == [1, 0, 1]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_verbatim_lines(tmp_path, on_error):
    (tmp_path / "a").write_bytes(codecs.BOM_UTF8 + b"one\r\n\n  \nt\rwo")
    lines = values(tfload.from_text_lines(tmp_path, verbatim=True, on_error=on_error))
    assert lines == [codecs.BOM_UTF8 + b"one", b"", b"  ", b"t\rwo"]


def test_a_parse_for_fixed_records_may_return_none(tmp_path):
    dataset = tfload.from_fixed_records(written("fixed", tmp_path, [3]), "<i8", parse=lambda n: (n + 1, None))
    assert [(n.numpy().tolist(), none) for n, none in dataset] == [([1, 2, 3], None)]
