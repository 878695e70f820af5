"""A robust straight line through the blocks' variances."""

import math
from typing import NamedTuple

import numpy as np

from cle_fft._camera import constants

FIT_STEPS = 10
_MIN_FOR_A_CURVE = 100
_SOME = 0.1
_TINY = 1e-100


class Line(NamedTuple):
    """It starts as `Noise` does. For each block it has a variance, and whether that fitted."""

    level: float
    variance: float
    variance_error: float
    slope: float
    slope_error: float
    level_noise: float
    variances: np.ndarray
    is_kept: np.ndarray
    # The inverse squares of the blocks' errors.
    weights: np.ndarray


def fitted_line(
    levels: np.ndarray,
    variances: np.ndarray,
    terms: np.ndarray,
    leaks: np.ndarray,
    in_level: np.ndarray,
    floor: float,
) -> Line:
    """Fit by reweighted least squares, starting from medians.

    `in_level` is the share of a voxel's variance that is left in its block's level. No block is
    weighed as if its variance were below `floor`.
    """
    groups = np.array_split(np.argsort(levels, kind="stable"), min(len(levels) // 2, 16))
    knots = np.array(
        [(np.median(levels[group]), np.median(variances[group])) for group in groups]
    ).T
    least = max(0.5 * knots[1].min(), 1e-6 * np.median(variances), floor, _TINY)
    expected = np.maximum(np.interp(levels, *knots), least)
    # Few blocks may lie beyond the last median, and they matter most.
    expected *= np.maximum((levels - levels.min()) / max(knots[0, -1] - levels.min(), _TINY), 1)
    for _ in range(FIT_STEPS):
        errors = np.sqrt(2 / terms + np.square(constants.LEAK_ERROR * leaks / expected))
        # Cube roots of variances are nearly normal.
        residuals = 3 * np.abs(np.cbrt(variances / expected) - 1) / errors
        scatter = max(1.48 * float(np.median(residuals)), 1)
        is_kept = residuals <= constants.OUTLYING * scatter
        weights = is_kept * (least / expected / errors) ** 2
        level, variance = (float(np.average(one, weights=weights)) for one in (levels, variances))
        spread = max(float(np.sum(weights * (levels - level) ** 2)), _TINY)
        slope = float(np.sum(weights * (levels - level) * variances)) / spread
        expected = np.maximum(variance + max(slope, 0) * (levels - level), least)
    error = math.hypot(scatter * least / math.sqrt(spread), constants.SLOPE_ERROR * slope)
    level_noise = min(float(np.sum(weights * expected * in_level)) / spread, 1)
    weights = weights / (scatter * least) ** 2
    own_error = math.hypot(weights.sum() ** -0.5, constants.VARIANCE_ERROR * variance)
    return Line(level, variance, own_error, slope, error, level_noise, expected, is_kept, weights)


def straightened(line: Line, levels: np.ndarray, variances: np.ndarray, others: tuple) -> Line:
    """Take out what uneven gains add in a single plane: a share of the square of the light."""
    if line.slope < constants.OUTLYING * line.slope_error or line.is_kept.sum() < _MIN_FOR_A_CURVE:
        return line
    places, weights = (levels - line.level) * line.slope / line.variance, np.sqrt(line.weights)
    design = np.vander(places, 3) * weights[:, None]
    covariance = np.linalg.pinv(design.T @ design)
    square, slope, level = covariance @ design.T @ (weights * variances)
    if square < constants.OUTLYING * math.sqrt(covariance[0, 0]) or slope <= 0:
        return line
    # The parabola's zero, or its lowest point.
    zero = (math.sqrt(max(slope**2 - 4 * square * level, 0)) - slope) / (2 * square)
    if (share := square * (places - zero) ** 2 / (line.variances + _TINY)).max() < _SOME:
        return line
    straight = fitted_line(levels, variances / (1 + share / np.maximum(1 - share, _SOME)), *others)
    return straight._replace(slope_error=3 * straight.slope_error)
