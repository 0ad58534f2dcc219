import psutil
import pytest

import tfload
from tfload.resources.cpus import available_cpus
from tfload.resources.memory import budget_bytes, memory_limit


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
    monkeypatch.setattr("tfload.resources.memory.memory_limit", lambda: limit)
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


def test_no_cgroups(tmp_path):
    assert memory_limit(tmp_path) == psutil.virtual_memory().total
    assert 1 <= available_cpus(tmp_path) <= psutil.cpu_count()
