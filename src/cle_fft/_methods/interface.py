"""What a method offers to the tiles, the files and the front ends, which know no method by name."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import pyopencl.array as cl_array

from cle_fft._blur.varying import DepthVaryingPsf
from cle_fft._engines.sizes import fast_lengths
from cle_fft._model.records import ChannelRecord
from cle_fft._model.stack import Stack
from cle_fft._model.tile import Tile

# A number of voxels or of bytes, or an array of them.
Amount = TypeVar("Amount", float, np.ndarray)
FindingT = TypeVar("FindingT")
MethodT_co = TypeVar("MethodT_co", covariant=True)
_MAX_SURVEYED = 12


class Iteration(Protocol):
    """A run after one of its iterations. It lasts until the next."""

    @property
    def iteration(self) -> int: ...

    def estimate(self) -> cl_array.Array: ...


# Called after each iteration, with the stopping rule's errors so far. It cancels by raising.
Watcher = Callable[[Iteration, Sequence[float]], object]


def unwatched(_step: Iteration, _history: Sequence[float]) -> None:
    """The watcher of a run that nobody follows."""


def surveyed_frames(count: int, most: int = _MAX_SURVEYED) -> list[int]:
    """Return the numbers of some evenly spaced frames."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


class TileResult(NamedTuple):
    """What a method made of a tile."""

    # The core. It is on the device if the tile was.
    image: Any
    # What only this tile knows, such as where it stopped by itself.
    record: ChannelRecord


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

    def probe_beside(
        self, other: Self, look: Callable[[MethodT_co, Tile, Watcher], FindingT]
    ) -> FindingT:
        """Look, with the device, at the tile in the place of another channel's most typical."""


@dataclass(frozen=True, eq=False)
class Method:
    """What is done to each tile of one channel. This one copies it.

    A method is immutable, and travels to dask's workers.
    """

    # Its number of dimensions is that of a frame. Of a PSF that varies, it is the typical one.
    kernel: np.ndarray
    # How far the edge of a window disturbs the result, along each axis of a frame.
    halo: tuple[int, ...]
    varying: DepthVaryingPsf | None = None
    # How often `run` calls its watcher, or None if each tile stops by itself.
    iterations: int | None = 0

    # The options that `of` takes, for one channel.
    option_names: ClassVar[Sequence[str]] = ()
    # Whether a tile may be several whole frames, on the host or the device.
    takes_batches: ClassVar[bool] = False
    clips_negatives: ClassVar[bool] = False
    # Whether a supplied PSF is freed of its background and centred first.
    prepares_psf: ClassVar[bool] = False
    # How deep a hazy PSF from the optics should be, over the stack's depth.
    psf_depth: ClassVar[float] = 0

    @classmethod
    def of(cls, psf: Any, *options: Any) -> Self:
        """`psf` and the options are checked."""
        return cls(psf, (0,) * psf.ndim)

    def for_stack(self, stack: Stack) -> Self:
        """Return the method with what it needs to know of a stack's metadata."""
        return self

    @property
    def needs_sample(self) -> bool:
        """Whether a tile has to know something of its whole frame; see `Tile.sample`."""
        return False

    def nbytes(self, grid_voxels: Amount) -> Amount:
        """Return at most what a run holds on the device, besides the window and its result."""
        return 0 * grid_voxels

    def window_bytes(self, lengths: Sequence[Any]) -> Any:
        """As `nbytes`, for a window with these lengths. Arrays of them broadcast."""
        axes = zip(lengths, self.kernel.shape, strict=True)
        return self.nbytes(math.prod(fast_lengths(length + taps - 1) for length, taps in axes))

    def choose_shared(self, survey: Survey[Self]) -> ChannelRecord:
        """Choose the settings that all tiles and frames must agree on."""
        return {}

    @classmethod
    def choose_for_channels(
        cls, channels: Sequence[tuple[Self, Survey[Self]]]
    ) -> list[ChannelRecord]:
        """Choose those of the channels of one field, which may depend on each other."""
        return [method.choose_shared(survey) for method, survey in channels]

    def with_shared(self, shared: ChannelRecord) -> Self:
        """Return the method with those settings. Its halo and memory may differ."""
        return self

    def run(self, tile: Tile, watch: Watcher) -> TileResult:
        return TileResult(tile.image[tile.core].astype(np.float32), {})

    def summary(self, shared: ChannelRecord, tiles: Sequence[ChannelRecord]) -> ChannelRecord:
        """Return what to record of a channel, given the records of its tiles."""
        return shared or (tiles[0] if tiles else {})
