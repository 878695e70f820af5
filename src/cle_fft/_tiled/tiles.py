"""An image in tiles, for one method: reading a tile, and computing it."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import views
from cle_fft._device.context import current_device, running_on
from cle_fft._device.inputs import packed
from cle_fft._engines.cache import dedicated, within_memory
from cle_fft._methods.background import sample_stride
from cle_fft._methods.interface import Method, TileResult, Watcher, unwatched
from cle_fft._model.lazy import Lazy
from cle_fft._model.records import ChannelRecord
from cle_fft._model.tile import Tile, valid_voxels
from cle_fft._tiled.layout import Index, Layout, tile_bytes

_device_turn = threading.Lock()


class Part(NamedTuple):
    """An image and what is to be done to it. Its axes beyond the kernel's are frames."""

    method: Method
    image: Lazy
    # It broadcasts to the image.
    mask: Lazy | None = None
    # The parts of a group share their settings, as one channel does through all positions.
    group: str = ""
    # Its place in the output. A stack has one tile shape, because a Zarr array has one chunk shape.
    stack: int = 0
    channel: int = 0
    # A bare array with no limit on its tiles. Like the cle operations it shares the device and the
    # plan cache with other calls, and its frames go in one launch, as far as they fit.
    is_array: bool = False
    # Of the image's shape. Where it is False nothing was measured, and the result is zero.
    valid: Lazy | None = None


@dataclass(frozen=True, eq=False)
class Tiles:
    """A part with its layout, and with the `shared` settings that its method has taken.

    A tile is a window of one frame, or all frames whole.
    """

    part: Part
    layout: Layout
    shared: ChannelRecord

    @property
    def nbytes(self) -> int:
        """The peak memory of a tile, on the device and the host together."""
        return tile_bytes(self.layout, self.part.method)

    @property
    def arrays(self) -> tuple[Lazy, ...]:
        part = self.part
        return (part.image,) if part.mask is None else (part.image, part.mask)

    @property
    def batch_axes(self) -> int:
        return len(self.layout.shape) - self.part.method.kernel.ndim

    @property
    def is_cut(self) -> bool:
        return max(self.layout.counts[self.batch_axes :]) > 1

    @property
    def needs_samples(self) -> bool:
        frame, window = self.layout.shape, self.layout.window_shape
        sees_all = frame[self.batch_axes :] == window[self.batch_axes :]
        return self.part.method.needs_sample and not sees_all

    @property
    def cores(self) -> Layout:
        return dataclasses.replace(self.layout, halo=(0,) * len(self.layout.shape))

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of a frame's sample."""
        frame = self.layout.shape[self.batch_axes :]
        return (1,) * self.batch_axes + (sample_stride(frame),) * len(frame)

    def without_arrays(self) -> "Tiles":
        return dataclasses.replace(self, part=self.part._replace(image=np.empty(0), mask=None))

    def sample(self, frame: Index) -> np.ndarray | None:
        """Read what all tiles of a frame need to know of the whole, if anything."""
        if not self.needs_samples:
            return None
        pieces = []
        for tile in np.ndindex(self.layout.counts[len(frame) :]):
            windows = (read_window(array, self.cores, frame + tile) for array in self.arrays)
            pieces.append(self.sample_of_core(frame + tile, *windows).ravel())
        return np.concatenate(pieces)

    def sample_of_core(
        self, index: Index, image: np.ndarray, mask: np.ndarray | None = None
    ) -> np.ndarray:
        cores = self.cores
        axes = zip(cores.core_at(index), cores.core_in_window(index), self.strides, strict=True)
        box = tuple(
            slice(inside.start + -core.start % stride, inside.stop, stride)
            for core, inside, stride in axes
        )
        values = image[box].astype(np.float32)
        return values if mask is None else np.where(valid_voxels(mask[box]), values, np.nan)

    def read(self, index: Index, sample: np.ndarray | None = None) -> Tile:
        windows = (read_window(array, self.layout, index) for array in self.arrays)
        return self.tile_in(index, *windows)._replace(sample=sample)

    def tile_in(self, index: Index, image: Any, mask: np.ndarray | None = None) -> Tile:
        """Make a tile of the windows at `index`."""
        axes, layout = self.batch_axes, self.layout
        frame = (0,) * axes if max(layout.core[:axes], default=1) == 1 else ()
        valid = None if mask is None else valid_voxels(mask[frame])
        window, core = layout.window_at(index)[axes:], layout.core_in_window(index)[axes:]
        image = views.sliced(image, frame) if frame else image
        return Tile(image, valid, window, core, layout.shape[axes:])

    def compute(self, tile: Tile, watch: Watcher = unwatched) -> TileResult:
        with self.on_device():
            run = self.part.method.run
            return within_memory(current_device(), [4 * tile.image.size], run, tile, watch)

    def on_device(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self.part.is_array and not self.is_cut else own_device()


@contextlib.contextmanager
def own_device() -> Iterator[None]:
    """Tiles are sized to fill the memory, so they take turns."""
    with _device_turn, dedicated():
        yield


def read_window(array: Any, layout: Layout, index: Index) -> Any:
    """Return it on the host, unless it is the whole of an array on the device."""
    window = layout.window_at(index)[len(index) - len(array.shape) :]
    box = tuple(part if n > 1 else slice(1) for part, n in zip(window, array.shape, strict=True))
    if not isinstance(array, cl_array.Array):
        return np.broadcast_to(np.asarray(array[box]), layout.window_shape)
    if array.shape == layout.window_shape:
        return array
    with running_on(array.queue):
        return packed(current_device(), views.sliced(array, box)).get()
