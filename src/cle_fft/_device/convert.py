"""Copying between device arrays of any strides and number types, on the device."""

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import load_program, longs

_INTEGER_NAMES = {1: "char", 2: "short", 4: "int", 8: "long"}
_FLOAT_NAMES = {2: "half", 4: "float", 8: "double"}


def convert(device: Device, source: cl_array.Array, target: cl_array.Array) -> int:
    """Fill `target` from `source`, which has the same shape and does not overlap it.

    A real target takes the real part. An integer target takes a float32 source, rounded and
    saturated. Returns the number of values that were out of its range.
    """
    source_part, target_part = _part_type(source.dtype), _part_type(target.dtype)
    axes = _merged_axes(source, target)
    definitions: dict[str, str | int] = {"AXES": len(axes) - 1}
    for role, dtype, part in (
        ("SOURCE", source.dtype, source_part),
        ("TARGET", target.dtype, target_part),
    ):
        definitions[role] = _opencl_name(part)
        definitions[f"{role}_IS_HALF"] = int(part == np.float16)
        definitions[f"{role}_IS_COMPLEX"] = int(dtype.kind == "c")
    saturated = None
    if target.dtype.kind in "iu":
        limits = np.iinfo(target.dtype)
        definitions["LOWEST"] = f"{limits.min}.0f"
        definitions["ABOVE_HIGHEST"] = f"{limits.max + 1}.0f"
        saturated = zeroed(device, empty(device, (1,), np.uint64))

    layout = [source.offset // source_part.itemsize, target.offset // target_part.itemsize]
    for length, source_stride, target_stride in axes:
        layout += [
            length,
            source_stride // source_part.itemsize,
            target_stride // target_part.itemsize,
        ]
    width = axes[-1][0]
    program = load_program(device, "_device/convert.cl", sweep=None, **definitions)
    program.over_rows(
        "convert", source.size // width, width, source, target, longs(*layout), saturated
    )
    return 0 if saturated is None else int(saturated.get()[0])


def _merged_axes(source: cl_array.Array, target: cl_array.Array) -> list[tuple[int, int, int]]:
    """List (length, source stride, target stride), joining axes that both store as one."""
    axes: list[tuple[int, int, int]] = []
    for length, from_stride, to_stride in zip(
        source.shape, source.strides, target.strides, strict=True
    ):
        if length == 1:
            continue
        if axes and axes[-1][1:] == (length * from_stride, length * to_stride):
            length *= axes.pop()[0]
        axes.append((length, from_stride, to_stride))
    return axes or [(1, 0, 0)]


def _part_type(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def _opencl_name(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return _FLOAT_NAMES[dtype.itemsize]
    return ("" if dtype.kind == "i" else "u") + _INTEGER_NAMES[dtype.itemsize]
