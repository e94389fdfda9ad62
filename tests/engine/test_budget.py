"""The memory that a job takes when --memory doesn't say."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import bigalign
from bigalign.engine.running import budget

GB = 10**9


@pytest.fixture
def machine(monkeypatch):
    def pretend(cores, memory, **limits):
        monkeypatch.setattr("bigalign.engine.running.run.CPU_COUNT", cores)
        monkeypatch.setattr(budget.psutil, "virtual_memory", lambda: SimpleNamespace(total=memory))
        monkeypatch.setattr(budget, "_CGROUPS", Path("groups"))
        monkeypatch.setattr(budget, "_OWN_CGROUPS", Path("own"))
        Path("own").write_text("5:cpu,memory:/batch/job\n0::/pods/one\n")
        for name, limit in limits.items():
            Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("groups", name).write_text(f"{limit}\n")

    return pretend


def planned(dim=300, **options):
    rows = np.broadcast_to(np.float32(1), (10**6, dim))
    return bigalign.align(rows, rows, dry_run=True, **options)


def test_two_cores_get_a_gigabyte_and_many_cores_all_work(machine):
    machine(2, 24 * GB)
    assert (planned().threads, planned().memory) == (2, GB)
    machine(32, 64 * GB)
    assert planned().threads == 32 and planned().memory <= 32 * GB
    assert planned(memory="1GB").memory == GB and planned(memory="1GB").threads < 8


def test_it_grows_for_a_job_that_needs_more_unless_a_limit_is_given(machine):
    machine(2, 24 * GB)
    assert GB < planned(4096).memory < 12 * GB
    with pytest.raises(bigalign.Error, match="This job needs"):
        planned(4096, memory="1GB")


@pytest.mark.parametrize(
    "limits",
    [
        {"pods/one/memory.max": 4 * GB},
        {"pods/one/memory.max": "max", "pods/memory.max": 4 * GB},
        {"memory.max": 4 * GB},
        {"memory/batch/job/memory.limit_in_bytes": 4 * GB},
    ],
)
def test_a_containers_limit_counts(machine, limits):
    machine(32, 64 * GB, **limits)
    assert planned().memory == 2 * GB


def test_a_small_container_gets_less_than_a_gigabyte(machine):
    machine(2, 64 * GB, **{"memory.max": 700 * 10**6})
    assert planned().memory == 630 * 10**6
