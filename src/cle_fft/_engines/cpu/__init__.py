"""The engine for CPUs: our own lane-batched kernels, and SciPy for plain transforms."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, mapped, packed
from cle_fft._device.memory import lend
from cle_fft._device.programs import widest_lanes
from cle_fft._engines.cpu.convolver import CpuConvolver
from cle_fft._engines.cpu.planner import choose_tiling
from cle_fft._engines.interface import Fourier, Job


@dataclass(frozen=True)
class CpuEngine:
    """Convolves 8 or 16 lines at a time, in tiles that stay in cache."""

    device: Device
    name: str = "cpu"

    def convolver(self, job: Job) -> CpuConvolver:
        device = self.device
        tiling = choose_tiling(job, device.compute_units, widest_lanes(device))
        return CpuConvolver(device, job, tiling)

    def computes(self, dtype: np.dtype) -> bool:
        return True

    def transform(self, fourier: Fourier, source: AnyArray) -> AnyArray:
        if isinstance(source, np.ndarray):
            return _with_scipy(fourier, source)
        values = packed(self.device, source, source.dtype)
        with mapped(self.device, values, cl.map_flags.READ) as view:
            result = np.ascontiguousarray(_with_scipy(fourier, view))
        return lend(self.device, result) if self.device.is_cpu else result


def _with_scipy(fourier: Fourier, values: np.ndarray) -> np.ndarray:
    import scipy.fft  # Slow to import, and convolution does without it.

    name = "i" * fourier.inverse + "r" * fourier.is_real + "fftn"
    # The back end that the user has set may be this very package.
    with scipy.fft.set_backend("scipy", only=True):
        return getattr(scipy.fft, name)(
            values, fourier.lengths, fourier.axes, fourier.norm, workers=fourier.workers
        )
