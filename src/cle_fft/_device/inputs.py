"""Taking whatever array a user has onto the device."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias, TypeGuard, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import ArrayLike, DTypeLike

from cle_fft._device import views
from cle_fft._device.context import Device
from cle_fft._device.convert import convert
from cle_fft._device.memory import empty, lend, uploaded, zeroed
from cle_fft._device.views import AnyArray

# What a user may pass: these, or an array of pyclesperanto, CuPy or torch.
ArrayInput: TypeAlias = ArrayLike | cl_array.Array

# Up to here, a turn of the queue takes longer than an extra copy.
_SMALL_SIZE = 1 << 16
_WIDENED_ON_HOST = 1 << 10


def as_array(device: Device, value: object, name: str, *, may_be_empty: bool = False) -> AnyArray:
    """Check an argument and return it as a NumPy or device array, uncopied where possible."""
    array: AnyArray
    if isinstance(value, cl_array.Array):
        array = value
        adopt(device, array, name)
    else:
        array = on_host(value, name)
    require_numbers(array, name, may_be_empty=may_be_empty)
    return array


def require_numbers(array: Any, name: str, *, may_be_empty: bool = False) -> None:
    if array.dtype.kind not in "biufc":
        found = f"dtype {array.dtype}" if array.shape else type(array.item()).__name__
        raise TypeError(f"{name} must be an array of numbers, got {found}.")
    if 0 in array.shape and not may_be_empty:
        raise ValueError(
            f"{name} is empty: its shape is {array.shape}. Every axis needs at least one element."
        )


def adopt(device: Device, array: cl_array.Array, name: str) -> None:
    """Make sure that kernels on the device's queue can safely use `array`."""
    if array.context != device.context:
        raise ValueError(
            f"{name} belongs to another OpenCL context than this call's ({device.name}). Each "
            f"cle has its own, and selecting a device makes a new one. Pass {name}.get() instead."
        )
    if not array.dtype.isnative or array.dtype.char in "gG":
        raise TypeError(
            f"{name} has dtype {array.dtype.str}, which the device cannot read. "
            f"Pass it through the host with {name}.get()."
        )
    if array.queue != device.queue:
        array.finish()
        if array.queue is not None:
            array.queue.finish()


def is_packed(array: AnyArray, dtype: DTypeLike = np.float32) -> bool:
    """Tell whether our kernels can use the array as it is."""
    return (
        isinstance(array, cl_array.Array)
        and array.dtype == dtype
        and array.offset == 0
        and array.flags.c_contiguous
    )


def packed(device: Device, array: AnyArray, dtype: DTypeLike = np.float32) -> cl_array.Array:
    """Return `array` itself if our kernels can read it, or else a copy that they can."""
    if isinstance(array, cl_array.Array) and is_packed(array, dtype):
        return array
    return packed_copy(device, array, dtype)


def readable(device: Device, array: AnyArray, dtype: DTypeLike = np.float32) -> cl_array.Array:
    """As `packed`, but it may be the user's own memory: never write to it, and never keep it."""
    if is_lendable(array, device, dtype):
        return lend(device, array)
    return packed(device, array, dtype)


def is_lendable(
    array: object, device: Device, dtype: DTypeLike = np.float32
) -> TypeGuard[np.ndarray]:
    """Tell whether our kernels can work in the memory of a NumPy array."""
    if not (isinstance(array, np.ndarray) and device.is_cpu):
        return False
    return array.dtype == dtype and array.flags.c_contiguous and array.flags.aligned


def packed_copy(device: Device, array: AnyArray, dtype: DTypeLike = np.float32) -> cl_array.Array:
    """Return a new C-ordered device array with the values of `array`."""
    if isinstance(array, np.ndarray) and 0 < array.size <= _SMALL_SIZE:
        return uploaded(device, np.asarray(array, dtype, order="C"))
    copy = empty(device, array.shape, dtype)
    if copy.size == 0:
        return copy
    if isinstance(array, cl_array.Array):
        convert(device, array, copy)
    elif device.is_cpu:
        # One pass casts, reorders and uploads.
        with mapped(device, copy, cl.map_flags.WRITE) as view:
            np.copyto(view, array, casting="unsafe")
    elif array.dtype.kind in "biu" and array.itemsize < copy.dtype.itemsize:
        _upload_and_widen(device, array, copy)
    else:
        cl.enqueue_copy(
            device.queue, cast(cl.Buffer, copy.data), np.ascontiguousarray(array, dtype)
        )
    return copy


