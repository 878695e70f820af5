"""Planes that stand for runs of equal planes, for the engines that hold them all; see `Job.runs`.

The stored planes lie side by side in the work. Just before the transform along z each is spread
over its run, and just after it each run is summed into its plane.
"""

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import uploaded
from cle_fft._device.programs import load_program, longs
from cle_fft._engines.interface import Job


class Runs:
    """The stored planes are those from `first` on, so that the ones in the middle need not move."""

    def __init__(self, job: Job) -> None:
        self._starts = np.cumsum([0, *job.runs], dtype=np.int32)
        self._middle = len(job.runs) // 2
        self.first = int(self._starts[self._middle]) - self._middle
        self.buffer_bytes = [self._starts.nbytes] if job.runs else []

    def allocate(self, device: Device) -> None:
        if self.buffer_bytes:
            self._program = load_program(device, "_engines/runs.cl")
            self._on_device = uploaded(device, self._starts)

    def spread(self, work: cl_array.Array, plane_size: int) -> None:
        self._launch("spread_runs", work, plane_size)

    def sum(self, work: cl_array.Array, plane_size: int) -> None:
        self._launch("sum_runs", work, plane_size)

    def _launch(self, kernel: str, work: cl_array.Array, plane_size: int) -> None:
        if self.buffer_bytes:
            layout = longs(plane_size, len(self._starts) - 1, self._middle, self.first)
            self._program.over_rows(kernel, 2, plane_size, layout, self._on_device, work)
