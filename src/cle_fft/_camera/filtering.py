"""What a filter took from an image's noise, so that the noise can be had as the camera gave it.

Smoothing and interpolation leave the noise at low frequencies, where the specimen is, and take it
from the high ones, where it is measured. A block's mean spectrum is fitted as

    noise x filter x (1 + specimen) + rounding

The filter falls along each axis by itself, and the specimen is a power of what the PSF passes.
"""

from typing import NamedTuple

import numpy as np
import scipy

# The variance of rounding to whole numbers.
ROUNDING = 1 / 12
_SPECIMEN_EXPONENTS = (0.8, 2.0)
# In natural logarithms of power, for each of an axis's two terms.
_STEEPEST = 12.0
# One in so many terms holds the detail that can be restored.
_PASSBAND = 8


class Filter(NamedTuple):
    """With a value for each term of a block's spectrum."""

    # The noise's power, over that at the frequencies which the PSF passes best.
    kept: np.ndarray
    # The specimen and the rounding, over the noise that is left.
    impurity: np.ndarray
    # The logarithm of how far the power falls along the axis with the steepest fall.
    fall: float


def filter_in(
    spectrum: np.ndarray,
    terms: np.ndarray,
    passed: np.ndarray,
    shape: tuple[int, ...],
    *,
    is_rounded: bool,
) -> Filter:
    """Fit those `terms` of a mean spectrum. `passed` is the PSF's share of each."""
    degrees = [
        index.ravel() / max(n - 1, 1) for n, index in zip(shape, np.indices(shape), strict=True)
    ]
    falls = np.array([degree**power for degree in degrees for power in (1, 2)]).T
    passed, measured = np.log(passed / passed[terms].max()), np.log(spectrum[terms])
    rounding = min(ROUNDING, spectrum[terms].min()) if is_rounded else 0

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        level, specimen, exponent, *steepness = values
        return np.exp(level - falls @ steepness), np.exp(specimen + exponent * passed)

    def residuals(values: np.ndarray) -> np.ndarray:
        noise, specimen = parts(values)
        return np.log(noise * (1 + specimen) + rounding)[terms] - measured

    limits = [(measured.min() - 1, measured.max() + _STEEPEST), (-10, 30), _SPECIMEN_EXPONENTS]
    bounds = np.transpose(limits + [(0, _STEEPEST)] * falls.shape[1])
    # A dim and a bright specimen.
    starts = ([measured.mean() + 1, specimen, 1] + [0.3] * falls.shape[1] for specimen in (0, 4))
    fits = (scipy.optimize.least_squares(residuals, start, bounds=bounds) for start in starts)
    best = min(fits, key=lambda fit: fit.cost).x
    noise, specimen = parts(best)
    fall = best[3:].reshape(-1, 2).sum(axis=1).max()
    best_passed = np.argsort(passed)[-max(len(passed) // _PASSBAND, 1) :]
    return Filter(noise / noise[best_passed].mean(), specimen + rounding / noise, float(fall))
