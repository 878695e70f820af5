"""Storing the weights without the rows that repeat.

If all voxels count, the rows of H'M in a plane differ only within a PSF's height of its edges. The
rest are left out, so most of the weights' memory is never touched, or read in an iteration.
"""

import math
from typing import Self, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import uploaded

# As in weights.cl. All voxels of a block are moved by one offset, which spares a kernel divisions.
_BLOCK_VOXELS = 1024
# Smaller weights stay in the cache anyway.
_MIN_VOXELS = 1 << 20


class ShortPlanes:
    """Planes of `shape` that keep their first and last rows, and enough others to hold a block."""

    def __init__(self, shape: tuple[int, int, int], taps: int) -> None:
        self._shape, self._first_inner = shape, taps - 1
        block_rows = -(-_BLOCK_VOXELS // shape[2])
        self._top, self._bottom = taps + block_rows, taps - 1 + block_rows
        self.nbytes = 8 * -(-math.prod(shape) // _BLOCK_VOXELS)

    @classmethod
    def if_useful(cls, device: Device, shape: tuple[int, int, int], taps: int) -> Self | None:
        planes = cls(shape, taps)
        is_shorter = planes._top + planes._bottom < 0.75 * shape[1]
        return planes if device.is_cpu and is_shorter and math.prod(shape) >= _MIN_VOXELS else None

    def allocate(self, device: Device) -> None:
        _, height, width = self._shape
        rows = np.arange(0, math.prod(self._shape), _BLOCK_VOXELS) // width
        plane, y = np.divmod(rows, height)
        left_out = height - self._top - self._bottom
        kept = np.where(y < height - self._bottom, np.minimum(y, self._first_inner), y - left_out)
        # From the index of a voxel in whole planes to its index in these, for each block.
        self.offsets = uploaded(device, width * (kept - y - plane * left_out).astype(np.int64))

    def copy(self, device: Device, whole: cl_array.Array, short: cl_array.Array) -> None:
        planes, height, width = self._shape
        row_bytes, kept = 4 * width, self._top + self._bottom
        for source, target, rows in (
            (0, 0, self._top),
            (height - self._bottom, self._top, self._bottom),
        ):
            cl.enqueue_copy(
                device.queue,
                cast(cl.Buffer, short.data),
                cast(cl.Buffer, whole.data),
                src_origin=(source * row_bytes, 0),
                dst_origin=(target * row_bytes, 0),
                region=(rows * row_bytes, planes),
                src_pitches=(height * row_bytes,),
                dst_pitches=(kept * row_bytes,),
            )
