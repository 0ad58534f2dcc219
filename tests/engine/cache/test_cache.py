"""The cache changes no result. tf.data's own `map` is the oracle."""

import gc
import json
import os
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import loaded, number, values, written
from tests.support import Forked, linux_only
from tfload.engine.cache import disk, store

COUNT = 3000


@pytest.fixture
def computed(monkeypatch):
    """The number of rows in each result that has been offered to a cache."""
    counts, add = [], store.RowStore.add

    def counting(self, ticket, keys, *columns):
        counts.append(len(keys))
        add(self, ticket, keys, *columns)

    monkeypatch.setattr(store.RowStore, "add", counting)
    return counts


@pytest.fixture
def text(tmp_path):
    return written("text", tmp_path / "data", [COUNT]) / "00000"


def picture(shade, side=8):
    return tf.io.encode_png(tf.fill([side, side, 3], tf.constant(shade, tf.uint8)))


@pytest.fixture
def pictures(tmp_path):
    for shade in range(20):
        tf.io.write_file(str(tmp_path / f"pictures/{shade:02}.png"), picture(shade, 8 + shade))
    return tmp_path / "pictures"


def shade_of(contents):
    return tf.image.resize(tf.io.decode_png(contents, 3), [2, 2])[0, 0, 0]


def open_caches():
    return [file for file in os.listdir("/proc/self/fd") if "(deleted)" in os.path.realpath(f"/proc/self/fd/{file}")]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["text", "tfrecords"])
def test_parse_runs_once_for_all_epochs(tmp_path, computed, kind):
    dataset = loaded(kind, written(kind, tmp_path, [COUNT, 7]), shuffle=True, batch_size=100)
    next(iter(dataset))
    epochs = [values(dataset) for _ in range(3)]
    assert all(sorted(epoch) == list(range(COUNT + 7)) for epoch in epochs) and epochs[1] != epochs[2]
    assert COUNT + 7 <= sum(computed) <= 2 * (COUNT + 7)


@pytest.mark.slow
def test_what_is_random_or_in_python_runs_in_every_epoch(text, computed):
    calls = []

    def parse(line):
        value = number(line)
        noted = tf.numpy_function(lambda same: calls.append(same) or same, [value], tf.int64)
        return tf.stack([tf.reshape(noted, []), value + tf.random.uniform([], 0, 10**9, tf.int64)])

    def two_epochs(**options):
        dataset = loaded("text", text, parse, seed=3, split=(0, 0.1), **options)
        return values(dataset), values(dataset)

    first, second = two_epochs()
    assert sum(computed) == 300 and len(calls) == 600 and first != second
    assert two_epochs(cache=False) == (first, second) and sum(computed) == 300


def test_an_effect_that_no_result_needs_runs_once_a_record(text):
    calls = []

    def parse(line):
        tf.numpy_function(lambda: calls.append(1) or np.int64(0), [], tf.int64)
        return number(line)

    dataset = loaded("text", text, parse, split=(0, 0.1))
    assert values(dataset) == values(dataset) and len(calls) == 600


@pytest.mark.slow
def test_a_variable_and_a_table_are_read_in_every_epoch(text):
    scale, table = tf.Variable(np.int64(1)), tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
    dataset = loaded("text", text, lambda line: number(line) * scale + table.lookup(number(line)), batch_size=500)
    assert values(dataset) == list(range(COUNT))
    scale.assign(2)
    table.insert(np.int64(1), np.int64(100))
    assert values(dataset) == [0, 102, *range(4, 2 * COUNT, 2)]


@pytest.mark.parametrize("cache", ["auto", False])
def test_a_file_that_changes_between_passes_is_read_again(text, cache):
    dataset = loaded("text", text, cache=cache, batch_size=500)
    assert values(dataset) == list(range(COUNT))
    text.write_text("".join(f"{-7 * value}\n" for value in range(COUNT)))
    assert values(dataset) == list(range(0, -7 * COUNT, -7))
    text.write_text("1\n2\n")
    with pytest.raises(tf.errors.OpError, match=f"{text}: it had 3,000 lines .* and has 2 now"):
        values(dataset)


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["auto", False])
def test_a_file_that_changes_within_a_pass_is_not_mixed_with_its_old_self(tmp_path, cache):
    lines = [f"{value}\n" for value in range(100_000, 300_000)]
    (path := tmp_path / "long").write_text("".join(lines))
    dataset = loaded("text", path, cache=cache, batch_size=500, memory_budget="16MB")
    batches = iter(dataset)
    next(batches)
    path.chmod(0o600)
    assert len(list(batches)) == 399
    path.touch()
    batches = iter(dataset)
    next(batches)
    (tmp_path / "new").write_text("".join(reversed(lines)))
    (tmp_path / "new").replace(path)
    with pytest.raises(tf.errors.OpError, match=f"{path}: the file changes while it is read"):
        list(batches)


