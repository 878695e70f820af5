"""The engine on pyvkfft. Where VkFFT cannot be relied on, our own GPU kernels take over."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray
from cle_fft._device.memory import require_memory
from cle_fft._device.programs import Argument
from cle_fft._device.strided import real_type
from cle_fft._engines import plain
from cle_fft._engines.cpu import CpuEngine
from cle_fft._engines.gpu import GpuConvolver, GpuEngine
from cle_fft._engines.interface import Convolver, Fourier, Job, Step, Triple, WrongAnswerError
from cle_fft._engines.vkfft.convolver import VkfftConvolver
from cle_fft._engines.vkfft.transform import HiddenBufferError, checked_transform
from cle_fft.notes import tell_of

_OURS_INSTEAD = "cle-fft's own kernels do the job instead; CLE_FFT_ENGINE=gpu always chooses them."


@dataclass(frozen=True)
class VkfftEngine:
    """Transforms with VkFFT, in double precision too."""

    device: Device
    name: str = "vkfft"

    def convolver(self, job: Job) -> Convolver:
        return _WithFallback(self.device, job)

    def computes(self, dtype: np.dtype) -> bool:
        return dtype.char in ("fFdD" if self.device.has_doubles else "fF")

    def transform(self, fourier: Fourier, source: AnyArray) -> AnyArray:
        library = plain.Library(checked_transform, has_real_transforms=True)
        try:
            return plain.transform(self.device, library, fourier, source)
        except WrongAnswerError as error:
            is_single = real_type(source.dtype) == np.float32
            tell_of(
                "slow_path",
                f"{error} {_OURS_INSTEAD if is_single else 'SciPy does it on the host instead.'}",
            )
        return (GpuEngine if is_single else CpuEngine)(self.device).transform(fourier, source)


class _WithFallback:
    """VkFFT's convolver, or ours if making VkFFT's plans shows that they will not do."""

    def __init__(self, device: Device, job: Job) -> None:
        self._device, self._job = device, job
        self._chosen: Convolver = VkfftConvolver(device, job)

    def allocate(self) -> None:
        try:
            self._chosen.allocate()
            return
        except (WrongAnswerError, HiddenBufferError) as error:
            tell_of("slow_path", f"{error} {_OURS_INSTEAD}")
        # Only past the handler does the error let go of VkFFT's buffers.
        self._chosen = GpuConvolver(self._device, self._job)
        require_memory(self._device, self.buffer_bytes)
        self._chosen.allocate()

    @property
    def grid_shape(self) -> Triple:
        return self._chosen.grid_shape

    @property
    def buffer_bytes(self) -> list[int]:
        return self._chosen.buffer_bytes

    @property
    def partial_sums(self) -> cl_array.Array:
        return self._chosen.partial_sums

    def load_kernel(self, kernel: cl_array.Array) -> None:
        self._chosen.load_kernel(kernel)

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        self._chosen.run(step, source, result, formula)

    def start_cycles(self, state: cl_array.Array) -> None:
        self._chosen.start_cycles(state)

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        self._chosen.cycle(state, first, second)
