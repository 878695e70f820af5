"""A PSF's lean: the rows by which its light moves from plane to plane, as in a skewed stack."""

import numpy as np
import scipy

# Of the peak. What is dimmer may be noise or haze.
_BRIGHT = 0.1


def measured_lean(psf: np.ndarray) -> float:
    """Fit a line through the bright part of a PSF with three axes. It may be a raw bead."""
    light = scipy.ndimage.uniform_filter(psf.astype(float), (1, 3, 3), mode="constant")
    light -= np.median(light)
    weights = (light - _BRIGHT * light.max()).clip(0).sum(axis=2)
    if np.count_nonzero(weights.any(axis=1)) < 2:
        return 0.0
    spread = np.cov(np.indices(weights.shape).reshape(2, -1), aweights=weights.ravel())
    return float(spread[0, 1] / spread[0, 0])


def straightened(psf: np.ndarray) -> tuple[np.ndarray, int]:
    """Return it with whole rows of its lean taken out, and their number."""
    rows, middle = round(measured_lean(psf)), len(psf) // 2
    if not rows:
        return psf, 0
    shifts = (((middle - n) * rows, 0) for n in range(len(psf)))
    planes = [scipy.ndimage.shift(*pair, order=0) for pair in zip(psf, shifts, strict=True)]
    return np.array(planes), rows
