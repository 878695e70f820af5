"""The dask array whose blocks are computed from the windows of a layout.

dask is slow to import, and a local batch does without it, so import this where it is used.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from cle_fft._model.lazy import Lazy
from cle_fft._tiled.layout import Index, Layout
from cle_fft._tiled.tiles import Tiles, read_window

# It gets a tile's index, and that tile's window of each array.
TileFunction = Callable[..., Any]

# One tile is read while another is computed. More would only fill the memory.
_in_memory = threading.Semaphore(2)


def lazy_result(tiles: Tiles, dtype: DTypeLike = np.float32) -> da.Array:
    """Return the result, of which nothing is computed yet."""
    # The graph holds the arrays itself, and no task must carry a copy of them.
    bare, samples = tiles.without_arrays(), None
    if tiles.needs_samples:
        chunks = tuple(
            tuple(np.diff(-(-np.cumsum([0, *lengths]) // stride)).tolist())
            for lengths, stride in zip(tiles.layout.chunks, tiles.strides, strict=True)
        )
        samples = over_tiles(bare.sample_of_core, tiles.cores, *tiles.arrays, chunks=chunks)
        samples = samples.rechunk(dict.fromkeys(range(tiles.batch_axes, samples.ndim), -1))
    compute = functools.partial(_computed, bare)
    return over_tiles(compute, tiles.layout, *tiles.arrays, dtype=dtype, beside=samples)


def _computed(
    tiles: Tiles, index: Index, *windows: np.ndarray, beside: np.ndarray | None = None
) -> np.ndarray:
    core = tiles.compute(tiles.tile_in(index, *windows)._replace(sample=beside)).image
    return core[(np.newaxis,) * tiles.batch_axes]


def over_tiles(
    function: TileFunction,
    layout: Layout,
    *arrays: Lazy,
    dtype: DTypeLike = np.float32,
    chunks: tuple[tuple[int, ...], ...] | None = None,
    beside: da.Array | None = None,
) -> da.Array:
    """Apply `function` lazily. The arrays broadcast to the layout's shape.

    It returns the tile's core, or a block of `chunks`. It also gets, by that name, the block of
    `beside` that has the tile's index; along an axis with only one block, that one.

    All but dask arrays are sliced inside the task. As chunks of the graph, each would stay in
    memory until its last neighbour is done.
    """
    operands = [
        _windows(array, layout) if isinstance(array, da.Array) else _shared(array)
        for array in arrays
    ]
    return da.map_blocks(
        _run_tile,
        _shared((function, layout, [isinstance(array, da.Array) for array in arrays])),
        beside,
        # dask takes the number of blocks from the arrays, if it is given any.
        None if beside is None else da.zeros(layout.counts, chunks=1),
        *operands,
        token="cle-fft-tile",
        chunks=chunks or layout.chunks,
        meta=np.empty((0,) * len(layout.shape), dtype),
    )


def tile_tasks(function: TileFunction, layout: Layout, *arrays: Lazy) -> np.ndarray:
    """Return an array of delayed calls, for a function that returns something other than a core."""
    return over_tiles(function, layout, *arrays).to_delayed(optimize_graph=False)


def _shared(value: Any) -> Any:
    """Put a value into the graph once, unhashed, for all tasks to refer to."""
    return dask.delayed(_Opaque(value), traverse=False)


class _Opaque:
    """Keeps dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run_tile(
    task: _Opaque, beside: np.ndarray | None, _blocks: object, *operands: Any, block_id: Index
) -> Any:
    function, layout, are_windows = task.value
    with _in_memory:
        windows = [
            operand if is_window else read_window(operand.value, layout, block_id)
            for operand, is_window in zip(operands, are_windows, strict=True)
        ]
        return function(block_id, *windows, **({} if beside is None else {"beside": beside}))


def _windows(array: da.Array, layout: Layout) -> da.Array:
    """Return the array whose blocks are the overlapping windows."""
    array = da.broadcast_to(array, layout.shape)
    for axis, count in enumerate(layout.counts):
        size = layout.window_shape[axis]
        if count * size != layout.shape[axis]:
            before = (slice(None),) * axis
            parts = [array[(*before, layout.window_along(axis, n))] for n in range(count)]
            array = da.concatenate(parts, axis)
    return array.rechunk(layout.window_shape)
