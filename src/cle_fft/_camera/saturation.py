"""The level at which a detector saturates: a value near the top on which voxels pile up."""

import numpy as np
import scipy

from cle_fft._blur.traits import core_sigmas
from cle_fft._camera import constants

_KEPT = 4096
# A detector's full scale is a likely level, as is one in a file of floats.
FULL_SCALES = (1.0, *(2.0**bits - 1 for bits in range(8, 17)))
_COMPARED = 4
_MIN_LEVELS = 12
# In sigmas of the PSF. From so deep in a saturated object, next to no light is measured.
_UNSEEN = 2


def highest_values(values: np.ndarray) -> np.ndarray:
    """Return the highest finite ones, sorted. Those of the whole are among those of its parts."""
    values = values.ravel()
    # A sample's highest bound the rest from below, which spares most of the sorting.
    sample = values[:: max(values.size // (64 * _KEPT), 1)]
    if len(sample := sample[np.isfinite(sample)]) >= _KEPT:
        values = values[values >= np.partition(sample, -_KEPT)[-_KEPT]]
    values = values[np.isfinite(values)]
    return np.sort(np.partition(values, -_KEPT)[-_KEPT:] if len(values) > _KEPT else values)


def saturation_in(highest: np.ndarray, sample: np.ndarray) -> float | None:
    """Hot pixels may lie above the level, in a file that has more bits than the detector."""
    some = sample.ravel()[:: max(sample.size // (16 * _KEPT), 1)]
    if len(np.unique(some)) < _MIN_LEVELS:
        return None  # Counts of a few photons pile up on every level.
    levels, counts = (one[::-1] for one in np.unique(highest, return_counts=True))
    above = np.cumsum(counts) - counts
    for n in np.flatnonzero((counts >= constants.MIN_AT_FULL_SCALE) & (2 * above <= counts))[::-1]:
        below = counts[n + 1 : n + 1 + _COMPARED]
        if not below.size and n:
            continue  # The values that were kept end here, so there is nothing to compare with.
        usual = below.mean() if below.size else 0
        is_full = levels[n] in FULL_SCALES and counts[n] >= 2 * usual
        if is_full or counts[n] >= max(constants.MIN_ELSEWHERE, constants.SATURATED_PILE * usual):
            return float(levels[n])
    return None


def hollows_in(result: np.ndarray, is_saturated: np.ndarray, psf: np.ndarray) -> np.ndarray:
    """Return the cores of saturated objects, where a result is empty only for want of data."""
    is_empty = is_saturated & (result == 0)
    if not is_empty.any():
        return is_empty
    sides = (2 * np.ceil(_UNSEEN * core_sigmas(psf)).astype(int) + 1).tolist()
    is_core = scipy.ndimage.minimum_filter(is_saturated, sides)
    # The rim of a hollow is barely seen, and too dim.
    return scipy.ndimage.maximum_filter(is_empty & is_core, sides)
