"""Launching passes over the frames of packed arrays, and reusing the arrays' memory."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device import summary
from cle_fft._device.context import Device
from cle_fft._device.convert import convert
from cle_fft._device.inputs import AnyArray, is_packed
from cle_fft._device.programs import Argument, Program

# What .cl files need in front of them to run through `over_frames` and to read summaries.
SOURCES = (summary.SOURCE, "_blur/frames.cl")
# What reads weights that may be in short planes.
WEIGHTS = "_blur/weights.cl"


def over_frames(
    program: Program, kernel: str, frames: int, size: int, *arguments: Argument
) -> None:
    """Enqueue a kernel over `size` voxels in equal frames. It first takes a frame's size."""
    program.over_rows(kernel, frames, size // frames, np.int64(size // frames), *arguments)


def first_voxels(array: cl_array.Array, shape: Sequence[int]) -> cl_array.Array:
    """View the start of a packed array's memory in another shape."""
    return cl_array.Array(array.queue, tuple(shape), array.dtype, data=array.base_data)


def copy_into(device: Device, target: cl_array.Array, array: AnyArray) -> cl_array.Array:
    """Fill a packed float32 array from one of its shape, without allocating on the device."""
    buffer = cast(cl.Buffer, target.data)
    if isinstance(array, np.ndarray):
        cl.enqueue_copy(device.queue, buffer, np.ascontiguousarray(array, np.float32))
    elif is_packed(array):
        cl.enqueue_copy(device.queue, buffer, cast(cl.Buffer, array.data), byte_count=array.nbytes)
    else:
        convert(device, array, target)
    return target
