"""The public functions: SciPy's rules for types and special cases."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cle_fft._device import views
from cle_fft._device.context import Device, current_device
from cle_fft._device.inputs import AnyArray, ArrayInput, as_array, fill, packed, packed_copy
from cle_fft._device.libraries import takes_cle_arrays
from cle_fft._device.outputs import placed_like
from cle_fft._device.summary import summarise
from cle_fft._operators.fourier import device_computes, floating_type, on_the_host, warn_of_host
from cle_fft.notes import tell_of
from cle_fft.signal import _methods
from cle_fft.signal._problem import describe, require_mode

# Below this product of the two norms, a float64 FFT rounds to the exact integers.
_MAX_EXACT_NORMS = 2.0**46


@takes_cle_arrays
def fftconvolve(
    in1: ArrayInput, in2: ArrayInput, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Any:
    """Convolve two arrays by FFT, as `scipy.signal.fftconvolve` does.

    Examples
    --------
    >>> from cle_fft import signal
    >>> signal.fftconvolve([1, 2, 3], [1, 10]).round(9)
    array([ 1., 12., 23., 30.])
    """
    device = current_device()
    first, second = _inputs(device, in1, in2, mode)
    if first.size == 0 or second.size == 0:
        return np.array([])
    dtype = np.result_type(floating_type(first.dtype), floating_type(second.dtype))
    if first.ndim == 0 or not device_computes(device, dtype):
        return _by_scipy(device, "fftconvolve", first, second, dtype, mode, axes)
    problem = describe(first, second, mode, axes)
    result_type = dtype
    if not problem.overlap_axes:
        # It is a plain product, for which SciPy keeps integers.
        result_type = np.result_type(first.dtype, second.dtype).newbyteorder("=")
        dtype = np.dtype(np.int64) if result_type.kind in "biu" else dtype
    result = _methods.by_fft(device, problem, dtype)
    return placed_like(device, packed(device, result, result_type), first, second)


def oaconvolve(
    in1: ArrayInput, in2: ArrayInput, mode: str = "full", axes: int | Sequence[int] | None = None
) -> Any:
    """Give the result of `scipy.signal.oaconvolve`.

    It is `fftconvolve`, whose engine cuts real float32 input into blocks wherever that is faster.
    """
    return fftconvolve(in1, in2, mode, axes)


@takes_cle_arrays
def convolve(in1: ArrayInput, in2: ArrayInput, mode: str = "full", method: str = "auto") -> Any:
    """Convolve two arrays, as `scipy.signal.convolve` does.

    `method="auto"` takes the faster of "direct" and "fft" that is exact for integers.

    Examples
    --------
    >>> from cle_fft import signal
    >>> signal.convolve([1, 2, 3], [1, 10], "same")
    array([ 1, 12, 23])
    """
    device = current_device()
    first, second = _inputs(device, in1, in2, mode)
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f"Acceptable method flags are 'auto', 'direct', or 'fft', got {method!r}.")
    if first.size == 0 or second.size == 0:
        raise ValueError(f"in1 and in2 cannot be empty, got {first.shape} and {second.shape}.")
    result_type = np.result_type(first.dtype, second.dtype).newbyteorder("=")
    is_whole = result_type.kind in "biu"
    fft_type = floating_type(result_type)
    direct_type = np.dtype(np.int64) if is_whole else fft_type
    if first.ndim == 0 or not device_computes(device, fft_type if method == "fft" else direct_type):
        return _by_scipy(device, "convolve", first, second, fft_type, mode, method)

    problem = describe(first, second, mode)
    if method == "direct" or (
        method == "auto"
        and (
            _methods.direct_is_faster(device, problem, direct_type, fft_type)
            or (is_whole and not _fft_is_exact(device, first, second))
        )
    ):
        result = _methods.directly(device, problem, direct_type)
    else:
        result = _methods.by_fft(device, problem, fft_type)
        if is_whole:
            result = packed(device, result, np.int64)
        elif not np.isfinite(views.sliced(result, (0,) * result.ndim).get()):
            tell_of(
                "not_finite",
                "Use of fft convolution on input with NAN or inf results in NAN or inf output. "
                "method='direct' keeps them from spreading.",
            )
    return placed_like(device, packed(device, result, result_type), first, second)


@takes_cle_arrays
def correlate(in1: ArrayInput, in2: ArrayInput, mode: str = "full", method: str = "auto") -> Any:
    """Cross-correlate two arrays, as `scipy.signal.correlate` does; see `convolve` for `method`.

    Examples
    --------
    >>> from cle_fft import signal
    >>> signal.correlate([1, 2, 3], [1, 10], "valid")
    array([21, 32])
    """
    device = current_device()
    first, second = _inputs(device, in1, in2, mode)
    mirrored: Any = views.view(second, np.flip) if second.ndim else second
    if second.dtype.kind == "c" and isinstance(second, np.ndarray):
        mirrored = np.conj(mirrored)
    elif second.dtype.kind == "c":
        conjugate = packed_copy(device, mirrored, second.dtype)
        fill(device, views.imaginary_part(conjugate), views.imaginary_part(mirrored), gain=-1)
        mirrored = conjugate
    return convolve(first, mirrored, mode, method)


def _inputs(
    device: Device, in1: ArrayInput, in2: ArrayInput, mode: str
) -> tuple[AnyArray, AnyArray]:
    first, second = (
        value
        if isinstance(value, np.ndarray) and value.dtype == object
        else as_array(device, value, name, may_be_empty=True)
        for value, name in ((in1, "in1"), (in2, "in2"))
    )
    if first.ndim != second.ndim:
        raise ValueError(
            "in1 and in2 should have the same dimensionality, got shapes "
            f"{first.shape} and {second.shape}. Add axes of length 1."
        )
    require_mode(mode)
    return first, second


def _by_scipy(
    device: Device, name: str, first: AnyArray, second: AnyArray, dtype: np.dtype, *options: object
) -> Any:
    """For single numbers, and types that the device lacks."""
    import scipy.fft
    import scipy.signal

    if first.ndim:
        warn_of_host(device, dtype)
    arrays = on_the_host(first, device), on_the_host(second, device)
    with scipy.fft.set_backend("scipy", only=True), scipy.fft.set_workers(-1):
        return placed_like(device, getattr(scipy.signal, name)(*arrays, *options), first, second)


def _fft_is_exact(device: Device, *arrays: AnyArray) -> bool:
    if not device.has_doubles:
        return False
    squares = (
        summarise(device, packed(device, array)).mean_square() * array.size for array in arrays
    )
    return math.prod(squares) < _MAX_EXACT_NORMS**2
