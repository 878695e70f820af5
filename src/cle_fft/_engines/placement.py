"""Where a step's source and result lie on the periodic grid of the transforms.

The kernel starts at grid position 0. A grid too short for the whole step is used again for each
of several overlapping tiles (overlap-save).
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from cle_fft._device.programs import longs
from cle_fft._engines.interface import Boundary, Job, Step, Triple


class AxisPlacement(NamedTuple):
    """The `axis_placement` struct of placement.cl."""

    source_length: int
    result_length: int
    grid_length: int
    tiles: int
    results_per_tile: int
    source_at_origin: int  # The source index at grid position 0 of the first tile.
    first_result: int  # The grid position of each tile's first result.

    def sources_per_tile(self, boundary: Boundary) -> int:
        if boundary == "constant":
            return min(self.source_length, self.grid_length)
        return self.grid_length


class Placement(NamedTuple):
    """The `placement` struct of placement.cl."""

    axes: tuple[AxisPlacement, ...]
    boundary: Boundary
    correlate: bool

    @property
    def tiles(self) -> int:
        z, y, x = self.axes
        return z.tiles * y.tiles * x.tiles

    @property
    def source_planes(self) -> range:
        """The planes of an untiled grid that hold more than zeros."""
        z = self.axes[0]
        if self.boundary != "constant":
            return range(z.grid_length)
        first = max(-z.source_at_origin, 0)
        return range(first, min(first + z.source_length, z.grid_length))

    @property
    def result_planes(self) -> range:
        z = self.axes[0]
        return range(z.first_result, z.first_result + z.result_length)

    def of_stored(self, runs: Sequence[int], first: int = 0) -> "Placement":
        """Return that of the planes which stand for a job's `runs`, from grid plane `first` on."""
        if not runs:
            return self
        z, *others = self.axes
        if self.correlate:
            z = z._replace(result_length=len(runs), results_per_tile=len(runs), first_result=first)
        else:
            z = z._replace(source_length=len(runs), source_at_origin=-first)
        return self._replace(axes=(z, *others))

    def packed(self) -> np.void:
        return _packed(self)


@functools.lru_cache(maxsize=256)
def _packed(placement: Placement) -> np.void:
    fields = [field for axis in placement.axes for field in axis]
    return longs(*fields, get_args(Boundary).index(placement.boundary), placement.correlate)


def untiled_length(job: Job, axis: int) -> int:
    """Return the shortest grid that takes every step of the job in one tile."""
    return max(_untiled_length(step, axis, job.kernel_shape[axis]) for step in job.steps)


def place(step: Step, kernel_shape: Triple, grid_shape: Triple) -> Placement:
    axes = tuple(place_axis(step, axis, kernel_shape[axis], grid_shape[axis]) for axis in range(3))
    return Placement(axes, step.boundary, step.correlate)


@functools.lru_cache(maxsize=256)
def place_kernel(kernel_shape: Triple, grid_shape: Triple) -> Placement:
    axes = tuple(
        AxisPlacement(taps, taps, grid, 1, taps, 0, 0)
        for taps, grid in zip(kernel_shape, grid_shape, strict=True)
    )
    return Placement(axes, "constant", correlate=False)


def place_axis(step: Step, axis: int, taps: int, grid: int) -> AxisPlacement:
    sources, results = step.source_shape[axis], step.result_shape[axis]
    origin, first_result = -margin_before(step, axis, taps), 0 if step.correlate else taps - 1
    if grid < _untiled_length(step, axis, taps):
        per_tile = grid - taps + 1
        tiles = -(-results // per_tile)
        return AxisPlacement(sources, results, grid, tiles, per_tile, origin, first_result)
    if step.boundary == "constant" and not step.correlate:
        origin, first_result = 0, step.shift[axis]
    return AxisPlacement(sources, results, grid, 1, results, origin, first_result)


def margin_before(step: Step, axis: int, taps: int) -> int:
    """Return how far the first result reaches before the start of the source."""
    return step.shift[axis] if step.correlate else taps - 1 - step.shift[axis]


def _untiled_length(step: Step, axis: int, taps: int) -> int:
    reach = step.result_shape[axis] + taps - 1
    if step.boundary != "constant":
        return reach
    # The grid is periodic, so one run of zeros serves as the margin on both sides.
    before = margin_before(step, axis, taps)
    return max(reach - before, step.source_shape[axis] + before, taps)
