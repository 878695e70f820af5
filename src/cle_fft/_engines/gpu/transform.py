"""Plain complex transforms in single precision, from the stages of the convolution."""

import math
from typing import cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty, require_memory
from cle_fft._device.programs import coalesced_sweep, load_program, longs
from cle_fft._engines.cache import cached_plan
from cle_fft._engines.gpu.planner import PRIMES, plan_stages
from cle_fft._engines.gpu.stages import CELL_BYTES, Stages
from cle_fft._engines.interface import Triple
from cle_fft._engines.plain import Layout, Transform, require_right_answer
from cle_fft._engines.sizes import next_smooth

# From this number of cells on, a transform is worth compiling kernels of its own.
_FIXED_CELLS = 1 << 24


def is_smooth(length: int) -> bool:
    return next_smooth(length, PRIMES) == length


class SmoothTransform:
    """Runs the stages, then puts the frequencies in order."""

    def __init__(self, device: Device, layout: Layout) -> None:
        self._device, self._layout = device, layout
        self._stages = _allocated_stages(device, layout.frames, layout.grid_shape)
        roots = [self._stages.twiddles_and_roots(axis)[1] for axis in range(3)]
        positions = [np.argsort(np.rint(-root * len(root)) % len(root)) for root in roots]
        self._positions = packed_copy(device, np.concatenate(positions), np.int32)
        self.nbytes = self._stages.nbytes + self._positions.nbytes

    def apply(self, values: cl_array.Array, *, inverse: bool) -> None:
        device, layout, stages = self._device, self._layout, self._stages
        work = empty(device, (layout.nbytes // 4,))
        cl.enqueue_copy(device.queue, *(cast(cl.Buffer, one.base_data) for one in (work, values)))
        stages.forward(stages.stages, work, layout.frames, stages.planes)
        width = layout.grid_shape[2]
        _gather(device, layout, width, inverse, self._positions, None, work, values)


class ChirpTransform:
    """Bluestein's algorithm: a transform of rows of any length, as a convolution with a chirp."""

    def __init__(self, device: Device, layout: Layout) -> None:
        length = layout.grid_shape[2]
        width = next_smooth(2 * length - 1, PRIMES)
        self._device, self._layout = device, layout
        self._padded = layout._replace(grid_shape=(1, 1, width))
        require_memory(device, [layout.nbytes, layout.nbytes, self._padded.nbytes])
        self._stages = stages = _allocated_stages(device, layout.frames, (1, 1, width))

        index = np.arange(length)
        chirp = np.exp(-1j * np.pi * (index**2 % (2 * length)) / length)
        kernel = np.zeros(width, np.complex64)
        kernel[index] = kernel[-index] = chirp.conj() / width
        self._chirp, self._otf = (packed_copy(device, v, np.complex64) for v in (chirp, kernel))
        stages.forward(stages.stages, self._otf, 1, stages.planes)
        positions = np.concatenate([[0, 0], index, np.full(width - length, -1)])
        self._positions = packed_copy(device, positions, np.int32)
        self.nbytes = stages.nbytes + CELL_BYTES * (length + width) + self._positions.nbytes

    def apply(self, values: cl_array.Array, *, inverse: bool) -> None:
        device, layout, padded, stages = self._device, self._layout, self._padded, self._stages
        work, tables = empty(device, (padded.nbytes // 4,)), (self._positions, self._chirp)
        _gather(device, padded, layout.grid_shape[2], False, *tables, values, work)
        planes, otf = stages.planes, self._otf
        stages.convolve(stages.stages, work, layout.frames, planes, planes, otf, correlate=False)
        _gather(device, layout, padded.grid_shape[2], inverse, *tables, work, values)


def checked_transform(device: Device, layout: Layout) -> Transform:
    """Return the transform of a complex layout that is smooth, or has one axis."""

    def build() -> Transform:
        kind = SmoothTransform if all(map(is_smooth, layout.grid_shape)) else ChirpTransform
        transform = kind(device, layout)
        require_right_answer(device, layout, transform, "cle-fft's GPU kernels")
        return transform

    with cached_plan(device, ("gpu", layout), build) as transform:
        return transform


def _allocated_stages(device: Device, frames: int, grid: Triple) -> Stages:
    is_fixed = frames * math.prod(grid) >= _FIXED_CELLS
    stages = Stages(device, grid, plan_stages(grid, 1), 0, is_fixed)
    stages.allocate()
    return stages


def _gather(
    device: Device,
    target: Layout,
    source_width: int,
    mirrored: bool,
    *arrays: cl_array.Array | None,
) -> None:
    program = load_program(device, "_engines/gpu/gather.cl", sweep=coalesced_sweep(device))
    sizes = (longs(*target.grid_shape), np.int64(source_width), np.int32(mirrored))
    program.over_rows("gather", target.rows, target.grid_shape[2], *sizes, *arrays)
