"""How a job runs on a given grid: its tiles, its memory and an estimate of its time."""

import math
from dataclasses import dataclass
from functools import cached_property

from cle_fft._engines.cpu.grid import SUMS_AT_ONCE, VECTORS_BESIDE_TAPS, Grid
from cle_fft._engines.interface import Job
from cle_fft._engines.lines import cheapest_passes
from cle_fft._engines.placement import Placement, place

# Small tiles share a launch until their spectra fill this much, which stays in cache, or until
# each core has a few planes.
_BYTES_IN_FLIGHT, _PLANES_PER_CORE = 8 << 20, 4
# Along z, the cores draw runs of cells. Each run starts with nothing fetched ahead.
_RUNS_PER_CORE, _MIN_RUN_CHUNKS = 16, 4

# Costs are roughly processor cycles. `python -m benchmarks.grid_choice` tests them.
_TURN_COST = 5.0  # per cell: transposing
_IMAGE_COST = 7.0  # per cell: reading or writing the image
_SPECTRUM_COST = 7.0  # per cell: reading or writing a spectrum in main memory
_MULTIPLY_COST = 3.0  # per cell
_PRODUCT_COST = 0.9  # per cell and tap
_LANE_COST = {8: 1.0, 16: 1.4}
_ROW_COST = 150.0
_PLANE_COST = 600.0
_LAUNCH_COST = 100_000.0
# Every doubling of a plane beyond the second-level cache slows it by this fraction.
_CACHED_PLANE_BYTES = 256 << 10
_SLOWDOWN_PER_DOUBLING = 0.04
# A cycling job uses its kernel about this often.
_USES_IN_CYCLES = 40


