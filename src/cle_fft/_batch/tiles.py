"""A job's tiles: laying them out, and computing each into a block of the output."""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cle_fft._batch.job import Job, with_channel
from cle_fft._batch.journal import Done
from cle_fft._batch.options import Options
from cle_fft._batch.runners import Block, ClusterRunner, LocalRunner, Runner
from cle_fft._device.outputs import fill_on_host
from cle_fft._device.warn import warnings_to
from cle_fft._io.saving import value_range
from cle_fft._methods.interface import Progress, Tile, Watcher, unwatched
from cle_fft._tiled.driver import Part, Tiles, lay_out, prepare
from cle_fft._tiled.layout import Index


class Bar(Protocol):
    """Follows a stage of the work, and cancels it by raising."""

    def update(self, n: int, /) -> object: ...

    def iterated(self, step: Progress, history: Sequence[float], /) -> None:
        """Takes the place of `update(1)` for an iteration in this process."""


# Its arguments are a description, the total if that is known, and the progress so far.
BarMaker = Callable[[str, int | None, int], contextlib.AbstractContextManager[Bar]]


class _Frame:
    """Reads once what the tiles of a frame need to know of the whole."""

    def __init__(self, tiles: Tiles, index: Index) -> None:
        self._tiles, self._index = tiles, index

    @functools.cached_property
    def sample(self) -> np.ndarray | None:
        return self._tiles.sample(self._index)


@dataclass(frozen=True, eq=False)
class TileTask:
    """One tile, from the input to a block of the output. It can travel to a worker."""

    tiles: Tiles
    frame: _Frame
    index: Index
    part: int
    channel: int
    axes: str
    dtype: np.dtype
    clips_negatives: bool

    @property
    def key(self) -> object:
        return self.tiles.part.image, self.tiles.layout, self.index

    @property
    def nbytes(self) -> int:
        return self.tiles.nbytes

    @property
    def read_bytes(self) -> int:
        return _read_bytes(self.tiles)

    @property
    def block_bytes(self) -> int:
        return _block_bytes(self.tiles)

    def sample(self) -> np.ndarray | None:
        return self.frame.sample

    def read(self, sample: np.ndarray | None) -> Tile:
        return self.tiles.read(self.index, sample)

    def compute(self, tile: Tile, watch: Watcher) -> Block:
        warnings: list[str] = []
        with warnings_to(warnings.append):
            result = self.tiles.compute(tile, watch)
        values, saturated, magnitude, rounding = result.image, 0, 0.0, 0.0
        extremes = float(values.min()), float(values.max())
        if not all(map(math.isfinite, extremes)):
            raise ValueError("The image has NaN, infinite or huge values. Replace them first.")
        if self.dtype != values.dtype:
            floats, values = values, np.empty(values.shape, self.dtype)
            saturated = fill_on_host(floats, values)
            magnitude = sum(float(np.abs(one).sum()) for one in floats)
            rounding = sum(float(np.abs(one - np.rint(one)).sum()) for one in floats)
            extremes = value_range(values)
        done = Done(
            self.part,
            list(self.index),
            self._count_negatives(tile),
            saturated,
            *extremes,
            result.record or None,
            magnitude,
            rounding,
            [*warnings, *result.warnings],
        )
        core = self.tiles.layout.core_at(self.index)
        box = with_channel(self.axes, core, slice(self.channel, self.channel + 1))
        values = values.reshape([one.stop - one.start for one in box])
        return Block(self.tiles.part.stack, box, values, done)

    def _count_negatives(self, tile: Tile) -> int:
        if not self.clips_negatives or tile.image.dtype.kind not in "if":
            return 0
        is_negative = tile.image[tile.core] < 0
        if tile.mask is not None:
            is_negative &= tile.mask[tile.core]
        return int(np.count_nonzero(is_negative))


