"""What a method offers to the tiles, the files and the front ends, which know no method by name."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyopencl.array as cl_array

from cle_fft._words import Message

# What JSON can hold. An iterative method's have "iterations", "stop_reason" and "history".
Record = dict[str, Any]
Box = tuple[slice, ...]
# A number of voxels or of bytes, or an array of them.
Amount = TypeVar("Amount", float, np.ndarray)
FindingT = TypeVar("FindingT")
MethodT_co = TypeVar("MethodT_co", covariant=True)
_MOST_SURVEYED = 12


class Progress(Protocol):
    """A run after one of its iterations. It lasts until the next."""

    @property
    def iteration(self) -> int: ...

    def estimate(self) -> cl_array.Array: ...


# Called after each iteration, with the stopping rule's errors so far. It cancels by raising.
Watcher = Callable[[Progress, Sequence[float]], object]


def unwatched(_progress: Progress, _history: Sequence[float]) -> None:
    """The watcher of a run that nobody follows."""


def surveyed_frames(count: int) -> list[int]:
    """Return the numbers of some evenly spaced frames."""
    return np.linspace(0, count - 1, min(count, _MOST_SURVEYED)).round().astype(int).tolist()


class Tile(NamedTuple):
    """A window of one frame, as it was read."""

    image: np.ndarray
    # True where a voxel counts.
    mask: np.ndarray | None
    # Where the window lies in the frame, and the part of the window that is wanted.
    window: Box
    core: Box
    frame_shape: tuple[int, ...]
    # Of the whole frame, by background.py's `sample_stride`, with NaN where a voxel does not count.
    # None unless the method `needs_sample` and the frame is larger than the window.
    sample: np.ndarray | None = None


class Result(NamedTuple):
    """What a method made of a tile."""

    # The core.
    image: np.ndarray
    # What only this tile knows, such as where it stopped by itself.
    record: Record
    # As data, since the tile may have run on another host.
    warnings: tuple[Message, ...] = ()


class Survey(Protocol[MethodT_co]):
    """A look at the tiles that are to share settings: those of one channel, in all its frames.

    `look` may run on another host. It gets each tile with its own method, whose PSF may differ.
    """

    @property
    def tiles(self) -> int: ...

    def scan(self, look: Callable[[MethodT_co, Tile], FindingT]) -> list[FindingT]:
        """Look at every tile of some evenly spaced frames."""

    def probe(self, look: Callable[[MethodT_co, Tile, Watcher], FindingT]) -> list[FindingT]:
        """Look, with the device, at a few tiles that are typical of the specimen."""


class Method(Protocol):
    """What is done to each tile of one channel. It is immutable, and travels to dask's workers."""

    @property
    def kernel(self) -> np.ndarray:
        """The PSF. Its number of dimensions is that of a frame."""

    @property
    def halo(self) -> tuple[int, ...]:
        """How far the edge of a window disturbs the result, along each axis of a frame."""

    @property
    def needs_sample(self) -> bool:
        """Whether a tile has to know something of its whole frame; see `Tile.sample`."""

    @property
    def num_iterations(self) -> int | None:
        """How often `run` calls its watcher, or None if each tile stops by itself."""

    @property
    def parameters(self) -> Record:
        """The user's options, as outputs record them."""

    @property
    def revision(self) -> int:
        """It rises when a release changes these results, so that old and new are never mixed."""

    @property
    def revision_in_tiles(self) -> int:
        """The same for a frame that is cut up, whose values depend on the halo too."""

    def nbytes(self, grid_voxels: Amount) -> Amount:
        """Return at most what a run holds on the device, besides the window and its result."""

    def choose_shared(self, survey: Survey[Self]) -> Record:
        """Choose the settings that all tiles and frames must agree on."""

    def with_shared(self, shared: Record) -> Self:
        """Return the method with those settings. Its halo and memory may differ."""

    def run(self, tile: Tile, watch: Watcher) -> Result: ...

    def summary(self, shared: Record, tiles: Sequence[Record]) -> Record:
        """Return what to record of a channel, given the records of its tiles."""
