"""One tile's way from the input to a block of the output."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cle_fft._device.outputs import fill_on_host
from cle_fft._methods.interface import Watcher
from cle_fft._model.lazy import Box
from cle_fft._model.records import ChannelRecord
from cle_fft._model.tile import Tile
from cle_fft._tiled.inspection import Findings, inspected
from cle_fft._tiled.layout import Index
from cle_fft._tiled.tiles import Tiles
from cle_fft.notes import Note, collecting


class Done(NamedTuple):
    """What is known of a finished tile, but for its values. Unfinished runs store these fields."""

    part: int
    tile: list[int]
    # The voxels of the input that counted as zero, and those of the output beyond its type's range.
    negative: int = 0
    saturated: int = 0
    low: float = 0.0
    high: float = 0.0
    # What the method recorded of this tile alone.
    chosen: ChannelRecord | None = None
    # For an integer output: the sum of the values' magnitudes, and of what rounding changed.
    magnitude: float = 0.0
    rounding: float = 0.0
    notes: Sequence[Note] = ()
    findings: Findings | None = None


class Block(NamedTuple):
    """A computed tile, and its place in the output."""

    position: int
    box: Box
    values: Any
    done: Done

    def converted(self, dtype: np.dtype) -> "Block":
        """Give floats the output's type, and note their range and what they lose."""
        floats, done = self.values, self.done
        if not isinstance(floats, np.ndarray):  # It stays on the device.
            return self
        low, high = float(floats.min()), float(floats.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ValueError("The image has NaN, infinite or huge values. Replace them first.")
        if dtype == floats.dtype:
            return self._replace(done=done._replace(low=low, high=high))
        values = np.empty(floats.shape, dtype)
        planes = floats.reshape(-1, *floats.shape[-2:])
        done = done._replace(
            saturated=fill_on_host(floats, values),
            magnitude=sum(float(np.abs(plane).sum()) for plane in planes),
            rounding=sum(float(np.abs(plane - np.rint(plane)).sum()) for plane in planes),
            low=float(values.min()),
            high=float(values.max()),
        )
        return self._replace(values=values, done=done)


@dataclass(frozen=True, eq=False)
class Task:
    """A tile to read and compute. It can travel to a worker."""

    tiles: Tiles
    index: Index
    part: int
    # Of the output.
    axes: str
    dtype: np.dtype
    # The tasks of a frame share this list, so that only the first reads its sample.
    samples: list[np.ndarray | None]

    @property
    def key(self) -> object:
        """Equal for tasks that read the same."""
        return id(self.tiles.part.image), self.tiles.layout, self.index

    @property
    def nbytes(self) -> int:
        return self.tiles.nbytes

    @property
    def read_bytes(self) -> int:
        voxel = sum(array.dtype.itemsize for array in self.tiles.arrays)
        return voxel * math.prod(self.tiles.layout.window_shape)

    @property
    def block_bytes(self) -> int:
        """The block may be a view that keeps its whole window of floats."""
        return 4 * math.prod(self.tiles.layout.window_shape)

    def sample(self) -> np.ndarray | None:
        if not self.samples:
            self.samples.append(self.tiles.sample(self.index[: self.tiles.batch_axes]))
        return self.samples[0]

    def read(self, sample: np.ndarray | None) -> Tile:
        return self.tiles.read(self.index, sample)

    def compute(self, tile: Tile, watch: Watcher) -> Block:
        part = self.tiles.part
        with collecting() as notes:
            values, record = self.tiles.compute(tile, watch)
        done = Done(self.part, list(self.index), chosen=record or None, notes=notes)
        if part.method.clips_negatives:
            done = done._replace(negative=_count_negatives(tile))
        if part.method.iterations != 0 and not part.is_array:
            is_first = "T" not in self.axes or self.index[0] == 0
            done = done._replace(findings=inspected(tile, part.method.kernel, tests_psf=is_first))
        core = self.tiles.layout.core_at(self.index)
        if part.valid is not None:
            measured = np.asarray(part.valid[core])
            values = np.where(measured, values.reshape(measured.shape), np.float32(0))
        box = with_channel(self.axes, core, slice(part.channel, part.channel + 1))
        values = values.reshape(tuple(span.stop - span.start for span in box))
        return Block(part.stack, box, values, done).converted(self.dtype)


def tasks_of(tiles: Tiles, part: int, axes: str, dtype: np.dtype) -> Iterator[Task]:
    counts = tiles.layout.counts
    for frame in np.ndindex(counts[: tiles.batch_axes]):
        samples: list[np.ndarray | None] = []
        for place in np.ndindex(counts[tiles.batch_axes :]):
            yield Task(tiles, frame + place, part, axes, dtype, samples)


def with_channel(axes: str, values: Sequence[Any], channel_value: object) -> tuple[Any, ...]:
    """Put the channel axis, if `axes` has one, back among the values for a part's axes."""
    others = iter(values)
    return tuple(channel_value if code == "C" else next(others) for code in axes)


def _count_negatives(tile: Tile) -> int:
    if not isinstance(tile.image, np.ndarray) or tile.image.dtype.kind not in "if":
        return 0
    is_negative = tile.image[..., *tile.core] < 0
    if tile.mask is not None:
        is_negative &= tile.mask[..., *tile.core]
    return int(np.count_nonzero(is_negative))
