"""Convolution in fused stages; image.cl and spectral.cl have the kernels."""

import math
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Argument, Program, coalesced_sweep, load_program, longs
from cle_fft._engines.gpu.planner import choose_grid, plan_stages
from cle_fft._engines.gpu.stages import CELL_BYTES, Stages
from cle_fft._engines.interface import Job, Step, Triple, WrongAnswerError
from cle_fft._engines.placement import (
    AxisPlacement,
    Placement,
    place,
    place_kernel,
    untiled_length,
)
from cle_fft._engines.runs import Runs

# From these numbers of cells on, a job is worth the seconds that compiling its own kernels takes.
_FIXED_CELLS_IF_CYCLING = 1 << 20
_FIXED_CELLS = 1 << 24
# The kernels count a frame's cells, and a row's values, in 32 bits.
_MAX_FRAME_CELLS = 1 << 32
_WIDEST = 1 << 31


class GpuConvolver:
    """Between the steps of a cycle, the grid holds the next source, past its first stage."""

    def __init__(self, device: Device, job: Job) -> None:
        self._device, self._job = device, job
        depth, height, width = (untiled_length(job, axis) for axis in range(3))
        grid = choose_grid((depth, height, -(-width // 2)))
        self.grid_shape: Triple = (grid[0], grid[1], 2 * grid[2])
        self._cells = math.prod(grid)
        fixed_from = _FIXED_CELLS_IF_CYCLING if job.cycles else _FIXED_CELLS
        is_fixed = job.frames * self._cells >= fixed_from
        self._stages = Stages(device, grid, plan_stages(grid, 2), 0.25, is_fixed)
        self._image_stage, *self._spectral_stages = self._stages.stages
        self._runs = Runs(job)
        whole = [place(step, job.kernel_shape, self.grid_shape) for step in job.steps]
        stored = [placement.of_stored(job.runs, self._runs.first) for placement in whole]
        self._placements = dict(zip(job.steps, stored, strict=True))
        self._along_z = dict(zip(stored, whole, strict=True)) if job.runs else {}

    @property
    def buffer_bytes(self) -> list[int]:
        frames, planes = self._job.frames, self._job.steps[0].result_shape[0]
        partial_sums = (
            self._stages.groups(self._image_stage, frames, planes) if self._job.cycles else 1
        )
        grid_bytes = CELL_BYTES * self._cells
        tables = [self._stages.nbytes, *self._runs.buffer_bytes]
        return [frames * grid_bytes, grid_bytes, 4 * partial_sums, *tables]

    def programs(self) -> list[Program]:
        """Compile each stage's kernels, the image stage's first."""
        sources = ("_engines/placement.cl", *self._job.formulas.sources, "_engines/gpu/image.cl")
        image_program = self._stages.program(self._image_stage, sources)
        return [image_program, *map(self._stages.program, self._spectral_stages)]

    def allocate(self) -> None:
        if self._cells >= _MAX_FRAME_CELLS or self.grid_shape[2] >= _WIDEST:
            raise MemoryError(
                f"This job needs {CELL_BYTES * self._cells} bytes for one padded frame, more than "
                "the kernels can address. Work in smaller tiles with cle_fft.tiled."
            )
        self._program, *_ = self.programs()
        self._work, self._otf, self.partial_sums = (
            empty(self._device, (nbytes // 4,)) for nbytes in self.buffer_bytes[:3]
        )
        self._stages.allocate()
        self._runs.allocate(self._device)
        self._check()

    def load_kernel(self, kernel: cl_array.Array) -> None:
        self._load_kernel(place_kernel(self._job.kernel_shape, self.grid_shape), kernel)

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        placement, frames = self._placements[step], self._job.frames
        self._load(placement, frames, source, self._work)
        self._convolve("finish_stage", placement, frames, [result], formula)

    def start_cycles(self, state: cl_array.Array) -> None:
        self._load(self._placements[self._job.steps[0]], self._job.frames, state, self._work)

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        there, back = (self._placements[step] for step in self._job.steps)
        self._convolve("turn_stage", there, self._job.frames, [None, self.partial_sums], first)
        self._convolve("turn_stage", back, self._job.frames, [state, None], second)

    def _load(
        self,
        placement: Placement,
        frames: int,
        source: cl_array.Array,
        grids: cl_array.Array,
        gain: float = 1.0,
    ) -> None:
        arguments = (placement.packed(), np.float32(gain), source)
        self._at_image("load_stage", grids, frames, placement.source_planes, *arguments)

    def _load_kernel(self, placement: Placement, kernel: cl_array.Array) -> None:
        self._load(placement, 1, kernel, self._otf, gain=1 / self._cells)
        self._stages.forward(self._spectral_stages, self._otf, 1, placement.source_planes)

    def _convolve(
        self,
        ending: str,
        placement: Placement,
        frames: int,
        outputs: Sequence[cl_array.Array | None],
        formula: Sequence[Argument] = (),
    ) -> None:
        """Take what is loaded through the spectrum, and end with a kernel of image.cl."""
        stages, work, plane_size = self._stages, self._work, math.prod(self.grid_shape[1:])
        whole = self._along_z.get(placement, placement)
        has_runs = whole is not placement
        flat = [stage for stage in self._spectral_stages if has_runs and not stage.is_along_z]
        stages.forward(flat, work, frames, placement.source_planes)
        if has_runs and not placement.correlate:
            self._runs.spread(work, plane_size)
        stages.convolve(
            self._spectral_stages[len(flat) :],
            work,
            frames,
            whole.source_planes,
            whole.result_planes,
            self._otf,
            correlate=placement.correlate,
        )
        if has_runs and placement.correlate:
            self._runs.sum(work, plane_size)
        stages.inverse(flat, work, frames, placement.result_planes)
        arguments = (placement.packed(), *outputs, *(formula or self._job.formulas.idle_arguments))
        self._at_image(ending, self._work, frames, placement.result_planes, *arguments)

    def _at_image(
        self, kernel: str, grids: cl_array.Array, frames: int, planes: range, *arguments: Argument
    ) -> None:
        stage = self._image_stage
        self._stages.launch(self._program, kernel, stage, grids, frames, planes, planes, *arguments)

    def _check(self) -> None:
        """Shift noise with every kernel that the job will use, in the plan's own buffers."""
        device, shape, values, flag = self._device, self.grid_shape, self._otf, self.partial_sums
        program = load_program(
            device, "_engines/gpu/shifted_noise.cl", sweep=coalesced_sweep(device)
        )
        shift = [n * share // 101 for n, share in zip(shape, (38, 23, 41), strict=True)]
        whole = place_kernel(shape, shape)
        impulse = [AxisPlacement(1, 1, n, 1, 1, -at, 0) for n, at in zip(shape, shift, strict=True)]

        program.over_rows("write_noise", 1, values.size, np.int64(values.size), values, flag)
        self._load(whole, 1, values, self._work)
        self._load_kernel(Placement(tuple(impulse), "constant", correlate=False), flag)
        if self._job.cycles:
            self._convolve("turn_stage", whole, 1, [None, None])
            shift = [2 * at for at in shift]
        self._convolve("finish_stage", whole, 1, [values])
        arguments = (longs(*shape), longs(*shift), values, flag)
        program.over_rows("compare_with_noise", shape[0] * shape[1], shape[2], *arguments)
        if not cl_array.Array(device.queue, (1,), np.float32, data=flag.base_data).get()[0]:
            raise WrongAnswerError(
                f"cle-fft's GPU kernels gave a wrong answer on {device.name} for a grid of shape "
                f"{shape}. Update the OpenCL driver or select another device, and please report "
                "it with the output of `cle-fft bench`."
            )
