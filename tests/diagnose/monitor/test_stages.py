import time

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.diagnose.monitor.support import loop, sleeping
from tfload.diagnose.monitor import stages
from tfload.diagnose.monitor.trace import Activity, Spans


@pytest.mark.slow
@pytest.mark.parametrize("slow", ["first", "second", "third"])
def test_the_slow_map_of_three_is_named(slow):
    def mapped(data, name, threads):
        return data.map(sleeping(0.012 if name == slow else 0.002), threads, name=name)

    data = mapped(tf.data.Dataset.range(10**6), "first", None).shuffle(2).prefetch(2)
    data = mapped(mapped(data, "second", 2).prefetch(1), "third", None).take(10**5).batch(2).prefetch(2)
    verdict = loop(data)
    assert verdict.bound == "input"
    assert f'"{slow}"' in verdict.stage
    assert "runs Python code" in verdict.text


@pytest.mark.slow
@pytest.mark.parametrize("threads", [None, 16, tf.data.AUTOTUNE])
def test_a_cheap_map_that_queues_behind_a_costly_one_is_not_blamed(threads):
    data = tf.data.Dataset.range(10**6).map(lambda _: tf.sort(tf.random.uniform([50_000])), threads, name="costly")
    verdict = loop(data.map(tf.sqrt, threads, name="cheap").batch(4))
    assert '"costly"' in verdict.stage
    assert "Python" not in verdict.text


@pytest.mark.slow
def test_a_slow_stage_inside_an_interleave():
    def file(_):
        return tf.data.Dataset.range(20).map(sleeping(0.01), name="decode").map(sleeping(0.001), name="crop")

    data = tf.data.Dataset.range(10**6).interleave(file, 4, num_parallel_calls=2).batch(4)
    assert '"decode"' in loop(data).stage


@pytest.mark.slow
def test_the_slow_side_of_a_zip():
    sides = (tf.data.Dataset.range(10**6).map(sleeping(time), name=name) for name, time in (("x", 0.001), ("y", 0.01)))
    assert '"y"' in loop(tf.data.Dataset.zip(tuple(sides))).stage


@pytest.mark.slow
def test_slow_ops_are_not_taken_for_python():
    data = tf.data.Dataset.range(10**6).map(lambda _: tf.sort(tf.random.uniform([50_000])), name="sorting")
    verdict = loop(data)
    assert '"sorting"' in verdict.stage
    assert "num_parallel_calls" in verdict.text


def slowly():
    while True:
        time.sleep(0.005)
        yield np.zeros(2, "float32")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "seconds"),
    [(slowly, 0.5), (lambda: tf.data.Dataset.from_generator(slowly, output_signature=tf.TensorSpec([2])), 10)],
)
def test_a_python_source(make, seconds):
    assert loop(make(), seconds=seconds).stage == stages.PYTHON_SOURCE.name


@pytest.mark.slow
@pytest.mark.parametrize("slow", ["parse", "transform"])
@pytest.mark.parametrize("loader", ["from_fixed_records", "from_text_lines"])
def test_the_parts_of_a_loader_are_told_apart(tmp_path, loader, slow):
    (tmp_path / "lines").write_text("1234567\n" * 40)
    functions = {"parse": tf.identity, "transform": tf.identity, slow: sleeping(0.002 if slow == "parse" else 0.03)}
    layout = [8] * (loader == "from_fixed_records")
    data = getattr(tfload, loader)(tmp_path / "lines", *layout, batch_size=8, repeat=None, **functions)
    assert loop(data, 0.001, least=2.7 if slow == "parse" else 0.5).stage == f"the {slow} function"


@pytest.mark.slow
@pytest.mark.parametrize(("after", "stage"), [(0, "the generator or sequence"), (0.03, '"mine"')])
def test_a_stage_of_the_users_after_a_loader(after, stage):
    assert stage in loop(tfload.from_generator(slowly).map(sleeping(after), name="mine")).stage


@pytest.mark.slow
def test_another_profiler_is_left_alone(tmp_path):
    tf.profiler.experimental.start(str(tmp_path))
    try:
        verdict = loop(tf.data.Dataset.range(10**6).map(sleeping(0.005)), seconds=0.5)
    finally:
        tf.profiler.experimental.stop()
    assert (verdict.bound, verdict.stage[:9]) == ("input", "not known")
    assert list(tmp_path.rglob("*.xplane.pb"))


def trace(**paths):
    """The same calls, ten times over."""
    starts = list(range(0, 10**6, 10**5))
    return {
        tuple(path.split("_")): Activity("", Spans(starts, [start + percent * 1000 for start in starts]))
        for path, percent in paths.items()
    }


@pytest.mark.parametrize(("reading", "stage"), [(60, "ParallelMap"), (100, "TFRecord")])
def test_a_parallel_map_is_blamed_unless_its_input_never_rests(reading, stage):
    traced = trace(Root=100, Root_ParallelMapV2=100, Root_ParallelMapV2_TFRecord=reading)
    assert stages.slowest(traced).name.startswith(stage)


@pytest.mark.parametrize(("working", "stage"), [(5, "TFRecord"), (90, "ParallelMap")])
def test_a_parallel_map_whose_function_hardly_runs_is_not_blamed(working, stage):
    activities = trace(Root=100, Root_ParallelMapV2=100, Root_ParallelMapV2_TFRecord=60)
    activities["Root", "ParallelMapV2"].ops = trace(ops=working)["ops",].calls
    assert stages.slowest(activities).name.startswith(stage)


def test_no_stage_is_blamed_for_a_small_part():
    traced = trace(
        **{"_".join(["Root", *["Map", "Shuffle", "Batch", "Range"][:n]]): min(100, 125 - 25 * n) for n in range(5)}
    )
    assert stages.slowest(traced).name.startswith("none alone")
