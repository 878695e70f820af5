"""Launching the stages of stages.cl."""

import enum
from collections.abc import Sequence

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty, uploaded, zeroed
from cle_fft._device.programs import Argument, load_program, longs, vector_sweep
from cle_fft._engines.cpu.tiling import Tiling
from cle_fft._engines.interface import Job, Step, Triple
from cle_fft._engines.placement import Placement, place_kernel

_FILES = ("lookahead", "passes", "transpose", "grid", "tiles", "depth", "sums", "stages")
_SOURCES = ("_engines/butterflies.cl", *(f"_engines/cpu/{name}.cl" for name in _FILES))
_GROUPS_PER_WORKER = 4
_COUNTERS = 6


class _Stage(enum.IntEnum):
    LOAD = 0
    DEPTH = 1
    FINISH = 2
    TURN = 3
    WHOLE = 4
    LOAD_KERNEL = 5
    DEPTH_OTF = 6


class CpuConvolver:
    def __init__(self, device: Device, job: Job, tiling: Tiling) -> None:
        self._device = device
        self._job = job
        # The tiling's own job may have its axes arranged differently.
        self._tiling = tiling
        self._placements = dict(zip(job.steps, tiling.placements, strict=True))
        self._along_z = dict(zip(tiling.placements, tiling.placements_along_z, strict=True))
        # For each plane of the grid, the stored one that stands for it.
        self._slots = np.repeat(np.arange(len(job.runs), dtype=np.int32), job.runs)
        self._launches: dict[tuple[_Stage, Placement, range], np.void] = {}

    @property
    def grid_shape(self) -> Triple:
        return self._tiling.grid.shape

    @property
    def buffer_bytes(self) -> list[int]:
        twiddle_bytes = 8 * (1 + sum(length - 1 for length in self._tiling.grid.line_lengths))
        tables = [twiddle_bytes, 4 * _COUNTERS, self._slots.nbytes]
        return [*self._tiling.buffer_bytes.values(), *filter(None, tables)]

    @property
    def partial_sums(self) -> cl_array.Array:
        return self._buffers["partial_sums"]

    def allocate(self) -> None:
        device, plane = self._device, self._tiling.grid.plane
        self._program = load_program(
            device,
            "_engines/placement.cl",
            *self._job.formulas.sources,
            *_SOURCES,
            sweep=vector_sweep(plane.lanes),
        )
        self._buffers = {
            name: empty(device, (nbytes // 4,))
            for name, nbytes in self._tiling.buffer_bytes.items()
        }
        if self._job.cycles:
            zeroed(device, self.partial_sums)  # Planes of padding never write theirs.
        twiddles, row_roots = self._tiling.grid.tables()
        # A grid of one cell needs no twiddles, but a buffer cannot be empty.
        self._own_buffers = (
            zeroed(device, empty(device, (_COUNTERS,), np.int32)),
            packed_copy(device, np.concatenate([twiddles, [1]], axis=None), np.complex64),
            self._buffers.get("fold"),
            uploaded(device, self._slots) if self._job.runs else None,
            self._buffers["scratch"],
            # On a flat grid only the kernel is ever loaded, and its plane is the whole OTF.
            self._buffers.get("work", self._buffers["otf"]),
            self._buffers["otf"],
        )
        if plane.is_folded:
            self._program.launch(
                "fill_fold_table",
                plane.bands,
                np.int64(plane.row_length),
                np.int64(plane.band_cells),
                packed_copy(device, row_roots),
                self._buffers["fold"],
            )

    def load_kernel(self, kernel: cl_array.Array) -> None:
        placement = place_kernel(self._tiling.job.kernel_shape, self.grid_shape)
        self._launch(_Stage.LOAD_KERNEL, placement, range(1), kernel)
        if not self._tiling.is_flat:
            self._launch(_Stage.DEPTH_OTF, placement, range(1))

    def run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument] = (),
    ) -> None:
        self._run(step, source, result, formula)

    def start_cycles(self, state: cl_array.Array) -> None:
        if self._tiling.stays_transformed:
            self._launch(_Stage.LOAD, self._tiling.placements[0], range(self._job.frames), state)

    def cycle(
        self, state: cl_array.Array, first: Sequence[Argument], second: Sequence[Argument]
    ) -> None:
        there, back = self._job.steps
        if not self._tiling.stays_transformed:
            self._run(there, state, self._buffers["between"], first, self.partial_sums)
            self._run(back, self._buffers["between"], state, second)
            return
        frames = range(self._job.frames)
        self._launch(_Stage.DEPTH, self._placements[there], frames)
        self._launch(
            _Stage.TURN, self._placements[there], frames, None, None, first, self.partial_sums
        )
        self._launch(_Stage.DEPTH, self._placements[back], frames)
        self._launch(_Stage.TURN, self._placements[back], frames, None, state, second)

    def _run(
        self,
        step: Step,
        source: cl_array.Array,
        result: cl_array.Array,
        formula: Sequence[Argument],
        partial_sums: cl_array.Array | None = None,
    ) -> None:
        placement = self._placements[step]
        tiles, together = self._job.frames * placement.tiles, self._tiling.tiles_in_flight
        if self._tiling.is_flat:
            self._launch(
                _Stage.WHOLE, placement, range(tiles), source, result, formula, partial_sums
            )
            return
        for first in range(0, tiles, together):
            batch = range(first, min(first + together, tiles))
            self._launch(_Stage.LOAD, placement, batch, source)
            self._launch(_Stage.DEPTH, placement, batch)
            self._launch(_Stage.FINISH, placement, batch, None, result, formula, partial_sums)

    def _launch(
        self,
        stage: _Stage,
        placement: Placement,
        tiles: range,
        source: cl_array.Array | None = None,
        result: cl_array.Array | None = None,
        formula: Sequence[Argument] = (),
        partial_sums: cl_array.Array | None = None,
    ) -> None:
        key = (stage, placement, tiles)
        if (launch := self._launches.get(key)) is None:
            launch = self._launches[key] = self._describe(*key)
        self._program.launch(
            "run_stage",
            _GROUPS_PER_WORKER * self._tiling.workers,
            launch,
            *self._own_buffers,
            source,
            result,
            partial_sums,
            *(formula or self._job.formulas.idle_arguments),
        )

    def _describe(self, stage: _Stage, placement: Placement, tiles: range) -> np.void:
        """Return the `launch` struct."""
        tiling, frames = self._tiling, self._job.frames
        along_depth = stage in (_Stage.DEPTH, _Stage.DEPTH_OTF)
        writes = stage in (_Stage.FINISH, _Stage.WHOLE)
        is_last = writes and not self._job.cycles and tiles.stop == frames * placement.tiles
        parts = tiling.depth_parts(len(tiles)) if along_depth else tiling.work_planes
        work = longs(stage, tiles.start, len(tiles), parts, frames if is_last else 0)
        choice = longs(tiling.job.kernel_shape[0], *map(tiling.terms, (True, False)))
        placement = self._along_z[placement] if stage == _Stage.DEPTH else placement
        grid = tiling.grid.packed(tiling.work_planes, tiling.workers)
        return np.void(
            b"".join(part.tobytes() for part in (work, grid, placement.packed(), choice))
        )
