import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.support import write
from tests.v1.support import (
    OURS,
    REAL,
    as_dataset,
    drain,
    example,
    few,
    in_session,
    op_types,
    same_sequence,
    write_lines,
    write_tfrecords,
)

reading = {"up_to": st.none() | st.integers(1, 7), "seed": st.integers(1, 5)}
TEXTS = st.lists(st.sampled_from([*"aé,\n\r\ufeff\0", "\r\n"]), max_size=30).map("".join)
COMPRESSIONS = st.sampled_from(["", "GZIP", "ZLIB"])


def reads_alike(make_reader, names, up_to, seed):
    def build(api):
        files, reader = api.string_input_producer(names() if callable(names) else names, 2, seed=seed), make_reader(api)
        return list(reader.read(files) if up_to is None else reader.read_up_to(files, up_to))

    return same_sequence(build)


@pytest.mark.slow
@few
@given(
    record=st.integers(1, 9),
    edges=st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from([0, 0, 2, 11])),
    sizes=st.lists(st.integers(0, 120), min_size=1, max_size=3),
    compression=COMPRESSIONS,
    constant=st.booleans(),
    **reading,
)
def test_fixed_length(tmp_path, monkeypatch, record, edges, sizes, compression, constant, up_to, seed):
    monkeypatch.setattr("tfload.engine.plan.streams.BLOCK_BYTES", 2000)
    paths = [
        write(tmp_path / f"{n}", np.random.default_rng(n).bytes(size + 18), compression) for n, size in enumerate(sizes)
    ]
    names = paths if constant else lambda: tf.strings.join([paths, ""])
    reads_alike(lambda api: api.FixedLengthRecordReader(record, *edges, encoding=compression), names, up_to, seed)


@pytest.mark.slow
@few
@given(st.lists(st.lists(st.binary(max_size=20), max_size=9), min_size=1, max_size=3), COMPRESSIONS, st.data())
def test_tfrecords(tmp_path, monkeypatch, files, compression, data):
    monkeypatch.setattr("tfload.v1.lowering.records._MOST_ROWS", 4)
    paths = [write_tfrecords(tmp_path / f"{n}", records, compression) for n, records in enumerate(files)]
    options = tf.io.TFRecordOptions(compression)
    reads_alike(lambda api: api.TFRecordReader(options=options), paths, *map(data.draw, reading.values()))


@pytest.mark.slow
@few
@given(st.lists(TEXTS, min_size=1, max_size=3), st.integers(0, 2), st.data())
def test_text_lines(tmp_path, monkeypatch, texts, skipped, data):
    monkeypatch.setattr("tfload.v1.lowering.records._MOST_ROWS", 4)
    monkeypatch.setattr("tfload.sources.text.lines.WHOLE_BYTES", 12)
    paths = [write(tmp_path / f"数 {n}", text.encode()) for n, text in enumerate(texts)]
    reads_alike(lambda api: api.TextLineReader(skipped), paths, *map(data.draw, reading.values()))


@pytest.mark.parametrize("up_to", [None, 2])
@pytest.mark.parametrize("kind", ["WholeFileReader", "IdentityReader"])
def test_whole_files_and_names(tmp_path, kind, up_to):
    paths = [write(tmp_path / f"{size}", b"x" * size) for size in range(3)]
    assert len(reads_alike(lambda api: getattr(api, kind)(), paths, up_to, 1)) == 6


def fails(build, error, *words):
    for run in (in_session, as_dataset):
        with pytest.raises(error) as caught:
            run(build, OURS)
        for word in words:
            assert word in caught.value.message


READERS = {
    "fixed": lambda api: api.FixedLengthRecordReader(2),
    "text": lambda api: api.TextLineReader(),
    "tfrecord": lambda api: api.TFRecordReader(),
    "whole": lambda api: api.WholeFileReader(),
}


