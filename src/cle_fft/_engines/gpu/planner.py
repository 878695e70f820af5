"""Cutting a transform into stages, each of which fits a work-group's local memory.

A stage is one launch, and one trip of the grid through global memory. Each of its work-groups takes
a block of cells: some rows, `stride` apart, of neighbouring columns. It transforms across the rows
and then down the columns. An axis too long for a block is done piece by piece, in place.
"""

import functools
import itertools
import math
from typing import NamedTuple

from cle_fft._engines.interface import Triple
from cle_fft._engines.sizes import next_smooth, smooth_lengths

PRIMES = (2, 3, 5, 7)
_RADICES = (8, 7, 6, 5, 4, 3, 2)
# With the gaps of passes.cl, these fill the 32 KiB that every OpenCL 1.2 device has.
_MAX_CELLS = 3840
# Smaller blocks leave a group's items idle, and larger ones leave room for fewer groups.
_FEW_CELLS, _GOOD_CELLS = 512, 2048
# A trip through global memory, by the number of neighbouring cells that are read together.
# These costs are reasoned from the 32-byte sectors and 128-byte lines of GPUs, not measured.
_TRIP_COST = {2: 1.8, 4: 1.3, 8: 1.1, 16: 1.0}
_MISALIGNED_COST = 0.08
_PASS_COST = 0.06
_MAX_PIECE = _MAX_CELLS // min(_TRIP_COST)
_Z, _Y, _X = range(3)


class Piece(NamedTuple):
    """Consecutive passes along an axis, which earlier passes have split into `lines`."""

    axis: int
    length: int = 1
    lines: int = 1


class Stage(NamedTuple):
    """The shape of the blocks of one launch, and the passes that are made in them."""

    across: Piece
    down: Piece
    columns: int
    stride: int

    @property
    def cells(self) -> int:
        return self.down.length * self.columns

    @property
    def across_radices(self) -> tuple[int, ...]:
        return radices(self.across.length)

    @property
    def down_radices(self) -> tuple[int, ...]:
        """Radix 1 only copies, so that global memory is always read side by side."""
        return radices(self.down.length) or (1,)

    @property
    def is_along_z(self) -> bool:
        return self.down.axis == _Z

    @property
    def trip_cost(self) -> float:
        run = min(max(self.columns, min(_TRIP_COST)), max(_TRIP_COST))
        cost = _TRIP_COST[_power_of_two_below(run)] + _MISALIGNED_COST * (self.stride % 4 > 0)
        return cost + 0.1 * (max(_FEW_CELLS / self.cells, 1) + max(self.cells / _GOOD_CELLS, 1) - 2)


@functools.cache
def radices(length: int) -> tuple[int, ...]:
    """Factor a smooth length into the fewest passes."""
    if length == 1:
        return ()
    options = [(radix, *radices(length // radix)) for radix in _RADICES if length % radix == 0]
    return min(options, key=lambda option: (len(option), sum(option)))


@functools.lru_cache(maxsize=256)
def choose_grid(least: Triple) -> Triple:
    """Return the grid of cells, at least this large, on which a convolution is cheapest."""
    depth = next_smooth(least[_Z], PRIMES)
    heights, widths = (smooth_lengths(n, n + n // 5 + 1, PRIMES)[:5] for n in least[_Y:])
    grids = itertools.product([depth], heights if least[_Y] > 1 else [1], widths)
    return min(grids, key=lambda grid: math.prod(grid) * _cost(plan_stages(grid, 2)))


@functools.lru_cache(maxsize=1024)
def plan_stages(grid: Triple, fewest: int) -> tuple[Stage, ...]:
    """Return the cheapest stages that transform a grid of smooth lengths."""
    _, height, width = grid
    row_lengths = [width] if width <= _MAX_CELLS else _divisors(width, _MAX_CELLS)
    plans = (
        _stages(grid, row_length, rows, fewest)
        for row_length in row_lengths
        for rows in _divisors(height, _MAX_CELLS // row_length)
    )
    return min(plans, key=_cost)


def _stages(grid: Triple, row_length: int, rows: int, fewest: int) -> tuple[Stage, ...]:
    """Plan around the stage that has the last piece of x and the first of y."""
    depth, height, width = grid
    across = Piece(_X, row_length, width // row_length)
    stages = (
        *_column_stages(_X, 1, width // row_length, row_length),
        Stage(across, Piece(_Y, rows), row_length, height // rows * width),
        *_column_stages(_Y, rows, height // rows, width),
        *_column_stages(_Z, 1, depth, height * width),
    )
    idle = Stage(Piece(_X), Piece(_Y), min(height * width, _FEW_CELLS), height * width)
    return stages + (idle,) * (fewest - len(stages))


def _column_stages(axis: int, lines: int, length: int, inner: int) -> list[Stage]:
    stages = []
    for rows in _pieces(length):
        length //= rows
        widest = max(min(max(_TRIP_COST), _MAX_CELLS // rows), _GOOD_CELLS // rows)
        columns = min(_power_of_two_below(widest), length * inner)
        stages.append(Stage(Piece(_X), Piece(axis, rows, lines), columns, length * inner))
        lines *= rows
    return stages


@functools.cache
def _pieces(length: int) -> tuple[int, ...]:
    """Factor a length into the fewest and most even pieces that fit a block."""
    if length <= _MAX_PIECE:
        return (length,) if length > 1 else ()
    options = [(n, *_pieces(length // n)) for n in _divisors(length, _MAX_PIECE)[1:]]
    return min(options, key=lambda option: (len(option), max(option)))


def _cost(stages: tuple[Stage, ...]) -> float:
    # The first and the last stage go there and back in one trip.
    trips = sum(stage.trip_cost for stage in stages + stages[1:-1])
    passes = sum(len(stage.across_radices + stage.down_radices) for stage in stages)
    return trips + 2 * _PASS_COST * passes


def _divisors(length: int, highest: int) -> list[int]:
    return [n for n in smooth_lengths(1, min(length, highest), PRIMES) if length % n == 0]


def _power_of_two_below(number: int) -> int:
    return 1 << number.bit_length() - 1
