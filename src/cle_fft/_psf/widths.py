"""Where a spot's peak lies, and how wide it is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from cle_fft._psf import arguments

_FINE_STEPS = 20


def fwhm(psf: Any, *, voxel_size_um: Sequence[float] | None = None) -> tuple[float, ...]:
    """Measure the full width at half maximum along each axis, through the brightest voxel.

    Widths are in micrometres if `voxel_size_um` is given, and otherwise in voxels. Half is measured
    from zero, so `prepare` a PSF that has a background.

    Examples
    --------
    >>> from cle_fft import psf
    >>> point = psf.gaussian(sigma_um=(2, 3), voxel_size_um=(1, 1))
    >>> [round(width, 1) for width in psf.fwhm(point)]
    [4.7, 7.1]
    """
    values = arguments.host_image(psf, "psf").astype(float)
    scale = 1 if voxel_size_um is None else arguments.voxel_size(voxel_size_um, ndim=values.ndim)
    if not values.max() > 0:
        raise ValueError("psf is empty: it has no positive value.")
    widths = widths_at(values, brightest(values))
    if np.isnan(widths).any():
        raise ValueError(
            f"psf, of shape {values.shape}, does not fall to half its peak on both sides along "
            f"axis {np.isnan(widths).argmax()}. Crop it less tightly, or remove its background."
        )
    return tuple((widths * scale).tolist())


def brightest(values: np.ndarray) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(values.argmax(), values.shape)))


def profile_through(values: np.ndarray, peak: Sequence[int], axis: int) -> np.ndarray:
    return values[(*peak[:axis], slice(None), *peak[axis + 1 :])]


def widths_at(values: np.ndarray, peak: Sequence[int]) -> np.ndarray:
    """Return the widths in voxels, or NaN where an edge comes before the half maximum."""
    return np.array(
        [_width(profile_through(values, peak, axis), peak[axis]) for axis in range(values.ndim)]
    )


def peak_position(spot: np.ndarray, *, smooths: bool = True) -> np.ndarray:
    """Locate the peak to a fraction of a voxel. It `smooths` just enough to discount noise."""
    smooth = spot
    if smooths:
        rough = scipy.ndimage.gaussian_filter(spot, 1)
        sigmas = np.nan_to_num(widths_at(rough, brightest(rough))) / 10
        smooth = scipy.ndimage.gaussian_filter(spot, sigmas)
    peak = brightest(smooth)
    position = np.array(peak, float)
    for axis, index in enumerate(peak):
        around = profile_through(smooth, peak, axis)[max(index - 1, 0) : index + 2]
        if len(around) == 3 and around.min() > 0:
            before, top, after = np.log(around)  # A parabola here is exact for a Gaussian.
            position[axis] += (after - before) / (2 * (2 * top - before - after) or 1)
    return position


def _width(profile: np.ndarray, peak: int) -> float:
    low = np.flatnonzero(profile < profile[peak] / 2)
    if not (low.size and low[0] < peak < low[-1]):
        return np.nan
    first, last = low[low < peak][-1], low[low > peak][0]
    positions = np.linspace(first, last, _FINE_STEPS * (last - first) + 1)
    fine = scipy.interpolate.CubicSpline(np.arange(len(profile)), profile)(positions)
    half = fine.max() / 2
    start, end = np.flatnonzero(fine >= half)[[0, -1]]
    left = np.interp(half, fine[[start - 1, start]], positions[[start - 1, start]])
    right = np.interp(half, fine[[end + 1, end]], positions[[end + 1, end]])
    return float(right - left)


def widths_in_words(psf: np.ndarray, voxel_size_um: Sequence[Any]) -> str:
    """Some of the voxel sizes may be unknown."""
    is_calibrated = None not in voxel_size_um
    try:
        widths = fwhm(psf, voxel_size_um=voxel_size_um if is_calibrated else None)
    except ValueError:
        return "too small to hold the half maximum"
    named = (f"{axis} {width:.3g}" for axis, width in zip("zyx"[-psf.ndim :], widths, strict=True))
    return f"FWHM {', '.join(named)} {'um' if is_calibrated else 'voxels'}"
