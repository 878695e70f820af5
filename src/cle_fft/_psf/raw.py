"""Making a supplied PSF ready: telling a raw bead, preparing it, and centring any other."""

import math
from collections.abc import Sequence

import numpy as np

from cle_fft._blur.traits import traits_of
from cle_fft._psf.measured import prepare, resampled
from cle_fft._psf.widths import brightest, profile_through

_HARMLESS_PEDESTAL = 0.02
_NOISY_PEDESTAL = 0.2
_OFF_CENTRE = 0.8
# Noise around a subtracted offset: this share of the voxels lies below zero, beyond rounding.
_NEGATIVE_SHARE, _ROUNDING = 0.1, 1e-5
_MIN_VOXELS = 49
# In voxels. A PSF of even size from another program is off by a half.
_CENTRED = 0.45
# Of the peak. All of a level top is the peak.
_TOP = 0.999


def prepared_if_raw(psf: np.ndarray, name: str) -> np.ndarray:
    """Return `psf` itself if it is ready. It is finite, and has a positive value."""
    if not _is_raw(psf):
        return psf
    try:
        return prepare(psf)
    except ValueError:
        raise ValueError(
            f"{name} has a background, and no spot stands out from it. Give the image of one bead."
        ) from None


def centred(psf: np.ndarray) -> np.ndarray:
    """Return `psf` itself if its peak lies at its origin."""
    peak, origin = brightest(psf), np.array(psf.shape) // 2
    lines = [profile_through(psf, peak, axis) for axis in range(psf.ndim)]
    place = np.array([_peak_of(line.astype(float), n) for line, n in zip(lines, peak, strict=True)])
    place = np.where(np.abs(place - place.round()) < _CENTRED, place.round(), place)
    if np.array_equal(place, origin):
        return psf
    shape = [2 * math.ceil(max(at, n - 1 - at)) + 1 for at, n in zip(place, psf.shape, strict=True)]
    if np.array_equal(place, place.round()):
        before = (np.array(shape) // 2 - place).astype(int)
        return np.pad(psf, np.transpose([before, shape - before - psf.shape]))
    return resampled(psf.astype(float), place, np.ones(psf.ndim), shape).clip(0).astype(np.float32)


def on_one_shape(psfs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Pad them with zeros. Each origin stays at K // 2."""
    shape = np.max([psf.shape for psf in psfs], axis=0)
    starts = [shape // 2 - np.array(psf.shape) // 2 for psf in psfs]
    return [
        np.pad(np.asarray(psf), np.transpose([start, shape - start - psf.shape]))
        for psf, start in zip(psfs, starts, strict=True)
    ]


def _peak_of(line: np.ndarray, peak: int) -> float:
    """Return the middle of a level top, or else the vertex of a parabola."""
    top = np.flatnonzero(line >= _TOP * line[peak])
    if len(top) > 1 or not 0 < peak < len(line) - 1:
        return float(top.mean())
    before, highest, after = line[peak - 1 : peak + 2]
    return peak + (after - before) / (2 * (2 * highest - before - after))


def _is_raw(psf: np.ndarray) -> bool:
    if psf.ndim < 2 or psf.size < _MIN_VOXELS:
        return False
    return bool(
        traits_of(psf).pedestal_share > _HARMLESS_PEDESTAL
        or np.mean(psf < -_ROUNDING * psf.max()) > _NEGATIVE_SHARE
        or (np.array_equal(psf, psf.round()) and _are_raw_counts(psf))
    )


def _are_raw_counts(psf: np.ndarray) -> bool:
    """Only counts are judged so, since the model of a deep sample is off centre on purpose."""
    if psf[tuple(taps // 2 for taps in psf.shape)] < _OFF_CENTRE * psf.max():
        return True
    # A floor of a few photons is too noisy to be level. A model that was rounded is symmetric.
    focal = psf[np.unravel_index(psf.argmax(), psf.shape)[:-2]]
    floor = np.concatenate([focal[0], focal[-1], focal[:, 0], focal[:, -1]]).mean()
    odd = focal[1 - focal.shape[0] % 2 :, 1 - focal.shape[1] % 2 :]
    is_symmetric = np.array_equal(odd, odd[::-1]) or np.array_equal(focal, focal[::-1])
    return floor * psf.size > _NOISY_PEDESTAL * psf.sum() and not is_symmetric
