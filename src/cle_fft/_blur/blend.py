"""Convolution with PSFs that are blended along z, out of an engine's plain convolutions.

    H x = c Σ h_k * (w_k x)        H' y = Σ w_k (h_k correlated with c y)

The weights w_k of a source's plane sum to one. c is close to one, and depends on the image's plane
alone: it lets an even specimen give the same even image, which the methods' backgrounds rely on.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.passes import SOURCES, copy_into, first_voxels, over_frames
from cle_fft._device.context import Device
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import Argument, load_program, longs
from cle_fft._engines import select_engine
from cle_fft._engines.interface import Job, Step

# Beside its convolvers, for each voxel of the estimate: five arrays that are at most as large.
OWN_BYTES_PER_VOXEL, OWN_BYTES_WITHOUT_SUMS = 20, 16


class _Slab:
    """One PSF's part: the planes in which it has weight, those that they light, and its taps."""

    def __init__(self, device: Device, job: Job, number: int, weights: np.ndarray) -> None:
        (_, *extended), (depth, *field) = job.steps[0].source_shape, job.steps[0].result_shape
        (last, *shifts), (_, *taps) = job.steps[0].shift, job.kernel_shape
        first, final = np.flatnonzero(weights)[[0, -1]].tolist()
        self.number, self.weights = number, weights[first : final + 1].astype(np.float32)
        self.sources, runs = range(first, final + 1), job.runs[first : final + 1]
        if job.runs:
            first, final = sum(job.runs[:first]), sum(job.runs[: final + 1]) - 1
        self.lit = range(max(first - last, 0), min(final + 1, depth))
        lowest, highest = self.lit[0] - final + last, self.lit[-1] - first + last
        self.taps = slice(max(lowest, 0), min(highest, last) + 1)
        shift = self.lit[0] - first + last - self.taps.start
        self.step = Step(
            (final + 1 - first, extended[0], extended[1]),
            (len(self.lit), field[0], field[1]),
            (shift, shifts[0], shifts[1]),
            correlate=False,
        )
        shape = (self.taps.stop - self.taps.start, taps[0], taps[1])
        own = Job(
            job.frames,
            shape,
            (self.step, self.step.transposed()),
            runs=runs if max(runs, default=1) > 1 else (),
        )
        self.convolver = select_engine(device).convolver(own)

    def allocate(self, device: Device) -> None:
        self.convolver.allocate()
        self.source_weights = copy_into(device, empty(device, self.weights.shape), self.weights)
        self.image_weights = empty(device, (len(self.lit),))


class _End(NamedTuple):
    """A slab's `planes` of the estimate or the image, which has `depth`, and an array for them."""

    array: cl_array.Array
    planes: range
    depth: int
    plane_size: int
    weights: cl_array.Array

    @property
    def in_whole(self) -> np.void:
        return longs(self.planes[0], self.depth)

    @property
    def alone(self) -> np.void:
        return longs(0, len(self.planes))


class Blend:
    """Does for a blur's job what an engine's convolver does, with a PSF for each of `planes`."""

    def __init__(self, device: Device, job: Job, planes: Sequence[float]) -> None:
        self._device, self._job, self._forward = device, job, job.steps[0]
        taps, (depth, *extended) = job.kernel_shape[0], self._forward.source_shape
        runs = np.array(job.runs or [1] * depth)
        places = runs.cumsum() - (runs + 1) / 2 - (taps - 1 - taps // 2)
        self._depth, self._plane_sizes = (
            len(runs),
            (math.prod(extended), math.prod(self._forward.result_shape[1:])),
        )
        held = np.array([np.interp(places, planes, one) for one in np.eye(len(planes))])
        self._weights = np.repeat(held, runs, axis=1)
        self._slabs = [
            _Slab(device, job, number, weights)
            for number, weights in enumerate(held)
            if weights.any()
        ]
        source, lit = self._plane_sizes
        self._sizes = [
            job.frames * size
            for size in (
                source * max(len(slab.sources) for slab in self._slabs),
                lit * max(len(slab.lit) for slab in self._slabs),
                source * self._depth,
                math.prod(self._forward.result_shape),
            )
        ]
        # The methods that merge planes make no sums.
        self._sizes.append(1 if job.runs else self._sizes[-1])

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

    def load_kernels(self, psfs: np.ndarray, scratch: cl_array.Array) -> None:
        profiles = psfs.sum(axis=(2, 3), dtype=float)
        pairs = zip(self._weights, profiles, strict=True)
        even = sum(np.convolve(weights, profile, "valid") for weights, profile in pairs)
        for slab in self._slabs:
            values = psfs[slab.number, slab.taps]
            room = first_voxels(scratch, values.shape)
            slab.convolver.load_kernel(copy_into(self._device, room, values))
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
        sums = zeroed(self._device, self._estimate if is_adjoint else self._image)
        for slab in self._slabs:
            depths = (self._depth, self._forward.result_shape[0])
            ends = [
                _End(
                    self._sources,
                    slab.sources,
                    depths[0],
                    self._plane_sizes[0],
                    slab.source_weights,
                ),
                _End(self._lit, slab.lit, depths[1], self._plane_sizes[1], slab.image_weights),
            ]
            near, far = ends[::-1] if is_adjoint else ends
            self._move(near, np.int32(False), near.in_whole, source, near.alone, near.array)
            slab.convolver.run(
                slab.step.transposed() if is_adjoint else slab.step, near.array, far.array
            )
            self._move(far, np.int32(True), far.alone, far.array, far.in_whole, sums)
        partial_sums = None if is_adjoint or self._job.runs else self.partial_sums
        arguments = (sums, result, partial_sums, *(formula or self._job.formulas.idle_arguments))
        over_frames(self._program, "finish_sums", frames, sums.size, *arguments)

    def start_cycles(self, state: cl_array.Array) -> None:
        """Nothing is kept from one cycle to the next."""

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        self.run(self._forward, state, self._image, first)
        self.run(self._forward.transposed(), self._image, state, second)

    def _move(self, end: _End, *arguments: Argument) -> None:
        count, size = len(end.planes), end.plane_size
        rows, sizes = self._job.frames * count, (np.int64(size), np.int64(count))
        self._program.over_rows("move_planes", rows, size, *sizes, end.weights, *arguments)
