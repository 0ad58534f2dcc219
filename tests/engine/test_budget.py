import json
import re

import numpy as np
import pytest
import tensorflow as tf

import tfload
from tests.sources.support import tfrecord_bytes
from tests.support import linux_only, run_forked, write

MIB = 2**20


@pytest.mark.slow
@linux_only
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("size", "files", "compression", "budget", "options"),
    [
        (3073, 1, "", 16, {"batch_size": 128, "epochs": 80}),
        (3073, 1, "", 48, {"batch_size": 128, "scale": True}),
        (3073, 1, "", 510, {"batch_size": 128, "scale": True}),
        (12, 3, "", 8, {"batch_size": 16384, "shard": [0, 4]}),
        (3073, 1, "GZIP", 16, {"batch_size": 128, "epochs": 20}),
        (3073, 1, "GZIP", 150, {"batch_size": 128}),
        (3073, 300, "", 32, {"batch_size": 128}),
        (3073, 3000, "", 32, {"batch_size": 128}),
    ],
)
def test_the_budget_holds(tmp_path, size, files, compression, budget, options):
    for number in range(files):
        write(tmp_path / f"{number}", np.ones((160 * MIB // files // size, size), "u1"), compression)
    layout = f"label:u1,x:u1[{size - 1}]"
    options = {"path": str(tmp_path), "layout": layout, "shuffle": True, "memory_budget": budget * MIB, **options}
    growth = int(run_forked("tests.engine.memory_probe", json.dumps(options)).stdout)
    print(f"grew by {growth / MIB:.0f} MiB")
    assert growth <= (budget + 64) * MIB


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("loader", "size", "files"), [("from_tfrecords", 20_000, 40), ("from_text_lines", 500, 40), ("from_files", 0, 2000)]
)
def test_the_budget_holds_with_parse(tmp_path, loader, size, files):
    length = 200 * MIB // files
    records = [b"x" * size] * (length // size) if size else [b"x" * length]
    data = tfrecord_bytes(tmp_path, records) if loader == "from_tfrecords" else b"\n".join(records)
    for number in range(files):
        (tmp_path / f"{number}").write_bytes(data)
    options = {"loader": loader, "path": str(tmp_path), "shuffle": True, "memory_budget": 64 * MIB, "batch_size": 8}
    options |= {"decode": loader != "from_text_lines", "epochs": 2} | ({"batch_size": 256} if 0 < size < 1000 else {})
    growth = int(run_forked("tests.engine.memory_probe", json.dumps(options)).stdout)
    print(f"grew by {growth / MIB:.0f} MiB")
    assert growth <= (64 + 64) * MIB


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(
    ("loader", "is_large"), [("from_tfrecords", False), ("from_tfrecords", True), ("from_text_lines", True)]
)
def test_the_budget_holds_when_records_grow(tmp_path, loader, is_large):
    records = [b"x" * 100] * 300 + [b"x" * 100_000] * 300
    data = tfrecord_bytes(tmp_path, records) if loader == "from_tfrecords" else b"\n".join(records)
    for number in range(10):
        (tmp_path / f"{number}").write_bytes(data)
    options = {"loader": loader, "path": str(tmp_path), "shuffle": True, "memory_budget": 100 * MIB, "epochs": 2}
    growth = int(run_forked("tests.engine.memory_probe", json.dumps(options | {"is_large": is_large})).stdout)
    assert growth <= (100 + 64) * MIB


@pytest.mark.slow
@linux_only
def test_a_window_of_strings_is_not_kept_for_each_epoch(tmp_path):
    for number in range(10):
        (tmp_path / f"{number}").write_bytes((b"x" * 999 + b"\n") * 6000)
    options = {"loader": "from_text_lines", "path": str(tmp_path), "shuffle": True, "batch_size": 256, "epochs": 20}
    options["is_large"] = True
    growth = int(run_forked("tests.engine.memory_probe", json.dumps(options | {"memory_budget": 200 * MIB})).stdout)
    print(f"grew by {growth / MIB:.0f} MiB")
    assert growth <= 180 * MIB


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*can mix only")
@pytest.mark.parametrize(("compression", "shuffle"), [("", True), ("GZIP", False), ("GZIP", True)])
def test_a_budget_too_small_is_refused_with_one_that_is_enough(tmp_path, compression, shuffle):
    path = write(tmp_path / "data", np.ones((5000, 3073), "u1"), compression)
    with pytest.raises(tfload.MemoryBudgetError, match=r"memory_budget is 1.0 MiB.*batch_size") as caught:
        tfload.from_fixed_records(path, 3073, batch_size=512, shuffle=shuffle, memory_budget="1MiB")
    enough = re.search(r'memory_budget="(\w+)"', str(caught.value))[1]
    dataset = tfload.from_fixed_records(path, 3073, batch_size=512, shuffle=shuffle, memory_budget=enough)
    assert sum(map(len, dataset)) == 5000


def test_what_a_transform_makes_is_counted(tmp_path):
    path = write(tmp_path / "data", np.ones((100, 32, 32, 3), "u1"))
    with pytest.raises(tfload.MemoryBudgetError, match=r"transform, whose result is 18\.4 MiB"):
        tfload.from_fixed_records(
            path, "u1[32,32,3]", memory_budget="20MB", transform=lambda x: tf.image.resize(x, [224, 224])
        )
