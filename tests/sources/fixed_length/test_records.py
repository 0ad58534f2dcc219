"""from_fixed_records against NumPy."""

import gzip
import os

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfload
from tests.support import PACK, WAYS, idx_bytes, joined, numbered, read_plain_files, write


@pytest.mark.slow
@given(
    record=st.integers(1, 70),
    hop=st.none() | st.integers(1, 90),
    header=st.integers(0, 130),
    footer=st.integers(0, 9),
    sizes=st.lists(st.integers(0, 3000), min_size=1, max_size=3),
    compression=st.sampled_from(["", "", "GZIP", "ZLIB"]),
    shuffle=st.booleans(),
    way=st.sampled_from(WAYS),
)
def test_records_are_the_bytes_at_header_plus_k_hops(
    tmp_path, monkeypatch, record, hop, header, footer, sizes, compression, shuffle, way
):
    read_plain_files(monkeypatch, way)
    monkeypatch.setattr("tfload.engine.plan.streams.BLOCK_BYTES", 300)
    sizes[-1] += header + record + footer
    contents = [np.random.default_rng(size).bytes(size) for size in sizes]
    paths = [write(tmp_path / f"{number}", data, compression) for number, data in enumerate(contents)]
    expected = [
        data[start : start + record]
        for data in contents
        for start in range(header, len(data) - footer - record + 1, hop or record)
    ]
    framing = {"header_bytes": header, "footer_bytes": footer, "hop_bytes": hop, "compression": compression}
    dataset = tfload.from_fixed_records(paths, record, **framing, tail="drop", shuffle=shuffle, batch_size=50)
    got = [row.tobytes() for row in joined(dataset)]
    assert sorted(got) == sorted(expected) if shuffle else got == expected


@pytest.mark.slow
@pytest.mark.parametrize("compression", PACK)
@pytest.mark.parametrize("last_gap", [b"", b"..."])
def test_the_last_record_may_lack_its_gap(tmp_path, compression, last_gap):
    path = write(tmp_path / "data", b"Hab...cd...ef" + last_gap, compression)
    assert joined(tfload.from_fixed_records(path, "S2", header_bytes=1, hop_bytes=5)).tolist() == [b"ab", b"cd", b"ef"]


@pytest.mark.slow
def test_the_structure_of_elements(tmp_path):
    path = write(tmp_path / "data", np.arange(12, dtype="<f4"))

    def first(layout, **options):
        element = next(iter(tfload.from_fixed_records(path, layout, batch_size=None, **options)))
        return tf.nest.map_structure(lambda tensor: tensor.numpy().tolist(), element)

    assert first("x:f4[2],label:f4[1]") == ([0, 1], [2])
    assert first("label:f4,a:f4,b:f4") == ({"a": 1, "b": 2}, 0)
    assert first("x:f4[2],y:f4") == {"x": [0, 1], "y": 2}
    assert first("x:f4[2],y:f4", label="y") == ([0, 1], 2)
    assert first("x:f4[2],label:f4", label=None) == {"x": [0, 1], "label": 2}
    assert first("label:f4[3]") == [0, 1, 2]
    for name in ("target", "label"):
        with pytest.raises(tfload.LayoutError, match=f"label='{name}' is not a field"):
            first("x:f4[2],y:f4", label=name)


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("images", "labels"), [("", ""), ("GZIP", "GZIP"), ("", "GZIP")])
def test_label_files_stay_paired(tmp_path, images, labels, shuffle):
    for name, ids in zip("abc", np.split(np.arange(9000, dtype="i4"), [5000, 5001]), strict=True):
        write(tmp_path / f"x-{name}", idx_bytes(np.repeat(ids, 35).reshape(-1, 5, 7)), images)
        write(tmp_path / f"y-{name}", idx_bytes(-ids), labels)
    options = {"shuffle": shuffle, "batch_size": 500, "shard": (1, 2)}
    x, y = joined(tfload.from_fixed_records(tmp_path / "x-*", label_files=tmp_path / "y-*", **options))
    assert (x == -y[:, None, None]).all()
    assert sorted(-y) == list(range(1, 9000, 2))


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_result_is_a_dataset_of_tensorflow_ops_that_holds_no_data(tmp_path, compression):
    paths = numbered(tmp_path, [200_000, 100_000], compression)
    dataset = tfload.from_fixed_records(paths, "int64", shuffle=True, batch_size=1000, drop_remainder=True)
    assert isinstance(dataset, tf.data.Dataset)
    assert dataset.element_spec == tf.TensorSpec([1000], tf.int64)
    graph = tf.raw_ops.DatasetToGraphV2(input_dataset=tf.data.experimental.to_variant(dataset)).numpy()
    assert b"PyFunc" not in graph
    assert len(graph) < 200_000
    copy = tf.data.experimental.from_variant(tf.raw_ops.DatasetFromGraph(graph_def=graph), dataset.element_spec)
    assert np.array_equal(np.sort(joined(copy)), np.arange(300_000))


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_in_a_tf1_graph_and_under_a_strategy(tmp_path, compression):
    paths = numbered(tmp_path, [10], compression)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        iterator = tf.compat.v1.data.make_initializable_iterator(tfload.from_fixed_records(paths, "i8", shuffle=True))
        session.run(iterator.initializer)
        assert sorted(session.run(iterator.get_next())) == list(range(10))
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    spread = strategy.experimental_distribute_dataset(tfload.from_fixed_records(paths, "i8", batch_size=4))
    assert np.concatenate(list(spread)).tolist() == list(range(10))


