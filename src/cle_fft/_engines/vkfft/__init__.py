"""The engine for GPUs, on pyvkfft."""

from dataclasses import dataclass

import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._engines.interface import Job, as_triple
from cle_fft._engines.vkfft.convolver import VkfftConvolver
from cle_fft._engines.vkfft.transform import Layout, checked_transform


@dataclass(frozen=True)
class VkfftEngine:
    device: Device
    name: str = "vkfft"

    def convolver(self, job: Job) -> VkfftConvolver:
        return VkfftConvolver(self.device, job)

    def transform(self, values: cl_array.Array, *, inverse: bool) -> None:
        # An axis of one element transforms to itself, and VkFFT refuses some of them.
        lengths = [length for length in values.shape if length > 1]
        if not lengths:
            return
        layout = Layout(1, as_triple(lengths), is_real=False)
        checked_transform(self.device, layout).apply(values, inverse=inverse)
