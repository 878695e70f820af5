"""Products with the covariance, by FFT on the device."""

import functools
from collections.abc import Sequence

import numpy as np

from cle_fft._device import views
from cle_fft._device.context import current_device
from cle_fft._device.inputs import packed
from cle_fft._engines.interface import Fourier
from cle_fft._operators import products
from cle_fft._operators.fourier import fast_length, transform, transform_on_device


class Circulant:
    """A symmetric matrix that is the corner of a periodic convolution on a larger grid."""

    def __init__(self, lengths: tuple[int, ...], spectrum: np.ndarray) -> None:
        self._fourier = Fourier(tuple(range(1, len(lengths) + 1)), lengths, is_real=True)
        self._device = device = current_device()
        self._spectrum = packed(device, spectrum, complex) if device.has_doubles else spectrum

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Multiply each of (batch, *grid)."""
        device, inverse = self._device, self._fourier._replace(inverse=True)
        origin = [0] * values.ndim
        if isinstance(self._spectrum, np.ndarray):
            # `transform` says that it has to work on the host.
            spectra = np.asarray(transform(device, self._fourier, values)) * self._spectrum
            return views.box(transform(device, inverse, spectra), origin, values.shape)
        on_device = transform_on_device(device, self._fourier, packed(device, values, float))
        on_device = products.multiply(device, on_device, self._spectrum)
        on_device = transform_on_device(device, inverse, on_device)
        return packed(device, views.box(on_device, origin, values.shape), float).get()


def embedding(columns: Sequence[np.ndarray]) -> tuple[tuple[int, ...], np.ndarray]:
    """Return the lengths and the half spectrum of a periodic grid that holds the factors."""
    lengths, spectra = [], []
    for column in columns:
        # A tail that is lost in rounding needs no room.
        significant = np.abs(column) >= 1e-18 * np.abs(column).max()
        column = column[: np.flatnonzero(significant)[-1] + 1]
        lengths.append(fast_length(len(significant) + len(column) - 1))
        periodic = np.zeros(lengths[-1])
        periodic[: len(column)] = column
        periodic[: -len(column) : -1] = column[1:]
        spectra.append(np.fft.fft(periodic).real)
    spectra[-1] = spectra[-1][: lengths[-1] // 2 + 1]
    return tuple(lengths), functools.reduce(np.multiply.outer, spectra)
