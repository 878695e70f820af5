"""Statistics of an image that stay on the device; see summary.cl."""

from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import load_program

SOURCE = "_device/summary.cl"


class Totals(NamedTuple):
    mean: float  # The means are summed over the frames.
    mean_square: float
    peak: float
    non_finite: int


_FIELDS = len(Totals._fields)


class Summariser:
    """Summarises the equal frames of a packed float32 array, again and again without allocating."""

    def __init__(self, device: Device, array: cl_array.Array, frames: int = 1) -> None:
        self._program = load_program(device, SOURCE, SUMMARY_KERNELS=1)
        self._array = array
        self._frame_size = array.size // frames
        self._segments = empty(
            device, (frames * self._program.sweep.segments(self._frame_size), _FIELDS)
        )
        self._whole = empty(device, (1, _FIELDS))
        # One `summary` struct for each frame.
        self.frames = empty(device, (frames, _FIELDS))

    def update(self) -> "Summariser":
        size = self._frame_size
        self._program.over_rows(
            "summarise_segments",
            len(self.frames),
            size,
            np.int64(size),
            self._array,
            self._segments,
        )
        self._merge(self._segments, self.frames)
        return self

    def totals(self) -> Totals:
        """Read back four numbers, however many frames there are."""
        self._merge(self.frames, self._whole)
        mean, mean_square, peak, non_finite = self._whole.get()[0].tolist()
        return Totals(mean, mean_square, peak, int(non_finite))

    def _merge(self, parts: cl_array.Array, merged: cl_array.Array) -> None:
        count = np.int64(len(parts) // len(merged))
        self._program.launch("merge_summaries", len(merged), count, parts, merged)


def summarise(device: Device, array: cl_array.Array, frames: int = 1) -> Summariser:
    return Summariser(device, array, frames).update()
