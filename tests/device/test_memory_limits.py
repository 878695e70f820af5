"""Budgets see every limit on memory, and running out is always a MemoryError."""

import dataclasses
import resource
from types import SimpleNamespace

import numpy as np
import psutil
import pyopencl as cl
import pytest

import cle_fft
from cle_fft._device import host_memory, memory
from cle_fft._device.context import current_device

MIB, GIB = 1 << 20, 1 << 30
NO_LIMIT = 9223372036854771712


def version_1(limit, used=0, cached=0):
    stat = f"cache 0\ntotal_active_file {cached // 2}\ntotal_inactive_file {cached // 2}"
    return {"memory.limit_in_bytes": limit, "memory.usage_in_bytes": used, "memory.stat": stat}


def version_2(limit, used=0, cached=0, high="max"):
    stat = f"anon 0\nactive_file {cached // 2}\ninactive_file {cached // 2}"
    return {"memory.max": limit, "memory.high": high, "memory.current": used, "memory.stat": stat}


@pytest.fixture
def confine(tmp_path, monkeypatch):
    """Lay out control groups as the kernel shows them."""

    def lay_out(membership, filesystem, root, groups):
        (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/other\n{membership}\n")
        (tmp_path / "mountinfo").write_text(
            "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
            f"40 22 0:36 {root} {tmp_path}/mount rw,relatime shared:9 - {filesystem}\n"
        )
        for path, files in groups.items():
            (tmp_path / "mount" / path).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / "mount" / path / name).write_text(f"{content}\n")
        monkeypatch.setattr(host_memory, "_OWN_PROCESS", tmp_path)

    return lay_out


V1, V2 = "cgroup cgroup rw,memory", "cgroup2 cgroup2 rw"
LAYOUTS = {
    "docker, v2": ("0::/", V2, "/", {"": version_2(300 * MIB, 250 * MIB, 150 * MIB)}),
    "docker, v1": ("4:memory:/docker/a", V1, "/docker/a", {"": version_1(300 * MIB, 100 * MIB)}),
    "inside docker, v1": (
        "4:memory:/docker/a/job",
        V1,
        "/docker/a",
        {"": version_1(GIB), "job": version_1(300 * MIB, 250 * MIB, 150 * MIB)},
    ),
    "slurm, v1": (
        "4:memory:/slurm/job_7/step_0",
        V1,
        "/",
        {"slurm/job_7": version_1(200 * MIB), "slurm/job_7/step_0": version_1(NO_LIMIT)},
    ),
    "slurm, v2": (
        "0::/job_7/step_0/task_0",
        V2,
        "/",
        {"job_7": version_2(GIB, 824 * MIB), "job_7/step_0/task_0": version_2(500 * MIB)},
    ),
    "systemd's MemoryHigh": ("0::/a", V2, "/", {"a": version_2("max", high=200 * MIB)}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_control_group_counts(confine, layout):
    confine(*LAYOUTS[layout])
    assert host_memory.available_host_bytes() == 200 * MIB
    assert memory.comfortable_bytes(current_device()) < 200 * MIB
    with pytest.raises(MemoryError, match=rf"needs \d+ bytes.* {200 * MIB} bytes"):
        cle_fft.Convolution(np.ones((3, 3, 3)), (128, 512, 512))


def test_a_limit_on_address_space_counts():
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + GIB, before[1]))
    try:
        available = host_memory.available_host_bytes()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
    assert available == pytest.approx(GIB, rel=0.1)


def test_an_integrated_gpu_has_only_what_the_host_has(monkeypatch):
    monkeypatch.setattr(memory, "available_host_bytes", lambda: GIB)
    integrated = dataclasses.replace(current_device(), is_cpu=False, memory_bytes=8 * GIB)
    card = dataclasses.replace(integrated, shares_host_memory=False)
    assert memory.comfortable_bytes(integrated) < GIB < memory.comfortable_bytes(card)
    memory.require_memory(card, [GIB // 2] * 3)
    with pytest.raises(MemoryError, match=f"{GIB} bytes"):
        memory.require_memory(integrated, [GIB // 2] * 3)


@pytest.mark.parametrize(
    ("cards", "workers", "host", "share"),
    [([24, 8], 2, 99, 8), ([24, 8], 1, 99, 24), ([12, 8], 3, 99, 6), ([24, 24], 2, 4, 4)],
)
def test_workers_get_the_smallest_share(monkeypatch, cards, workers, host, share):
    monkeypatch.setattr(memory, "available_host_bytes", lambda: host * GIB)
    devices = [
        SimpleNamespace(type=cl.device_type.GPU, host_unified_memory=0, global_mem_size=size * GIB)
        for size in cards
    ]
    assert memory.comfortable_bytes_each(devices, workers) == int(0.7 * share * GIB)


def test_no_fill_exceeds_what_drivers_take(monkeypatch):
    device, fill, lengths = current_device(), cl.enqueue_fill_buffer, []
    assert memory._MAX_FILL_BYTES < 2 * GIB
    monkeypatch.setattr(memory, "_MAX_FILL_BYTES", 1024)
    monkeypatch.setattr(cl, "enqueue_fill_buffer", lambda *a: (lengths.append(a[-1]), fill(*a)))
    assert not memory.zeroed(device, memory.uploaded(device, np.ones(700, "f4"))).get().any()
    assert lengths == [1024, 1024, 752]


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        (4001, MemoryError, "needs 12345 bytes.*tiles"),
        (4039, MemoryError, "needs 12345 bytes.*tiles"),
        (4031, RuntimeError, "COMPILE"),
    ],
)
def test_vkfft_running_out_of_memory(vkfft_engine, code, kind, message):
    from pyvkfft.base import check_vkfft_result

    with pytest.raises(kind, match=message), memory.reporting_exhaustion(current_device(), 12345):
        check_vkfft_result(code)
