"""The aberrations with which an image's detail is most skewed toward the bright.

Fluorescence is bright structures in the dark, which have no preferred direction. Aberrations
turn the phase of the transfer function, and so smear them. Undoing the right phase makes their
third moment largest. A phase changes neither the image's energy nor its noise, so unlike a
residual this criterion does not favour the sharpest PSF.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cle_fft import fft
from cle_fft._psf import constants, gridded
from cle_fft._psf.patterns import model_of

# A specimen shows no others clearly.
FITTED = (
    "astigmatism", "astigmatism_45", "coma_x", "coma_y", "trefoil_x", "trefoil_y", "spherical",
    "secondary_spherical",
)  # fmt: skip
# In radians: for the derivatives, the longest step, and one that ends the search.
_DIFFERENCE, _LONGEST, _SETTLED = 0.02, 0.35, 0.04
_MAX_STEPS, _PATIENCE = 6, 2
# Aberrations that matter show by more than this after the first step.
_NEGLIGIBLE = 0.08
# The PSF's core reaches so many of its radii, along z and sideways.
_CORE = (2.8, 7.5, 7.5)
_PASSED, _ONLY_NOISE = 2e-3, 3e-4
_FLATTEST = 0.1


class Estimate(NamedTuple):
    """For each of `FITTED`, in radians."""

    sizes: np.ndarray
    errors: np.ndarray


class _Spectrum(NamedTuple):
    """A crop's detail, and how far each voxel is to be believed."""

    values: np.ndarray
    trust: np.ndarray


