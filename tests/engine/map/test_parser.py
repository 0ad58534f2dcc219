"""`parse` gives what Dataset.map gives, on blocks or record by record, and a failure names its record."""

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import number, values
from tfload.engine.dataset.epochs import Epochs
from tfload.engine.map.parser import Parser
from tfload.engine.options import Options

TABLE = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), -1)


def columns(line):
    return tf.io.decode_csv(line, [0, 0.5, ""])


def words(line):
    return tf.strings.split(columns(line)[2], "b")


def with_a_branch(line):
    count = columns(line)[0]
    if count % 2 == 1:
        count = -count
    return count


PARSERS = {
    "csv": (lambda line: ({"x": tf.stack([columns(line)[1] / 255, 1.0])}, columns(line)[0], 7), True),
    "a table": (lambda line: TABLE.lookup(columns(line)[2]), True),
    "a sum": (lambda line: tf.reduce_sum(tf.exp(tf.stack([columns(line)[1]] * 3))), False),
    "a branch": (with_a_branch, False),
    "python": (lambda line: tf.ensure_shape(tf.numpy_function(len, [line], tf.int64), []), False),
    "ragged": (lambda line: tf.RaggedTensor.from_row_lengths(words(line), [tf.size(words(line))]), False),
    "sparse": (lambda line: tf.sparse.from_dense(tf.range(columns(line)[0] % 4)), False),
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("parsing") / "data.csv"
    path.write_text("".join(f"{row},{'' if row % 7 == 0 else row / 333},{'abc'[: row % 4]}\n" for row in range(700)))
    return str(path)


def plain(dataset):
    return [[part.numpy().tolist() for part in tf.nest.flatten(batch, expand_composites=True)] for batch in dataset]


@pytest.mark.slow
@pytest.mark.parametrize("name", PARSERS)
def test_the_same_as_map(table, name):
    parse, vectorised = PARSERS[name]
    expected, got = (
        tf.data.TextLineDataset(table).map(parse).batch(300),
        tfload.from_text_lines(table, parse, batch_size=300),
    )
    assert (
        Parser(parse, [tf.TensorSpec([], tf.string)], Options(epochs=Epochs(None))).function.is_vectorizable
    ) == vectorised
    assert plain(got) == plain(expected)
    assert got.element_spec == expected.element_spec


@pytest.mark.slow
def test_padding(table):
    expected = tf.data.TextLineDataset(table).map(words).padded_batch(32)
    assert plain(tfload.from_text_lines(table, words, pad=True)) == plain(expected)


@pytest.mark.parametrize("seed", [None, 1])
def test_each_record_has_a_draw_of_its_own(table, seed):
    got = values(tfload.from_text_lines(table, lambda _: tf.random.uniform([], dtype=tf.float64, seed=seed), repeat=3))
    assert len(set(got)) == 2100


WAYS = {
    "blocks": number,
    "joined": lambda line: tf.reduce_sum(number(line)),
    "single": lambda line: tf.range(number(line))[-1:] + 1,
}


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_record_that_fails(tmp_path, way):
    lines = ["x" if one % 400 == 0 else str(one) for one in range(1, 1000)]
    (tmp_path / "a.csv").write_text("\n".join(["name", "", *lines]))
    options, got = {"skip_header_lines": 1, "batch_size": 10}, []
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"DataError: .*a.csv, line 402: .*convert string: x"):
        got.extend(np.ravel(batch).tolist() for batch in tfload.from_text_lines(tmp_path, WAYS[way], **options))
    assert np.ravel(got).tolist() == list(range(1, 10 * len(got) + 1))
    with pytest.warns(UserWarning) as caught:
        got = np.ravel(values(tfload.from_text_lines(tmp_path, WAYS[way], on_error="skip", start_step=50, **options)))
    assert got.tolist() == [int(line) for line in lines if line != "x"][500:]
    assert "a.csv, line" in str(caught[0].message) and "left out 2 records" in str(caught[-1].message)


def test_an_assertion_in_parse_is_kept(table):
    def parse(line):
        tf.debugging.assert_less(columns(line)[0], 650, "too large")
        return line

    with pytest.raises(tf.errors.OpError, match=r"line 651: .*too large"):
        values(tfload.from_text_lines(table, parse))


@pytest.mark.slow
@pytest.mark.parametrize("budget", ["1GB", "24MB"])
def test_large_results(table, budget):
    def parse(line):
        return tf.reduce_sum(columns(line)[0]) + tf.range(40_000)

    batches = list(tfload.from_text_lines(table, parse, batch_size=8, memory_budget=budget).as_numpy_iterator())
    assert list(map(len, batches)) == [8] * 87 + [4]
    assert np.array_equal(np.concatenate(batches), np.arange(700)[:, None] + np.arange(40_000))
