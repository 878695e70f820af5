"""The few numbers that the host needs of an image on the device; see survey.cl."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided
from cle_fft._device.context import Device
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, coalesced_sweep, load_program, vector_sweep

# So long that the shares to read back are a hundredth of the image on a GPU.
_SEGMENT = 1 << 15


class Survey(NamedTuple):
    """Of the values, or of their magnitudes if they are complex."""

    total: float
    squares: float
    peak: float  # The largest magnitude.
    peak_index: int  # Where it first occurs, in C order.


def program_of_reals(device: Device, path: str, dtype: np.dtype, segment: int = 0) -> Program:
    """Compile a file that builds on reals.cl, for arrays of this type."""
    sweep = vector_sweep() if device.is_cpu else coalesced_sweep(device)
    sweep = dataclasses.replace(sweep, segment=segment or sweep.segment)
    name = strided.opencl_name(dtype)
    return load_program(device, "_operators/reals.cl", path, sweep=sweep, REAL=name)


def survey(device: Device, array: cl_array.Array) -> Survey:
    """Survey a packed floating-point array."""
    program = program_of_reals(device, "_operators/survey.cl", array.dtype, _SEGMENT)
    sweep = program.sweep
    shape = (sweep.segments(array.size), sweep.group, 4, sweep.lanes)
    shares = empty(device, (math.prod(shape),), strided.real_type(array.dtype))
    is_complex = np.int32(array.dtype.kind == "c")
    program.over_rows("survey", 1, array.size, np.int64(array.size), is_complex, array, shares)
    totals, squares, peaks, offsets = np.moveaxis(shares.get().reshape(shape).astype(float), 2, 0)
    indices = offsets + _SEGMENT * np.arange(len(offsets))[:, None, None]
    with np.errstate(invalid="ignore"):
        total = totals.sum()
    return Survey(total, squares.sum(), peaks.max(), int(indices[peaks == peaks.max()].min()))


def finite_survey(device: Device, array: cl_array.Array, name: str) -> Survey:
    found = survey(device, array)
    if not math.isfinite(found.total):
        raise ValueError(
            f"{name} has NaN or infinite values. Replace them first, as numpy.nan_to_num does."
        )
    return found
