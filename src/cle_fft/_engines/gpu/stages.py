"""Compiling and launching the stages of planner.py."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.programs import Argument, Program, Sweep, in_parts, load_program, longs
from cle_fft._engines.gpu.planner import Piece, Stage, radices
from cle_fft._engines.interface import Triple
from cle_fft._engines.lines import as_nibbles, twiddles_and_roots

CELL_BYTES = 8
_PASSES = ("_engines/butterflies.cl", "_engines/gpu/passes.cl")
_SPECTRAL = "_engines/gpu/spectral.cl"
_SHARED_GROUP = 128
# Windows resets a GPU after a launch of 2 s. A cell moves at most 50 bytes in one, so these take
# under 0.4 s at the 35 GB/s of a slow card, or the 10 GB/s of a GPU in the host's memory.
_MAX_CELLS_ON_A_CARD = 1 << 28
_MAX_CELLS_IN_HOST_MEMORY = 1 << 26


class Stages:
    """The transform of a grid of cells, in place. The spectrum's order is scrambled.

    Along x it is modulo x^W - exp(2 pi i `turns`), and along y and z it is periodic. Methods take
    the planes of each frame that hold data, or that are wanted, and leave the others alone.
    """

    def __init__(
        self, device: Device, grid: Triple, stages: Sequence[Stage], turns: float, is_fixed: bool
    ) -> None:
        self._device, self._grid, self._turns, self._is_fixed = device, grid, turns, is_fixed
        self.stages = stages
        self.planes = range(grid[0])
        self.nbytes = CELL_BYTES * sum(grid)
        self._fields = {stage: self._fields_of(stage) for stage in stages}
        self._packed = {stage: longs(*fields) for stage, fields in self._fields.items()}

    def allocate(self) -> None:
        tables = [
            np.concatenate([self.twiddles_and_roots(axis)[0], [1]], axis=None) for axis in range(3)
        ]
        self._twiddles = packed_copy(self._device, np.concatenate(tables), np.complex64)

    def twiddles_and_roots(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        pieces = [one for stage in self.stages for one in (stage.across, stage.down)]
        passes = [
            radix for piece in pieces if piece.axis == axis for radix in radices(piece.length)
        ]
        return twiddles_and_roots(passes, self._turns if axis == 2 else 0)

    def program(self, stage: Stage, sources: Sequence[str] = (_SPECTRAL,)) -> Program:
        """Compile the kernels in `sources` for a stage, or find them compiled."""
        group, definitions = _SHARED_GROUP, {}
        if self._is_fixed:
            group = 256 if stage.cells > 1024 else 128 if stage.cells > 512 else 64
            passes = stage.across_radices + stage.down_radices
            definitions["FIXED_PASSES"] = str(len(passes))
            definitions["FIXED_RADICES"] = f"{as_nibbles(passes)}u"
            definitions["FIXED_STAGE"] = "{" + ", ".join(map(str, self._fields[stage])) + "}"
        while group > self._device.largest_group:
            group //= 2
        sweep = Sweep(lanes=1, group=group, segment=512)
        return load_program(self._device, *_PASSES, *sources, sweep=sweep, **definitions)

    def forward(
        self, stages: Iterable[Stage], work: cl_array.Array, frames: int, held: range
    ) -> None:
        for stage in stages:
            program = self.program(stage)
            self.launch(program, "forward_stage", stage, work, frames, held, self.planes)

    def convolve(
        self,
        stages: Sequence[Stage],
        work: cl_array.Array,
        frames: int,
        held: range,
        wanted: range,
        otf: cl_array.Array,
        *,
        correlate: bool,
    ) -> None:
        """Go forward through `stages`, which end with the last, multiply, and come back."""
        *earlier, last = stages
        self.forward(earlier, work, frames, held)
        program = self.program(last)
        sign = np.float32(-1 if correlate else 1)
        self.launch(program, "product_stage", last, work, frames, held, wanted, otf, sign)
        self.inverse(earlier, work, frames, wanted)

    def inverse(
        self, stages: Sequence[Stage], work: cl_array.Array, frames: int, wanted: range
    ) -> None:
        for stage in reversed(stages):
            program = self.program(stage)
            self.launch(program, "inverse_stage", stage, work, frames, self.planes, wanted)

    def groups(self, stage: Stage, frames: int, planes: int) -> int:
        lines = self._unit_cells(stage) // (stage.down.length * stage.stride)
        units = frames * (1 if stage.is_along_z else planes)
        return units * lines * -(-stage.stride // stage.columns)

    def parts(self, stage: Stage, frames: int, planes: int) -> list[range]:
        """Share out a stage's work-groups among launches that are short enough."""
        is_integrated = self._device.shares_host_memory and not self._device.is_cpu
        most_cells = _MAX_CELLS_IN_HOST_MEMORY if is_integrated else _MAX_CELLS_ON_A_CARD
        # A group that is nearly empty still takes its time.
        return in_parts(self.groups(stage, frames, planes), most_cells // max(stage.cells, 256))

    def launch(
        self,
        program: Program,
        kernel: str,
        stage: Stage,
        work: cl_array.Array,
        frames: int,
        held: range,
        wanted: range,
        *arguments: Argument,
    ) -> None:
        plane = math.prod(self._grid[1:])
        units = range(1) if stage.is_along_z else min(held, wanted, key=len)
        windows = [n * plane for one in (held, wanted) for n in (one.start, len(one))]
        cells = cl.LocalMemory(CELL_BYTES * max(stage.cells * 17 // 16, program.sweep.group))
        buffers = (work, self._twiddles, cells)
        for part in self.parts(stage, frames, len(units)):
            coverage = longs(part.start, units.start, len(units), *windows)
            program.launch(kernel, len(part), self._packed[stage], coverage, *buffers, *arguments)

    def _unit_cells(self, stage: Stage) -> int:
        return math.prod(self._grid if stage.is_along_z else self._grid[1:])

    def _fields_of(self, stage: Stage) -> list[int]:
        """Return the `stage` struct of passes.cl."""

        def of_piece(piece: Piece, passes: tuple[int, ...]) -> list[int]:
            first_twiddle = sum(self._grid[: piece.axis])
            return [piece.length, piece.lines, len(passes), as_nibbles(passes), first_twiddle]

        return [
            *of_piece(stage.across, stage.across_radices),
            *of_piece(stage.down, stage.down_radices),
            stage.columns,
            stage.stride,
            self._unit_cells(stage),
            math.prod(self._grid),
            self._grid[2],
            # After the first stage along z, every plane holds data.
            int(stage.is_along_z and stage.down.lines == 1),
        ]
