"""Describing strided arrays and their number types to kernels; see strided.cl."""

from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.programs import longs

SOURCE = "_device/strided.cl"
_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOAT_NAMES = {2: "half", 4: "float", 8: "double"}


class Strides(NamedTuple):
    """How a kernel walks two arrays together. `packed` is its `layout` argument."""

    packed: np.void
    outer_axes: int
    rows: int
    width: int


def layout_of(first: cl_array.Array, second: cl_array.Array, *, merge: bool = True) -> Strides:
    """Describe two arrays of one shape, in units of their real parts.

    With `merge`, axes that both store as one become one, which makes the rows longer.
    """
    axes: list[tuple[int, int, int]] = []
    for length, *strides in zip(first.shape, first.strides, second.strides, strict=True):
        if merge and length == 1:
            continue
        if merge and axes and axes[-1][1:] == (length * strides[0], length * strides[1]):
            length *= axes.pop()[0]
        axes.append((length, strides[0], strides[1]))
    axes = axes or [(1, 0, 0)]
    first_unit, second_unit = (real_type(array.dtype).itemsize for array in (first, second))
    fields = [first.offset // first_unit, second.offset // second_unit]
    for length, first_stride, second_stride in axes:
        fields += [length, first_stride // first_unit, second_stride // second_unit]
    width = axes[-1][0]
    return Strides(longs(*fields), len(axes) - 1, first.size // width, width)


def real_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def opencl_name(dtype: np.dtype) -> str:
    """Name the type, or that of its parts if it is complex."""
    dtype = real_type(dtype)
    if dtype.kind == "f":
        return _FLOAT_NAMES[dtype.itemsize]
    return ("" if dtype.kind == "i" else "u") + _INTEGER_NAMES[dtype.itemsize]
