"""Planes that flicker or jitter: each has its own brightness, or its own place.

Blur makes a specimen's brightness and place change smoothly along z, and differently in each part
of the field. What changes abruptly, and alike in all parts, is the microscope's.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import scipy

from cle_fft._blur.traits import core_sigmas, traits_of
from cle_fft._camera import constants

_MIN_PLANES, _NARROWEST = 8, 24
# In the middle of the field, which is what is measured.
_MAX_VOXELS = 1 << 20
# In pixels. It keeps noise out of the gradients, and lets them reach a pixel or two.
_SMOOTHING = 1.5
_PARTS = 3
_CALM_BOX, _MIN_UNREST = (5, 3, 3), 1e-3
_STRENGTHS = np.logspace(-2, 8, 41)
_FARTHEST = 3.5
_ROUNDS = 2
_MEDIAN_OF_A_SQUARE = 0.455


class Steadied(NamedTuple):
    """A stack without its flicker and jitter, and their deviations: a share, and pixels."""

    photons: np.ndarray
    mask: np.ndarray | None
    flicker: float = 0.0
    jitter: float = 0.0


def steadied(
    photons: np.ndarray, mask: np.ndarray | None, dark: float, psf: np.ndarray
) -> Steadied:
    """`dark` photons are no light, and do not flicker."""
    result = Steadied(photons, mask)
    if photons.ndim < 3 or len(photons) < _MIN_PLANES or min(photons.shape[1:]) < _NARROWEST:
        return result
    if (sigma := core_sigmas(psf)[0]) < constants.MIN_AXIAL_SIGMA:
        return result
    whole, parts = _steps(photons, mask, dark)
    limits = [
        _deviation(parts[..., n], constants.MIN_UNSTEADY[n], constants.MAX_UNSTEADY[n]) * _FARTHEST
        for n in range(3)
    ]
    # A stage that shakes does so along both axes.
    limits[1:] = [max(limits[1:])] * 2
    if not any(limits):
        return result
    found, widths = np.zeros((len(photons), 3)), [constants.SPECIMEN_WIDTHS] * 3
    if traits_of(psf).is_hazy:
        widths[0] += constants.HAZY_WIDTHS
    # The steps are measured truly only once they are small.
    for again in range(_ROUNDS):
        whole = _steps(result.photons, result.mask, dark)[0] if again else whole
        series = found + np.pad(np.cumsum(whole, axis=0), [(1, 0), (0, 0)])
        found = np.transpose([_white_part(series[:, n], sigma, widths[n]) for n in range(3)])
        found = found.clip(np.negative(limits), limits)
        result = _corrected(photons, mask, dark, found)
    return result


def _steps(photons: np.ndarray, mask: np.ndarray | None, dark: float) -> tuple[np.ndarray, ...]:
    """Return how brightness, y and x change to the next plane: in the field, and in its parts."""
    side = max(math.isqrt(_MAX_VOXELS // len(photons)), 2 * _NARROWEST)
    box = (slice(None), *(slice(max(n - side, 0) // 2, (n + side) // 2) for n in photons.shape[1:]))
    smooth = scipy.ndimage.gaussian_filter(photons[box], _SMOOTHING, axes=(1, 2))
    level, change = (smooth[1:] + smooth[:-1]) / 2, np.diff(smooth, axis=0)
    # Defocus spreads the light, as the Laplacian does.
    slopes = [-one for one in np.gradient(level, axis=(1, 2))]
    curvature = np.gradient(slopes[0], axis=1) + np.gradient(slopes[1], axis=2)
    # The calm parts of the specimen tell the most.
    unrest = scipy.ndimage.uniform_filter(change**2, _CALM_BOX, mode="nearest")
    weights = 1 / np.sqrt(unrest.clip(0) + _MIN_UNREST)
    if mask is not None:
        side = 2 * round(2 * _SMOOTHING) + 1
        weights *= scipy.ndimage.minimum_filter(mask[box][1:] & mask[box][:-1], (1, side, side))
    cuts = (np.linspace(2, n - 2, _PARTS + 1).astype(int) for n in level.shape[1:])
    products = []
    for rows, columns in itertools.product(*map(itertools.pairwise, cuts)):
        part = (slice(None), slice(*rows, 2), slice(*columns, 2))
        terms = [level[part] - dark, *(one[part] for one in (*slopes, curvature, change))]
        values = (np.stack(terms, 1) * weights[part][:, None]).reshape(len(level), 5, -1)
        products.append((values @ values.swapaxes(1, 2)).astype(float))
    sums = np.array([np.sum(products, axis=0), *products])
    normal = sums[..., :4, :4] + (1e-6 * sums[..., :4, :4] + 1e-6) * np.eye(4)
    steps = np.linalg.solve(normal, sums[..., :4, 4:])[..., :3, 0]
    return steps[0], steps[1:]


def _deviation(steps: np.ndarray, least: float, most: float) -> float:
    """Return that of the abrupt changes which all parts share, or zero if there are none."""
    # Fourth differences of independent values have 70 times their variance.
    abrupt = np.diff(steps, 3, axis=1) / 70**0.5
    common = np.median(abrupt, axis=0)
    chance = np.median((abrupt - common) ** 2) * np.pi / 2 / len(steps)
    shared = np.median(common**2)
    deviation = float(np.sqrt(shared / _MEDIAN_OF_A_SQUARE))
    return (
        deviation if shared > constants.SURELY_SHARED * chance and least < deviation < most else 0.0
    )


def _white_part(series: np.ndarray, sigma: float, widths: tuple[float, ...]) -> np.ndarray:
    """Fit any offset and slope, a Gaussian process for the specimen, and white noise."""
    planes, fits = np.arange(len(series)), []
    free = scipy.linalg.null_space(np.vander(planes, 2).T)
    for width in widths:
        kernel = np.exp(-((np.subtract.outer(planes, planes) / (2 * width * sigma)) ** 2))
        values, vectors = np.linalg.eigh(free.T @ kernel @ free)
        modes, powers = free @ vectors, 1 + np.outer(_STRENGTHS, values.clip(0))
        amounts = series @ modes
        costs = np.log(np.mean(amounts**2 / powers, axis=1) + 1e-30) + np.log(powers).mean(axis=1)
        fits.append((costs.min(), modes @ (amounts / powers[costs.argmin()])))
    return min(fits, key=lambda fit: fit[0])[1]


def _corrected(
    photons: np.ndarray, mask: np.ndarray | None, dark: float, found: np.ndarray
) -> Steadied:
    """`found` has each plane's logarithm of brightness, and its shifts along y and x."""
    factors, shifts = np.exp(-found[:, :1, None]).astype(np.float32), found[:, 1:]
    values = (photons - np.float32(dark)) * factors + np.float32(dark)
    if shifts.any():
        mask = np.ones(values.shape, bool) if mask is None else mask.copy()
        for plane, counts, shift in zip(values, mask, shifts, strict=True):
            if counts.any() and not counts.all():
                # A spline would ring at a gap.
                _, nearest = scipy.ndimage.distance_transform_edt(~counts, return_indices=True)
                plane[...] = plane[tuple(nearest)]
            plane[...] = scipy.ndimage.shift(plane, -shift, order=5, mode="nearest")
            counts &= scipy.ndimage.shift(counts.astype(np.float32), -shift, order=1) > 0.5
    deviations = np.sqrt(np.mean(found**2, axis=0))
    return Steadied(values.clip(0), mask, float(deviations[0]), float(np.hypot(*deviations[1:])))
