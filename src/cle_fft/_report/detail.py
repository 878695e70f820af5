"""Whether an image holds finer detail than its PSF can pass.

A PSF that is too wide hardly raises the residual as a whole, since a sharper specimen makes up for
most of it. What no specimen makes up for lies in one band of frequencies, those that a narrower PSF
would pass and this one does not, and at the structures. So the residual's power is measured there,
against that of the highest frequencies, which is noise.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._psf.widths import brightest, widths_at

_WIDER = 1.5
_NOISE_SHARE = 0.25
_TAPER = 0.4
_FWHM_PER_SIGMA = 2.355
# Of the noise's power, and in standard errors. A right PSF's excess lies near or below zero.
_MIN_EXCESS, _SIGNIFICANT = 0.25, 4
# A right PSF may lack a little sharpness: a point between two voxels is fitted as half in each,
# which blurs by an eighth of the second difference; and no width is known to better than about 8%.
# The power that this leaves unexplained is up to three times that of the term itself.
_BETWEEN_VOXELS, _OF_THE_VARIANCE, _POWER_OF_THE_TERM = 1 / 8, 0.035, 4.5
# Sharp points between voxels leave up to 0.4% of the power in the finest band that is passed.
_OF_WHAT_IS_PASSED = 0.006
# With less power near the PSF's limit, over the noise's, there is little beyond it to find.
_TELLING = 80


class Detail(NamedTuple):
    """Powers, over that of the noise."""

    # In the band that the PSF does not pass, beyond the noise; and how much chance can explain.
    excess: float
    limit: float
    # Of the image, in the finest band that the PSF passes.
    passed: float

    @property
    def is_too_fine(self) -> bool:
        # Detail beyond the PSF's limit comes with more of it just within.
        return self.limit < self.excess < 2 * (self.passed - 1)

    @property
    def is_telling(self) -> bool:
        return self.passed > _TELLING


def sigmas_of(psf: np.ndarray) -> np.ndarray:
    """Return those of a Gaussian as wide, in voxels."""
    widths = widths_at(psf.astype(float), brightest(psf))
    return np.where(np.isnan(widths), np.array(psf.shape) / 2, widths) / _FWHM_PER_SIGMA


def detail_in(
    photons: np.ndarray, fit: np.ndarray, deviation: np.ndarray, mask: np.ndarray, psf: np.ndarray
) -> Detail | None:
    """`fit` is the closest that the PSF comes to `photons`. None if there is no band to look at."""
    narrower, own, wider = (_transfer(psf, fit.shape, _WIDER**n) for n in range(-1, 2))
    beyond, within = (narrower - 2 * own).clip(0), (own - 2 * wider).clip(0)
    sigmas = sigmas_of(psf)
    smoothed = scipy.ndimage.gaussian_filter
    peaks = (smoothed(fit, sigmas / 2) - smoothed(fit, 1.5 * sigmas)) / deviation
    weights = mask * smoothed(peaks.clip(0) ** 2, sigmas / 2) ** 1.5
    if not (beyond.any() and within.any() and weights.any()):
        return None

    meter = _Meter(weights)
    residual = mask * (photons - fit) / deviation
    highest = 1.0 * (narrower <= np.quantile(narrower, _NOISE_SHARE))
    # The structures have few voxels, so their own noise counts only where it is clearly higher.
    around = _Meter(mask * smoothed(np.cbrt(weights), 2 * sigmas))
    local = meter.power(residual, highest) / (1 + 2 * meter.error(highest))
    noise = max(around.power(residual, highest), local)
    if not noise > 0:
        return None
    error = math.hypot(meter.error(beyond), around.error(highest))
    blurs = np.maximum(_BETWEEN_VOXELS, _OF_THE_VARIANCE * sigmas**2)
    term = sum(
        scipy.ndimage.correlate1d(fit, [blur, -2 * blur, blur], axis, mode="nearest")
        for axis, blur in enumerate(blurs)
    )
    tolerated = _POWER_OF_THE_TERM * meter.power(term / deviation, beyond) / noise
    # The Laplacian keeps the bright, coarse structures from leaking into the band.
    impulse = scipy.signal.unit_impulse(fit.shape, "mid")
    curvature = _laplacian(np.where(mask, photons, fit)) / deviation
    of_noise = noise * np.sum(meter.filtered(_laplacian(impulse), within) ** 2)
    passed = meter.power(curvature, within) / float(of_noise)
    tolerated = max(tolerated, _OF_WHAT_IS_PASSED * passed)
    return Detail(
        excess=meter.power(residual, beyond) / noise - 1,
        limit=math.hypot(max(_MIN_EXCESS, _SIGNIFICANT * error), tolerated),
        passed=passed,
    )


class _Meter:
    """Measures power in a band, as a weighted mean over the voxels. White noise gives 1."""

    def __init__(self, weights: np.ndarray) -> None:
        self._shape = weights.shape
        tapers = [scipy.signal.windows.tukey(n + 2, _TAPER)[1:-1] for n in self._shape]
        self._window = functools.reduce(np.multiply.outer, tapers)
        self._weights = weights / np.sum(weights * self._window**2)

    def filtered(self, values: np.ndarray, band: np.ndarray) -> np.ndarray:
        return scipy.fft.irfftn(self._normalised(band) * scipy.fft.rfftn(values), self._shape)

    def power(self, values: np.ndarray, band: np.ndarray) -> float:
        return float(np.sum(self._weights * self.filtered(values * self._window, band) ** 2))

    def error(self, band: np.ndarray) -> float:
        """Return the standard error of white noise's power."""
        weights = self._weights * self._window**2
        squares = scipy.fft.irfftn(self._normalised(band) ** 2, self._shape) ** 2
        shared = scipy.fft.irfftn(scipy.fft.rfftn(weights) * scipy.fft.rfftn(squares), self._shape)
        return math.sqrt(2 * np.sum(weights * shared))

    def _normalised(self, band: np.ndarray) -> np.ndarray:
        return band / np.linalg.norm(scipy.fft.irfftn(band, self._shape))


def _laplacian(values: np.ndarray) -> np.ndarray:
    return scipy.ndimage.laplace(values, mode="nearest")


def _transfer(psf: np.ndarray, shape: tuple[int, ...], width: float) -> np.ndarray:
    """Return what the PSF, stretched by `width`, passes of each frequency of a real transform."""
    values = psf / psf.sum()
    for axis, (length, taps) in enumerate(zip(shape, psf.shape, strict=True)):
        frequencies = width * (scipy.fft.rfftfreq if axis == psf.ndim - 1 else scipy.fft.fftfreq)(
            length
        )
        places = np.arange(taps) - taps // 2
        # The array's abrupt ends would seem to pass every frequency.
        taper = np.cos(np.pi * places / (taps + 1))
        waves = np.exp(-2j * np.pi * np.outer(frequencies, places)) * taper
        waves[np.abs(frequencies) > 0.5] = 0
        values = np.moveaxis(np.tensordot(waves, values, (1, axis)), 0, axis)
    return np.abs(values)
