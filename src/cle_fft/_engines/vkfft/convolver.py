"""Convolution with VkFFT's in-place real transforms and the kernels of steps.cl."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, coalesced_sweep, load_program, longs
from cle_fft._engines.interface import Job, Step, Triple
from cle_fft._engines.placement import Placement, place, place_kernel
from cle_fft._engines.runs import Runs
from cle_fft._engines.vkfft.spectral import Planes, spectral_for


class VkfftConvolver:
    def __init__(self, device: Device, job: Job) -> None:
        self._device = device
        self._job = job
        self._sweep = coalesced_sweep(device)
        self._spectral = spectral_for(device, job)
        self._runs = Runs(job)
        self._placements = {
            step: place(step, job.kernel_shape, self.grid_shape) for step in job.steps
        }

    @property
    def grid_shape(self) -> Triple:
        return self._spectral.grid_shape

    @property
    def buffer_bytes(self) -> list[int]:
        rows = self._rows(self._spectral.results(self._placements[self._job.steps[0]]))
        partial_sums = rows * self._sweep.segments(self.grid_shape[2]) if self._job.cycles else 1
        return [*self._spectral.buffer_bytes, *self._runs.buffer_bytes, 4 * partial_sums]

    def allocate(self) -> None:
        self._program = load_program(
            self._device,
            "_engines/placement.cl",
            *self._job.formulas.sources,
            "_engines/vkfft/steps.cl",
            sweep=self._sweep,
        )
        self.partial_sums = empty(self._device, (self.buffer_bytes[-1] // 4,))
        self._spectral.allocate()
        self._runs.allocate(self._device)

    def load_kernel(self, kernel: cl_array.Array) -> None:
        placement = place_kernel(self._job.kernel_shape, self.grid_shape)
        held, grids = self._spectral.place_for_kernel()
        self._pad(placement, held, kernel, grids, gain=1 / math.prod(self.grid_shape))
        self._spectral.transform_kernel()

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        self._load(step, source)
        self._convolve_work(step, result, formula, keep=False)

    def start_cycles(self, state: cl_array.Array) -> None:
        self._load(self._job.steps[0], state)

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        there, back = self._job.steps
        self._convolve_work(there, None, first, keep=True, partial_sums=self.partial_sums)
        self._convolve_work(back, state, second, keep=True)

    def _rows(self, held: Planes) -> int:
        return held.frames * held.depth * self.grid_shape[1]

    def _load(self, step: Step, source: cl_array.Array) -> None:
        held = self._spectral.sources(self._placements[step])
        self._pad(self._stored(step), held, source, self._spectral.work)

    def _stored(self, step: Step) -> Placement:
        return self._placements[step].of_stored(self._job.runs, self._runs.first)

    def _pad(
        self,
        placement: Placement,
        held: Planes,
        source: cl_array.Array,
        grids: cl_array.Array,
        gain: float = 1.0,
    ) -> None:
        arguments = (placement.packed(), longs(*held), np.float32(gain), source, grids)
        self._program.over_rows("pad", self._rows(held), self.grid_shape[2], *arguments)

    def _convolve_work(
        self,
        step: Step,
        result: cl_array.Array | None,
        formula: Sequence[Argument],
        *,
        keep: bool,
        partial_sums: cl_array.Array | None = None,
    ) -> None:
        placement, (_, height, width) = self._placements[step], self.grid_shape
        planes = (self._spectral.work, height * (width + 2))
        if not step.correlate:
            self._runs.spread(*planes)
        self._spectral.convolve(placement)
        if step.correlate:
            self._runs.sum(*planes)
        held = self._spectral.results(placement)
        self._program.over_rows(
            "finish",
            self._rows(held),
            self.grid_shape[2],
            self._stored(step).packed(),
            longs(*held),
            np.int32(keep),
            self._spectral.work,
            result,
            partial_sums,
            *(formula or self._job.formulas.idle_arguments),
        )
