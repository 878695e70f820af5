"""The piece of an image that a method works on."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cle_fft._model.lazy import Box


class Tile(NamedTuple):
    """A window of one frame, as it was read; or whole frames, for a method that takes several."""

    # NumPy's, unless it is the whole of an array on the device.
    image: Any
    # True where a voxel counts.
    mask: np.ndarray | None
    # Where the window lies in the frame, and the part of the window that is wanted.
    window: Box
    core: Box
    frame_shape: tuple[int, ...]
    # Of the whole frame, by background.py's `sample_stride`, with NaN where a voxel does not count.
    # None unless the method `needs_sample` and the frame is larger than the window.
    sample: np.ndarray | None = None

    @classmethod
    def whole(cls, image: np.ndarray, mask: np.ndarray | None = None) -> Self:
        box = tuple(slice(0, length) for length in image.shape)
        return cls(image, mask, box, box, image.shape)


def valid_voxels(mask: np.ndarray) -> np.ndarray:
    """Tell where a user's mask lets a voxel count. Fiji marks what it leaves out with NaN."""
    return mask if mask.dtype == bool else (mask > 0) | (mask < 0)


def box_around(point: Sequence[int], sides: Sequence[int], shape: Sequence[int]) -> Box:
    """Move it into the volume, and cut it only if it is larger."""
    lengths = np.minimum(sides, shape)
    starts = np.clip(point - lengths // 2, 0, shape - lengths)
    return tuple(slice(int(n), int(n + side)) for n, side in zip(starts, lengths, strict=True))
