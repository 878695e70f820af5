"""Runs of one value that are no measurement: the wedges of deskewing, and the gaps of a mosaic.

Darkness and saturation also give such runs, but light fades into those. A wedge ends at full
brightness. Its value, the fill, is mostly zero.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._camera import constants
from cle_fft._model.tile import Tile

# Of equal values along y or x.
RUN = 13
_MAX_PLANES = 8
# The voxels beyond an edge are judged in three sums of three, after one that may be interpolated.
_SUMS = 3
_MIN_SHARE = 1e-3
_MAX_FILLS = 3


class Edges(NamedTuple):
    """Counts of a frame's voxels in a few planes. Those of tiles add up."""

    voxels: int = 0
    in_runs: int = 0
    # Beside a run, and of those the ones beyond which the image is level.
    edges: int = 0
    level: int = 0
    # Of the level ones, how many more rise than fall from their first voxel, and from their second.
    first_rises: int = 0
    second_rises: int = 0

    @property
    def wedge_rim(self) -> int | None:
        """How many voxels beside a wedge were interpolated with it, or None without wedges."""
        has_runs = _MIN_SHARE * self.voxels < self.in_runs < self.voxels
        if not has_runs or 2 * self.level < self.edges or 3 * self.second_rises > self.level:
            return None
        return int(3 * self.first_rises > self.level)


def edges_in(tile: Tile, values: np.ndarray) -> dict[float, Edges]:
    """Return them for zero, and for the values that most runs have."""
    is_judged = np.zeros(values.shape, bool)
    is_judged[tile.core] = True
    if values.ndim == 3:
        step = -(-tile.frame_shape[0] // _MAX_PLANES)
        planes = slice(-tile.window[0].start % step, None, step)
        values, is_judged = values[planes], is_judged[planes]
    fills = {0.0}
    for axis in _lateral(values):
        lines = np.moveaxis(values, axis, 0)
        step = RUN // 4
        some = [lines[n * step :: step][: max(len(lines) // step - 4, 0)] for n in range(5)]
        is_level = np.logical_and.reduce([one == some[0] for one in some[1:]])
        found, counts = np.unique(some[0][is_level], return_counts=True)
        fills.update(found[np.argsort(-counts)[:_MAX_FILLS]].tolist())
    return {
        fill: _edges_at_zeros(np.abs(values - fill), is_judged)
        for fill in fills
        if np.isfinite(fill)
    }


def wedges_in(tiles: Iterable[dict[float, Edges]], *, beside: object) -> tuple[float, int | None]:
    """Return the fill and the rim. The fill is not `beside`, unless that is zero."""
    tiles = list(tiles)
    voxels, found = sum(tile[0.0].voxels for tile in tiles), []
    for fill in {fill for tile in tiles for fill in tile if not fill or fill != beside}:
        edges = Edges(*np.sum([tile.get(fill, Edges()) for tile in tiles], axis=0).tolist())
        if (rim := edges._replace(voxels=voxels).wedge_rim) is not None:
            found.append((edges.in_runs, fill, rim))
    return max(found)[1:] if found else (0.0, None)


def _edges_at_zeros(values: np.ndarray, is_judged: np.ndarray) -> Edges:
    in_runs = runs_of(values == 0)
    if not in_runs.any():
        return Edges(int(np.count_nonzero(is_judged)))
    beyond = np.concatenate(
        [
            _beyond_runs(
                *(np.moveaxis(one, axis, -1)[..., ::way] for one in (values, in_runs, is_judged))
            )
            for axis in _lateral(values)
            for way in (1, -1)
        ]
    )
    sums = beyond[:, 1:].reshape(-1, _SUMS, _SUMS).sum(axis=2)
    level = beyond[sums.min(axis=1) > constants.WEDGE_LEVEL * sums.max(axis=1)]
    # Noise alone makes as many rise as fall.
    before, after = level[:, :2], level[:, 1:3]
    rises = np.sum(before < constants.WEDGE_RISE * after, axis=0) - np.sum(
        after < constants.WEDGE_RISE * before, axis=0
    )
    counts = (is_judged.sum(), np.sum(in_runs & is_judged), len(beyond), len(level), *rises)
    return Edges(*map(int, counts))


def _beyond_runs(lines: np.ndarray, in_runs: np.ndarray, is_judged: np.ndarray) -> np.ndarray:
    """Return a row with the voxels that follow each run, along the last axis."""
    is_edge = in_runs[..., :-1] & (lines[..., 1:] != 0) & is_judged[..., 1:]
    *line, at = np.nonzero(is_edge[..., : -(_SUMS**2)])
    beyond = lines[(*(one[:, None] for one in line), at[:, None] + 1 + np.arange(1 + _SUMS**2))]
    return beyond[np.isfinite(beyond).all(axis=1)]


def find_wedges(values: np.ndarray, fill: float, rim: int) -> np.ndarray:
    wedges = runs_of(values == fill)
    sizes = [2 * rim + 1] * len(_lateral(values))
    return scipy.ndimage.maximum_filter(wedges, sizes, axes=_lateral(values)) if rim else wedges


def runs_of(marks: np.ndarray) -> np.ndarray:
    """Keep the marks that lie in a run along y or x."""
    runs = np.zeros(marks.shape, bool)
    for axis in _lateral(marks) if marks.any() else ():
        runs |= _opened(marks, axis, beyond=False)
    return runs


def wide_part(gaps: np.ndarray) -> np.ndarray:
    """Return the gaps that are too wide to fill in from both sides."""
    wide = runs_of(gaps)
    for axis in _lateral(gaps) if wide.any() else ():
        wide &= _opened(gaps, axis, beyond=True)
    return wide


def _opened(marks: np.ndarray, axis: int, *, beyond: bool) -> np.ndarray:
    """With `beyond`, a run goes on past the array's ends."""
    lines = np.moveaxis(marks, axis, 0)
    ends = np.full((RUN - 1, *lines.shape[1:]), beyond)
    lines = np.concatenate([ends, lines, ends])
    for combine in (np.logical_and, np.logical_or):
        for step in (1, 2, 4, RUN - 8):
            lines = combine(lines[step:], lines[:-step])
    return np.moveaxis(lines, 0, axis)


def _lateral(array: np.ndarray) -> tuple[int, ...]:
    return tuple(range(array.ndim))[-2:]
