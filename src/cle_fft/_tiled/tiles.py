"""An image in tiles, for one method: reading a tile, computing it, and all as a dask array."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from cle_fft._device.warn import warn
from cle_fft._engines.cache import dedicated
from cle_fft._methods.background import sample_stride
from cle_fft._methods.interface import Box, Method, Record, Result, Tile, Watcher, unwatched
from cle_fft._tiled.layout import Index, Layout, tile_bytes
from cle_fft._tiled.windows import Lazy, read_window

if TYPE_CHECKING:
    import dask.array as da

_device_turn = threading.Lock()


class Part(NamedTuple):
    """An image and what is to be done to it. Its axes beyond the kernel's are frames."""

    method: Method
    image: Lazy
    # It broadcasts to the image.
    mask: Lazy | None = None
    # The parts of a group share their settings, as one channel does through all positions.
    group: str = ""
    # The parts of a stack get one tile shape, because a Zarr array has one chunk shape.
    stack: int = 0


@dataclass(frozen=True, eq=False)
class Tiles:
    """A part with its layout, and with the `shared` settings that its method has taken."""

    part: Part
    layout: Layout
    shared: Record

    @property
    def nbytes(self) -> int:
        """The peak memory of a tile, on the device and the host together."""
        return tile_bytes(self.layout, self.part.method)

    @property
    def revision(self) -> int:
        """Tiles of different revisions must not be mixed."""
        method = self.part.method
        is_cut = max(self.layout.counts[self.batch_axes :]) > 1
        return method.revision_in_tiles if is_cut else method.revision

    @property
    def arrays(self) -> tuple[Lazy, ...]:
        part = self.part
        return (part.image,) if part.mask is None else (part.image, part.mask)

    @property
    def batch_axes(self) -> int:
        return len(self.layout.shape) - self.part.method.kernel.ndim

    def sample(self, index: Index) -> np.ndarray | None:
        """Read what all tiles of this one's frame need to know of the whole, if anything."""
        if not self._needs_samples:
            return None
        cores, frame = self._cores, index[: self.batch_axes]
        pieces = []
        for tile in np.ndindex(cores.counts[len(frame) :]):
            windows = (read_window(array, cores, frame + tile) for array in self.arrays)
            pieces.append(self._sample_of_core(frame + tile, *windows).ravel())
        return np.concatenate(pieces)

    def read(self, index: Index, sample: np.ndarray | None) -> Tile:
        """Read a tile of a layout whose tiles are single frames."""
        windows = (read_window(array, self.layout, index) for array in self.arrays)
        return self.tile_in(index, *windows)._replace(sample=sample)

    def compute(self, tile: Tile, watch: Watcher = unwatched) -> Result:
        with own_device():
            return self.part.method.run(tile, watch)

    def tile_in(
        self,
        index: Index,
        image: np.ndarray,
        mask: np.ndarray | None = None,
        *,
        frame: Index | None = None,
    ) -> Tile:
        """Return one frame of the windows at `index`, by default the first."""
        axes = self.batch_axes
        frame = frame or (0,) * axes
        window, core = self.layout.window_at(index), self.layout.core_in_window(index)
        marks = None if mask is None else mask[frame]
        return Tile(image[frame], marks, window[axes:], core[axes:], self.layout.shape[axes:])

    def array(self, dtype: DTypeLike = np.float32) -> "da.Array":
        """Return the result, of which nothing is computed yet."""
        from cle_fft._tiled.graph import over_tiles

        samples = self._lazy_samples() if self._needs_samples else None
        # The graph holds the arrays itself, and no task must carry a copy of them.
        bare = self.without_arrays()
        return over_tiles(bare._block, self.layout, *self.arrays, dtype=dtype, beside=samples)

    def without_arrays(self) -> "Tiles":
        return dataclasses.replace(self, part=Part(self.part.method, np.empty(0)))

    def _block(
        self, index: Index, *windows: np.ndarray, beside: np.ndarray | None = None
    ) -> np.ndarray:
        """`beside` has the samples of the core's frames, which may be fewer than the window's."""
        wanted = self.layout.core_in_window(index)[: self.batch_axes]
        batch = tuple(part.stop - part.start for part in wanted)
        cores = []
        for frame in np.ndindex(batch):
            in_window = tuple(part.start + n for part, n in zip(wanted, frame, strict=True))
            tile = self.tile_in(index, *windows, frame=in_window)
            result = self.compute(tile if beside is None else tile._replace(sample=beside[frame]))
            for message in result.warnings:
                warn(message)
            cores.append(result.image)
        return np.stack(cores).reshape(batch + cores[0].shape)

    @property
    def _needs_samples(self) -> bool:
        frame, window = self.layout.shape, self.layout.window_shape
        sees_all = frame[self.batch_axes :] == window[self.batch_axes :]
        return self.part.method.needs_sample and not sees_all

    @property
    def _cores(self) -> Layout:
        return dataclasses.replace(self.layout, halo=(0,) * len(self.layout.shape))

    @property
    def _strides(self) -> tuple[int, ...]:
        frame = self.layout.shape[self.batch_axes :]
        return (1,) * self.batch_axes + (sample_stride(frame),) * len(frame)

    def _sample_of_core(
        self, index: Index, image: np.ndarray, mask: np.ndarray | None = None
    ) -> np.ndarray:
        cores = self._cores
        axes = zip(cores.core_at(index), cores.core_in_window(index), self._strides, strict=True)
        box: Box = tuple(
            slice(inside.start + -core.start % stride, inside.stop, stride)
            for core, inside, stride in axes
        )
        values = image[box].astype(np.float32)
        return values if mask is None else np.where(mask[box], values, np.float32("nan"))

    def _lazy_samples(self) -> "da.Array":
        """Return a block for each block of frames."""
        from cle_fft._tiled.graph import over_tiles

        chunks = [
            tuple(np.diff(-(-np.cumsum([0, *lengths]) // stride)).tolist())
            for lengths, stride in zip(self.layout.chunks, self._strides, strict=True)
        ]
        take = self.without_arrays()._sample_of_core
        samples = over_tiles(take, self._cores, *self.arrays, chunks=tuple(chunks))
        return samples.rechunk(dict.fromkeys(range(self.batch_axes, samples.ndim), -1))


@contextlib.contextmanager
def own_device() -> Iterator[None]:
    """Tiles are sized to fill the memory, so they take turns."""
    with _device_turn, dedicated():
        yield
