import re

import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, written


def test_the_plan_of_an_indexed_file(tmp_path, capsys):
    options = {"shuffle": True, "split": (0, 0.5), "memory_budget": "64MiB", "transform": tf.negative}
    text = tfload.explain(loaded("text", written("text", tmp_path, [600, 400]), **options))
    assert capsys.readouterr().out == f"{text}\n"
    assert text.startswith(f"Source:  text lines, indexed, 500 of 1,000 records in {tmp_path}/00000 and 1 more\n")
    assert "Shuffle: full\nCache:   all of parse, for up to 500 records: 3.9 KiB in " in text
    assert re.search(r"Threads: \d+ for reading, \d+ for parse, \d+ for transform\nBudget:  64.0 MiB", text)
    assert "11.7 KiB  the index" in text
    units = {"bytes": 1, "KiB": 2**10, "MiB": 2**20}
    shares = [float(size) * units[unit] for size, unit in re.findall(r"^ +([\d.]+) (\w+)  ", text, re.MULTILINE)]
    assert sum(shares) == pytest.approx(2**26, rel=0.01)


@pytest.mark.slow
def test_each_loader_behind_a_dataset(tmp_path):
    packed = loaded("fixed", written("fixed", tmp_path, [100], "gz"), shuffle=True)
    sequence = tfload.from_sequence([1, 2], workers=0).map(abs)
    text = tfload.explain(tf.data.Dataset.zip(packed, sequence, tfload.from_generator(tf.data.Dataset.range(3))))
    assert "fixed-length records, streamed, 100 records" in text and "Shuffle: a window of " in text
    assert "indexed, read by Python in this process" in text and "a tf.data.Dataset" in text


@pytest.mark.parametrize("value", [tf.data.Dataset.range, str])
def test_what_has_no_plan(value):
    with pytest.raises(tfload.OptionError, match="no loader"):
        tfload.explain(value(3))
