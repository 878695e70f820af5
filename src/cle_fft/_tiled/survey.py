"""Looking at some of a group's tiles, for the settings that all of them will share."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from cle_fft._methods.interface import FindingT, Method, Watcher, surveyed_frames
from cle_fft._model.tile import Tile
from cle_fft._tiled.layout import Index
from cle_fft._tiled.tiles import Tiles

# A probe costs as much as a tile, so a few tiles make do with one.
_PROBES = 3
_TILES_PER_PROBE = 4

# The number of a part in its group, and a tile's index.
_Place = tuple[int, Index]


@dataclass(frozen=True)
class TileSurvey:
    """A `Survey` of a group's parts. `scheduler` is as for `dask.compute`."""

    group: Sequence[Tiles]
    watch: Watcher
    scheduler: object

    @property
    def tiles(self) -> int:
        return sum(tiles.layout.tiles for tiles in self.group)

    def scan(self, look: Callable[[Any, Tile], FindingT]) -> list[FindingT]:
        return self._look_at(self._places(), look)

    def probe(self, look: Callable[[Any, Tile, Watcher], FindingT]) -> list[FindingT]:
        """Tiles are drawn in proportion to their variance, so empty ones have no say."""
        count = _PROBES if self.tiles >= _PROBES * _TILES_PER_PROBE else 1
        return self._probe(self._typical_places(count), look)

    def probe_beside(
        self, other: "TileSurvey", look: Callable[[Any, Tile, Watcher], FindingT]
    ) -> FindingT:
        return self._probe(other._typical_places(1), look)[0]

    @functools.cached_property
    def _variances(self) -> np.ndarray:
        return np.array(self.scan(_variance))

    def _typical_places(self, count: int) -> list[_Place]:
        if len(places := self._places()) == 1:
            return places
        return [places[draw] for draw in _weighted_quantiles(self._variances, count)]

    def _probe(
        self, places: Sequence[_Place], look: Callable[[Any, Tile, Watcher], FindingT]
    ) -> list[FindingT]:
        guard = self.group[0].without_arrays().on_device
        return self._look_at(places, functools.partial(_with_device, look, self.watch, guard))

    def _places(self) -> list[_Place]:
        """List every tile of some evenly spaced frames."""
        frames = [
            (number, frame)
            for number, tiles in enumerate(self.group)
            for frame in np.ndindex(tiles.layout.counts[: tiles.batch_axes])
        ]
        return [
            (number, frame + tile)
            for number, frame in (frames[n] for n in surveyed_frames(len(frames)))
            for tile in np.ndindex(self.group[number].layout.counts[len(frame) :])
        ]

    def _look_at(
        self, places: Sequence[_Place], look: Callable[[Any, Tile], FindingT]
    ) -> list[FindingT]:
        if self.scheduler == "synchronous":
            tiles = ((self.group[number], index) for number, index in places)
            return [look(one.part.method, one.read(index)) for one, index in tiles]
        import dask  # Slow to import.

        from cle_fft._tiled.graph import tile_tasks

        tasks = {}
        for number in {number for number, _ in places}:
            one = self.group[number]
            function = functools.partial(_on_windows, look, one.without_arrays())
            tasks[number] = tile_tasks(function, one.layout, *one.arrays)
        wanted = (tasks[number][index] for number, index in places)
        return list(dask.compute(*wanted, scheduler=self.scheduler))


def _on_windows(
    look: Callable[[Any, Tile], FindingT], tiles: Tiles, index: Index, *windows: np.ndarray
) -> FindingT:
    return look(tiles.part.method, tiles.tile_in(index, *windows))


def _with_device(
    look: Callable[[Any, Tile, Watcher], FindingT],
    watch: Watcher,
    guard: Callable[[], AbstractContextManager[None]],
    method: Method,
    tile: Tile,
) -> FindingT:
    with guard():
        return look(method, tile, watch)


def _weighted_quantiles(weights: np.ndarray, count: int) -> list[int]:
    order = np.argsort(weights, kind="stable")
    shares = np.cumsum(weights[order].clip(0))
    marks = shares[-1] * (np.arange(count) + 0.5) / count
    places = np.searchsorted(shares, marks, side="right").clip(max=len(order) - 1)
    return order[places].tolist()


def _variance(_method: Method, tile: Tile) -> float:
    """Estimate it from some pairs of neighbours. A tile in which no voxel counts gets -1.

    The lower of each pair is taken, or a hot pixel would make an empty tile the most typical.
    """
    if tile.mask is not None and not tile.mask.any():
        return -1.0
    seconds = tile.image.flat[1::7]
    sample = np.minimum(tile.image.flat[::7][: len(seconds)], seconds)
    counts = np.isfinite(sample)
    if tile.mask is not None:
        counts &= tile.mask.flat[::7][: len(seconds)] & tile.mask.flat[1::7]
    return float(sample[counts].var(dtype=float)) if counts.any() else 0.0
