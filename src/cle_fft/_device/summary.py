"""Statistics of arrays that stay on the device; see summary.cl."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import load_program

SOURCE = "_device/summary.cl"
_FIELDS = 9


class Totals(NamedTuple):
    """All that the host learns of an array. The dynamic range is the largest; the rest are sums."""

    mean: float
    counted: float
    dynamic_range: float
    non_finite: float


class Summariser:
    """Summarises the equal frames of packed float32 arrays, one array at a time.

    It has room for each number of frames and frame size in `uses`, and never allocates again.
    """

    def __init__(self, device: Device, uses: Iterable[tuple[int, int]]) -> None:
        self._device = device
        self._program = load_program(device, SOURCE, SUMMARY_KERNELS=1)
        frames, sizes = np.transpose(list(uses)).tolist()
        segments = np.multiply(frames, [self._program.sweep.segments(size) for size in sizes])
        self._lengths = [_FIELDS * int(segments.max()), _FIELDS * max(frames), len(Totals._fields)]

    @property
    def buffer_bytes(self) -> list[int]:
        return [4 * length for length in self._lengths]

    def allocate(self) -> None:
        # `frames` has one `summary` struct for each frame of the last array.
        self._segments, self.frames, self._totals = (
            empty(self._device, (length,)) for length in self._lengths
        )

    def update(
        self,
        array: cl_array.Array,
        frames: int = 1,
        mask: cl_array.Array | None = None,
        cuts: cl_array.Array | None = None,
    ) -> Self:
        """Summarise the voxels where `mask` is not zero, less their frame's value in `cuts`."""
        size, program = array.size // frames, self._program
        program.over_rows(
            "summarise_segments", frames, size, np.int64(size), array, mask, cuts, self._segments
        )
        segments = np.int64(program.sweep.segments(size))
        program.launch("merge_summaries", frames, segments, self._segments, self.frames)
        self._count = frames
        return self

    def totals(self) -> Totals:
        """Read back four numbers, however many frames there are."""
        self._program.launch("find_totals", 1, np.int64(self._count), self.frames, self._totals)
        return Totals(*self._totals.get().tolist())

    def mean_square(self) -> float:
        """Read back that of the first frame."""
        return float(self.frames.get()[0])


def summarise(device: Device, array: cl_array.Array) -> Summariser:
    summariser = Summariser(device, [(1, array.size)])
    summariser.allocate()
    return summariser.update(array)
