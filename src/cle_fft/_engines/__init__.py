"""The three engines, and the choice between them."""

import functools
import os

from cle_fft._device.context import Device
from cle_fft._engines.cpu import CpuEngine
from cle_fft._engines.gpu import GpuEngine
from cle_fft._engines.interface import Engine
from cle_fft._engines.vkfft import VkfftEngine
from cle_fft._engines.vkfft.library import import_problem
from cle_fft.notes import tell_of

VARIABLE = "CLE_FFT_ENGINE"
INSTALL_HINT = "pyvkfft (the `gpu` extra; `cle-fft doctor` shows how)"


def select_engine(device: Device) -> Engine:
    """Return the engine for the device's type, or the one that CLE_FFT_ENGINE names."""
    forced = os.environ.get(VARIABLE, "")
    if forced not in ("", "cpu", "gpu", "vkfft"):
        raise ValueError(
            f"{VARIABLE} is {forced!r}. Set it to 'gpu', 'vkfft' or 'cpu', or unset it."
        )
    if (device.is_cpu and not forced) or (forced == "cpu" and takes_cpu_kernels(device)):
        return CpuEngine(device)
    if forced == "cpu":
        _warn_of_cpu_kernels(device.name)
    if forced in ("cpu", "gpu"):
        return GpuEngine(device)
    problem = import_problem()
    if problem and forced:
        raise RuntimeError(
            f"{VARIABLE} is 'vkfft', but pyvkfft cannot be loaded ({problem}). "
            f"Unset it, or install {INSTALL_HINT}."
        )
    # VkFFT has been tuned on real cards, and our kernels have not.
    return GpuEngine(device) if problem else VkfftEngine(device)


def takes_cpu_kernels(device: Device) -> bool:
    """Tell whether they are usable. A GPU's compiler can take minutes and gigabytes over them."""
    return device.is_cpu or device.is_simulated


@functools.cache
def _warn_of_cpu_kernels(device_name: str) -> None:
    tell_of(
        "slow_path",
        f"{VARIABLE} is 'cpu', but {device_name} is a GPU, so it gets the 'gpu' engine. "
        "To compute on the CPU, select that device.",
    )
