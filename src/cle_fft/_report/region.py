"""The part of a channel that the page shows. Whatever the stack's size, little of it is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from cle_fft._model.lazy import Box, Lazy
from cle_fft._model.stack import Stack
from cle_fft._model.tile import box_around, valid_voxels

_SEARCHED = (12, 400, 400)
_COLUMN = (256, 32, 32)
_NEARBY = 9
# Of each axis. The edges of a result are its least certain part.
_RIM = 0.12


@dataclass(frozen=True)
class Volume:
    """One channel at the first time point, with axes z, y and x even if the stack has no z."""

    stack: Stack
    channel: int
    # It broadcasts to the channel.
    mask: Lazy | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.stack.lengths[axis] for axis in "ZYX")

    def read(self, box: Box) -> np.ndarray:
        """Return floats, with NaN where the mask leaves a voxel out."""
        parts = dict(
            zip("TCZYX", (slice(1), slice(self.channel, self.channel + 1), *box), strict=True)
        )
        values = np.asarray(self.stack.data[tuple(parts[axis] for axis in self.stack.axes)])
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        values = values.reshape(-1, *values.shape[-2:])
        if self.mask is not None:
            axes = self.stack.axes.replace("C", "")[-len(self.mask.shape) :]
            lengths = zip(axes, self.mask.shape, strict=True)
            index = (parts[axis] if n > 1 else slice(None) for axis, n in lengths)
            values = np.where(
                valid_voxels(np.asarray(self.mask[tuple(index)])), values, np.float32("nan")
            )
        return values.reshape(-1, *values.shape[-2:])


def point_of_interest(image: Volume, result: Volume) -> tuple[int, ...]:
    """Find a bright structure that the mask does not hide: first coarsely, then in that column."""
    shape = image.shape
    inner = tuple(slice(int(_RIM * n), n - int(_RIM * n)) for n in shape)
    _, y, x = _brightest(image, result, _thinned(inner, _SEARCHED))
    column = (inner[0], *box_around((y, x), _COLUMN[1:], shape[1:]))
    return _brightest(image, result, _thinned(column, _COLUMN))


def _thinned(box: Box, most: Sequence[int]) -> Box:
    return tuple(
        slice(span.start, span.stop, -((span.start - span.stop) // count))
        for span, count in zip(box, most, strict=True)
    )


def _brightest(image: Volume, result: Volume, box: Box) -> tuple[int, ...]:
    raw = image.read(box)
    # A hot pixel is bright in both, but the median removes it from one.
    calm = scipy.ndimage.median_filter(_above_floor(raw), (1, 3, 3))
    light = calm * _above_floor(np.where(np.isfinite(raw), result.read(box), np.nan))
    light = light * scipy.ndimage.uniform_filter(light, (1, _NEARBY, _NEARBY))
    place = np.unravel_index(light.argmax(), light.shape)
    return tuple(int(span.start + n * span.step) for span, n in zip(box, place, strict=True))


def _above_floor(values: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(values)
    floor = np.quantile(values[is_finite], 0.1) if is_finite.any() else 0
    return np.where(is_finite, values.astype(float) - floor, 0).clip(0)
