"""The two engines, and the choice between them."""

import functools
import os

from cle_fft._device.context import Device
from cle_fft._device.warn import warn
from cle_fft._engines.cpu import CpuEngine
from cle_fft._engines.interface import Engine
from cle_fft._engines.vkfft import VkfftEngine
from cle_fft._engines.vkfft.library import import_problem

_INSTALL_HINT = "Install pyvkfft (the `gpu` extra); `cle-fft doctor` shows how."


def select_engine(device: Device) -> Engine:
    """Return the engine for the device's type, or the one that CLE_FFT_ENGINE names."""
    forced = os.environ.get("CLE_FFT_ENGINE", "")
    if forced not in ("", "cpu", "vkfft"):
        raise ValueError(f"CLE_FFT_ENGINE is {forced!r}. Set it to 'vkfft' or 'cpu', or unset it.")
    if forced == "cpu" or (device.is_cpu and not forced):
        return CpuEngine(device)
    problem = import_problem()
    if problem is None:
        return VkfftEngine(device)
    if forced:
        raise RuntimeError(
            f"CLE_FFT_ENGINE is 'vkfft', but pyvkfft cannot be loaded ({problem}). {_INSTALL_HINT}"
        )
    _warn_of_fallback(device.name, problem)
    return CpuEngine(device)


@functools.cache
def _warn_of_fallback(device_name: str, problem: str) -> None:
    warn(
        f"pyvkfft cannot be loaded ({problem}), so {device_name} runs the kernels meant for CPUs. "
        f"Results are right but much slower. {_INSTALL_HINT}"
    )