def endless(kind, names, parse=lambda value: value):
    return lambda api: api.shuffle_batch([parse(READERS[kind](api).read(api.string_input_producer(names))[1])], 2, 9, 4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", READERS)
def test_a_missing_file_is_that_error(tmp_path, kind):
    names = [write_tfrecords(tmp_path / "here", [b"ab"]), f"{tmp_path}/absent"]
    fails(endless(kind, names), tf.errors.NotFoundError, names[1])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fixed", "text", "tfrecord"])
def test_files_with_no_record_do_not_hang(tmp_path, kind):
    fails(
        endless(kind, [write(tmp_path / "empty", b"")]),
        tf.errors.InvalidArgumentError,
        "empty: there is no whole record",
    )


def test_an_empty_file_that_is_listed_many_times_is_passed_over(tmp_path):
    names = [write(tmp_path / "empty", b"")] * 10 + [write(tmp_path / "full", b"ab")]

    def build(api):
        return READERS["fixed"](api).read(api.string_input_producer(names, shuffle=False))[1]

    assert in_session(build, OURS, steps=2)[0] == [b"ab"] * 2


def test_a_pattern_that_matches_nothing(tmp_path):
    def build(api):
        return api.string_input_producer(api.match_filenames_once(f"{tmp_path}/*.none")).dequeue()

    fails(build, tf.errors.InvalidArgumentError, "No file matches", "*.none")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:A producer has no files")
@pytest.mark.parametrize("api", [REAL, OURS], ids=["TensorFlow", "tfload"])
@pytest.mark.parametrize("epochs", [1, None])
@pytest.mark.parametrize("names", [lambda: tf.constant([], tf.string), lambda: tf.matching_files("*.none")])
def test_an_empty_list_of_files_ends_the_input_and_fails_the_coordinator(api, epochs, names):
    with tf.Graph().as_default(), tf.Session() as session:
        line = api.TextLineReader().read(api.string_input_producer(names(), epochs))[1]
        batch, coordinator = api.shuffle_batch([line], 2, 10, 2), tf.train.Coordinator()
        session.run(tf.local_variables_initializer())
        threads = api.start_queue_runners(session, coordinator)
        with pytest.raises(tf.errors.OutOfRangeError):
            session.run(batch)
        with pytest.raises(tf.errors.InvalidArgumentError, match="requires a non-null input"):
            coordinator.join(threads)


@pytest.mark.slow
@pytest.mark.parametrize("names", ["listed", "matched", "unseen"])
def test_a_joined_gzip_file_is_read_whole(tmp_path, names):
    def member(numbers):
        write_tfrecords(tmp_path / "member", [b"%02d" % number for number in numbers], "GZIP")
        return (tmp_path / "member").read_bytes()

    write(tmp_path / "a.gz", member(range(10)) + member([]) + member(range(10, 20)))
    write(tmp_path / "b.gz", member(range(20, 30)))

    def build(api):
        files = {
            "listed": [f"{tmp_path}/a.gz", f"{tmp_path}/b.gz"],
            "matched": api.match_filenames_once(f"{tmp_path}/*.gz"),
            "unseen": tf.strings.join([f"{tmp_path}/", ["a", "b"], ".gz"]),
        }[names]
        reader = api.TFRecordReader(options=tf.io.TFRecordOptions("GZIP"))
        return reader.read(api.string_input_producer(files, 2, shuffle=False))[1]

    expected = [b"%02d" % number for number in range(30)] * 2
    assert in_session(build, OURS)[0] == as_dataset(build, OURS) == expected


def test_a_gzip_file_of_one_member_needs_no_python(tmp_path):
    path = write_tfrecords(tmp_path / "a.gz", [np.random.default_rng(0).bytes(10**6), b"\x1f\x8b\x08\0junk"], "GZIP")
    with tf.Graph().as_default() as graph:
        OURS.TFRecordReader(options=tf.io.TFRecordOptions("GZIP")).read(OURS.string_input_producer([path]))
    assert "PyFunc" not in op_types(graph)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data[:30] + b"?" + data[31:]])
def test_a_damaged_tfrecord_file_is_named(tmp_path, damage):
    path = write_tfrecords(tmp_path / "bad", [b"abc"] * 9)
    write(path, damage((tmp_path / "bad").read_bytes()))
    fails(endless("tfrecord", [path]), tf.errors.InvalidArgumentError, f"{path}: data loss")


