"""The engine for GPUs that needs nothing but OpenCL 1.2: our own fused kernels."""

from dataclasses import dataclass

import numpy as np

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._engines import plain
from cle_fft._engines.gpu.convolver import GpuConvolver
from cle_fft._engines.gpu.transform import checked_transform, is_smooth
from cle_fft._engines.interface import Fourier, Job


@dataclass(frozen=True)
class GpuEngine:
    """Convolves anything, and transforms any shape in single precision."""

    device: Device
    name: str = "gpu"

    def convolver(self, job: Job) -> GpuConvolver:
        return GpuConvolver(self.device, job)

    def computes(self, dtype: np.dtype) -> bool:
        return dtype.char in "fF"

    def transform(self, fourier: Fourier, source: AnyArray) -> AnyArray:
        together = 3 if all(map(is_smooth, fourier.lengths)) else 1
        library = plain.Library(checked_transform, has_real_transforms=False, most_axes=together)
        return plain.transform(self.device, library, fourier, source)
