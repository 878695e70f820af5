"""Choosing the grid on which a job runs fastest."""

import dataclasses
import itertools
import math
from collections.abc import Iterator

from cle_fft._engines.cpu.grid import Grid, Plane
from cle_fft._engines.cpu.tiling import Tiling
from cle_fft._engines.interface import Job, Step, Triple
from cle_fft._engines.lines import PRIMES, cheapest_passes
from cle_fft._engines.placement import place_axis, untiled_length
from cle_fft._engines.sizes import smooth_lengths

# Beyond this, a tile is worth having only if the kernel is nearly as long.
_MAX_TILE_SIDE = 1024
_MAX_FOLDED_TILE = 1 << 17
_WORK_BESIDE_PASSES = 25.0
# A deconvolution promises its memory in padded grids, of which the engine has this many.
_GRIDS_FOR_CYCLES = 2.4
_NEGLIGIBLE_BYTES = 256 << 10
# Each number of lanes is a program of its own.
_WORTH_COMPILING_BYTES = 4 << 20


def choose_tiling(job: Job, cores: int, lanes: int) -> Tiling:
    """`lanes` is the most that the processor has."""
    padded_bytes = 4 * job.frames * math.prod(untiled_length(job, axis) for axis in range(3))
    allowance = _GRIDS_FOR_CYCLES * padded_bytes + _NEGLIGIBLE_BYTES

    def penalised_cost(tiling: Tiling) -> float:
        excess = sum(tiling.buffer_bytes.values()) / allowance if job.cycles else 1
        return tiling.cost() * max(excess, 1) ** 2

    best = min(candidate_tilings(job, cores, lanes), key=penalised_cost)
    plane = best.grid.plane
    grid_bytes = best.tiles * best.grid.depth * plane.spectrum_cells * plane.cell_bytes
    if lanes > 8 and grid_bytes > max(1.5 * padded_bytes, _WORTH_COMPILING_BYTES):
        # Small planes leave many of 16 lanes empty.
        return min(best, choose_tiling(job, cores, 8), key=penalised_cost)
    return best


def candidate_tilings(job: Job, cores: int, lanes: int) -> Iterator[Tiling]:
    yield from _tilings(job, cores, lanes)
    if _is_trivial(job, axis=0) and not _is_trivial(job, axis=1):
        # Rows as folded planes: then all cores can share an image that is too small to tile.
        yield from _tilings(_rows_as_planes(job), cores, lanes)


def _tilings(job: Job, cores: int, lanes: int) -> Iterator[Tiling]:
    if _is_trivial(job, axis=1):
        lengths = _lengths(job, 2, lanes, multiple=2 * lanes * lanes, longest=_MAX_FOLDED_TILE)
        planes = [_folded(length, lanes) for length in lengths]
    else:
        sides = itertools.product(_lengths(job, 1, lanes, multiple=2), _lengths(job, 2, lanes))
        planes = [
            Plane(rows // 2, row_length, is_folded=False, lanes=lanes) for rows, row_length in sides
        ]
    depths = [1] if job.kernel_shape[0] == 1 else _lengths(job, 0, lanes)
    if job.runs:
        depths = [depth for depth in depths if depth >= untiled_length(job, 0)]
    for depth, plane in itertools.product(depths, planes):
        yield Tiling(job, Grid(depth, plane), cores)


def _lengths(
    job: Job, axis: int, lanes: int, *, multiple: int = 1, longest: int = _MAX_TILE_SIDE
) -> list[int]:
    """Shortlist an axis's lengths: the best two untiled, and the best tiled in each octave."""
    taps, untiled = job.kernel_shape[axis], untiled_length(job, axis)
    units = -(-untiled // multiple)
    lengths = [multiple * n for n in smooth_lengths(1, 2 * units, PRIMES)]

    def work(length: int) -> float:
        tiles = max(place_axis(step, axis, taps, length).tiles for step in job.steps)
        # Lanes that a plane's sides leave empty cost as much as full ones.
        block = (1, 2 * lanes, lanes)[axis]
        passes = cheapest_passes(length // 2 if axis == 1 else length).cost
        return tiles * -(-length // block) * block * (passes + _WORK_BESIDE_PASSES)

    whole = [length for length in lengths if length >= untiled]
    shortlist = {whole[0], *sorted(whole, key=work)[:2]}
    shortest_tile, longest_tile = max(2 * taps, 32), min(max(longest, 4 * taps), untiled - 1)
    tiled = [length for length in lengths if shortest_tile <= length <= longest_tile]
    for _, octave in itertools.groupby(tiled, key=int.bit_length):
        shortlist.add(min(octave, key=work))
    return sorted(shortlist)


def _folded(length: int, lanes: int) -> Plane:
    """Fold a line into full bands of long rows, which have the least overhead."""
    cells = length // (2 * lanes * lanes)
    bands = [n for n in smooth_lengths(1, math.isqrt(cells), PRIMES) if cells % n == 0]
    planes = [Plane(n * lanes, cells // n * lanes, is_folded=True, lanes=lanes) for n in bands]
    return min(
        planes,
        key=lambda plane: (
            cheapest_passes(plane.complex_rows).cost
            + cheapest_passes(plane.row_length).cost
            + abs(math.log2(plane.row_length / 256))
        ),
    )


def _is_trivial(job: Job, axis: int) -> bool:
    return untiled_length(job, axis) == 1


def _rows_as_planes(job: Job) -> Job:
    def exchanged(values: Triple) -> Triple:
        return values[1], values[0], values[2]

    def moved(step: Step) -> Step:
        return dataclasses.replace(
            step,
            source_shape=exchanged(step.source_shape),
            result_shape=exchanged(step.result_shape),
            shift=exchanged(step.shift),
        )

    return dataclasses.replace(
        job, kernel_shape=exchanged(job.kernel_shape), steps=tuple(map(moved, job.steps))
    )
