"""No kernel races or reaches out of bounds on a simulated GPU."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cle_fft
import reference


def kernels(engine):
    """Name the kernels that run with an engine."""
    others = {"cpu": ["gpu", "vkfft"], "gpu": ["cpu", "vkfft"], "vkfft": ["cpu", "gpu"]}[engine]
    # SciPy does the CPU engine's plain transforms, and needs no check. Its stages do the runs.
    others += ["known_answer", "runs"] * (engine == "cpu")
    files = Path(cle_fft.__file__).parent.rglob("*.cl")
    texts = [one.read_text() for one in files if not {one.parent.name, one.stem} & set(others)]
    return re.findall(r"(?:kernel|KERNEL) void (\w+)", "".join(texts))


def reports_of(mode, tmp_path, expected=()):
    if not shutil.which("oclgrind"):
        pytest.skip("oclgrind is not installed; on Debian: apt install oclgrind")
    # oclgrind exits with 0 whatever it finds, so its log is the verdict.
    log, job = tmp_path / "oclgrind.log", Path(reference.__file__).with_name("simulated_gpu_job.py")
    options = ["--data-races", "--max-errors", "1000000", "--log", log]
    launched = subprocess.check_output(["oclgrind", *options, sys.executable, job, mode], text=True)
    assert set(expected) <= set(launched.split())
    return [report for report in re.split(r"\n(?=\S)", log.read_text()) if report.strip()]


def is_vkfft_in_place(report):
    """VkFFT reads, passes a barrier for local memory only, and overwrites what its group read."""
    groups = re.findall(r"Group\([\d,]+\)", report)
    is_its_own = report.startswith("Read-write data race at global") and "VkFFT_main" in report
    return is_its_own and len(groups) == 2 and groups[0] == groups[1]


def test_a_race_is_detected(tmp_path):
    assert any("data race" in report for report in reports_of("race", tmp_path))


def test_the_vkfft_engine(vkfft_engine, tmp_path):
    reports = reports_of("as-gpu", tmp_path, kernels("vkfft"))
    assert [one for one in reports if not is_vkfft_in_place(one)][:3] == []


def test_the_gpu_engine(gpu_engine, tmp_path):
    assert reports_of("as-gpu", tmp_path, kernels("gpu"))[:3] == []


def test_the_cpu_engine(cpu_engine, tmp_path):
    assert reports_of("as-cpu", tmp_path, kernels("cpu"))[:3] == []
