"""Whether an image's detail falls off as its PSF says.

A PSF that is too narrow fits as well as the right one, since a blurred specimen makes up for it.
But the power of a specimen with any edge falls no faster than the fourth power of the frequency
(Porod's law), and the specimen that such a PSF implies falls far more steeply. A lower NA blurs z
most, so in a stack that specimen also lacks the axial detail that it has in the plane. With a
PSF that is too wide it has more of it than even a point has.
"""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from cle_fft._blur.traits import core_sigmas
from cle_fft._model.tile import box_around

# An image against its PSF.
Sharpness = Literal["blurrier", "alike", "sharper"]

_FWHM_PER_SIGMA = 2.355
_PLANES, _MIN_PLANES, _MIN_SIDE, _MAX_SIDE, _WIDTHS_PER_SIDE = 16, 6, 64, 192, 16
# Frequencies are in cycles per width of the PSF. A lens passes up to about one.
# Where the detail may end. A band starts there, and is compared with one that is a step lower.
_ENDS, _BAND, _STEP = (0.42, 0.5, 0.58, 0.66), 1.4, 1.5
# Axial detail is measured in this lateral band, as these axial frequencies against those.
_RING, _COARSE_IN_Z, _FINE_IN_Z = (0.28, 0.55), (0, 0.2), (0.45, 0.9)
# In cycles per crop, since the window spreads the constant's light; and in cycles per pixel.
_LOWEST, _HIGHEST = 2, 0.45
# In pixels. A width near 1.6 is that of one pixel, whatever the PSF's.
_RESOLVED = 1.75
_NOISE_SHARE = 0.25
# In standard errors. And the share by which a camera's noise may depart from white.
_SURE, _UNEVEN_NOISE = 2.5, 0.03
# Exponents of the lateral fall: beyond Porod's, and beyond that of any simulated specimen.
_STEEP, _ABRUPT = 4.5, 8
# Of the coarse axial power over the fine. Simulated specimens gave from 1 to 5 with the right PSF,
# and under 0.8 with one for 0.56 of the NA.
_FLAT_IN_Z, _LIKE_A_POINT, _SHARP_IN_Z = 10, 0.85, 0.65


class _Bounds(NamedTuple):
    least: float
    most: float

    def over(self, other: "_Bounds") -> "_Bounds":
        most = self.most / other.least if other.least > 0 else math.inf
        return _Bounds(max(self.least, 0) / other.most, most)


def sides_for(psf: np.ndarray) -> list[int]:
    """Return those of a crop that is large enough for `sharpness_of`."""
    widths = _FWHM_PER_SIGMA * core_sigmas(psf)[-2:]
    sides = np.clip(_WIDTHS_PER_SIDE * widths, _MIN_SIDE, _MAX_SIDE)
    return [_PLANES, *(16 * round(n / 16) for n in sides)][-psf.ndim :]


def sharpness_of(crop: np.ndarray, psf: np.ndarray) -> Sharpness | None:
    """Return None if it is too dim, smooth or coarsely sampled to tell.

    `crop` is finite, and has the PSF's two or three axes.
    """
    if min(crop.shape[-2:]) < _MIN_SIDE / 3 or not np.ptp(crop):
        return None
    crop, psf = (values.reshape(-1, *values.shape[-2:]) for values in (crop, psf))
    widths = _FWHM_PER_SIGMA * core_sigmas(psf)
    lowest, highest = _LOWEST * max(widths[1:] / crop.shape[1:]), _HIGHEST * min(widths[1:])
    if not (ends := [end for end in _ENDS if _STEP * lowest <= end < highest]):
        return None
    specimen = _Specimen(crop, psf, widths)
    falls = [
        specimen.power((end / _STEP, end * _BAND / _STEP)).over(specimen.power((end, end * _BAND)))
        for end in ends
    ]
    lateral, axial = _Bounds(*np.max(falls, axis=0)), _Bounds(1, 1)
    if len(crop) >= _MIN_PLANES and len(psf) > 1:
        axial = specimen.power(_RING, _COARSE_IN_Z).over(specimen.power(_RING, _FINE_IN_Z))
    if lateral.least > _STEP**_STEEP and axial.least > _FLAT_IN_Z:
        return "blurrier"
    if lateral.least > _STEP**_ABRUPT and min(widths[1:]) >= _RESOLVED:
        return "blurrier"
    if axial.most < _SHARP_IN_Z and widths[0] >= _RESOLVED:
        return "sharper"
    is_alike = lateral.most < _STEP**_ABRUPT and _LIKE_A_POINT < axial.most < _FLAT_IN_Z
    return "alike" if is_alike else None


class _Specimen:
    """The spectrum that an image has, given its PSF."""

    def __init__(self, crop: np.ndarray, psf: np.ndarray, widths: np.ndarray) -> None:
        window, self._overlap = _window(crop.shape)
        scaled = crop / np.abs(crop).max()
        power = _power(window * (scaled - np.sum(scaled * window) / window.sum()), crop.shape)
        peak = np.unravel_index(psf.argmax(), psf.shape)
        point = psf[box_around(np.array(peak).tolist(), crop.shape, psf.shape)] / psf[peak]
        middle = box_around([n // 2 for n in crop.shape], point.shape, crop.shape)
        transfer = _power(point * window[middle], crop.shape)

        planes, rows = (np.abs(np.fft.fftfreq(n)) for n in crop.shape[:2])
        columns = np.fft.rfftfreq(crop.shape[2])
        self._axial = planes * widths[0]
        self._lateral = np.hypot.outer(rows * widths[1], columns * widths[2])
        is_quiet = transfer <= np.quantile(transfer.ravel()[::7], _NOISE_SHARE)
        self._noise = float(power[is_quiet].mean())
        self._excess = power - self._noise
        # Where the sampling is coarse, even those frequencies hold some of the specimen.
        self._weights = (transfer - transfer[is_quiet].mean()).clip(0)

    def power(
        self, lateral: tuple[float, float], axial: tuple[float, float] = (0, math.inf)
    ) -> _Bounds:
        """Fit one level to a band, by least squares."""
        planes = (axial[0] <= self._axial) & (self._axial < axial[1])
        ring = (lateral[0] <= self._lateral) & (self._lateral < lateral[1])
        weights, excess = (values[:, ring][planes] for values in (self._weights, self._excess))
        if not (passed := float(np.sum(weights**2))) > 0:
            return _Bounds(0, math.inf)
        signal = max(float(np.sum(weights * excess)) / passed, 0)
        error = _SURE * math.sqrt(self._overlap / passed) + _UNEVEN_NOISE * weights.sum() / passed
        doubt = max(self._noise * float(error), 1e-30)
        return _Bounds(signal - doubt, signal + doubt)


def _power(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """SciPy's transform takes longer to import than a small stack to deconvolve."""
    spectrum = np.fft.rfftn(values, shape, (0, 1, 2))
    return spectrum.real**2 + spectrum.imag**2


@functools.lru_cache(4)
def _window(shape: tuple[int, ...]) -> tuple[np.ndarray, float]:
    """Return Hann's, and the number of frequencies that share their noise under it."""
    lines = [np.hanning(n + 2)[1:-1].astype(np.float32) for n in shape]
    window = functools.reduce(np.multiply.outer, lines)
    return window, float(np.mean(window**4) / np.mean(window**2) ** 2)
