"""The one way from images to their tiles: the shared settings, then the halo, then the layout.

What comes back is ready to run, as a dask array or tile by tile.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cle_fft._device.context import current_device
from cle_fft._device.memory import comfortable_bytes
from cle_fft._methods.interface import Amount, Method, Record, Watcher, unwatched
from cle_fft._tiled.layout import layout_with_core, layout_within
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part, Tiles

__all__ = ["Part", "Tiles", "default_budget", "lay_out", "prepare", "resumed", "surveys_of"]


def prepare(
    parts: Sequence[Part],
    tile_shape: Sequence[int] | None = None,
    budget: int | None = None,
    watch: Watcher = unwatched,
    scheduler: object = None,
) -> list[Tiles]:
    """Let each group's method choose its shared settings, and lay out the tiles that they need.

    `watch` follows the runs that this takes, if `scheduler` makes them in this process.
    """
    if tile_shape is None and budget is None:
        budget = default_budget()  # Once, since it varies with the free memory.
    tiling = lay_out(parts, tile_shape, budget)
    shared = {
        name: survey.group[0].part.method.choose_shared(survey)
        for name, survey in surveys_of(tiling, watch, scheduler).items()
    }
    settled = [part._replace(method=part.method.with_shared(shared[part.group])) for part in parts]
    if any(new.method is not old.method for new, old in zip(settled, parts, strict=True)):
        tiling = lay_out(settled, tile_shape, budget)
    return [Tiles(tiles.part, tiles.layout, shared[tiles.part.group]) for tiles in tiling]


def surveys_of(tiling: Sequence[Tiles], watch: Watcher, scheduler: object) -> dict[str, TileSurvey]:
    """Return one for each group."""
    groups = defaultdict(list)
    for tiles in tiling:
        groups[tiles.part.group].append(tiles)
    return {name: TileSurvey(group, watch, scheduler) for name, group in groups.items()}


def resumed(part: Part, core: Sequence[int], shared: Record) -> Tiles:
    """Return the tiles that an earlier `prepare` chose."""
    part = part._replace(method=part.method.with_shared(shared))
    return Tiles(part, layout_with_core(part.image.shape, part.method, core), shared)


def lay_out(
    parts: Sequence[Part], tile_shape: Sequence[int] | None = None, budget: int | None = None
) -> list[Tiles]:
    """Cut the parts as their methods are now, without reading them.

    Without a `tile_shape`, a tile takes at most `budget` bytes, or what the device can spare.
    """
    stacks = defaultdict(list)
    for part in parts:
        stacks[part.stack].append(part)
    cores = {
        stack: _core_within(members, budget or default_budget())
        if tile_shape is None
        else tile_shape
        for stack, members in stacks.items()
    }
    return [
        Tiles(part, layout_with_core(part.image.shape, part.method, cores[part.stack]), {})
        for part in parts
    ]


def default_budget() -> int:
    return comfortable_bytes(current_device())


def _core_within(parts: Sequence[Part], budget: int) -> tuple[int, ...]:
    envelope = _Envelope([part.method for part in parts]) if parts[1:] else parts[0].method
    return layout_within(parts[0].image.shape, envelope, budget).core


@dataclass(frozen=True)
class _Envelope:
    """A footprint that covers those of several methods."""

    methods: Sequence[Method]

    @property
    def kernel(self) -> np.ndarray:
        return np.broadcast_to(0, np.max([one.kernel.shape for one in self.methods], axis=0))

    @property
    def halo(self) -> tuple[int, ...]:
        return tuple(np.max([one.halo for one in self.methods], axis=0).tolist())

    def nbytes(self, grid_voxels: Amount) -> Amount:
        return np.max([one.nbytes(grid_voxels) for one in self.methods], axis=0)
