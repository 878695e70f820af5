"""Convolution with PSFs that are blended along z, out of an engine's plain convolutions.

    H x = c Σ h_k * (w_k x)        H' y = Σ w_k (h_k correlated with c y)

The weights w_k of a source's plane sum to one. c is close to one, and depends on the image's plane
alone: it lets an even specimen give the same even image, which the methods' backgrounds rely on.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._blur.passes import SOURCES, copy_into, first_voxels, over_frames
from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, load_program, longs
from cle_fft._engines import select_engine
from cle_fft._engines.interface import Job, Step

# Beside its convolvers, for each voxel of the estimate: five arrays that are at most as large.
OWN_BYTES_PER_VOXEL = 20


class _Slab:
    """One PSF's part: the planes in which it has weight, those that they light, and its taps."""

    def __init__(self, device: Device, job: Job, number: int, weights: np.ndarray) -> None:
        (_, *extended), (depth, *field) = job.steps[0].source_shape, job.steps[0].result_shape
        (last, *shifts), (_, *taps) = job.steps[0].shift, job.kernel_shape
        first, final = np.flatnonzero(weights)[[0, -1]].tolist()
        self.number, self.weights = number, weights[first : final + 1].astype(np.float32)
        self.sources = range(first, final + 1)
        self.lit = range(max(first - last, 0), min(final + 1, depth))
        lowest, highest = self.lit[0] - final + last, self.lit[-1] - first + last
        self.taps = slice(max(lowest, 0), min(highest, last) + 1)
        shift = self.lit[0] - first + last - self.taps.start
        self.step = Step(
            (len(self.sources), extended[0], extended[1]),
            (len(self.lit), field[0], field[1]),
            (shift, shifts[0], shifts[1]),
            correlate=False,
        )
        shape = (self.taps.stop - self.taps.start, taps[0], taps[1])
        own = Job(job.frames, shape, (self.step, self.step.transposed()))
        self.convolver = select_engine(device).convolver(own)

    def allocate(self, device: Device) -> None:
        self.convolver.allocate()
        self.source_weights = copy_into(device, empty(device, self.weights.shape), self.weights)
        self.image_weights = empty(device, (len(self.lit),))


class Blend:
    """Does for a blur's job what an engine's convolver does, with a PSF for each of `planes`."""

    def __init__(self, device: Device, job: Job, planes: Sequence[float]) -> None:
        self._device, self._job, self._forward = device, job, job.steps[0]
        taps = job.kernel_shape[0]
        places = np.arange(self._forward.source_shape[0]) - (taps - 1 - taps // 2)
        self._weights = np.array([np.interp(places, planes, one) for one in np.eye(len(planes))])
        self._slabs = [
            _Slab(device, job, number, weights)
            for number, weights in enumerate(self._weights)
            if weights.any()
        ]
        steps = [slab.step for slab in self._slabs]
        image = math.prod(self._forward.result_shape)
        self._sizes = [
            job.frames * size
            for size in (
                max(math.prod(step.source_shape) for step in steps),
                max(math.prod(step.result_shape) for step in steps),
                math.prod(self._forward.source_shape),
                image,
                image,
            )
        ]

    @property
    def buffer_bytes(self) -> list[int]:
        sizes = [*self._sizes, *(len(n) for slab in self._slabs for n in (slab.sources, slab.lit))]
        theirs = [nbytes for slab in self._slabs for nbytes in slab.convolver.buffer_bytes]
        return [4 * size for size in sizes] + theirs

    def allocate(self) -> None:
        device, formulas = self._device, self._job.formulas.sources
        self._program = load_program(device, *SOURCES, *formulas, "_blur/blend.cl")
        for slab in self._slabs:
            slab.allocate(device)
        arrays = (empty(device, (size,)) for size in self._sizes)
        self._sources, self._lit, self._estimate, self._image, self.partial_sums = arrays

    def load_kernels(self, psfs: np.ndarray) -> None:
        profiles = psfs.sum(axis=(2, 3), dtype=float)
        pairs = zip(self._weights, profiles, strict=True)
        even = sum(np.convolve(weights, profile, "valid") for weights, profile in pairs)
        for slab in self._slabs:
            values = psfs[slab.number, slab.taps]
            scratch = first_voxels(self._estimate, values.shape)
            slab.convolver.load_kernel(copy_into(self._device, scratch, values))
            copy_into(self._device, slab.image_weights, 1 / np.maximum(even, 1e-3)[slab.lit])

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        """Apply H, or H' if the step correlates. Only H makes partial_sums."""
        is_adjoint, frames = step.correlate, self._job.frames
        sums = self._estimate if is_adjoint else self._image
        buffer, zero = cast(cl.Buffer, sums.data), np.zeros(1, np.float32)
        cl.enqueue_fill_buffer(self._device.queue, buffer, zero, 0, sums.nbytes)
        for slab in self._slabs:
            ends = [
                (self._sources, slab.sources, slab.source_weights),
                (self._lit, slab.lit, slab.image_weights),
            ]
            (taken, near, before), (made, far, after) = ends[::-1] if is_adjoint else ends
            own = slab.step.transposed() if is_adjoint else slab.step
            taken = first_voxels(taken, (frames, *own.source_shape))
            made = first_voxels(made, (frames, *own.result_shape))
            whole, part = longs(near[0], step.source_shape[0]), longs(0, len(near))
            self._move(own.source_shape, before, np.int32(False), whole, source, part, taken)
            slab.convolver.run(own, taken, made)
            whole, part = longs(far[0], step.result_shape[0]), longs(0, len(far))
            self._move(own.result_shape, after, np.int32(True), part, made, whole, sums)
        partial_sums = None if is_adjoint else self.partial_sums
        arguments = (sums, result, partial_sums, *(formula or self._job.formulas.idle_arguments))
        over_frames(self._program, "finish_sums", frames, sums.size, *arguments)

    def start_cycles(self, state: cl_array.Array) -> None:
        """Nothing is kept from one cycle to the next."""

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        self.run(self._forward, state, self._image, first)
        self.run(self._forward.transposed(), self._image, state, second)

    def _move(self, shape: Sequence[int], *arguments: Argument) -> None:
        count, size = shape[0], math.prod(shape[1:])
        rows, sizes = self._job.frames * count, (np.int64(size), np.int64(count))
        self._program.over_rows("move_planes", rows, size, *sizes, *arguments)
