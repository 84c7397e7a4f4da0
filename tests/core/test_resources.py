"""A job's limits hold, although the machine has more."""

import os
from types import SimpleNamespace

import psutil
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import curvbench
from curvbench import CurvbenchError
from curvbench.core import resources, torch_settings
from curvbench.core.limits import require_memory
from curvbench.core.workers import usable_cores

GB = 2**30


@pytest.fixture
def node(tmp_path, monkeypatch):
    """node(membership, files): a machine of 64 cores and 512 GB, with these cgroups."""
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    memory = SimpleNamespace(total=512 * GB, available=500 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    for name in list(os.environ):
        if name.startswith(("SLURM_", "LOKY_")) or name.endswith("_NUM_THREADS"):
            monkeypatch.delenv(name)

    def make(membership, files):
        for name, text in {"cgroup": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return make


V2 = {
    "slurm/job/cpu.max": "250000 100000",
    "slurm/job/memory.max": 40 * GB,
    "slurm/job/memory.current": 39 * GB,
    "slurm/job/memory.stat": f"anon {30 * GB}\nactive_file {2 * GB}\ninactive_file {7 * GB}",
    "slurm/job/step/cpu.max": "max 100000",
    "slurm/job/step/memory.max": "max",
    "slurm/other/memory.max": GB,
}
V1 = {
    "cpu/job/cpu.cfs_quota_us": 300000,
    "cpu/job/cpu.cfs_period_us": 100000,
    "cpu/cpu.cfs_quota_us": -1,
    "cpu/cpu.cfs_period_us": 100000,
    "memory/job/memory.limit_in_bytes": 40 * GB,
    "memory/job/memory.usage_in_bytes": 39 * GB,
    "memory/job/memory.stat": f"inactive_file 0\ntotal_inactive_file {9 * GB}",
}
CONTAINER = {name.removeprefix("slurm/job/"): text for name, text in V2.items()}


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job/step", V2),
        ("4:memory:/job/step\n2:cpu,cpuacct:/job/step\n1:name=systemd:/", V1),
        ("0::/docker/unseen", CONTAINER),
    ],
)
def test_the_limits_of_every_cgroup_above_hold(node, membership, files):
    node(membership, files)
    assert (usable_cores(), resources.total_memory()) == (3, 40 * GB)
    require_memory("It", 9.9 * GB, "")
    with pytest.raises(CurvbenchError, match=r"10\.7 GB is free"):
        require_memory("It", 10.1 * GB, "")


@pytest.mark.parametrize(
    ("variables", "cores", "gigabytes"),
    [
        ({}, 64, 512),
        ({"CPUS_PER_TASK": "4", "CPUS_ON_NODE": "16", "MEM_PER_CPU": "2048"}, 4, 8),
        ({"CPUS_ON_NODE": "16", "MEM_PER_NODE": "32768"}, 16, 32),
        ({"CPUS_PER_TASK": "many", "MEM_PER_NODE": "0"}, 64, 512),
    ],
)
def test_slurms_allocation_holds_without_cgroups(node, monkeypatch, variables, cores, gigabytes):
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (usable_cores(), resources.total_memory()) == (cores, gigabytes * GB)


def test_a_run_keeps_within_its_job_and_records_it(small, node, monkeypatch):
    data = small()
    node("0::/", {"cpu.max": "100000 100000", "memory.max": 40 * GB})
    with torch_settings.restored():
        torch.set_num_threads(2)
        used = curvbench.evaluate("resnet", data=data, epochs=1).hardware
        assert torch.get_num_threads() == 2
    assert (used["threads"], used["cores"], used["memory_bytes"]) == (1, 1, 40 * GB)


def test_so_does_a_solvers_blas(small, node):
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    class Counting(curvbench.Predictor):
        def predict(self, inputs):
            return inputs.current * max(threads())

    data = small()
    node("0::/", {"cpu.max": "100000 100000"})
    with threadpool_limits(2, "blas"):
        assert curvbench.evaluate(Counting, data=data).metrics["paper_l2"] == 100
        assert threads() == {2}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_affinity_and_a_limit_on_addresses_hold():
    process, mask = psutil.Process(), os.sched_getaffinity(0)
    limits = process.rlimit(psutil.RLIMIT_AS)
    try:
        os.sched_setaffinity(0, [min(mask)])
        process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + GB // 2, limits[1]))
        cores, free = resources.cores(), resources.free_memory()
    finally:
        os.sched_setaffinity(0, mask)
        process.rlimit(psutil.RLIMIT_AS, limits)
    assert (cores, 0 < free < GB) == (1, True)
