"""The engine for CPUs: our own lane-batched kernels, and SciPy for plain transforms."""

from dataclasses import dataclass

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import mapped
from cle_fft._engines.cpu.convolver import CpuConvolver
from cle_fft._engines.cpu.planner import choose_tiling
from cle_fft._engines.interface import Job

# A GPU that stands in hides its memory's latency only with several groups on each unit.
_WORKERS_PER_GPU_UNIT = 4


@dataclass(frozen=True)
class CpuEngine:
    device: Device
    name: str = "cpu"

    def convolver(self, job: Job) -> CpuConvolver:
        cores = self.device.compute_units * (1 if self.device.is_cpu else _WORKERS_PER_GPU_UNIT)
        return CpuConvolver(self.device, job, choose_tiling(job, cores))

    def transform(self, values: cl_array.Array, *, inverse: bool) -> None:
        import scipy.fft  # Slow to import, and convolution does without it.

        transform = scipy.fft.ifftn if inverse else scipy.fft.fftn
        workers = self.device.compute_units if self.device.is_cpu else -1
        with (
            mapped(self.device, values, cl.map_flags.READ | cl.map_flags.WRITE) as view,
            scipy.fft.set_backend("scipy", only=True),
        ):
            transformed = transform(view, overwrite_x=True, workers=workers)
            if not np.may_share_memory(transformed, view):
                view[...] = transformed
