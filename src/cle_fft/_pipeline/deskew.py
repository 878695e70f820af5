"""From a light sheet's raw planes to the volume that cle's `deskew_y` gives.

Its y is the stage's travel, and its z the height above that line, from the top down. Both have the
camera's pixel size.
"""

import dataclasses
import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cle_fft._model.lazy import Box, Piecewise
from cle_fft._model.stack import Stack

# In voxels. Rounding must not cost a plane or a row at the rim.
_SLACK = 1e-6


def deskew(stack: Stack) -> Stack:
    """Return a lazy stack of floats that has no skew. What was not scanned is zero."""
    if not stack.skew_degrees:
        return stack
    _, y, x = stack.voxel_size_um
    # The result's slices are not those that were taken, so only each volume's start is kept.
    channels = tuple(
        dataclasses.replace(channel, planes=tuple(plane for plane in channel.planes if not plane.z))
        for channel in stack.channels
    )
    return dataclasses.replace(
        stack,
        data=_Deskewed(stack),
        voxel_size_um=(y, y, x),
        channels=channels,
        skew_degrees=None,
        z_direction=None,
        valid=None,
    )


class Scan:
    """Where the voxels of a skewed stack lie. Lengths are in the camera's pixels along y."""

    def __init__(self, stack: Stack) -> None:
        assert stack.skew_degrees
        angle = math.radians(abs(stack.skew_degrees))
        self.sin, self.cos = math.sin(angle), math.cos(angle)
        self.planes, self.rows, width = stack.data.shape[-3:]
        step = stack.steps["Z"] / stack.steps["Y"]
        length = round(self.planes * step + self.rows * self.cos)
        self.shape = (max(round(self.rows * self.sin), 1), max(length, 1), width)
        # The other direction gives the same planes in reverse.
        self.step = math.copysign(step, stack.skew_degrees)
        self.start = (self.planes - 1) * max(-self.step, 0)

    def place_of(self, voxel: ArrayLike) -> np.ndarray:
        """Take the plane, row and column along the last axis, and return z, y and x."""
        plane, row, x = np.moveaxis(voxel, -1, 0)  # type: ignore[arg-type]
        y = self.start + plane * self.step + row * self.cos
        return np.stack([self.shape[0] - 1 - row * self.sin, y, x], -1)

    def nearest_voxel(self, voxel: ArrayLike) -> tuple[int, ...]:
        """Return the result's that is nearest to one of the raw stack."""
        return tuple(map(int, self.place_of(voxel).round().clip(0, np.subtract(self.shape, 1))))

    def neighbours(self, z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the planes, rows and weights of the four voxels around each point.

        They lie along the detection axis and across it, where a PSF is smooth. Along the stage's
        travel, a point's images in two planes need not even touch.
        """
        row = (self.shape[0] - 1 - z) / self.sin
        plane = (y - self.start - row * self.cos) / self.step
        planes = np.floor(plane)[:, None] + [0, 0, 1, 1]
        exact = row[:, None] + (plane[:, None] - planes) * self.step * self.cos
        rows = np.floor(exact) + np.array([0, 1, 0, 1])
        weights = (1 - abs(planes - plane[:, None])) * (1 - abs(rows - exact))
        weights *= _is_within(planes, self.planes) & _is_within(rows, self.rows)
        weights *= (_is_within(plane, self.planes) & _is_within(row, self.rows))[:, None]
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), _SLACK)
        return planes.astype(int), rows.astype(int), weights.astype(np.float32)


class _Deskewed(Piecewise):
    """Reads only the planes and rows that a box needs."""

    def __init__(self, stack: Stack) -> None:
        self._raw, self._scan = stack.data, Scan(stack)
        super().__init__(stack.data.shape[:-3], self._scan.shape, np.dtype(np.float32))

    def _piece(self, place: tuple[int, ...], box: Box) -> np.ndarray:
        z, y, x = (np.arange(n)[part] for part, n in zip(box, self._scan.shape, strict=True))
        *found, weights = self._scan.neighbours(np.repeat(z, len(y)), np.tile(y, len(z)))
        points, _ = used = np.nonzero(weights)
        if not points.size:
            return np.zeros((len(z), len(y), len(x)), np.float32)
        planes, rows = (indices[used] for indices in found)
        spans = [slice(int(indices.min()), int(indices.max()) + 1) for indices in (planes, rows)]
        raw = np.asarray(self._raw[(*place, *spans, box[2])], np.float32)
        lines = np.ravel_multi_index((planes - planes.min(), rows - rows.min()), raw.shape[:2])
        raw = raw.reshape(-1, len(x))
        matrix = scipy.sparse.csr_array((weights[used], (points, lines)), (len(weights), len(raw)))
        return (matrix @ raw).reshape(len(z), len(y), len(x))


def _is_within(indices: np.ndarray, length: int) -> np.ndarray:
    return (indices > -_SLACK) & (indices < length - 1 + _SLACK)
