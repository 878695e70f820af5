"""Finding the separate bright spots in an image."""

from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._psf.measured import smoothing_gain
from cle_fft._psf.widths import widths_at

_SMOOTHING_SIGMA = 1.0
_SIGNIFICANCE = 10
# A bead's rings and haze stay below these shares of its peak: close by, and one width away if they
# are extrapolated by the inverse square law.
_BRIGHTEST_RING = 0.3
_HAZE_AT_ONE_WIDTH = 2.0
# Two peaks are two beads only if the light between them dips below this share of the dimmer.
_DIP = 0.85
# A peak whose neighbours have less than this share of it is a hot pixel.
_SHARPEST_BEAD = 0.08


class Spots(NamedTuple):
    """One row for each spot, in voxels. A width is NaN where the image ends within it."""

    peaks: np.ndarray
    widths: np.ndarray


def find_spots(signal: np.ndarray, faintest: float) -> Spots:
    """Return the spots of an image whose background is near zero, the brightest first.

    Nothing below `faintest` counts, which keeps chance clusters of single counts out.
    """
    smooth = scipy.ndimage.gaussian_filter(signal, _SMOOTHING_SIGMA)
    # The median sees correlated noise, and the differences see noise too sparse for a median.
    noise = max(
        1.48 * float(np.median(np.abs(smooth))),
        float(np.abs(np.diff(signal)).mean()) * smoothing_gain(signal.shape, _SMOOTHING_SIGMA),
    )
    threshold = max(_SIGNIFICANCE * noise, faintest)
    is_peak = (smooth > threshold) & (smooth == scipy.ndimage.maximum_filter(smooth, 3))
    candidates = np.argwhere(is_peak)[np.argsort(-smooth[is_peak], kind="stable")]

    peaks, widths = np.empty((0, signal.ndim), int), np.empty((0, signal.ndim))
    for candidate in candidates:
        if not _is_hot_pixel(signal, candidate) and _stands_alone(smooth, candidate, peaks, widths):
            peaks = np.vstack([peaks, candidate])
            widths = np.vstack([widths, widths_at(smooth, tuple(candidate))])
    return Spots(peaks, widths)


def _is_hot_pixel(signal: np.ndarray, peak: np.ndarray) -> bool:
    *plane, y, x = peak
    around = np.sort(
        signal[(*plane, slice(max(y - 1, 0), y + 2), slice(max(x - 1, 0), x + 2))], None
    )
    return around[-4:-1].mean() < _SHARPEST_BEAD * around[-1]


def _stands_alone(
    smooth: np.ndarray, candidate: np.ndarray, peaks: np.ndarray, widths: np.ndarray
) -> bool:
    """Tell whether a peak is more than a ring, or a bump of noise, on a brighter spot."""
    height = smooth[tuple(candidate)]
    known_widths = np.where(np.isnan(widths), smooth.shape, widths)
    squared_distances = (((peaks - candidate) / known_widths) ** 2).sum(axis=1)
    shares = np.minimum(_BRIGHTEST_RING, _HAZE_AT_ONE_WIDTH / squared_distances)
    if np.any(height < shares * smooth[tuple(peaks.T)]):
        return False
    for peak in peaks[squared_distances < 4]:
        between = scipy.ndimage.map_coordinates(smooth, np.linspace(candidate, peak, 32).T, order=1)
        if between.min() > _DIP * height:
            return False
    return True
