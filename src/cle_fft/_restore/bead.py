"""Telling a raw bead from a PSF that is ready, and preparing it."""

import numpy as np

from cle_fft._blur.traits import traits_of

_HARMLESS_PEDESTAL = 0.02
_NOISY_PEDESTAL = 0.2
_OFF_CENTRE = 0.8
# Noise around a subtracted offset: this share of the voxels lies below zero, beyond rounding.
_NEGATIVE_SHARE, _ROUNDING = 0.1, 1e-5
_FEWEST_VOXELS = 49


def prepared_if_raw(psf: np.ndarray, name: str) -> np.ndarray:
    """Return `psf` itself if it is ready. It is finite, and has a positive value."""
    if not _is_raw(psf):
        return psf
    from cle_fft._psf.measured import prepare  # SciPy's splines are slow to import.

    try:
        return prepare(psf)
    except ValueError:
        raise ValueError(
            f"{name} has a background, and no spot stands out from it. Give the image of one bead."
        ) from None


def _is_raw(psf: np.ndarray) -> bool:
    if psf.ndim < 2 or psf.size < _FEWEST_VOXELS:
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
