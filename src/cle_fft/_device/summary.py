"""Statistics of an image that stay on the device; see summary.cl."""

from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, load_program

SOURCE = "_device/summary.cl"


class Totals(NamedTuple):
    mean: float  # Summed over the frames.
    peak: float
    non_finite: int


def summarise(device: Device, image: cl_array.Array, frames: int) -> cl_array.Array:
    """Return one `summary` struct for each of `frames` equal parts of a packed float32 image."""
    program = _program(device)
    frame_size = image.size // frames
    partial = empty(device, (frames * program.sweep.segments(frame_size), 3))
    program.over_rows(
        "summarise_segments", frames, frame_size, np.int64(frame_size), image, partial
    )
    return _merge(device, partial, frames)


def read_totals(device: Device, summaries: cl_array.Array) -> Totals:
    """Read back three numbers, however many frames there are."""
    mean, peak, non_finite = _merge(device, summaries, 1).get()[0]
    return Totals(float(mean), float(peak), int(non_finite))


def _merge(device: Device, summaries: cl_array.Array, count: int) -> cl_array.Array:
    if len(summaries) == count:
        return summaries
    merged = empty(device, (count, 3))
    _program(device).launch(
        "merge_summaries", count, np.int64(len(summaries) // count), summaries, merged
    )
    return merged


def _program(device: Device) -> Program:
    return load_program(device, SOURCE, SUMMARY_KERNELS=1)