def _upload_and_widen(device: Device, integers: np.ndarray, target: cl_array.Array) -> None:
    """Send narrow integers as they are, and widen them in `target` without a second buffer.

    They go to its end. Each pass widens as many as fit ahead of those that are still to be read.
    """
    values = np.ascontiguousarray(integers, integers.dtype.newbyteorder("=")).ravel()
    buffer, start = cast(cl.Buffer, target.data), target.nbytes - values.nbytes
    cl.enqueue_copy(device.queue, buffer, values, dst_offset=start)
    narrow = cl_array.Array(device.queue, values.shape, values.dtype, data=buffer, offset=start)
    wide, done = views.reshaped(target, values.shape), 0
    while values.size - done > _WIDENED_ON_HOST:
        end = (start + done * values.itemsize) // wide.dtype.itemsize
        convert(
            device, views.sliced(narrow, slice(done, end)), views.sliced(wide, slice(done, end))
        )
        done = end
    rest = values[done:].astype(wide.dtype)
    cl.enqueue_copy(device.queue, buffer, rest, dst_offset=target.nbytes - rest.nbytes)


def padded(
    device: Device, array: AnyArray, starts: Sequence[int], shape: Sequence[int], dtype: DTypeLike
) -> cl_array.Array:
    """Return a packed array of zeros with `array` in it, from `starts` on, to be read only."""
    if tuple(shape) == array.shape:
        return readable(device, array, dtype)
    result = zeroed(device, empty(device, shape, dtype))
    fill(device, views.box(result, starts, array.shape), array)
    return result


def fill(device: Device, target: cl_array.Array, array: AnyArray, gain: float = 1.0) -> None:
    """Write a host or device array, times `gain`, to a view of a device array."""
    source = readable(device, array, target.dtype) if isinstance(array, np.ndarray) else array
    convert(device, source, target, gain)


@contextlib.contextmanager
def mapped(device: Device, array: cl_array.Array, flags: cl.map_flags) -> Iterator[np.ndarray]:
    """View a packed array from the host. On a CPU device nothing is copied."""
    buffer = cast(cl.Buffer, array.data)
    view, _ = cl.enqueue_map_buffer(device.queue, buffer, flags, 0, array.shape, array.dtype)
    try:
        yield view
    finally:
        view.base.release(device.queue)  # type: ignore[union-attr]


def on_host(value: Any, name: str) -> np.ndarray:
    if isinstance(value, cl_array.Array):
        return value.get()
    if np.ma.is_masked(value):
        raise TypeError(
            f"{name} is a masked array, and its mask would be ignored. "
            f"Choose values for the masked elements with {name}.filled(value)."
        )
    if hasattr(value, "detach") and hasattr(value, "cpu"):
        # A torch tensor; NumPy has no bfloat16, and takes no lazy conjugates.
        value = value.detach().cpu().resolve_conj()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    elif hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        value = value.get()  # CuPy refuses implicit conversion.
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error


def lazy_array(value: Any, name: str) -> Any:
    """Return an array of numbers that can be sliced, without reading one that is lazy."""
    is_sliceable = hasattr(value, "shape") and isinstance(getattr(value, "dtype", None), np.dtype)
    is_elsewhere = isinstance(value, cl_array.Array) or hasattr(value, "__cuda_array_interface__")
    if not is_sliceable or is_elsewhere or isinstance(value, np.ndarray | np.generic):
        value = on_host(value, name)
    if np.isnan(value.shape).any():
        raise ValueError(f"{name} has chunks of unknown size. Call {name}.compute_chunk_sizes().")
    require_numbers(value, name)
    return value
