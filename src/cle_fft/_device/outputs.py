"""Checking a destination and putting a result into it."""

import contextlib
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array

from cle_fft._device.complex_array import complex_type
from cle_fft._device.context import Device
from cle_fft._device.convert import convert
from cle_fft._device.device_array import DeviceArray
from cle_fft._device.inputs import AnyArray, adopt, is_packed, mapped, packed
from cle_fft._device.libraries import array_type
from cle_fft._device.memory import lend
from cle_fft.notes import tell_of


def check_destination(
    device: Device, destination: object, shape: tuple[int, ...], *, is_complex: bool = False
) -> None:
    """Raise unless `destination` is None or can take a result of this shape and kind."""
    if destination is None:
        return
    if not isinstance(destination, np.ndarray | cl_array.Array):
        raise TypeError(
            f"destination must be a cle, pyopencl or NumPy array, got "
            f"{type(destination).__name__}. Leave it out to get a new array."
        )
    if destination.shape != shape:
        raise ValueError(
            f"destination has shape {destination.shape}, but the result has shape {shape}. "
            "Pass an array of that shape, or leave destination out."
        )
    if destination.dtype.kind not in ("c" if is_complex else "iufc"):
        raise TypeError(
            f"destination has dtype {destination.dtype}, which cannot hold the result. Pass a "
            f"{'complex64' if is_complex else 'float32'} array, or leave destination out."
        )
    if isinstance(destination, cl_array.Array):
        adopt(device, destination, "destination")
    elif not destination.flags.writeable:
        raise ValueError("destination is read-only. Pass a writeable array, or leave it out.")


def writable_in_place(destination: AnyArray | None, source: AnyArray) -> cl_array.Array | None:
    """Return `destination` if kernels may write floats to it while they read `source`."""
    if not isinstance(destination, cl_array.Array) or not is_packed(destination):
        return None
    if isinstance(source, cl_array.Array) and _root_buffer(source) == _root_buffer(destination):
        return None
    return destination


@contextlib.contextmanager
def written_by_kernels(device: Device, destination: np.ndarray) -> Iterator[cl_array.Array]:
    """Lend an array for which `is_lendable` holds, and wait until the host can read it."""
    lent = lend(device, destination)
    yield lent
    with mapped(device, lent, cl.map_flags.READ):
        pass


def deliver(device: Device, result: cl_array.Array, destination: AnyArray | None) -> Any:
    """Fill `destination` from a packed result; a real one takes the real part.

    Returns the destination, in the type of results if it is on the device, or else the result.
    """
    if destination is None:
        return _as_result(device, result)
    if destination is not result:
        if isinstance(destination, np.ndarray):
            saturated = fill_on_host(result.get(), destination)
        else:
            saturated = convert(device, result, destination)
        if saturated:
            tell_of(
                "output_saturated",
                f"{saturated} of {result.size} voxels lie outside the range of "
                f"{destination.dtype} and were saturated. A float32 destination keeps them.",
            )
    if isinstance(destination, np.ndarray):
        return destination
    if destination.queue != device.queue:
        device.queue.finish()  # Its owner will read it on a queue that does not wait for ours.
    return _as_result(device, destination)


def placed_like(device: Device, result: AnyArray, *inputs: AnyArray | None) -> Any:
    """Return a packed result on the device if any input is there, and otherwise as NumPy."""
    if not any(isinstance(array, cl_array.Array) for array in inputs):
        return result if isinstance(result, np.ndarray | np.generic) else result.get()
    return _as_result(device, packed(device, result, result.dtype))


def moved_to_host(device: Device, result: cl_array.Array) -> np.ndarray:
    """Return the values of a packed array that has no further use. A CPU's are not copied."""
    if not device.is_cpu:
        return result.get()
    # A mapping would not keep memory that NumPy has lent.
    if isinstance(lender := getattr(result.base_data, "hostbuf", None), np.ndarray):
        with mapped(device, result, cl.map_flags.READ):
            return lender.reshape(-1)[: result.size].reshape(result.shape)
    # The view keeps the buffer alive, and unmaps it at its own end.
    flags = cast(cl.map_flags, cl.map_flags.READ | cl.map_flags.WRITE)
    buffer = cast(cl.Buffer, result.data)
    return cl.enqueue_map_buffer(device.queue, buffer, flags, 0, result.shape, result.dtype)[0]


def fill_on_host(values: np.ndarray, destination: np.ndarray) -> int:
    if destination.dtype.kind != "c":
        values = values.real
    if destination.dtype.kind not in "iu":
        destination[...] = values
        return 0
    limits = np.iinfo(destination.dtype)
    rounded = np.rint(values)
    # The highest value of a wide type is no float32, but the one above it is.
    too_low, too_high = rounded < float(limits.min), rounded >= float(limits.max + 1)
    outside = too_low | too_high | np.isnan(rounded)
    rounded[outside] = 0
    destination[...] = rounded
    destination[too_low] = limits.min
    destination[too_high] = limits.max
    return int(np.count_nonzero(outside))


def _as_result(device: Device, array: cl_array.Array) -> cl_array.Array:
    kind = array_type(device.context)
    if array.dtype == np.complex64:
        kind = complex_type(device.context)
    elif array.dtype.char in "dD":
        kind = DeviceArray  # The prototype's arithmetic refuses double precision.
    if type(array) is kind:
        return array
    return kind(
        device.queue,
        array.shape,
        array.dtype,
        data=array.base_data,
        offset=array.offset,
        strides=array.strides,
    )


def _root_buffer(array: cl_array.Array) -> object:
    buffer = array.base_data
    if not isinstance(buffer, cl.MemoryObjectHolder):
        return buffer
    return buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or buffer
