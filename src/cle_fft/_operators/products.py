"""Sums of products of device arrays, each pair of one dtype; see products.cl."""

import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided, views
from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program, in_parts, load_program, longs

# As in products.cl.
_BLOCK = 32
# What a slow GPU does in a small part of the 2 s that a display's driver allows a launch.
_MAX_PRODUCTS = 1 << 32


def multiply(device: Device, first: cl_array.Array, second: cl_array.Array) -> cl_array.Array:
    """Multiply, broadcasting as NumPy does."""
    return multiply_and_sum(
        device, *(views.sliced(one, np.s_[..., None]) for one in (first, second))
    )


def multiply_and_sum(
    device: Device, first: cl_array.Array, second: cl_array.Array
) -> cl_array.Array:
    """Return `(first * second).sum(axis=-1)`."""
    *shape, terms = whole = np.broadcast_shapes(first.shape, second.shape)
    first, second = (views.broadcast(one, whole) for one in (first, second))
    layout = strided.layout_of(*(views.sliced(one, np.s_[..., 0]) for one in (first, second)))
    result = empty(device, shape, first.dtype)
    _program(device, first.dtype, layout).over_rows(
        "multiply_and_sum",
        layout.rows,
        layout.width,
        layout.packed,
        _last_axis(terms, first, second),
        first,
        second,
        result,
    )
    return result


def correlate(
    device: Device, windows: cl_array.Array, weights: cl_array.Array, tap_axes: int
) -> cl_array.Array:
    """Return `(windows * weights)` summed over the last `tap_axes` axes.

    `windows` is a sliding view of an array. `weights` is packed, and the same along each row of the
    result.
    """
    whole = np.broadcast_shapes(windows.shape, weights.shape)
    windows, weights = (views.broadcast(one, whole) for one in (windows, weights))
    shape, (*tap_rows, taps) = whole[:-tap_axes], whole[-tap_axes:]
    first_tap = (..., *[0] * tap_axes)
    layout = strided.layout_of(
        *(views.sliced(one, first_tap) for one in (windows, weights)), merge=False
    )
    unit = strided.real_type(windows.dtype).itemsize
    row_steps = np.array(windows.strides[-tap_axes:-1], np.int64) // unit
    row_offsets = row_steps @ np.indices(tap_rows).reshape(len(tap_rows), math.prod(tap_rows))
    result = empty(device, shape, windows.dtype)
    arguments = (
        layout.packed,
        longs(taps, windows.strides[-1] // unit, windows.dtype.itemsize // unit),
        np.int64(len(row_offsets)),
        packed_copy(device, row_offsets, np.int64),
        windows,
        weights,
        result,
    )
    program = _program(device, windows.dtype, layout)
    groups = layout.rows * program.sweep.segments(layout.width)
    products = min(layout.width, program.sweep.segment) * taps * len(row_offsets)
    for part in in_parts(groups, groups if device.is_cpu else 1 + _MAX_PRODUCTS // products):
        program.launch("correlate", len(part), np.int64(part.start), *arguments)
    return result


def correlation_cost(device: Device, dtype: np.dtype, width: int, *, is_strided: bool) -> float:
    """Estimate the time of one product in `correlate`, in the unit of `transform_cost`."""
    if not device.is_cpu:
        return 0.15 * dtype.itemsize / 4
    if dtype.kind == "c" or is_strided or width < _BLOCK:
        return 1.2 * (1 + (dtype.kind == "c"))
    return 0.06 * dtype.itemsize / 4 * (4 if dtype.kind in "iu" else 1)


def add(device: Device, result: cl_array.Array, addend: cl_array.Array) -> None:
    layout = strided.layout_of(result, views.broadcast(addend, result.shape))
    program = _program(device, result.dtype, layout)
    program.over_rows("add", layout.rows, layout.width, layout.packed, result, addend)


def _last_axis(length: int, first: cl_array.Array, second: cl_array.Array) -> np.void:
    unit = strided.real_type(first.dtype).itemsize
    return longs(length, first.strides[-1] // unit, second.strides[-1] // unit)


def _program(device: Device, dtype: np.dtype, layout: strided.Strides) -> Program:
    return load_program(
        device,
        strided.SOURCE,
        "_operators/products.cl",
        AXES=layout.outer_axes,
        REAL=strided.opencl_name(dtype),
        IS_COMPLEX=int(dtype.kind == "c"),
    )