def test_an_endless_iterator_sees_a_change(text):
    batches = loaded("text", text, repeat=None, batch_size=COUNT).as_numpy_iterator()
    assert [next(batches)[1] for _ in range(3)] == [1, 1, 1]
    text.with_name("new").write_text("5\n" * COUNT)
    text.with_name("new").replace(text)
    assert [next(batches)[1] for _ in range(30)][-10:] == [5] * 10


@pytest.mark.slow
def test_pictures_are_decoded_once_and_again_when_they_change(pictures, tmp_path, computed):
    listing = tmp_path / "list.txt"
    listing.write_text("\n".join(map(str, sorted(pictures.iterdir()))))
    names = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([str(pictures / "02.png")], [50.0]), 0.0)
    by_folder = tfload.from_files(pictures, lambda name, contents: shade_of(contents) + names.lookup(name))
    by_list = tfload.from_text_lines(listing, lambda name: shade_of(tf.io.read_file(name)) + names.lookup(name))
    expected = [0, 1, 52, *range(3, 20)]
    assert [values(dataset) for dataset in (by_folder, by_list) * 2] == [expected] * 4 and sum(computed) == 40
    tf.io.write_file(str(pictures / "00.png"), picture(99, 64))
    assert values(by_folder) == values(by_list) == [99, *expected[1:]] and sum(computed) == 42


@pytest.mark.slow
def test_a_failure_names_its_record_with_the_cache_on(pictures):
    (pictures / "07.png").write_bytes(b"not a picture")
    with pytest.raises(tf.errors.OpError, match=f"DataError: {pictures}/07.png: "):
        values(tfload.from_files(pictures, lambda _, contents: shade_of(contents)))


def test_a_shape_that_is_only_declared_is_not_relied_on(pictures):
    def parse(_, contents):
        image = tf.io.decode_png(contents, 3)
        image.set_shape([8, 8, 3])
        return tf.reduce_max(tf.raw_ops.RandomShuffle(value=tf.raw_ops.Reshape(tensor=image, shape=[-1])))

    assert values(tfload.from_files(pictures, parse)) == list(range(20))


@pytest.mark.slow
def test_the_drop_ins_decode_once(pictures, computed, monkeypatch):
    def run():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            paths = sorted(map(str, pictures.iterdir()))
            path, label = tfload.v1.slice_input_producer([paths, tf.range(20.0)], num_epochs=30, seed=1)
            noise = tf.random.uniform([], seed=2)
            batch = tfload.v1.batch([shade_of(tf.io.read_file(path)), label, noise], 600)
            return np.array(session.run(batch))

    cached = run()
    assert (cached[0] == cached[1]).all() and len(set(cached[2])) == 600 and sum(computed) > 0
    del computed[:]
    monkeypatch.setenv("TFLOAD_CACHE", "off")
    assert (run() == cached).all() and not computed


def test_a_queue_pipeline_keeps_its_cache_from_epoch_to_epoch(pictures, computed):
    def inputs():
        files = tfload.v1.string_input_producer(sorted(map(str, pictures.iterdir())), num_epochs=1, shuffle=False)
        return tfload.v1.batch([shade_of(tfload.v1.WholeFileReader().read(files)[1])], 5)

    dataset = tfload.from_queue_pipeline(inputs)
    assert values(dataset) == values(dataset) == list(range(20)) and sum(computed) == 20


@pytest.mark.slow
def test_a_kept_cache(text, tmp_path, computed):
    folder = text.parent / "cache"

    def run(parse=number, **options):
        del computed[:]
        return values(loaded("text", text.parent, parse, cache=folder, batch_size=500, **options)), sum(computed)

    assert run() == (list(range(COUNT)), COUNT)
    (kept,) = folder.iterdir()
    assert json.loads(kept.read_bytes().partition(b"\n")[0])["version"] == 1
    assert run() == (list(range(COUNT)), 0)
    kept.write_bytes(kept.read_bytes()[:-8192] + bytes(8192))
    assert run() == (list(range(COUNT)), COUNT)
    os.truncate(kept, 5000)
    assert run() == (list(range(COUNT)), COUNT)
    text.write_text("4\n" * COUNT)
    assert run() == ([4] * COUNT, COUNT) and len(list(folder.iterdir())) == 1
    assert run(lambda line: number(line) + 1)[0] == [5] * COUNT
    assert run(lambda line: tf.cond(number(line) > 0, lambda: 6, lambda: 0))[0] == [6] * COUNT
    assert run(lambda line: tf.cond(number(line) > 0, lambda: 7, lambda: 0))[0] == [7] * COUNT
    text.write_text("\n".join(map(str, range(COUNT))))
    assert run()[0] == list(range(COUNT)) and run(skip_header_lines=1)[0] == list(range(1, COUNT))


