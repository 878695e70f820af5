"""How an image's noise grows with its level: variance = gain (level - zero)."""

import math
from typing import NamedTuple

import numpy as np

from cle_fft._methods.camera.blocks import basis, passed_by

# The spectrum is cut into so many shells, by how much of the specimen the PSF lets into them.
_SHELLS = 8
_BRIGHT_SHARE = 0.1
_FEWEST_BLOCKS = 4
_FIT_STEPS = 10
# In deviations. Beyond it a block holds a bad pixel, or the specimen leaks into its noise.
_OUTLYING = 4
# No real camera follows the line more closely.
_SLOPE_ERROR = 0.015
_SKEW_ERROR = 0.2
# Of the noise's power at the highest frequencies over that at low ones. It is 1 in raw data, and
# 0.4 after linear interpolation by any fraction of a voxel.
_WHITE = 0.62
_FEWEST_TERMS = 200


class Noise(NamedTuple):
    """A line through the blocks' variances. It passes through (`level`, `variance`)."""

    level: float
    variance: float
    slope: float
    slope_error: float
    # The third cumulant, which shot noise has and read noise lacks, at a level of its own.
    skew: float
    skew_error: float
    skew_level: float
    # The level of the darkest part of the field.
    darkest: float
    # Whether neighbours share their noise, as after interpolation or filtering.
    is_correlated: bool


def noise_in(blocks: np.ndarray, psf: np.ndarray) -> Noise | None:
    """Return None if there is no noise to be seen. The blocks are finite and not saturated."""
    shape, values = blocks.shape[1:], blocks.reshape(len(blocks), math.prod(blocks.shape[1:]))
    values = values[np.ptp(values, axis=1) > 0].astype(float)
    if len(values) < _FEWEST_BLOCKS or values.shape[1] < _SHELLS:
        return None
    rows, passed, means = basis(shape), passed_by(psf, shape), values.mean(axis=1)
    spectra = (values - means[:, None]) @ rows.T
    powers = spectra**2
    beyond_psf = _beyond_psf(powers, means, passed)
    is_correlated = _is_correlated(powers, means, beyond_psf, shape)
    # Interpolation takes the most from the highest frequencies, so there they mislead.
    quiet = np.flatnonzero(beyond_psf) if is_correlated else _white_part(powers, means, passed)
    variances = powers[:, quiet].mean(axis=1)
    levels = values @ np.mean(rows[quiet] ** 2, axis=0)
    if not is_correlated and _is_noiseless(values, powers, passed):
        return None

    level, variance, slope, error, expected, is_kept = _line(levels, variances, len(quiet))
    projection = rows[quiet].T @ rows[quiet]
    residuals = (spectra[:, quiet] @ rows[quiet])[is_kept]
    skew = _skew(residuals, projection, levels[is_kept], expected[is_kept])
    darkest = _darkest(means[is_kept], np.sqrt(expected[is_kept] / values.shape[1]))
    return Noise(level, variance, slope, error, *skew, darkest, is_correlated)