@pytest.mark.slow
@pytest.mark.parametrize("shuffle", [False, True])
def test_more_files_than_are_mapped(tmp_path, shuffle):
    counts = [number % 7 for number in range(400)]
    numbered(tmp_path, counts)
    got = joined(tfload.from_fixed_records(tmp_path, "int64", shuffle=shuffle)).tolist()
    assert sorted(got) == list(range(sum(counts)))
    assert (got == sorted(got)) != shuffle


def test_a_folder_as_people_have_it(tmp_path):
    folder = tmp_path / "my data [v2] ~ 数据"
    (folder / "sub").mkdir(parents=True)
    tfload.write_fixed_records(folder / "b [1].dat", {"x": [3, 4]})
    tfload.write_fixed_records(folder / "a.dat", {"x": [1, 2]})
    for name in ("README", "notes.txt", ".DS_Store"):
        (folder / name).write_text("not data")
    (folder / "empty.dat").touch()
    assert joined(tfload.from_fixed_records(folder)).tolist() == [1, 2, 3, 4]
    assert joined(tfload.from_fixed_records(folder / "b [1].dat")).tolist() == [3, 4]


def test_a_relative_path_survives_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = tfload.from_fixed_records(os.path.basename(numbered(tmp_path, [3])[0]), "int64")
    monkeypatch.chdir("/")
    assert joined(dataset).tolist() == [0, 1, 2]


def test_more_than_two_to_the_31_records(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(2**32 + 5)
        file.write(b"\x07")
    dataset = tfload.from_fixed_records(tmp_path / "sparse", "uint8", shard=(5, 2**32), shuffle=True)
    assert sorted(joined(dataset)) == [0, 7]
    everything = tfload.from_fixed_records(tmp_path / "sparse", "uint8", shuffle=True, batch_size=2)
    assert len(everything) == 2**31 + 3


@pytest.mark.slow
def test_gzip_of_several_members_with_padding(tmp_path):
    data = np.arange(100_000, dtype="<i8").tobytes()
    write(tmp_path / "data", gzip.compress(data[:1003]) + gzip.compress(data[1003:]) + bytes(512))
    assert np.array_equal(joined(tfload.from_fixed_records(tmp_path / "data", "i8", batch_size=9999)), range(100_000))


@pytest.mark.parametrize("start", [b"\x1f\x8b\x08\x00", b"\x78\x9c\x00\x00", b"\x58\x09\x03\x00", b"\x78\x01\x03\x00"])
def test_raw_data_that_starts_like_a_compressed_stream(tmp_path, start):
    data = start + bytes(range(100))
    assert joined(tfload.from_fixed_records(write(tmp_path / "data", data), 4)).tobytes() == data


def test_a_type_of_no_agreed_size_is_refused(tmp_path):
    with pytest.raises(tfload.LayoutError, match='Say "float32" or "float64"'):
        tfload.from_fixed_records(numbered(tmp_path, [2]), "x:float")


@pytest.mark.slow
@pytest.mark.parametrize("way", ["whole", "in blocks"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_resuming_many_files_reads_none_that_is_finished(tmp_path, monkeypatch, way, shuffle):
    read_plain_files(monkeypatch, way)
    paths = numbered(tmp_path, [301, 7, 450] * 4)
    options = {"shuffle": shuffle, "seed": 3, "batch_size": 10, "repeat": 3, "shard": (1, 2), "memory_budget": "8MB"}
    whole = joined(tfload.from_fixed_records(paths, "i8", **options))
    assert np.array_equal(joined(tfload.from_fixed_records(paths, "i8", start_step=200, **options)), whole[2000:])
    last = tfload.from_fixed_records(paths, "i8", start_step=len(whole) // 10, **options)
    left = whole[len(whole) // 10 * 10 :]
    needed = set(np.searchsorted(np.cumsum([301, 7, 450] * 4), left, "right"))
    for number, path in enumerate(paths):
        if number not in needed:
            write(path, b"")
    assert np.array_equal(joined(last), left)
