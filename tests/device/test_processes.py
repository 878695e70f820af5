"""What would hang or abort a process is an error that names the remedy."""

import os
import subprocess
import sys
import types

import pytest

from cle_fft._device import cpu_name, linker
from cle_fft._device.context import current_device


def run(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


FORKING = """
import os, signal, sys
import numpy as np
import cle_fft

image, kernel = np.ones((300, 300), np.float32), np.ones((5, 5))

def in_child(*calls):
    sys.stdout.flush()
    if os.fork() == 0:
        signal.alarm(60)
        for call in calls:
            try:
                print(round(float(np.asarray(call())[9, 9])))
            except RuntimeError as error:
                print("spawn" if "spawn" in str(error) else error)
        sys.exit()  # Unlike multiprocessing, this runs every destructor.
    assert os.wait()[1] == 0
"""


def test_a_fork_works_before_the_first_use_and_is_refused_after():
    script = """
in_child(lambda: cle_fft.convolve_fft(image, kernel))
blur = cle_fft.Convolution(kernel, image.shape)
restore = cle_fft.RichardsonLucy(kernel, image.shape)
spectrum = cle_fft.forward_fft(image)
steps = restore.steps(image)
for _ in range(300):  # Work is still queued at the fork.
    step = next(steps)
in_child(
    lambda: cle_fft.convolve_fft(image, kernel),
    lambda: cle_fft.deconvolve(image, kernel),
    lambda: blur(image),
    lambda: restore(image),
    lambda: abs(spectrum),
    step.estimate,
)
print(round(float(blur(image).get()[9, 9])))
"""
    assert run(FORKING + script) == ["25", *6 * ["spawn"], "25"]


def test_a_data_loader_after_only_cle_has_used_the_device():
    script = """
import pyclesperanto_prototype as cle, torch.utils.data

cle.push(image)
blurred = lambda batch: cle_fft.convolve_fft(batch[0], kernel).get()
try:
    list(torch.utils.data.DataLoader([image], num_workers=1, collate_fn=blurred, timeout=60))
except RuntimeError as error:
    print('multiprocessing_context="spawn"' in str(error))
"""
    assert run(FORKING + script) == ["True"]


@pytest.fixture
def pocl():
    device = current_device()
    if not (device.is_pocl and sys.platform == "linux"):
        pytest.skip("only PoCL needs a linker")
    linker._complaint.cache_clear()
    yield device
    linker._complaint.cache_clear()


def test_a_missing_linker_is_an_error_and_no_abort(pocl, tmp_path):
    script = """
import cle_fft
try:
    cle_fft.convolve_fft([1, 2], [1, 2])
except RuntimeError as error:
    print(error)
"""
    (message,) = run(script, PATH=str(tmp_path), POCL_CACHE_DIR=str(tmp_path))
    assert "apt install binutils" in message


def test_missing_development_files_are_named(pocl, tmp_path, monkeypatch):
    (tmp_path / "ld").write_text("#!/bin/sh\necho 'ld: cannot find -lc' >&2\nexit 1\n")
    (tmp_path / "ld").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(linker, "_LIBRARIES", [[str(tmp_path / "libc.so")]])
    with pytest.raises(RuntimeError, match=r"cannot find -lc.*libc6-dev"):
        linker.require_linker(pocl)


def test_libraries_in_unusual_places_are_no_error(pocl, monkeypatch):
    monkeypatch.setattr(linker, "_LIBRARIES", [["/nowhere/libc.so"]])
    assert linker._complaint(pocl.queue.device.platform.version) is None


AS_ON_A_NEW_PROCESSOR = """
import numpy as np
import cle_fft
from cle_fft._device import context, cpu_name, hardware

unknown = b"generic"
(name,) = filter(lambda name: name is not None, map(cpu_name._name_in, hardware.all_devices()))
name.value = unknown
"""


@pytest.fixture
def pocl_from_pypi():
    if cpu_name._name_in(current_device().queue.device) is None:
        pytest.skip("this is about the PoCL from PyPI")


@pytest.mark.parametrize(
    "call",
    [
        "cle_fft.deconvolve_richardson_lucy(np.full(9, 3), [1, 2, 1]).get()",
        "__import__('pyclesperanto_prototype').absolute(np.full((1, 9), -3)).get()",
    ],
)
def test_a_processor_that_pocl_does_not_know(pocl_from_pypi, call):
    script = f"{AS_ON_A_NEW_PROCESSOR}print(round({call}.sum()))"
    assert run(script, POCL_KERNEL_CACHE="0") == ["27"]


def test_another_pocl_that_does_not_know_it_is_an_error(pocl_from_pypi):
    script = f"""{AS_ON_A_NEW_PROCESSOR}
cpu_name._BUILD = "another"
try:
    cle_fft.convolve_fft([1, 2], [1, 2])
except RuntimeError as error:
    print(error)
"""
    assert run(script, POCL_KERNEL_CACHE="0") == [cpu_name.UNKNOWN_CPU]


# A folded line calls built-in functions on whole vectors, and a second process reads the cache.
ON_A_LONG_LINE = """
print(round(cle_fft.convolve_fft(np.ones(5000), np.ones(100) / 100, extend_edges=True).get().sum()))
print(context.current_device().has_avx512)
"""


@pytest.mark.parametrize("is_from_pypi", [True, False])
def test_a_zen_4_that_pocl_takes_for_a_zen_3(pocl_from_pypi, tmp_path, is_from_pypi):
    script = AS_ON_A_NEW_PROCESSOR.replace("generic", "znver3")
    if not is_from_pypi:
        script += "cpu_name._TARGETS = {unknown: set()}"
    is_wide = is_from_pypi and current_device().queue.device.native_vector_width_float >= 16
    for _ in range(2):
        assert run(script + ON_A_LONG_LINE, POCL_CACHE_DIR=str(tmp_path)) == ["5000", str(is_wide)]


@pytest.mark.parametrize(
    ("target", "width", "expected"),
    [
        ("pthread-x86_64-pc-linux-gnu-znver3", 16, False),
        ("pthread-x86_64-pc-linux-gnu-skylake", 8, False),
        ("pthread-x86_64-pc-linux-gnu-icelake-server", 16, True),
        ("pthread-x86_64-pc-linux-gnu-icelake-server", 8, False),
        ("cpu-x86_64-conda-linux-gnu-skylake-avx512", 16, True),
    ],
)
def test_16_lanes_need_both_the_processor_and_the_compiler(target, width, expected):
    device = types.SimpleNamespace(
        version=f"OpenCL 3.0 PoCL HSTR: {target}",
        native_vector_width_float=width,
        platform=types.SimpleNamespace(version="another"),
    )
    assert cpu_name.compiles_avx512(device) is expected
