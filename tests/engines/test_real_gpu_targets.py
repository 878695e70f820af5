"""The GPU engine compiles for NVIDIA's and AMD's cards, and keeps its values in registers."""

import importlib.util
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cle_fft import Convolution, RichardsonLucy
from cle_fft._device import programs
from cle_fft._device.context import current_device
from cle_fft._engines.gpu import GpuConvolver, GpuEngine
from cle_fft._methods.adaptive.margins import Margins
from cle_fft._methods.adaptive.solver import AdaptiveSolver

LIBCLC = Path("/usr/lib/clc")
NVIDIA = "-target nvptx64-nvidia-nvcl -march=sm_75 -Xclang -target-feature -Xclang +ptx78"
AMD = "-target amdgcn-amd-amdhsa -mcpu=gfx1030 -nogpulib"
SPILLS = """
__attribute__((reqd_work_group_size(256, 1, 1))) kernel void spills(global float *values, int n) {
    float kept[300];
    for (int i = 0; i < 300; i++) kept[i] = values[i * n + get_local_id(0)];
    values[get_local_id(0)] = kept[(int)values[n]];
}"""


@pytest.fixture
def scratch_bytes(tmp_path):
    """Compile a source, and give the bytes outside registers of each kernel on each card."""
    package = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.cuda_nvcc")
    if not (package and shutil.which("clang-19") and LIBCLC.is_dir()):
        pytest.skip("clang-19, libclc-19 or ptxas is missing; `make test` installs them on Debian")
    ptxas = Path(package.submodule_search_locations[0], "bin", "ptxas")

    def assembly(source, library, target):
        options = f"-x cl -cl-std=CL1.2 -O3 -S -w {target} -Xclang -mlink-builtin-bitcode -Xclang"
        command = ["clang-19", *options.split(), LIBCLC / library, "-", "-o", "-"]
        return subprocess.check_output(command, input=source, text=True)

    def compiled(source):
        (tmp_path / "f.ptx").write_text(assembly(source, "nvptx64--nvidiacl.bc", NVIDIA))
        command = [ptxas, "-v", "-arch=sm_90", "f.ptx"]
        nvidia = subprocess.check_output(command, cwd=tmp_path, stderr=subprocess.STDOUT, text=True)
        amd = assembly(source, "amdgcn--amdhsa.bc", AMD)
        # A stack frame holds the spills, and arrays that could not become registers.
        found = {
            "nvidia": re.findall(r"properties for (\w+)\s+(\d+) bytes stack frame", nvidia),
            "amd": re.findall(r"\.amdhsa_kernel (\w+).*?; ScratchSize: (\d+)", amd, re.DOTALL),
        }
        kernels = set(re.findall(r"(?:kernel|KERNEL) void (\w+)", source))
        assert all(kernels <= set(dict(sizes)) for sizes in found.values())
        return {(card, name): int(size) for card in found for name, size in found[card]}

    return compiled


class Source(str):
    """Stands in for a program."""

    def largest_group(self):
        return 256


def sources_of(make_plan, monkeypatch):
    """Return the programs of a plan's stages, with nothing allocated or compiled here."""

    class PlannedError(Exception):
        pass

    def planned(_engine, job):
        raise PlannedError(job)

    monkeypatch.setattr(GpuEngine, "convolver", planned)
    with pytest.raises(PlannedError) as caught:
        make_plan()
    monkeypatch.setattr(programs, "Program", lambda _device, source, _sweep: Source(source))
    monkeypatch.setattr(
        "cle_fft._engines.gpu.stages.load_program", programs.load_program.__wrapped__
    )
    return set(GpuConvolver(current_device(), *caught.value.args).programs())


def adaptive_solver(psf, shape):
    return AdaptiveSolver(current_device(), shape, psf.shape, (), Margins(9, (4, 4, 4)))


def test_a_spill_is_detected(scratch_bytes):
    assert [size > 0 for size in scratch_bytes(SPILLS).values()] == [True, True]


@pytest.mark.parametrize(
    ("plan", "shape", "taps"),
    [
        (RichardsonLucy, (9, 11), (3, 3)),  # The kernels that all small jobs share.
        (RichardsonLucy, (128, 1024, 1024), (33, 33, 33)),
        (RichardsonLucy, (64, 2048, 2048), (33, 33, 33)),
        (adaptive_solver, (40, 512, 512), (57, 133, 133)),
        (Convolution, (4, 10_000_000), (192_000,)),
    ],
)
def test_nothing_spills(gpu_engine, scratch_bytes, monkeypatch, plan, shape, taps):
    sources = sources_of(lambda: plan(np.ones(taps), shape), monkeypatch)
    assert len(sources) >= 2
    for source in sources:
        assert {kernel: size for kernel, size in scratch_bytes(source).items() if size} == {}
