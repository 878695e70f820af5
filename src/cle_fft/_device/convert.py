"""Copying between device arrays of any strides and number types, on the device."""

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided
from cle_fft._device.context import Device
from cle_fft._device.memory import empty, zeroed
from cle_fft._device.programs import load_program


def convert(
    device: Device, source: cl_array.Array, target: cl_array.Array, gain: float = 1.0
) -> int:
    """Fill `target` from `source` times `gain`. They have one shape and do not overlap.

    A real target takes the real part. Integers wrap into an integer target; float32 and float64
    are rounded and saturated. Returns the number of values that were out of range.
    """
    layout = strided.layout_of(source, target)
    target_part = strided.real_type(target.dtype)
    gain_type = np.dtype(np.float32) if target_part == np.float16 else target_part
    definitions: dict[str, str | int] = {
        "AXES": layout.outer_axes,
        "GAIN": strided.opencl_name(gain_type),
        "TARGET_IS_BOOL": int(target.dtype.kind == "b"),
    }
    for role, dtype in (("SOURCE", source.dtype), ("TARGET", target.dtype)):
        definitions[role] = strided.opencl_name(dtype)
        definitions[f"{role}_IS_HALF"] = int(dtype == np.float16)
        definitions[f"{role}_IS_COMPLEX"] = int(dtype.kind == "c")
    saturated = None
    if target.dtype.kind in "iu" and source.dtype.kind in "fc":
        limits = np.iinfo(target.dtype)
        definitions["LOWEST"] = f"{limits.min}.0f"
        definitions["ABOVE_HIGHEST"] = f"{limits.max + 1}.0f"
        saturated = zeroed(device, empty(device, (1,), np.uint64))

    program = load_program(device, strided.SOURCE, "_device/convert.cl", sweep=None, **definitions)
    typed_gain = np.uint8(gain) if gain_type.kind == "b" else gain_type.type(gain)
    program.over_rows(
        "convert", layout.rows, layout.width, source, target, layout.packed, typed_gain, saturated
    )
    return 0 if saturated is None else int(saturated.get()[0])