@pytest.mark.slow
def test_a_decode_error_names_the_file_and_the_record(tmp_path):
    invalid = tf.errors.InvalidArgumentError
    path = write_lines(tmp_path / "a.csv", ["1,2", "3,x", "5,6"])
    fails(
        endless("text", [path], lambda line: tf.decode_csv(line, [[0], [0]])),
        invalid,
        f"{path}:2: ",
        "not a valid int32: x",
    )

    path = write_tfrecords(tmp_path / "b", [example(x=[1]), example(y=[1])])
    features = {"x": tf.FixedLenFeature([], tf.int64)}
    fails(
        endless("tfrecord", [path], lambda one: tf.parse_single_example(one, features)["x"]),
        invalid,
        f"{path}:",
        "required",
    )

    names = [write(tmp_path / f"{n}.png", tf.image.encode_png(np.zeros((n, n, 1), "u1")).numpy()) for n in (2, 3)]

    def small(contents):
        image = tf.image.decode_png(contents)
        image.set_shape([2, 2, 1])
        return image

    fails(endless("whole", names, small), invalid, "3.png: Shape mismatch", "[3, 3, 1]")
    write(names[1], b"not an image at all")
    fails(endless("whole", names, small), invalid, "3.png: ", "Unknown image file format")

    def by_name(api):
        return api.batch([small(tf.read_file(api.slice_input_producer([names])[0]))], 2)

    fails(by_name, invalid, "3.png: ", "Unknown image file format")
    (tmp_path / "3.png").unlink()
    fails(by_name, tf.errors.NotFoundError, "3.png")


@pytest.mark.slow
@pytest.mark.parametrize("size", [4, 10**6])
def test_a_fixed_length_file_that_is_written_after_the_graph(tmp_path, size):
    def build():
        files = OURS.string_input_producer([f"{tmp_path}/late"], 1)
        return OURS.batch([OURS.FixedLengthRecordReader(2).read(files)[1]], size // 2)

    with tf.Graph().as_default(), tf.Session() as session:
        first = build()
        write(tmp_path / "late", b"ab" * (size // 2))
        second = build()
        assert len(drain(session, first)) == 1
        write(tmp_path / "late", b"ab" * size)
        with pytest.raises(tf.errors.InvalidArgumentError, match="late: its size has changed"):
            session.run(second)


def test_a_compressed_file_that_gets_smaller_but_has_more_records(tmp_path):
    path = write(tmp_path / "data", np.random.default_rng(0).bytes(400), "GZIP")
    with tf.Graph().as_default(), tf.Session() as session:
        _, record = OURS.FixedLengthRecordReader(4, encoding="GZIP").read(OURS.string_input_producer([path], 1))
        write(tmp_path / "data", bytes(800), "GZIP")
        with pytest.raises(tf.errors.InvalidArgumentError, match="data: its size has changed"):
            session.run(record)


@pytest.mark.slow
def test_a_failure_after_the_part_that_runs_on_blocks(tmp_path):
    path = write_lines(tmp_path / "a", [1, 2, 300, 4])

    def checked(line):
        number = tf.string_to_number(line)
        with tf.control_dependencies([tf.assert_less(number, 100.0, message="too large")]):
            return tf.identity(number)

    fails(endless("text", [path], checked), tf.errors.InvalidArgumentError, f"{path}:3: ", "too large")


@pytest.mark.slow
def test_one_reader_of_whole_files_for_two_queues(tmp_path):
    paths = [write(tmp_path / f"{n}", b"%d" % n) for n in range(6)]

    def build(api):
        reader = api.WholeFileReader()
        return api.batch(
            [reader.read(api.string_input_producer(names, 2, seed=1))[1] for names in (paths[:3], paths[3:])], 2
        )

    assert len(same_sequence(build)) == 3


@pytest.mark.slow
@pytest.mark.parametrize("whole_bytes", [1, 1000])
def test_carriage_returns(tmp_path, monkeypatch, whole_bytes):
    monkeypatch.setattr("tfload.v1.lowering.records._MOST_ROWS", 1)
    monkeypatch.setattr("tfload.sources.text.lines.WHOLE_BYTES", whole_bytes)
    texts = [b"a\rb\n\xff\r\r\n\r\n\r", b"\r\r", b"\xc3\r\nb\r", b"", b"\r", b"\n\n"]
    paths = [write(tmp_path / f"{n}", text) for n, text in enumerate(texts)]
    assert len(reads_alike(lambda api: api.TextLineReader(), paths, None, 1)) == 16
