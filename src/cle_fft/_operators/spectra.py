"""Spectra of periodic images, and formulas on them; see spectra.cl."""

import math
from typing import NamedTuple

import numpy as np
import pyopencl.array as cl_array

from cle_fft._device import strided
from cle_fft._device.context import Device
from cle_fft._device.inputs import packed_copy
from cle_fft._device.memory import empty
from cle_fft._device.programs import Program
from cle_fft._engines import select_engine
from cle_fft._engines.cpu import periodic
from cle_fft._engines.interface import Fourier, as_triple
from cle_fft._operators.fourier import device_computes, floating_type, transform_on_device
from cle_fft._operators.survey import program_of_reals
from cle_fft.notes import tell_of

# Its square is still a float32.
_MAX_PERIOD = 1e18


class Spectrum(NamedTuple):
    """Packed values on the device, along the last axes. Only half of a real image's are kept."""

    values: cl_array.Array
    lengths: tuple[int, ...]
    is_real: bool


def working_type(device: Device, dtype: np.dtype) -> np.dtype:
    """Return the type that scikit-image computes in, or the nearest that the device has."""
    wanted = floating_type(dtype)
    single, double = map(np.dtype, "FD" if wanted.kind == "c" else "fd")
    if wanted == single:
        return single
    if device_computes(device, double):
        return double
    tell_of(
        "single_precision",
        f"{device.name} has no double precision, so this is computed in {single}. "
        f"Cast the image to {single} to accept that.",
    )
    return single


def spectrum_of(device: Device, image: cl_array.Array, ndim: int | None = None) -> Spectrum:
    """Transform the last `ndim` axes, or all, of a packed floating-point image."""
    axes = tuple(range(image.ndim))[-(ndim or image.ndim) :]
    lengths, is_real = image.shape[axes[0] :], image.dtype.kind != "c"
    if _takes_own_kernels(device, lengths):
        return Spectrum(periodic.forward(device, image, len(axes)), lengths, is_real)
    values = transform_on_device(device, Fourier(axes, lengths, is_real=is_real), image)
    return Spectrum(values, lengths, is_real)


def image_of(device: Device, spectrum: Spectrum) -> cl_array.Array:
    """Transform back. This may overwrite the spectrum."""
    values, lengths, is_real = spectrum
    if _takes_own_kernels(device, lengths):
        return periodic.inverse(device, values, lengths, is_real)
    axes = tuple(range(values.ndim))[-len(lengths) :]
    return transform_on_device(device, Fourier(axes, lengths, True, is_real), values)


def butterworth(
    device: Device,
    image: cl_array.Array,
    ndim: int,
    order: float,
    *,
    shortest_period: float = 0.0,
    longest_period: float = 0.0,
    is_squared: bool = True,
) -> cl_array.Array:
    """Keep the periods between two limits, in pixels, along the last `ndim` axes. 0 is no limit."""
    spectrum = spectrum_of(device, image, ndim)
    values, real = spectrum.values, strided.real_type(image.dtype)
    *outer, columns = (np.fft.fftfreq(length) ** 2 for length in spectrum.lengths)
    rows, width = np.ravel(sum(np.ix_(*outer))), values.shape[-1]
    _program(device, real).over_rows(
        "apply_butterworth",
        values.size // width,
        width,
        np.int64(len(rows)),
        np.int64(width),
        packed_copy(device, rows, real),
        packed_copy(device, columns, real),
        *(real.type(min(period, _MAX_PERIOD) ** 2) for period in (shortest_period, longest_period)),
        real.type(order),
        np.int32(not is_squared),
        values,
    )
    return image_of(device, spectrum)


def correlation(
    device: Device,
    first: Spectrum,
    second: Spectrum,
    *,
    phase_only: bool = False,
    overwrite_first: bool = False,
) -> cl_array.Array:
    """Return, for each periodic shift s, the sum over x of first[x + s] * conj(second[x])."""
    values, real = first.values, strided.real_type(first.values.dtype)
    product = values if overwrite_first else empty(device, values.shape, values.dtype)
    _program(device, real).over_rows(
        "cross_power",
        1,
        values.size,
        np.int64(values.size),
        np.int32(phase_only),
        real.type(100 * np.finfo(real).eps),  # scikit-image's floor.
        values,
        second.values,
        product,
    )
    return image_of(device, first._replace(values=product))


def centred_power(device: Device, image: cl_array.Array) -> cl_array.Array:
    """Return the squared magnitude of the spectrum of 1 to 3 axes, with its origin at N // 2."""
    values = spectrum_of(device, image).values
    power = empty(device, image.shape, strided.real_type(image.dtype))
    *outer, width = shape = as_triple(image.shape)
    lengths = map(np.int64, (*shape, values.shape[-1]))
    program = _program(device, power.dtype)
    program.over_rows("centre_power", math.prod(outer), width, *lengths, values, power)
    return power


def _takes_own_kernels(device: Device, lengths: tuple[int, ...]) -> bool:
    """The CPU engine's plain transforms are SciPy's, which would leave these no faster than it."""
    return select_engine(device).name == "cpu" and periodic.suits(lengths)


def _program(device: Device, dtype: np.dtype) -> Program:
    return program_of_reals(device, "_operators/spectra.cl", dtype)
