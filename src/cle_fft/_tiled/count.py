"""One automatic iteration count for many tiles."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import dask
import numpy as np

from cle_fft._deconvolve.loop import Deconvolved, warn_of_cap
from cle_fft._tiled.graph import tile_tasks
from cle_fft._tiled.layout import Index, Layout
from cle_fft._tiled.work import Deconvolve

_MOST_FRAMES = 12
# A probe costs as much as a tile, so a few tiles make do with one.
_PROBES = 3
_TILES_PER_PROBE = 4


class Problem(NamedTuple):
    work: Deconvolve
    layout: Layout
    # The image, and the mask if there is one.
    arrays: tuple[Any, ...]


def choose_count(problems: Sequence[Problem], **compute_options: Any) -> Deconvolved:
    """Let a few representative tiles stop by themselves. Returns the median run, without its image.

    Tiles are drawn in proportion to their variance, so empty ones have no say.
    """
    candidates = _candidates(problems)
    if len(candidates) > 1:
        scans = [tile_tasks(_variance, one.layout, *one.arrays) for one in problems]
        variances = dask.compute(*(scans[n][index] for n, index in candidates), **compute_options)
        tiles = sum(one.layout.tiles for one in problems)
        count = _PROBES if tiles >= _PROBES * _TILES_PER_PROBE else 1
        draws = _weighted_quantiles(np.array(variances), count)
    else:
        draws = [0]

    probes = [
        tile_tasks(functools.partial(_probe, one.work), one.layout, *one.arrays) for one in problems
    ]
    tasks = {draw: probes[candidates[draw][0]][candidates[draw][1]] for draw in draws}
    (runs,) = dask.compute(tasks, **compute_options)
    median = sorted((runs[draw] for draw in draws), key=lambda run: run.num_iterations)[
        len(draws) // 2
    ]
    if median.stop_reason == "cap":
        warn_of_cap(median.num_iterations)
    return median


def _candidates(problems: Sequence[Problem]) -> list[tuple[int, Index]]:
    """List every tile of some evenly spaced frames, as the problem's number and an index."""
    frames = [
        (number, frame)
        for number, one in enumerate(problems)
        for frame in np.ndindex(one.layout.counts[: -one.work.kernel.ndim])
    ]
    spaced = np.linspace(0, len(frames) - 1, min(len(frames), _MOST_FRAMES)).round().astype(int)
    return [
        (number, frame + tile)
        for number, frame in (frames[n] for n in spaced)
        for tile in np.ndindex(problems[number].layout.counts[len(frame) :])
    ]


def _weighted_quantiles(weights: np.ndarray, count: int) -> list[int]:
    order = np.argsort(weights, kind="stable")
    shares = np.cumsum(weights[order].clip(0))
    marks = shares[-1] * (np.arange(count) + 0.5) / count
    places = np.searchsorted(shares, marks, side="right").clip(max=len(order) - 1)
    return order[places].tolist()


def _variance(_index: Index, window: np.ndarray, mask: np.ndarray | None = None) -> float:
    """Estimate it from every seventh voxel. A tile in which no voxel counts gets -1."""
    if mask is not None and not mask.any():
        return -1.0
    sample = window.flat[::7]
    counts = np.isfinite(sample) & (True if mask is None else mask.flat[::7] != 0)
    return float(sample[counts].var(dtype=float)) if counts.any() else 0.0


def _probe(work: Deconvolve, _index: Index, *windows: np.ndarray) -> Deconvolved:
    first_frame = (0,) * (windows[0].ndim - work.kernel.ndim)
    run = work.run(*(window[first_frame] for window in windows))
    return Deconvolved(None, run.num_iterations, run.stop_reason, run.history)
