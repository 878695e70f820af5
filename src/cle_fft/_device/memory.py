"""Allocating device arrays, and refusing jobs that cannot fit."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import DTypeLike

from cle_fft._device import forking, libraries
from cle_fft._device.context import Device
from cle_fft._device.hardware import shares_host_memory
from cle_fft._device.host_memory import available_host_bytes
from cle_fft._device.libraries import array_type

_HUGE_PAGE_BYTES = 2 << 20
# Asking the system for its free memory would slow down small calls.
_TRIVIAL_BYTES = 64 << 20
_COMFORTABLE_SHARE = 0.7
_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)
# pyvkfft gives its code only as text: no memory on the host, none on the device, and a failed
# launch, which is how a driver that allocates at first use says so.
_VKFFT_OUT_OF_MEMORY = ("VkFFT error 1:", "VkFFT error 4001:", "VkFFT error 4039:")
_PYCLESPERANTO_OUT_OF_MEMORY = "Error: Failed to allocate"
# NVIDIA's driver hangs or fails on a fill of 2 GiB or more.
_MAX_FILL_BYTES = 1 << 30
_REMEDY = "Work in smaller tiles with cle_fft.tiled, or select a device with more memory."


def empty(device: Device, shape: Sequence[int], dtype: DTypeLike = np.float32) -> cl_array.Array:
    """Allocate an uninitialised C-ordered array."""
    forking.before_use()
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes == 0:  # OpenCL has no empty buffers.
        return array_type(device.context)(device.queue, tuple(shape), dtype)
    buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, nbytes)
    if nbytes >= 2 * _HUGE_PAGE_BYTES and device.is_cpu and device.is_pocl:
        _request_huge_pages(device, buffer)
    return _array_in(device, buffer, tuple(shape), dtype)


def uploaded(device: Device, values: np.ndarray) -> cl_array.Array:
    """Copy a C-ordered NumPy array without waiting for the queue."""
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(device.context, flags, hostbuf=values)
    return _array_in(device, buffer, values.shape, values.dtype)


def lend(device: Device, values: np.ndarray) -> cl_array.Array:
    """Lend a C-ordered NumPy array to a CPU device, without a copy."""
    access = cl.mem_flags.READ_WRITE if values.flags.writeable else cl.mem_flags.READ_ONLY
    buffer = _LentBuffer(device.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=values)
    buffer.queue = device.queue
    return _array_in(device, buffer, values.shape, values.dtype)


def _array_in(
    device: Device, buffer: cl.Buffer, shape: tuple[int, ...], dtype: DTypeLike
) -> cl_array.Array:
    # pyopencl's constructor takes a tenth of a small convolution's time; copy.copy is slow too.
    template = _without_memory(device, libraries.owner, shape, np.dtype(dtype))
    array = object.__new__(type(template))
    array.__dict__ = template.__dict__ | {"base_data": buffer, "events": []}
    return array


@functools.lru_cache(maxsize=256)
def _without_memory(
    device: Device, _owner: object, shape: tuple[int, ...], dtype: np.dtype
) -> cl_array.Array:
    """The owner is part of the key, since it decides the type."""
    kind = array_type(device.context)
    return kind(device.queue, tuple(map(int, shape)), dtype, data=object())


class _LentBuffer(cl.Buffer):
    """A buffer in the memory of a NumPy array."""

    queue: cl.CommandQueue

    def __del__(self) -> None:
        # From here on the memory may be freed or changed, so no kernel must still be using it.
        if hasattr(self, "queue") and not forking.is_forked():
            self.queue.finish()


def zeroed(device: Device, array: cl_array.Array) -> cl_array.Array:
    buffer = cast(cl.Buffer, array.data)
    # Some drivers fill with one pattern at a time.
    zero = np.zeros(1, array.dtype)
    for start in range(0, array.nbytes, _MAX_FILL_BYTES):
        length = min(array.nbytes - start, _MAX_FILL_BYTES)
        cl.enqueue_fill_buffer(device.queue, buffer, zero, start, length)
    return array


def require_memory(device: Device, buffer_bytes: Sequence[int]) -> None:
    """Raise MemoryError unless buffers of these sizes fit the device together."""
    needed, largest = sum(buffer_bytes), max(buffer_bytes)
    available = _available_bytes(device, needed)
    if needed > available:
        raise MemoryError(
            f"This job needs {_in_words(needed)}, and {_in_words(available)} are available on "
            f"{device.name}. {_REMEDY}"
        )
    if largest > device.largest_buffer_bytes:
        raise MemoryError(
            f"This job needs {_in_words(largest)} in one buffer, and at most "
            f"{_in_words(device.largest_buffer_bytes)} are available per buffer on "
            f"{device.name}. {_REMEDY}"
        )


@contextlib.contextmanager
def reporting_exhaustion(device: Device, needed: int) -> Iterator[None]:
    """Turn a driver's allocation failure into MemoryError.

    GPU drivers allocate at first use, so the block has to cover launches as well.
    """
    try:
        yield
    except (cl.Error, RuntimeError) as error:
        if not _is_exhaustion(error):
            raise
        raise MemoryError(
            f"{device.name} ran out of memory ({error}). This job needs {_in_words(needed)}; at "
            f"most {_in_words(_available_bytes(device, needed))} are available, less what other "
            f"arrays and programs hold. {_REMEDY}"
        ) from error


def comfortable_bytes(device: Device) -> int:
    """Return how much one job can take while other programs keep running."""
    return _comfortable_bytes(device.memory_bytes, device.shares_host_memory, jobs=1)


def is_trivial(nbytes: int) -> bool:
    """Tell whether so many bytes are there without asking."""
    return nbytes <= _within_limit(_TRIVIAL_BYTES)


def comfortable_bytes_each(devices: Sequence[cl.Device], workers: int) -> int:
    """Return how much each of this host's workers can take, if the devices are dealt out in turn.

    Any worker may get any tile, so the smallest share counts.
    """
    return min(
        _comfortable_bytes(
            device.global_mem_size // len(range(number, workers, len(devices))),
            shares_host_memory(device),
            jobs=workers,
        )
        for number, device in enumerate(devices[:workers])
    )


def _comfortable_bytes(device_bytes: int, is_shared: bool, jobs: int) -> int:
    # A card's job keeps less than half of its bytes on the host.
    host_bytes = available_host_bytes() * (1 if is_shared else 2) // jobs
    return _within_limit(int(_COMFORTABLE_SHARE * min(device_bytes, host_bytes)))


def _is_exhaustion(error: Exception) -> bool:
    if isinstance(error, cl.Error):
        return getattr(error, "code", None) in _OUT_OF_MEMORY
    return str(error).startswith((*_VKFFT_OUT_OF_MEMORY, _PYCLESPERANTO_OUT_OF_MEMORY))


def _available_bytes(device: Device, needed: int) -> int:
    available = device.memory_bytes
    if device.shares_host_memory and needed > _TRIVIAL_BYTES:
        available = min(available, available_host_bytes())
    return _within_limit(available)


def _within_limit(available: int) -> int:
    limit = os.environ.get("CLE_FFT_MEMORY_LIMIT")
    if not limit:
        return available
    if not limit.isdecimal():
        raise ValueError(
            f"CLE_FFT_MEMORY_LIMIT is {limit!r}. Set it to a number of bytes, or unset it."
        )
    return min(available, int(limit))


def _in_words(nbytes: int) -> str:
    return f"{nbytes} bytes ({nbytes / 2**20:,.1f} MiB)"


def _request_huge_pages(device: Device, buffer: cl.Buffer) -> None:
    """Spare a fresh buffer most of its page faults, as NumPy does for large arrays."""
    if sys.platform != "linux":
        return
    # PoCL maps in place, so the address of the first byte is the buffer's.
    first_byte, _ = cl.enqueue_map_buffer(
        device.queue, buffer, cl.map_flags.READ, 0, (1,), np.dtype("u1"), is_blocking=False
    )
    address = first_byte.ctypes.data
    first_byte.base.release(device.queue)  # type: ignore[union-attr]
    skipped = -address % mmap.PAGESIZE
    ctypes.CDLL(None).madvise(
        ctypes.c_void_p(address + skipped),
        ctypes.c_size_t(buffer.size - skipped),
        mmap.MADV_HUGEPAGE,
    )