class Skewness:
    """For a model, by its arguments, and some crops, in which NaN marks what does not count."""

    def __init__(self, arguments: Mapping[str, Any], crops: Sequence[np.ndarray]) -> None:
        self._arguments, model = arguments, model_of(**arguments)
        shape, optics = np.max([crop.shape for crop in crops], axis=0).tolist(), model.optics
        self._axes, voxel = tuple(range(-len(shape), 0)), np.abs(model.steps)
        radii = model.radii[-len(shape) :]
        core = 2 * np.ceil(_CORE[-len(shape) :] * radii / voxel).astype(int) + 1
        self._core = tuple(np.minimum(core, 2 * np.array(shape) - 1).tolist())
        self._grid = [
            scipy.fft.next_fast_len(max(length + 8, taps), real=True)
            for length, taps in zip(shape, self._core, strict=True)
        ]
        along = [*map(scipy.fft.fftfreq, self._grid[:-1]), scipy.fft.rfftfreq(self._grid[-1])]
        self._frequencies = np.array(np.meshgrid(*along, indexing="ij"), np.float32)
        # Of about a structure's size.
        self._sigmas = (1, 2, 2)[-len(shape) :] * radii / voxel
        phases = np.tensordot(self._sigmas**2, self._frequencies**2, 1)
        self._smoothing = np.exp(-2 * np.pi**2 * phases).astype(np.float32)
        self._nominal = np.abs(self._transfer(np.zeros(len(FITTED)), model.peak))
        highest = 2 * optics.na / optics.wavelength * voxel[-2:]
        coarse = [0] * (len(shape) - 2) + list(1 / (2 * np.pi * constants.HIGH_PASS * highest))
        self._spectra = [self._detail(crop, coarse) for crop in crops]

    def estimate(self) -> Estimate:
        """Climb from the nominal pupil by Newton's method."""
        sizes = np.zeros(len(FITTED))
        for count in range(_MAX_STEPS):
            gradient, curvature, scatter = self._derivatives(sizes)
            values, vectors = np.linalg.eigh(curvature)
            values = np.maximum(np.abs(values), _FLATTEST * np.abs(values).max() + 1e-30)
            inverse = vectors / values @ vectors.T
            step = inverse @ gradient
            length = float(np.linalg.norm(step))
            sizes += step * _LONGEST / max(length, _LONGEST)
            errors = np.sqrt(np.diag(inverse @ scatter @ inverse).clip(0))
            is_hopeless = count >= _PATIENCE and np.all(np.abs(sizes) < errors)
            if length < _SETTLED or is_hopeless or np.all(np.abs(sizes) < _NEGLIGIBLE):
                break
        return Estimate(sizes, errors)

    def _detail(self, crop: np.ndarray, sigmas: Sequence[float]) -> _Spectrum:
        counts, smoothed = np.isfinite(crop), scipy.ndimage.gaussian_filter
        weights, values = counts.astype(np.float32), np.where(counts, crop, np.float32(0))
        detail = weights * (
            values - smoothed(values, sigmas) / smoothed(weights, sigmas).clip(1e-3)
        )
        spectrum = fft.rfftn(detail * _ramps(crop.shape, constants.FADED), self._grid)
        power = np.abs(spectrum) ** 2
        is_noise = self._nominal <= max(_ONLY_NOISE, np.quantile(self._nominal, 0.05))
        noise = np.median(power[is_noise]) / math.log(2)
        power = scipy.ndimage.uniform_filter(power, (3, 7, 7)[-crop.ndim :], mode="wrap")
        power = power.clip(1e-12 * power.max() + 1e-30)
        gain = (1 - noise / power).clip(0) / power ** (constants.WHITENING / 2)
        trust = _ramps(crop.shape, constants.DISTRUSTED) ** 2
        if not counts.all():
            trust *= (1 - 20 * smoothed(1 - weights, self._sigmas / 2)).clip(0)
        trust = np.pad(trust, [(0, n - m) for n, m in zip(self._grid, crop.shape, strict=True)])
        spectrum *= gain * (self._nominal > _PASSED)
        return _Spectrum(spectrum / (np.abs(spectrum).max() or 1), trust)

    def _transfer(self, sizes: np.ndarray, centre: np.ndarray) -> np.ndarray:
        model = model_of(**self._arguments, aberrations=zip(FITTED, sizes.tolist(), strict=True))
        core = gridded.render(model.pattern, model.steps, self._core, centre.tolist())
        core *= _ramps(self._core, [taps / 5 for taps in self._core])
        padding = [(0, n - taps) for n, taps in zip(self._grid, self._core, strict=True)]
        wrapped = np.roll(np.pad(core, padding), [-(n // 2) for n in self._core], self._axes)
        return fft.rfftn(wrapped / wrapped.sum())

    def _derivatives(self, sizes: np.ndarray) -> list[np.ndarray]:
        """Return the gradient, the curvature, and the gradient's covariance by chance."""
        peak = model_of(**self._arguments, aberrations=zip(FITTED, sizes, strict=True)).peak
        transfer = self._transfer(sizes, peak)
        power = np.abs(transfer) ** 2 + (constants.FAINT_TRANSFER * self._nominal) ** 2 + 1e-6
        others = [self._transfer(sizes + _DIFFERENCE * unit, peak) for unit in np.eye(len(sizes))]
        turns = (transfer.conj() * np.array(others)).imag / (power * np.float32(_DIFFERENCE))
        undoing = transfer.conj() / np.sqrt(power)
        terms = [self._terms(crop.values * undoing, crop.trust, turns) for crop in self._spectra]
        return [np.sum(kind, axis=0) for kind in zip(*terms, strict=True)]

    def _terms(
        self, spectrum: np.ndarray, trust: np.ndarray, turns: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`turns` has the phase that a radian of each mode adds at each frequency."""
        count, ndim = len(turns), trust.ndim
        # A shift is no aberration.
        slopes, turns = self._frequencies.reshape(ndim, -1), turns.reshape(count, -1)
        weighted = slopes * np.abs(spectrum).ravel() ** 2
        turns = turns - np.linalg.lstsq(weighted @ slopes.T, weighted @ turns.T, None)[0].T @ slopes

        image = fft.irfftn(spectrum, self._grid)
        image_scale = np.float32(np.sqrt(np.average(image**2, weights=trust + 1e-9)) or 1)
        spectrum, image = spectrum / image_scale, image / image_scale
        turned = np.complex64(-1j) * spectrum * turns.reshape(count, *spectrum.shape)
        changes = fft.irfftn(turned, self._grid, self._axes).reshape(count, -1)
        energy = fft.irfftn(fft.rfftn(image**2) * self._smoothing, self._grid).clip(0)
        weights = trust / (energy + np.float32(constants.ENERGY_FLOOR)) ** constants.LEVELLING
        pull = weights * image**2
        scores = changes * pull.ravel()

        # By Parseval's theorem, with the half of the spectrum that is not stored.
        shares = (np.float32(2) - (self._frequencies[-1] == 0)) / np.float32(trust.size)
        bent = (turns * ((fft.rfftn(pull).conj() * spectrum).real * shares).ravel()) @ turns.T
        curvature = bent - 2 * (changes * (weights * image).ravel()) @ changes.T
        # Places that are further apart than a structure is large are independent.
        kept = self._smoothing > 0.05
        coarse = fft.rfftn(scores.reshape(count, *self._grid), axes=self._axes)[:, kept]
        window = (shares * self._smoothing**2)[kept]
        scatter = ((coarse * window) @ coarse.conj().T).real / window.sum()
        return scores.sum(axis=1, dtype=float), curvature.astype(float), scatter.astype(float)


def _ramps(shape: Sequence[int], lengths: Sequence[float]) -> np.ndarray:
    """Return ones that fall to zero toward each end."""
    ramps = [
        (np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)) / length).clip(max=1)
        for n, length in zip(shape, lengths[-len(shape) :], strict=True)
    ]
    return functools.reduce(np.multiply.outer, ramps).astype(np.float32)
