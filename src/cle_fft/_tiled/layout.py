"""Cutting an image into tiles that fit a memory budget."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cle_fft._engines.sizes import fast_lengths
from cle_fft._methods.interface import Method
from cle_fft._model.lazy import Box

Index = tuple[int, ...]

# For each voxel: the input as read and as floats, and the result on the device and on the host.
_WINDOW_BYTES = 16
_MAX_TILES = 1_000_000
_TILE_COST_VOXELS = 500_000
# Long cores are multiples of this, so that files can store them as several whole chunks.
_CORE_UNIT = 128
_LONG_CORE = 1024


@dataclass(frozen=True)
class Layout:
    """Cores of equal shape cover the image, and each is computed from a window around it.

    Windows at the image's edges slide inward, so all have one shape and share one plan.
    """

    shape: tuple[int, ...]
    core: tuple[int, ...]
    halo: tuple[int, ...]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-length // core) for length, core in zip(self.shape, self.core, strict=True))

    @property
    def tiles(self) -> int:
        return math.prod(self.counts)

    @property
    def window_shape(self) -> tuple[int, ...]:
        return tuple(map(_window_length, self.shape, self.core, self.halo))

    @property
    def overhead(self) -> float:
        """The voxels computed in halos, relative to those of the image."""
        return self.tiles * math.prod(self.window_shape) / math.prod(self.shape) - 1

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        return tuple(
            tuple(min(core, length - start) for start in range(0, length, core))
            for length, core in zip(self.shape, self.core, strict=True)
        )

    def core_at(self, index: Index) -> Box:
        return tuple(
            slice(number * core, min((number + 1) * core, length))
            for number, core, length in zip(index, self.core, self.shape, strict=True)
        )

    def window_along(self, axis: int, number: int) -> slice:
        size = self.window_shape[axis]
        start = min(max(number * self.core[axis] - self.halo[axis], 0), self.shape[axis] - size)
        return slice(start, start + size)

    def window_at(self, index: Index) -> Box:
        return tuple(self.window_along(axis, number) for axis, number in enumerate(index))

    def core_in_window(self, index: Index) -> Box:
        return tuple(
            slice(core.start - window.start, core.stop - window.start)
            for core, window in zip(self.core_at(index), self.window_at(index), strict=True)
        )


def layout_with_core(shape: Sequence[int], method: Method, core: Sequence[int]) -> Layout:
    """Of `core`, only the lengths along a frame's axes count."""
    if not (axes := method.kernel.ndim) <= len(core) <= len(shape):
        raise ValueError(
            f"The tile shape is {tuple(core)}. Give a length for each of the last "
            f"{axes} axes of the image, whose shape is {tuple(shape)}."
        )
    core = (1,) * (len(shape) - axes) + tuple(core[-axes:])
    halo = (0,) * (len(shape) - axes) + method.halo
    layout = Layout(tuple(shape), tuple(map(min, core, shape)), halo)
    if layout.tiles > _MAX_TILES:
        raise ValueError(
            f"An image of shape {layout.shape} would have {layout.tiles:,} tiles of {layout.core}, "
            f"and the limit is {_MAX_TILES:,}. Allow larger tiles, or split the image."
        )
    return layout


def layout_within(shape: Sequence[int], method: Method, budget: int) -> Layout:
    """Return the layout that transforms the fewest voxels, of those that fit `budget` bytes."""
    lengths = shape[-method.kernel.ndim :]
    if tile_bytes(whole := layout_with_core(shape, method, lengths), method) <= budget:
        return whole
    axes = list(map(_choices_along, lengths, method.halo))
    sides = np.ix_(*(np.array(axis.windows, float) for axis in axes))
    tiles = math.prod(np.ix_(*(np.array(axis.counts, float) for axis in axes)))
    windows, padded = math.prod(sides), zip(sides, method.kernel.shape, strict=True)
    grids = math.prod(fast_lengths(side + taps - 1) for side, taps in padded)
    needs = _WINDOW_BYTES * windows + method.window_bytes(sides)
    # Tiles that are nearly all halo would take for ever.
    is_useful = tiles * windows <= 100 * math.prod(lengths)
    if not np.any(is_useful & (needs <= budget)):
        raise MemoryError(
            f"With a halo of {method.halo} voxels, a tile needs at least "
            f"{math.ceil(needs[is_useful].min() / 2**20):,} MiB, and {budget / 2**20:,.1f} MiB "
            "are allowed. Allow more memory, or use a smaller PSF."
        )
    costs = np.where(is_useful & (needs <= budget), tiles * (grids + _TILE_COST_VOXELS), np.inf)
    best = np.unravel_index(costs.argmin(), costs.shape)
    return layout_with_core(
        shape, method, [axis.cores[n] for axis, n in zip(axes, best, strict=True)]
    )


def tile_bytes(layout: Layout, method: Method) -> int:
    own = method.window_bytes(layout.window_shape[-method.kernel.ndim :])
    return int(_WINDOW_BYTES * math.prod(layout.window_shape) + own)


class _Choices(NamedTuple):
    """The ways to cut one axis."""

    cores: list[int]
    counts: list[int]
    windows: list[int]


@functools.lru_cache(64)
def _choices_along(length: int, halo: int) -> _Choices:
    cores = _cores(length)
    counts = [-(-length // core) for core in cores]
    windows = [_window_length(length, core, halo) for core in cores]
    return _Choices(cores, counts, windows)


def _window_length(length: int, core: int, halo: int) -> int:
    inner_sides = 1 if length <= 2 * core else 2
    return min(core + inner_sides * halo, length)


def _cores(length: int) -> list[int]:
    cores = {length}
    for count in np.geomspace(2, max(length, 2), 80).astype(int).tolist() + list(range(2, 17)):
        core = -(-length // count)
        cores.add(min(core + -core % _CORE_UNIT, length) if core > _LONG_CORE else core)
    return sorted(cores, reverse=True)