@pytest.mark.slow
def test_an_unfinished_cache_is_kept_and_goes_on(tmp_path, computed):
    path = written("text", tmp_path / "data", [20_000])
    options = {"cache": tmp_path / "cache", "shuffle": True, "batch_size": 100, "memory_budget": "2MB"}
    next(iter(loaded("text", path, **options)))
    gc.collect()
    del computed[:]
    assert sorted(values(loaded("text", path, **options))) == list(range(20_000)) and 0 < sum(computed) < 20_000


@linux_only
@pytest.mark.slow
def test_processes_share_a_cache_and_a_killed_one_leaves_nothing(text, tmp_path):
    folder, scratch = tmp_path / "cache", tmp_path / "scratch"
    scratch.mkdir()
    with Forked("tests.engine.cache_user", text, "auto", "wait", environment={"TMPDIR": str(scratch)}) as killed:
        killed.expect("computed 3000")
        assert any(str(scratch) in os.path.realpath(entry) for entry in os.scandir(f"/proc/{killed.pid}/fd"))
        psutil.Process(killed.pid).send_signal(signal.SIGKILL)
    assert not [path for path in scratch.rglob("*tfload*") if path.suffix != ".py"]
    with Forked("tests.engine.cache_user", text, folder) as one, Forked("tests.engine.cache_user", text, folder) as two:
        assert all(f"sum {sum(range(COUNT))}" in process.finish().stdout for process in (one, two))
    with Forked("tests.engine.cache_user", text, folder) as later:
        assert f"sum {sum(range(COUNT))} computed 0" in later.finish().stdout
    assert [path.suffix for path in folder.iterdir()] == [".tfload-cache"]


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "small"
    folder.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", folder]).returncode
    ):
        pytest.skip("needs the right to mount a file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*the cache cannot be kept")
@pytest.mark.parametrize("sees_it_coming", [True, False])
def test_a_full_disk_loses_nothing(tmp_path, small_disk, monkeypatch, sees_it_coming):
    if not sees_it_coming:
        monkeypatch.setattr(disk, "free_bytes", lambda _: 2**40)
    dataset = loaded("text", written("text", tmp_path / "data", [20_000]), cache=small_disk, memory_budget="2MB")
    assert values(dataset) == values(dataset) == list(range(20_000))
    packed = written("text", tmp_path / "packed", [100_000], "gz")
    with pytest.raises(tfload.DataError, match=f"plain copy, and {small_disk} .* Make room"):
        loaded("text", packed, cache=small_disk, shuffle=True, memory_budget="6MB")
    assert all(path.suffix == ".tfload-cache" for path in small_disk.iterdir())


def test_a_cache_for_few_of_the_records_is_not_used(text, monkeypatch):
    monkeypatch.setattr(disk, "free_bytes", lambda _: 10_000)
    assert "Cache:   none, because there is no room" in tfload.explain(loaded("text", text))
    assert "for up to 312 records" in tfload.explain(loaded("text", text, split=(0, 0.3)))


def test_memory_is_no_place_for_a_cache(small_disk, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(small_disk))
    assert disk.default_folder() != str(small_disk)


@pytest.mark.slow
@linux_only
def test_the_disk_is_freed_with_the_dataset(text):
    gc.collect()
    before, dataset = len(open_caches()), loaded("text", text)
    values(dataset)
    assert len(open_caches()) > before
    survivor = tf.data.Dataset.from_tensor_slices([dataset]).flat_map(lambda same: same)
    del dataset
    gc.collect()
    assert len(open_caches()) == before and values(survivor) == list(range(COUNT))


@pytest.mark.parametrize("cache", [3, "", "gs://bucket/cache", __file__])
def test_a_cache_that_is_no_folder(text, cache):
    with pytest.raises(tfload.OptionError, match="cache="):
        loaded("text", text, cache=cache)


def test_a_folder_that_would_stay_empty_is_reported(text, tmp_path):
    with pytest.warns(UserWarning, match="keeps nothing, because parse has no deterministic start"):
        loaded("text", text, tf.strings.upper, cache=tmp_path / "cache")
