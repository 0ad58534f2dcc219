import json

import psutil
import pytest

import tfload
from tfload.runtime.cpus import available_cpus, survey
from tfload.runtime.memory import budget_bytes, memory_left, memory_limit


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root


@pytest.mark.parametrize(
    ("given", "size"),
    [("512MB", 512_000_000), ("2GiB", 2**31), (" 1.5 kib ", 1536), ("100", 100), ("64m", 64_000_000), (4096, 4096)],
)
def test_sizes(given, size):
    assert budget_bytes(given) == size


@pytest.mark.parametrize("given", ["lots", "", "-1MB", "1XB", 0, -5, 0.5, True, float("nan"), float("inf"), [1]])
def test_what_is_not_a_size(given):
    with pytest.raises(tfload.MemoryBudgetError, match="512MB"):
        budget_bytes(given)


@pytest.mark.parametrize(("limit", "budget"), [(2**31, 2**29), (2**36, 2**30)])
def test_default_budget(monkeypatch, limit, budget):
    monkeypatch.setattr("tfload.runtime.memory.memory_limit", lambda: limit)
    assert budget_bytes(None) == budget


def test_cgroup_v2_limits_of_an_enclosing_group(tmp_path):
    files = {
        "proc/self/cgroup": "0::/pod/job",
        "sys/fs/cgroup/pod/job/memory.max": "max",
        "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
        "sys/fs/cgroup/pod/memory.max": "300000000",
        "sys/fs/cgroup/pod/cpu.max": "50000 100000",
    }
    assert memory_limit(machine(tmp_path, files)) == 300_000_000
    assert available_cpus(tmp_path) == 1


def test_cgroup_v1_limits_of_a_container_that_sees_only_its_own_group(tmp_path):
    files = {
        "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "200000000",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "100000",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
    }
    assert memory_limit(machine(tmp_path, files)) == 200_000_000
    assert available_cpus(tmp_path) == 1


V1, V2 = "sys/fs/cgroup/memory/memory", "sys/fs/cgroup/memory"
UNLIMITED = "9223372036854771712"


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "3:memory:/ecs/task/box",
            {
                f"{V1}.limit_in_bytes": UNLIMITED,
                f"{V1}.usage_in_bytes": "3000",
                f"{V1}.stat": "inactive_file 1\nhierarchical_memory_limit 5000\ntotal_inactive_file 1000",
            },
        ),
        ("0::/", {f"{V2}.max": "max", f"{V2}.high": "5000", f"{V2}.current": "2000"}),
        (
            "odd\n\n0::/a:b",
            {
                f"{V2}.max": "5000",
                f"{V2}.high": "9000",
                f"{V2}.current": "4000",
                f"{V2}.stat": "odd\nactive_file 1500\nslab_reclaimable 500",
                "sys/fs/cgroup/a:b/memory.max": "0",
                "sys/fs/cgroup/a:b/memory.high": "",
            },
        ),
        (
            "3:cpu,memory:/docker/a b/job",
            {
                "proc/self/mountinfo": r"9 8 0:3 /docker/a\040b /my\040groups rw shared:4 - cgroup x rw,cpu,memory",
                "my groups/job/memory.limit_in_bytes": "5000",
                "my groups/job/memory.usage_in_bytes": "2000",
            },
        ),
        (
            "1:cpu:/\n0::/job",
            {
                "proc/self/mountinfo": "9 8 0:3 / /sys/fs/cgroup/unified rw - cgroup2 none rw",
                "sys/fs/cgroup/unified/job/memory.max": "5000",
                "sys/fs/cgroup/unified/job/memory.current": "2000",
            },
        ),
    ],
    ids=["v1 parent out of sight", "v2 high", "odd lines", "v1 mounted elsewhere", "hybrid"],
)
def test_each_kind_of_memory_limit(tmp_path, groups, files):
    machine(tmp_path, {"proc/self/cgroup": groups, **files})
    assert (memory_limit(tmp_path), memory_left(tmp_path)) == (5000, 3000)


@pytest.mark.parametrize(
    ("quota", "period", "share"), [("50000", "100000", 0.5), ("-1", "100000", None), ("1", "0", None)]
)
def test_a_quota_under_a_joint_mount_point(tmp_path, quota, period, share):
    folder = "sys/fs/cgroup/cpu,cpuacct"
    files = {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": period}
    assert survey(machine(tmp_path, {"proc/self/cgroup": "2:cpu,cpuacct:/", **files})).quota == share


def test_a_process_outside_the_containers_groups_is_free_of_their_limits(tmp_path):
    machine(tmp_path, {"proc/self/cgroup": "0::/../other", f"{V2}.max": "5000"})
    assert memory_limit(tmp_path) == psutil.virtual_memory().total


def test_no_cgroups(tmp_path):
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
    assert 1 <= available_cpus(tmp_path) <= psutil.cpu_count()


@pytest.fixture
def sixteen(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 16)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16), raising=False)


def tf_config(kind, **cluster):
    return {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}})}


@pytest.mark.parametrize(
    ("variables", "usable"),
    [
        ({"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4),
        ({"LOCAL_WORLD_SIZE": "many"}, 16),
        ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2"}, 8),
        ({"SLURM_NTASKS_PER_NODE": "4"}, 16),
        (tf_config("chief", chief=["localhost:1"], worker=["127.0.0.1:2", "b:1"], ps=["localhost:3"]), 8),
        (tf_config("worker", worker=["a:1", "b:1", "b:2"]), 16),
        (tf_config("worker", worker={"0": "a:1", "5": "A:2"}), 8),
        (tf_config("evaluator", worker=["a:1", "a:2"]), 16),
        ({"TF_CONFIG": "[1"}, 16),
    ],
)
def test_other_workers_on_the_host(tmp_path, monkeypatch, sixteen, variables, usable):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert available_cpus(tmp_path) == usable


@pytest.mark.parametrize(("mask", "cpuset", "usable"), [(4, "0-15", 4), (8, "0-6,9", 2), (16, "", 4)])
def test_workers_divide_the_container_unless_each_is_pinned(tmp_path, monkeypatch, sixteen, mask, cpuset, usable):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(mask))
    assert (
        available_cpus(machine(tmp_path, {"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpuset.cpus.effective": cpuset}))
        == usable
    )


def test_cores_are_counted_within_the_mask(tmp_path, monkeypatch, sixteen):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: [0, 1, 8])
    siblings = {
        f"sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list": f"{n % 8},{n % 8 + 8}" for n in range(16)
    }
    assert survey(machine(tmp_path, siblings)).cores == 2
