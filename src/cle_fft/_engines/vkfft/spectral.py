"""Two ways from padded grids to their convolution, in place; see spectral.cl."""

import math
from typing import NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._device.programs import Sweep, coalesced_sweep, load_program, longs
from cle_fft._engines import lines
from cle_fft._engines.interface import Job, Triple
from cle_fft._engines.placement import Placement, place, untiled_length
from cle_fft._engines.plain import Layout
from cle_fft._engines.sizes import next_smooth
from cle_fft._engines.vkfft.transform import checked_transform

_SOURCES = ("_engines/butterflies.cl", "_engines/vkfft/spectral.cl")
_VKFFT_PRIMES = (2, 3, 5, 7)
# Every OpenCL device has this much.
_LOCAL_BYTES = 32 << 10
_CELL_BYTES = 8
# The columns that a work-group takes. Fewer than these would waste memory transactions.
_WIDTHS = (16, 8)
_DEPTH_SWEEP = Sweep(lanes=1, group=128, segment=512)


class Planes(NamedTuple):
    """The planes that a buffer holds of each frame's grid, and which of the two varies slower."""

    first: int
    depth: int
    frames: int
    is_plane_major: bool


class WholeGrids:
    """VkFFT transforms every axis, and the product is a pass of its own."""

    def __init__(self, device: Device, job: Job, grid_shape: Triple) -> None:
        self.grid_shape, self._device = grid_shape, device
        self._held = Planes(0, grid_shape[0], job.frames, is_plane_major=False)
        self._layouts = [Layout(frames, grid_shape, is_real=True) for frames in (job.frames, 1)]
        self.buffer_bytes = [layout.nbytes for layout in self._layouts]

    def sources(self, _placement: Placement) -> Planes:
        return self._held

    results = sources

    def allocate(self) -> None:
        device = self._device
        self._program = load_program(device, *_SOURCES, sweep=coalesced_sweep(device))
        self.work, self._otf = (empty(device, (size // 4,)) for size in self.buffer_bytes)
        self._frames_transform = checked_transform(device, self._layouts[0], self.work)
        self._kernel_transform = checked_transform(device, self._layouts[1], self._otf)

    def place_for_kernel(self) -> tuple[Planes, cl_array.Array]:
        return self._held._replace(frames=1), self._otf

    def transform_kernel(self) -> None:
        self._kernel_transform.apply(self._otf, inverse=False)

    def convolve(self, placement: Placement) -> None:
        cells = self._otf.size // 2
        self._frames_transform.apply(self.work, inverse=False)
        arguments = (np.int64(cells), np.int32(placement.correlate), self._otf, self.work)
        self._program.over_rows("multiply", self._held.frames, cells, *arguments)
        self._frames_transform.apply(self.work, inverse=True)


class FusedDepth:
    """VkFFT transforms only the planes that hold data. One kernel does all the rest along z."""

    def __init__(self, device: Device, job: Job, grid_shape: Triple, width: int) -> None:
        self.grid_shape, self._device, self._frames, self._width = (
            grid_shape,
            device,
            job.frames,
            width,
        )
        self._kernel = Planes(0, job.kernel_shape[0], 1, is_plane_major=True)
        placements = [place(step, job.kernel_shape, grid_shape) for step in job.steps]
        held = [self._kernel, *map(self.sources, placements), *map(self.results, placements)]
        self._layouts = set(map(self._layout, held))
        self._plane_cells = grid_shape[1] * (grid_shape[2] // 2 + 1)
        self.buffer_bytes = [
            max(layout.nbytes for layout in self._layouts),
            _CELL_BYTES * grid_shape[0] * self._plane_cells,
            _CELL_BYTES * (grid_shape[0] - 1),
        ]

    def sources(self, placement: Placement) -> Planes:
        planes = placement.source_planes
        return Planes(planes.start, len(planes), self._frames, is_plane_major=True)

    def results(self, placement: Placement) -> Planes:
        planes = placement.result_planes
        return Planes(planes.start, len(planes), self._frames, is_plane_major=True)

    def allocate(self) -> None:
        device = self._device
        self._program = load_program(device, *_SOURCES, sweep=_DEPTH_SWEEP)
        self.work, self._otf = (empty(device, (size // 4,)) for size in self.buffer_bytes[:2])
        twiddles, _ = lines.twiddles_and_roots(lines.cheapest_passes(self.grid_shape[0]).radices, 0)
        self._twiddles = packed_copy(device, twiddles, np.complex64)
        self._transforms = {
            layout: checked_transform(device, layout, self.work) for layout in self._layouts
        }

    def place_for_kernel(self) -> tuple[Planes, cl_array.Array]:
        return self._kernel, self.work

    def transform_kernel(self) -> None:
        self._transforms[self._layout(self._kernel)].apply(self.work, inverse=False)
        self._along_depth(self._kernel, self._kernel, stores_otf=True, correlate=False)

    def convolve(self, placement: Placement) -> None:
        sources, results = self.sources(placement), self.results(placement)
        self._transforms[self._layout(sources)].apply(self.work, inverse=False)
        self._along_depth(sources, results, stores_otf=False, correlate=placement.correlate)
        self._transforms[self._layout(results)].apply(self.work, inverse=True)

    def _layout(self, held: Planes) -> Layout:
        return Layout(held.frames * held.depth, (1, *self.grid_shape[1:]), is_real=True)

    def _along_depth(
        self, sources: Planes, results: Planes, *, stores_otf: bool, correlate: bool
    ) -> None:
        depth, columns = self.grid_shape[0], sources.frames * self._plane_cells
        width = min(self._width, self._program.sweep.group)
        self._program.launch(
            "convolve_depth",
            math.ceil(columns / width),
            longs(depth, lines.packed_radices(depth), 0),
            np.int32(len(lines.cheapest_passes(depth).radices)),
            np.int32(width),
            np.int64(columns),
            np.int64(self._plane_cells),
            *(longs(held.first, held.first + held.depth) for held in (sources, results)),
            np.int32(stores_otf),
            np.float32(-1 if correlate else 1),
            self._twiddles,
            self.work,
            self._otf,
            cl.LocalMemory(_CELL_BYTES * depth * width),
        )


def spectral_for(device: Device, job: Job) -> WholeGrids | FusedDepth:
    depth, height, width = (untiled_length(job, axis) for axis in range(3))
    # An even width halves the work of the real transform.
    plane = (next_smooth(height, _VKFFT_PRIMES), 2 * next_smooth(-(-width // 2), _VKFFT_PRIMES))
    own_depth = next_smooth(depth, lines.PRIMES)
    fitting = [n for n in _WIDTHS if _CELL_BYTES * own_depth * n <= _LOCAL_BYTES]
    if depth > 1 and fitting and device.largest_group >= _DEPTH_SWEEP.group:
        return FusedDepth(device, job, (own_depth, *plane), fitting[0])
    return WholeGrids(device, job, (next_smooth(depth, _VKFFT_PRIMES), *plane))
