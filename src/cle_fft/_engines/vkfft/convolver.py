"""Convolution with VkFFT's in-place real transforms and the kernels of steps.cl."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, coalesced_sweep, load_program
from cle_fft._engines.interface import Job, Step, Triple
from cle_fft._engines.placement import Placement, place, place_kernel, untiled_length
from cle_fft._engines.sizes import next_smooth
from cle_fft._engines.vkfft.transform import Layout, checked_transform

_PRIMES = (2, 3, 5, 7)


class VkfftConvolver:
    def __init__(self, device: Device, job: Job) -> None:
        self._device = device
        self._job = job
        self._sweep = coalesced_sweep(device)
        depth, height, width = (untiled_length(job, axis) for axis in range(3))
        # An even width halves the work of the real transform.
        grid_shape = (
            next_smooth(depth, _PRIMES),
            next_smooth(height, _PRIMES),
            2 * next_smooth(-(-width // 2), _PRIMES),
        )
        self._frames_layout = Layout(job.frames, grid_shape, is_real=True)
        self._kernel_layout = Layout(1, grid_shape, is_real=True)
        self._placements = {step: place(step, job.kernel_shape, grid_shape) for step in job.steps}

    @property
    def grid_shape(self) -> Triple:
        return self._frames_layout.grid_shape

    @property
    def buffer_bytes(self) -> list[int]:
        groups = self._frames_layout.rows * self._sweep.segments(self.grid_shape[2])
        tallies = groups if self._job.cycles else 1
        return [self._frames_layout.nbytes, self._kernel_layout.nbytes, 4 * tallies]

    def allocate(self) -> None:
        device = self._device
        self._program = load_program(
            device,
            "_engines/placement.cl",
            *self._job.formulas.sources,
            "_engines/vkfft/steps.cl",
            sweep=self._sweep,
        )
        self._work, self._response, self.tallies = (
            empty(device, (size // 4,)) for size in self.buffer_bytes
        )
        self._frames_transform = checked_transform(device, self._frames_layout, self._work)
        self._kernel_transform = checked_transform(device, self._kernel_layout, self._response)

    def load_kernel(self, kernel: cl_array.Array) -> None:
        placement = place_kernel(self._job.kernel_shape, self.grid_shape)
        gain = 1 / math.prod(self.grid_shape)
        self._pad(placement, kernel, self._kernel_layout, self._response, gain)
        self._kernel_transform.apply(self._response, inverse=False)

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        self._pad(self._placements[step], source, self._frames_layout, self._work)
        self._convolve_work(step, result, formula, keep=False)

    def start_cycles(self, state: cl_array.Array) -> None:
        self._pad(self._placements[self._job.steps[0]], state, self._frames_layout, self._work)

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        there, back = self._job.steps
        self._convolve_work(there, None, first, keep=True, tallies=self.tallies)
        self._convolve_work(back, state, second, keep=True)

    def _pad(
        self,
        placement: Placement,
        source: cl_array.Array,
        layout: Layout,
        grids: cl_array.Array,
        gain: float = 1.0,
    ) -> None:
        self._program.over_rows(
            "pad",
            layout.rows,
            self.grid_shape[2],
            placement.packed(),
            np.float32(gain),
            source,
            grids,
        )

    def _convolve_work(
        self,
        step: Step,
        result: cl_array.Array | None,
        formula: Sequence[Argument],
        *,
        keep: bool,
        tallies: cl_array.Array | None = None,
    ) -> None:
        spectrum_size = self._response.size // 2
        self._frames_transform.apply(self._work, inverse=False)
        self._program.over_rows(
            "multiply",
            self._job.frames,
            spectrum_size,
            np.int64(spectrum_size),
            np.int32(step.correlate),
            self._response,
            self._work,
        )
        self._frames_transform.apply(self._work, inverse=True)
        self._program.over_rows(
            "finish",
            self._frames_layout.rows,
            self.grid_shape[2],
            self._placements[step].packed(),
            np.int32(keep),
            self._work,
            result,
            tallies,
            *(formula or self._job.formulas.idle_arguments),
        )
