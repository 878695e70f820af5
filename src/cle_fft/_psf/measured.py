"""Making a measured PSF usable."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from cle_fft._checks import non_negative
from cle_fft._psf import arguments
from cle_fft._psf.widths import brightest, peak_position, widths_at

_SMOOTHING_SIGMA = 1.5
# In the focal plane a PSF is dark this many widths from its peak. A tight crop has to make do with
# the outer share of that plane.
_DARK_DISTANCE = 6
_OUTER_SHARE = 0.25
# In deviations of the smoothed background.
_SIGNIFICANCE = 3
_FAINTEST_SPOT = 8
_TRIMMED_SHARE = 0.002


def prepare(
    psf: Any,
    *,
    voxel_size_um: Sequence[float] | None = None,
    image_voxel_size_um: Sequence[float] | None = None,
    shape: Sequence[int] | None = None,
    background: float | None = None,
) -> np.ndarray:
    """Turn the image of one point source into a PSF that is ready for deconvolution.

    Removes the background and the noise around the spot, centres its peak to a fraction of a voxel,
    resamples it, and trims off what is dark.

    Parameters
    ----------
    psf : (z, y, x) or (y, x) array
        A cropped bead, or a PSF from another program.
    voxel_size_um, image_voxel_size_um : sequence of float, optional
        The voxel sizes of `psf` and of the image to be deconvolved. Give both or neither.
    shape : sequence of int, optional
        The result's shape. By default, the smallest odd one that keeps 99% of the light.
    background : float, optional
        By default, the level of the focal plane far from the peak.

    Examples
    --------
    >>> import numpy as np
    >>> from cle_fft import psf
    >>> spot = psf.gaussian(sigma_um=0.2, voxel_size_um=(0.05, 0.05))
    >>> measured = 100 + 1e6 * np.pad(spot, [(30, 3), (5, 20)])
    >>> psf.prepare(measured, voxel_size_um=(0.05, 0.05), image_voxel_size_um=(0.1, 0.1)).shape
    (13, 13)
    """
    values = arguments.host_image(psf, "psf").astype(float)
    if (voxel_size_um is None) != (image_voxel_size_um is None):
        raise ValueError("To resample, give both voxel_size_um and image_voxel_size_um.")
    steps = np.ones(values.ndim)
    if voxel_size_um is not None:
        steps = arguments.voxel_size(image_voxel_size_um, "image_voxel_size_um", values.ndim)
        steps = steps / arguments.voxel_size(voxel_size_um, ndim=values.ndim)
        if not 1 / 50 < steps.min() <= steps.max() < 50:
            raise ValueError(
                f"voxel_size_um {voxel_size_um} and image_voxel_size_um {image_voxel_size_um} "
                "differ too much. Give both in micrometres."
            )
    spot = without_background(values, background)
    centre = peak_position(spot)
    if shape is not None:
        lengths = arguments.psf_shape(shape, spot.ndim)
        return arguments.normalised(resampled(spot, centre, steps, lengths).clip(0))
    reaches = np.maximum(centre, np.subtract(spot.shape, 1) - centre) / steps
    whole = resampled(spot, centre, steps, [2 * math.ceil(reach) + 1 for reach in reaches])
    return arguments.normalised(trimmed(whole.clip(0)))


def without_background(values: np.ndarray, background: float | None = None) -> np.ndarray:
    """Subtract the background, and zero all but the region around the peak that stands out.

    Clipping alone would turn the noise into a pedestal that can outweigh the spot.
    """
    smooth = scipy.ndimage.gaussian_filter(values, _SMOOTHING_SIGMA)
    peak = brightest(smooth)
    widths = np.nan_to_num(widths_at(smooth - smooth.min(), peak)[-2:], nan=max(values.shape))
    y, x = np.indices(values.shape[-2:])
    distances = np.hypot((y - peak[-2]) / widths[0], (x - peak[-1]) / widths[1])
    is_dark = distances >= min(_DARK_DISTANCE, np.quantile(distances, 1 - _OUTER_SHARE))
    dark, smooth_dark = values[peak[:-2]][is_dark], smooth[peak[:-2]][is_dark]

    level = np.median(smooth_dark)
    # The first term sees an uneven background, and the second is steadier on a small crop.
    noise = max(
        1.48 * np.median(np.abs(smooth_dark - level)),
        (dark - smooth_dark).std() * smoothing_gain(values.shape, _SMOOTHING_SIGMA),
    )
    if background is not None:
        level = non_negative(background, "background")
    if not smooth[peak] - level > _FAINTEST_SPOT * noise + 1e-9 * abs(level):
        raise ValueError("psf shows no spot above its background. Pass the image of a bead.")
    regions, _ = scipy.ndimage.label(smooth - level > _SIGNIFICANCE * noise)
    return np.where(regions == regions[peak], values - level, 0).clip(0)


def smoothing_gain(shape: Sequence[int], sigma: float) -> float:
    """The factor by which a Gaussian filter shrinks white noise."""
    return math.prod(min(2 * math.sqrt(math.pi) * sigma, length) for length in shape) ** -0.5


def resampled(
    values: np.ndarray, centre: np.ndarray, steps: np.ndarray, shape: Sequence[int]
) -> np.ndarray:
    """Sample around `centre` at `steps`, both in voxels of `values`, with zeros beyond it.

    A z plane is a point sample, whereas a pixel collects the light of its whole area.
    """
    for axis, (middle, step, count) in enumerate(zip(centre, steps, shape, strict=True)):
        length = values.shape[axis]
        positions = middle + step * (np.arange(count) - count // 2)
        if axis == values.ndim - 3 and length > 1:
            spline = scipy.interpolate.CubicSpline(np.arange(length), np.eye(length))
            is_inside = (positions >= -0.5) & (positions <= length - 0.5)
            matrix = spline(positions.clip(0, length - 1)) * is_inside[:, None]
        else:
            edges = np.arange(length + 1) - 0.5
            cumulative = scipy.interpolate.CubicSpline(edges, np.tri(length + 1, length, -1))
            low, high = ((positions + side * step).clip(*edges[[0, -1]]) for side in (-0.5, 0.5))
            matrix = cumulative(high) - cumulative(low)
        values = np.moveaxis(np.tensordot(matrix, values, (1, axis)), 0, axis)
    return values


def trimmed(psf: np.ndarray) -> np.ndarray:
    """Cut the dark ends off each odd axis, equally on both sides."""
    for axis in range(psf.ndim):
        light = np.moveaxis(psf, axis, 0).reshape(psf.shape[axis], -1).sum(axis=1)
        outside = np.cumsum(light + light[::-1])[: len(light) // 2]
        cut = int(np.searchsorted(outside, _TRIMMED_SHARE * light.sum()))
        psf = psf.take(range(cut, len(light) - cut), axis)
    return psf
