"""Returning a result as scikit-image would, in the place where its image was."""

from typing import Any

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, packed
from cle_fft._device.outputs import moved_to_host, placed_like
from cle_fft._operators.fourier import device_computes, floating_type


def returned_like(device: Device, result: cl_array.Array, image: AnyArray) -> Any:
    """Return a result that has no further use, in the image's floating-point type."""
    dtype = floating_type(image.dtype)
    values = packed(device, result, dtype if device_computes(device, dtype) else result.dtype)
    if isinstance(image, np.ndarray):
        return moved_to_host(device, values).astype(dtype, copy=False)
    return placed_like(device, values, image)
