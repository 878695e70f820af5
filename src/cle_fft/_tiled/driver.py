"""The one way from images to their tiles: the shared settings, then the halo, then the layout."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cle_fft._device.context import current_device
from cle_fft._device.memory import comfortable_bytes
from cle_fft._methods.interface import Method, Watcher, unwatched
from cle_fft._model.records import ChannelRecord
from cle_fft._tiled.layout import layout_with_core, layout_within
from cle_fft._tiled.survey import TileSurvey
from cle_fft._tiled.tiles import Part, Tiles
from cle_fft.notes import tell_of

# Halos that multiply the work are worth a word, unless that is done in a moment anyway.
_SLOW_OVERHEAD, _SLOW_VOXELS = 3, 2**25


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
    fields: dict[tuple[Any, ...], dict[str, tuple[Method, TileSurvey]]] = defaultdict(dict)
    shared: dict[str, ChannelRecord] = {}
    for name, survey in surveys_of(tiling, watch, scheduler).items():
        method, stacks = survey.group[0].part.method, [tiles.part.stack for tiles in survey.group]
        fields[type(method), *stacks][name] = method, survey
    for (kind, *_), channels in fields.items():
        shared |= zip(channels, kind.choose_for_channels([*channels.values()]), strict=True)
    settled = [part._replace(method=part.method.with_shared(shared[part.group])) for part in parts]
    if list(map(_extent, settled)) != list(map(_extent, parts)):
        tiling = lay_out(settled, tile_shape, budget)
    if tile_shape is None:
        tell_if_cramped(tiling)
    return [
        _in_one_launch(Tiles(part, tiles.layout, shared[part.group]), budget or 0)
        for part, tiles in zip(settled, tiling, strict=True)
    ]


def surveys_of(tiling: Sequence[Tiles], watch: Watcher, scheduler: object) -> dict[str, TileSurvey]:
    """Return one for each group."""
    groups = defaultdict(list)
    for tiles in tiling:
        groups[tiles.part.group].append(tiles)
    return {name: TileSurvey(group, watch, scheduler) for name, group in groups.items()}


def resumed(part: Part, core: Sequence[int], shared: ChannelRecord) -> Tiles:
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
        stack: tile_shape or _core_within(members, budget or default_budget())
        for stack, members in stacks.items()
    }
    return [
        Tiles(part, layout_with_core(part.image.shape, part.method, cores[part.stack]), {})
        for part in parts
    ]


def default_budget() -> int:
    return comfortable_bytes(current_device())


def _extent(part: Part) -> object:
    return part.method.halo, part.method.kernel.shape


def tell_if_cramped(tiling: Sequence[Tiles]) -> None:
    worst = max(tiling, key=lambda tiles: tiles.layout.overhead).layout
    if worst.overhead > _SLOW_OVERHEAD and worst.overhead * math.prod(worst.shape) > _SLOW_VOXELS:
        tell_of(
            "slow_path",
            f"The tiles that fit the memory are mostly halo, which adds {worst.overhead:.0%} to "
            "the work. Allow more memory to make it faster.",
        )


def _in_one_launch(tiles: Tiles, budget: int) -> Tiles:
    part, layout = tiles.part, tiles.layout
    is_batch = part.is_array and part.method.takes_batches and not tiles.is_cut
    if not (is_batch and layout.tiles * tiles.nbytes <= budget):
        return tiles
    return dataclasses.replace(tiles, layout=dataclasses.replace(layout, core=layout.shape))


def _core_within(parts: Sequence[Part], budget: int) -> tuple[int, ...]:
    """Return one that suits all the methods."""
    methods = [part.method for part in parts]
    if len(methods) == 1:
        return layout_within(parts[0].image.shape, methods[0], budget).core

    class Envelope(Method):
        def window_bytes(self, lengths: Sequence[Any]) -> Any:
            return np.max([method.window_bytes(lengths) for method in methods], axis=0)

    kernel = np.broadcast_to(0, np.max([method.kernel.shape for method in methods], axis=0))
    halo = tuple(np.max([method.halo for method in methods], axis=0).tolist())
    return layout_within(parts[0].image.shape, Envelope(kernel, halo), budget).core
