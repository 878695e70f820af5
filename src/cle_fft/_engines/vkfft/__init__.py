"""The engine for GPUs, on pyvkfft."""

from dataclasses import dataclass

import numpy as np

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._engines.interface import Fourier, Job
from cle_fft._engines.vkfft.convolver import VkfftConvolver
from cle_fft._engines.vkfft.fourier import transform


@dataclass(frozen=True)
class VkfftEngine:
    device: Device
    name: str = "vkfft"

    def convolver(self, job: Job) -> VkfftConvolver:
        return VkfftConvolver(self.device, job)

    def computes(self, dtype: np.dtype) -> bool:
        return dtype.char in ("fFdD" if self.device.has_doubles else "fF")

    def transform(self, fourier: Fourier, source: AnyArray) -> AnyArray:
        return transform(self.device, fourier, source)
