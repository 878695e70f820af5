"""Returning a result as scikit-image would, in the place where its image was."""

from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, mapped, packed
from cle_fft._device.outputs import moved_to_host, placed_like
from cle_fft._operators.fourier import device_computes, floating_type


def taken_to_host(device: Device, result: cl_array.Array) -> np.ndarray:
    """As `moved_to_host`, also for a transform by SciPy, whose memory a mapping would not keep."""
    lender = getattr(result.base_data, "hostbuf", None)
    if not isinstance(lender, np.ndarray):
        return moved_to_host(device, result)
    with mapped(device, result, cl.map_flags.READ):
        return lender.reshape(-1)[: result.size].reshape(result.shape)


def returned_like(device: Device, result: cl_array.Array, image: AnyArray) -> Any:
    """Return a result that has no further use, in the image's floating-point type."""
    dtype = floating_type(image.dtype)
    values = packed(device, result, dtype if device_computes(device, dtype) else result.dtype)
    if isinstance(image, np.ndarray):
        return taken_to_host(device, values).astype(dtype, copy=False)
    return placed_like(device, values, image)