@dataclass(frozen=True)
class Tiling:
    job: Job
    grid: Grid
    cores: int

    @cached_property
    def placements(self) -> list[Placement]:
        """Of the planes that are stored."""
        return [placement.of_stored(self.job.runs) for placement in self.placements_along_z]

    @cached_property
    def placements_along_z(self) -> list[Placement]:
        return [place(step, self.job.kernel_shape, self.grid.shape) for step in self.job.steps]

    @cached_property
    def tiles(self) -> int:
        """The tiles of all frames, in the step that has the most."""
        return self.job.frames * max(placement.tiles for placement in self.placements)

    @property
    def is_flat(self) -> bool:
        """Whether a tile is one plane, which a worker convolves from start to finish."""
        return self.grid.depth == 1

    @property
    def stays_transformed(self) -> bool:
        """Whether cycles pass spectra from step to step, with no image in between."""
        return self.job.cycles and not self.is_flat and self.tiles == self.job.frames

    @cached_property
    def work_planes(self) -> int:
        depths = [self.job.kernel_shape[0]]
        for placement in self.placements:
            z = placement.axes[0]
            depths += [z.sources_per_tile(placement.boundary), z.results_per_tile]
        return max(depths)

    @cached_property
    def tiles_in_flight(self) -> int:
        if self.is_flat or self.stays_transformed:
            return self.tiles
        tile_bytes = self.work_planes * self.grid.plane.spaced_cells * self.grid.plane.cell_bytes
        for_cores = -(-_PLANES_PER_CORE * self.cores // self.work_planes)
        return min(max(_BYTES_IN_FLIGHT // tile_bytes, for_cores), self.tiles)

    def depth_parts(self, tiles: int) -> int:
        """Return into how many runs of cells each of these tiles is split along z."""
        plane = self.grid.plane
        longest = max(plane.spectrum_cells // (_MIN_RUN_CHUNKS * plane.chunk_cells), 1)
        return min(-(-_RUNS_PER_CORE * self.cores // tiles), longest)

    def terms(self, is_symmetric: bool) -> int:
        """Return with how many terms sums.cl does z, or 0 if transforms are faster or smaller."""
        terms = 1 if is_symmetric else 2
        is_smaller = self._otf_vectors(terms) <= self._otf_vectors(0)
        return terms if is_smaller and self._column_cost(terms) < self._column_cost(0) else 0

    def _otf_vectors(self, terms: int) -> int:
        return terms * (self.job.kernel_shape[0] + VECTORS_BESIDE_TAPS) or 2 * self.grid.depth

    def _column_cost(self, terms: int) -> float:
        """Along z, for one cell of each plane."""
        if not terms:
            return self.grid.depth * (2 * self._depth_cost + _MULTIPLY_COST + _SPECTRUM_COST)
        placement = self.placements_along_z[0]
        z = placement.axes[0]
        planes = min(z.sources_per_tile(placement.boundary), z.results_per_tile)
        return terms * max(planes, SUMS_AT_ONCE) * self.job.kernel_shape[0] * _PRODUCT_COST

    @cached_property
    def workers(self) -> int:
        parts = 1 if self.is_flat else max(self.work_planes, self.depth_parts(1))
        return min(self.cores, self.tiles_in_flight * parts)

    @cached_property
    def buffer_bytes(self) -> dict[str, int]:
        """The large buffers, by their names in stages.cl. `between` links two cycling steps."""
        job, grid, plane = self.job, self.grid, self.grid.plane
        vectors = max(self._otf_vectors(self.terms(symmetric)) for symmetric in (True, False))
        cells = {
            "otf": vectors * plane.spectrum_cells // 2,
            "scratch": self.workers * grid.scratch_cells,
        }
        if plane.is_folded:
            cells["fold"] = plane.spectrum_cells
        if not self.is_flat:
            cells["work"] = self.tiles_in_flight * self.work_planes * plane.spaced_cells
        sizes = {name: count * plane.cell_bytes for name, count in cells.items()}
        if job.cycles:
            sizes["partial_sums"] = 4 * self.tiles * self.work_planes
        if job.cycles and not self.stays_transformed:
            sizes["between"] = 4 * job.frames * math.prod(job.steps[0].result_shape)
        return sizes

    def cost(self) -> float:
        """Estimate the time of one step, with its share of transforming the kernel."""
        steps = self.placements if self.job.cycles else self.placements[:1]
        uses = _USES_IN_CYCLES if self.job.cycles else 1
        step_cost = sum(map(self._step_cost, steps)) / len(steps)
        return (step_cost + self._kernel_cost() / uses) * _LANE_COST[self.grid.plane.lanes]

    def _step_cost(self, placement: Placement) -> float:
        tiles, plane = self.job.frames * placement.tiles, self.grid.plane
        if self.is_flat:
            return self._launch(tiles, 2 * self._plane_cost + _MULTIPLY_COST * plane.spectrum_cells)
        z = placement.axes[0]
        sources, results = z.sources_per_tile(placement.boundary), z.results_per_tile
        together = min(tiles, self.tiles_in_flight)
        # Which kind of kernel will come is not known yet.
        column_cost = sum(self._column_cost(self.terms(kind)) for kind in (True, False)) / 2
        column_cost += (sources + results) * _SPECTRUM_COST
        spectrum_trips = 0.5 if self.stays_transformed else 1
        plane_cost = self._plane_cost + spectrum_trips * _SPECTRUM_COST * plane.spectrum_cells
        return (tiles / together) * (
            self._launch(together * sources, plane_cost)
            + self._launch_along_z(together, column_cost)
            + self._launch(together * results, plane_cost)
        )

    def _kernel_cost(self) -> float:
        cost = self._launch(self.job.kernel_shape[0], self._plane_cost)
        if not self.is_flat:
            cell_cost = self._depth_cost + 2 * _SPECTRUM_COST
            cost += self._launch_along_z(1, self.grid.depth * cell_cost)
        return cost

    def _launch_along_z(self, tiles: int, column_cost: float) -> float:
        parts = self.depth_parts(tiles)
        return self._launch(tiles * parts, self.grid.plane.spectrum_cells / parts * column_cost)

    def _launch(self, parts: int, part_cost: float) -> float:
        return _LAUNCH_COST + -(-parts // self.cores) * part_cost

    @property
    def _depth_cost(self) -> float:
        return cheapest_passes(self.grid.depth).cost

    @cached_property
    def _plane_cost(self) -> float:
        """One way between the image and the plane's spectrum."""
        plane = self.grid.plane
        columns = plane.complex_rows * plane.pitch * cheapest_passes(plane.complex_rows).cost
        cell_cost = cheapest_passes(plane.row_length).cost + _TURN_COST + _IMAGE_COST
        cell_cost += _MULTIPLY_COST * plane.is_folded
        doublings = max(math.log2(plane.spectrum_cells * plane.cell_bytes / _CACHED_PLANE_BYTES), 0)
        transforms = columns + plane.spectrum_cells * cell_cost
        overheads = _PLANE_COST + 2 * plane.complex_rows * _ROW_COST
        return transforms * (1 + _SLOWDOWN_PER_DOUBLING * doublings) + overheads