def budget_for(job: Job, options: Options, runner: Runner) -> int | None:
    """Return the bytes for a tile, less room to read the next and write the last meanwhile.

    A frame that fits is not cut up for that: the halos would cost more than the overlap saves.
    """
    if options.tile_shape:
        return None
    budget = options.memory or runner.budget
    if not isinstance(runner, LocalRunner):
        return budget
    layouts = lay_out(job.parts, budget=budget)
    largest = max(layouts, key=lambda tiles: tiles.nbytes)
    needed = largest.nbytes + _read_bytes(largest) + _block_bytes(largest)
    frame = largest.layout.counts[largest.batch_axes :]
    if math.prod(frame) == 1 or needed <= runner.limit:
        return budget
    smaller = budget * largest.nbytes // needed
    try:
        lay_out(job.parts, budget=smaller)
    except MemoryError:
        return budget
    return smaller


def prepared(
    parts: Sequence[Part],
    tile_shape: Sequence[int] | None,
    budget: int | None,
    runner: Runner,
    make_bar: BarMaker,
) -> list[Tiles]:
    """Let the driver choose the shared settings, with a bar from its first iteration on."""
    with contextlib.ExitStack() as stack:
        bar = functools.cache(lambda: stack.enter_context(make_bar("Choosing the count", None, 0)))
        watch = (
            (lambda step, history: bar().iterated(step, history)) if runner.is_local else unwatched
        )
        return prepare(parts, tile_shape, budget, watch, runner.scheduler)


def tasks_of(job: Job, tiling: Sequence[Tiles]) -> Iterator[TileTask]:
    for number, tiles in enumerate(tiling):
        axes, channel = job.stacks[tiles.part.stack].axes, job.channels[number]
        counts, clips = tiles.layout.counts, job.operation.clips_negatives
        for frame_index in np.ndindex(counts[: tiles.batch_axes]):
            frame = _Frame(tiles, frame_index)
            for place in np.ndindex(counts[tiles.batch_axes :]):
                index = frame_index + place
                yield TileTask(tiles, frame, index, number, channel, axes, job.dtype, clips)


def run_tiles(
    job: Job,
    tiling: Sequence[Tiles],
    earlier: Collection[Done],
    write: Callable[[Block], None],
    runner: Runner,
    make_bar: BarMaker,
    name: str,
) -> Callable[[], None]:
    """Compute all but the `earlier` tiles. Returns a function that waits for the last write."""
    counts = [tiles.part.method.num_iterations for tiles in tiling]
    # The bar counts iterations where it sees them, and otherwise whole tiles.
    is_watched = [runner.is_local and count != 0 for count in counts]
    steps = [count or 1 for count in counts]
    total: int | None = sum(n * tiles.layout.tiles for n, tiles in zip(steps, tiling, strict=True))
    if runner.is_local and None in counts:
        total = None
    finished = {(one.part, *one.tile) for one in earlier}
    tasks = (one for one in tasks_of(job, tiling) if (one.part, *one.index) not in finished)
    remaining = sum(tiles.layout.tiles for tiles in tiling) - len(finished)
    if isinstance(runner, ClusterRunner) and runner.shares_workers(remaining):
        return runner.hand_in(tasks, write)
    with make_bar(name, total, sum(steps[key[0]] for key in finished)) as bar:

        def on_computed(done: Done) -> None:
            bar.update(0 if is_watched[done.part] else steps[done.part])

        return runner.run(tasks, write, bar.iterated, on_computed)


def block_shapes(job: Job, tiling: Sequence[Tiles]) -> list[tuple[int, ...]]:
    """Return the shape of the blocks in which each stack is written."""
    return [
        with_channel(stack.axes, tiling[job.parts_at(position)[0]].layout.core, 1)
        for position, stack in enumerate(job.stacks)
    ]


def _read_bytes(tiles: Tiles) -> int:
    voxel = sum(array.dtype.itemsize for array in tiles.arrays)
    return math.prod(tiles.layout.window_shape) * voxel


def _block_bytes(tiles: Tiles) -> int:
    """The block may be a view that keeps its whole window of floats."""
    return 4 * math.prod(tiles.layout.window_shape)
