"""With no cle installed, cle-fft opens a device itself and has arrays of its own."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import cle_fft
import reference
from cle_fft._device import hardware, libraries
from cle_fft._device.context import current_device
from cle_fft._device.selection import select_device
from reference import assert_close

IMAGE = np.random.default_rng(1).poisson(105, (21, 26)).astype(np.uint16)
KERNEL = np.random.default_rng(2).random((4, 7))
GPU, CPU = cl.device_type.GPU, cl.device_type.CPU
OWN_QUEUE = libraries.OwnQueue()  # One for all, since each context compiles anew.


@pytest.fixture(autouse=True)
def no_cle(monkeypatch):
    monkeypatch.setattr(libraries, "owner", OWN_QUEUE)


@pytest.fixture
def four_devices(monkeypatch):
    devices = [
        SimpleNamespace(name=name, type=kind, host_unified_memory=shared, global_mem_size=size)
        for name, kind, shared, size in [
            ("Xeon", CPU, 1, 64),
            ("Iris", GPU, 1, 32),
            ("GTX 1050", GPU, 0, 2),
            ("RTX 4090", GPU, 0, 24),
        ]
    ]
    monkeypatch.setattr(hardware, "all_devices", lambda: devices)
    return devices


def test_importing_needs_no_cle_and_loads_none():
    script = """
import sys, cle_fft
cle_fft.psf.gaussian(sigma_um=0.2, voxel_size_um=(0.1, 0.1)), cle_fft.io
assert not [name for name in sys.modules if name.startswith("pyclesperanto")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_discrete_gpu_comes_first(four_devices):
    for name in ("RTX 4090", "GTX 1050", "Iris", "Xeon"):
        assert hardware.best_device().name == name
        four_devices.pop()
    with pytest.raises(RuntimeError, match="cle-fft doctor"):
        hardware.best_device()


def test_devices_by_number_and_name(four_devices):
    assert [hardware.device_called(one) for one in ("0", "iris", "GTX", "4090")] == four_devices
    with pytest.raises(ValueError, match=r"No device is called '4'.*3 \(RTX 4090\)"):
        hardware.device_called("4")


def test_selecting_the_same_device_keeps_its_arrays():
    device = current_device()
    number = hardware.all_devices().index(device.queue.device)
    assert select_device(str(number)) == number
    assert current_device() is device


def test_the_environment_can_name_the_device(monkeypatch):
    monkeypatch.setenv("CLE_FFT_DEVICE", "0")
    assert libraries.OwnQueue().queue().device == hardware.all_devices()[0]
    monkeypatch.setenv("CLE_FFT_DEVICE", "abacus")
    with pytest.raises(ValueError, match="No device is called 'abacus'"):
        libraries.OwnQueue().queue()


def test_numpy_reads_results():
    result, expected = cle_fft.convolve_fft(IMAGE, KERNEL), reference.convolve(IMAGE, KERNEL)
    assert type(result).__name__ == "DeviceArray"
    assert_close(result.get(), expected)
    assert_close(np.asarray(result[2:, ::-3]), expected[2:, ::-3])
    assert np.asarray(result, float).dtype == float
    assert_close(np.sqrt(result), np.sqrt(expected))
    assert_close(IMAGE - result, IMAGE - expected)
    assert_close(result - IMAGE, expected - IMAGE)
    assert_close((np.float32(2) * result).get(), 2 * expected)
    assert cle_fft.convolve_fft(IMAGE, KERNEL, result) is result


def test_results_go_back_in():
    image = cle_fft.convolve_fft(IMAGE, [[1]])
    restored = cle_fft.deconvolve_richardson_lucy(image, KERNEL)
    assert_close(restored, reference.richardson_lucy(IMAGE, KERNEL, 20))
    assert type(cle_fft.deconvolve(image, KERNEL, num_iterations=2).image) is type(image)
    assert_close(cle_fft.fft.fftn(image).get(), np.fft.fftn(IMAGE))


def test_spectra_keep_their_arithmetic():
    spectrum, expected = cle_fft.forward_fft(IMAGE), np.fft.fftn(IMAGE)
    assert_close((IMAGE * spectrum.conj() - 1j).get(), IMAGE * expected.conj() - 1j)
    assert_close((abs(spectrum) * spectrum).get(), abs(expected) * expected)
    assert_close(spectrum.reshape(26, 21)[1:, ::2].imag, expected.reshape(26, 21)[1:, ::2].imag)
    assert_close(cle_fft.inverse_fft(spectrum / 2), IMAGE / 2)
