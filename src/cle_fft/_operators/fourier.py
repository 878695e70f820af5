"""Plain transforms of any array, on whichever engine can do them."""

import functools
import math

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device.context import Device
from cle_fft._device.inputs import AnyArray, packed
from cle_fft._engines import INSTALL_HINT, select_engine
from cle_fft._engines.cache import within_memory
from cle_fft._engines.cpu import CpuEngine
from cle_fft._engines.interface import Fourier
from cle_fft._engines.sizes import next_smooth
from cle_fft.notes import tell_of


def floating_type(dtype: np.dtype) -> np.dtype:
    """Return the type that SciPy computes in."""
    if dtype.kind not in "fc":
        return np.dtype(np.float64)
    return np.result_type(dtype.newbyteorder("="), np.float32)


def device_computes(device: Device, dtype: np.dtype) -> bool:
    return dtype.kind != "O" and dtype.char not in ("gG" if device.has_doubles else "gGdD")


def warn_of_host(device: Device, dtype: np.dtype) -> None:
    tell_of(
        "slow_path",
        f"{device.name} cannot compute in {dtype}, so SciPy does it on the host. "
        "Cast to float32 or complex64 to use the device.",
    )


@functools.cache
def _warn_of_doubles(device: Device) -> None:
    tell_of(
        "slow_path",
        "cle-fft's own GPU kernels transform in single precision, so SciPy does double "
        "precision "
        f"on the host. To use {device.name}, cast to float32 or complex64, or install "
        f"{INSTALL_HINT}.",
    )


def on_the_host(array: AnyArray, device: Device) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else packed(device, array, array.dtype).get()


def transform(device: Device, fourier: Fourier, source: AnyArray) -> AnyArray:
    """Return a new packed array, on the host or the device, in SciPy's precision."""
    engine, dtype = select_engine(device), floating_type(source.dtype)
    size = math.prod(fourier.signal_shape(source.shape))
    spectrum_bytes = size * np.result_type(dtype, np.complex64).itemsize

    def compute() -> AnyArray:
        if not engine.computes(dtype):
            if device_computes(device, dtype):
                _warn_of_doubles(device)
            else:
                warn_of_host(device, dtype)
            return CpuEngine(device).transform(fourier, on_the_host(source, device))
        if isinstance(source, np.ndarray) or not device_computes(device, dtype):
            return engine.transform(fourier, on_the_host(source, device).astype(dtype, copy=False))
        values = source if source.dtype == dtype else packed(device, source, dtype)
        return engine.transform(fourier, values)

    # The result, and as much again for the input or for the check of a new plan.
    return within_memory(device, [spectrum_bytes // (1 + fourier.is_real)] * 2, compute)


def transform_on_device(device: Device, fourier: Fourier, source: AnyArray) -> cl_array.Array:
    result = transform(device, fourier, source)
    return packed(device, result, result.dtype)


def transform_cost(length: int, dtype: np.dtype) -> float:
    """Estimate the time of a plain transform with its copies, in nanoseconds of one CPU core."""
    return length * (1.5 + 0.25 * math.log2(length + 1)) * dtype.itemsize / 4


def fast_length(length: int) -> int:
    """Round up to a length that every engine transforms quickly, as real data too."""
    return 2 * next_smooth(-(-length // 2), (2, 3, 5))
