"""Moving the frames of a lazy stack by fractions of a voxel."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from cle_fft._model.lazy import Box, Piecewise
from cle_fft._model.stack import Stack


def shifted(stack: Stack, shifts: ArrayLike) -> Stack:
    """Return a lazy stack of floats, in which what lay at p lies at p + shift.

    `shifts` is in voxels, and broadcasts to (time points, channels, spatial axes). Light is kept,
    and no value leaves the range of its neighbours, so nothing rings or turns negative. What comes
    from outside the field is zero.
    """
    lengths, axes = stack.lengths, len(stack.spatial_axes)
    each = np.broadcast_to(np.asarray(shifts, float), (lengths["T"], lengths["C"], axes))
    each = each.reshape(*stack.data.shape[:-axes], axes)
    return dataclasses.replace(stack, data=_Shifted(stack, each), valid=None)


class _Shifted(Piecewise):
    """Reads only what a box needs, and two voxels around that."""

    def __init__(self, stack: Stack, shifts: np.ndarray) -> None:
        self._data, self._shifts = stack.data, shifts
        self._frame = stack.data.shape[shifts.ndim - 1 :]
        super().__init__(shifts.shape[:-1], self._frame, np.dtype(np.float32))

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        shift = self._shifts[place]
        wanted = [np.arange(n)[part] for part, n in zip(box, self._frame, strict=True)]
        sources = []
        for indices, amount, length in zip(wanted, shift, self._frame, strict=True):
            before, after = (2, 1) if amount % 1 else (0, 0)
            span = np.arange(indices.min() - before, indices.max() + after + 1)
            sources.append((span - math.floor(amount)).clip(0, length - 1))
        window = (slice(int(source[0]), int(source[-1]) + 1) for source in sources)
        values = np.asarray(self._data[(*place, *window)], np.float32)
        for axis, (indices, source) in enumerate(zip(wanted, sources, strict=True)):
            lines = values.swapaxes(0, axis)[source - source[0]]
            if fraction := float(shift[axis] % 1):
                lines = _advanced(lines, fraction)
            lines = lines[indices - indices.min()]
            middle = (self._frame[axis] - 1) / 2
            lines[abs(indices - shift[axis] - middle) > middle + 0.5] = 0
            values = lines.swapaxes(0, axis)
        return values


def _advanced(values: np.ndarray, fraction: float) -> np.ndarray:
    """Move them along the first axis, and lose two at its start and one at its end.

    Within a voxel the light has van Leer's (1977) monotonised central slope. That blurs less than
    linear interpolation does, and cannot overshoot as a spline can.
    """
    rises = np.diff(values, axis=0)
    before, after = rises[:-1], rises[1:]
    half_slopes = (before + after) / 4
    low, high = np.maximum(before, after).clip(None, 0), np.minimum(before, after).clip(0)
    half_slopes.clip(low, high, out=half_slopes)
    staying = (1 - fraction) * (values[2:-1] - fraction * half_slopes[1:])
    return staying + fraction * (values[1:-2] + (1 - fraction) * half_slopes[:-1])