def _shells(passed: np.ndarray) -> list[np.ndarray]:
    return np.array_split(1 + np.argsort(passed[1:], kind="stable"), min(_SHELLS, len(passed) // 4))


def _white_part(powers: np.ndarray, means: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """Take shells from the quietest on, until the specimen shows in the bright blocks or in all."""
    quiet, *others = _shells(passed)
    is_bright = means >= np.quantile(means, 1 - _BRIGHT_SHARE)
    for shell in others:
        inner, outer = (powers[:, part].mean(axis=1) for part in (shell, quiet))
        # With white noise this share has a beta distribution, whatever the noise's level.
        shares = len(shell) * inner / (len(shell) * inner + len(quiet) * outer + 1e-300)
        terms = len(shell) + len(quiet)
        fair = len(shell) / terms
        deviation = math.sqrt(fair * (1 - fair) / (terms / 2 + 1))
        if any(
            some.mean() - fair > 2 * deviation / math.sqrt(len(some)) + 0.005 * fair
            for some in (shares, shares[is_bright])
        ):
            break
        quiet = np.concatenate([quiet, shell])
    return quiet


def _typical_spectrum(powers: np.ndarray) -> np.ndarray:
    """Give each block the same say, whatever it holds."""
    return np.mean(powers / powers.mean(axis=1, keepdims=True), axis=0)


def _beyond_psf(powers: np.ndarray, means: np.ndarray, passed: np.ndarray) -> np.ndarray:
    """Tell which terms of the darker blocks hold much more than any specimen could put there."""
    spectrum = _typical_spectrum(powers[means <= np.median(means)])
    # A specimen has no more power at high frequencies than at the lowest.
    loudest = np.argsort(passed[1:])[-3:] + 1
    return spectrum > 5 * passed * np.max(spectrum[loudest] / passed[loudest])


def _is_correlated(
    powers: np.ndarray, means: np.ndarray, beyond_psf: np.ndarray, shape: tuple[int, ...]
) -> bool:
    """Tell whether, along any axis, the noise fades towards the highest frequency."""
    darker = powers[means <= np.median(means)]
    spectrum = _typical_spectrum(darker)
    for degrees, side in zip(np.indices(shape).reshape(len(shape), -1), shape, strict=True):
        # Degree zero has the camera's stripes, and its pattern that repeats in every plane.
        low = beyond_psf & (degrees > 0) & (degrees < 0.6 * side)
        high = degrees >= 0.75 * side
        if len(darker) * min(low.sum(), high.sum()) >= _FEWEST_TERMS and (
            spectrum[high].mean() < _WHITE * spectrum[low].mean()
        ):
            return True
    return False


def _is_noiseless(values: np.ndarray, powers: np.ndarray, passed: np.ndarray) -> bool:
    """Noise puts a floor under the spectrum. Without it, the quietest shell is all but empty."""
    quietest, *_, loudest = _shells(passed)
    floor = powers[:, quietest].mean(axis=1)
    is_rounding = floor < np.square(1e-6 * np.abs(values).max())
    return bool(np.mean(is_rounding | (floor < 1e-6 * powers[:, loudest].mean(axis=1))) > 0.75)


def _line(
    levels: np.ndarray, variances: np.ndarray, terms: int
) -> tuple[float, float, float, float, np.ndarray, np.ndarray]:
    """Fit by reweighted least squares. Also returns the fitted variances and the blocks kept."""
    groups = np.array_split(np.argsort(levels, kind="stable"), min(len(levels) // 2, 16))
    knots = np.array([(np.median(levels[one]), np.median(variances[one])) for one in groups]).T
    least = max(0.5 * knots[1].min(), 1e-6 * variances.mean(), 1e-300)
    expected = np.maximum(np.interp(levels, *knots), least)
    scatter = deviation = math.sqrt(2 / terms)
    for _ in range(_FIT_STEPS):
        # Cube roots of variances are nearly normal.
        misses = 3 * (np.cbrt(variances / expected) - 1)
        scatter = max(1.48 * float(np.median(np.abs(misses))), deviation)
        is_kept = np.abs(misses) <= _OUTLYING * scatter
        weights = is_kept * (least / expected) ** 2
        level, variance = (float(np.average(one, weights=weights)) for one in (levels, variances))
        spread = max(float(np.sum(weights * (levels - level) ** 2)), 1e-300)
        slope = float(np.sum(weights * (levels - level) * variances)) / spread
        expected = np.maximum(variance + max(slope, 0) * (levels - level), least)
    error = math.hypot(scatter * least / math.sqrt(spread), _SLOPE_ERROR * slope)
    return level, variance, slope, error, expected, is_kept


def _skew(
    residuals: np.ndarray, projection: np.ndarray, levels: np.ndarray, variances: np.ndarray
) -> tuple[float, float, float]:
    """Return the mean third cumulant of the blocks, its error, and the level that it belongs to."""
    efficiency = float(np.sum(projection**3))
    cubes = np.sum(residuals**2 * residuals, axis=1) - 3 * variances * (
        residuals @ projection.diagonal()
    )
    weights = (variances.min() / variances) ** 3
    skew = float(np.average(cubes, weights=weights)) / efficiency
    error = math.sqrt(6 * variances.min() ** 3 / (efficiency * weights.sum()))
    return skew, math.hypot(error, _SKEW_ERROR * skew), float(np.average(levels, weights=weights))


def _darkest(means: np.ndarray, errors: np.ndarray) -> float:
    """The lowest of many equal blocks is too low by its noise, so average all that are like it."""
    level, error = float(means.min()), errors[means.argmin()]
    for _ in range(_FIT_STEPS):
        level = float(means[means <= level + 2 * error].mean())
    return level
