"""The first columns of stationary covariances along one axis."""

import math
import operator

import numpy as np

from cle_fft._checks import non_negative

# A Matern kernel is a polynomial, with these coefficients, times a decaying exponential.
_MATERN_POLYNOMIALS = {0.5: [1.0], 1.5: [1.0, 1.0], 2.5: [1.0, 1.0, 1 / 3]}
SMOOTHNESS = {"rbf": math.inf, "matern12": 0.5, "matern32": 1.5, "matern52": 2.5}


def rbf(size: int, length_scale: float, *, variance: float = 1.0) -> np.ndarray:
    """Return ``variance * exp(-d**2 / (2 * length_scale**2))`` for d from 0 to ``size - 1``.

    >>> from cle_fft import grid
    >>> grid.rbf(3, 1.0).round(3)
    array([1.   , 0.607, 0.135])
    """
    return non_negative(variance, "variance") * column_and_slope(size, length_scale, math.inf)[0]


def matern(size: int, length_scale: float, *, nu: float = 1.5, variance: float = 1.0) -> np.ndarray:
    """Return the Matern covariance at distances 0 to ``size - 1``; `nu` is 0.5, 1.5 or 2.5.

    >>> from cle_fft import grid
    >>> grid.matern(3, 1.0, nu=0.5).round(3)
    array([1.   , 0.368, 0.135])
    """
    if nu not in _MATERN_POLYNOMIALS:
        raise ValueError(f"nu must be 0.5, 1.5 or 2.5, got {nu!r}. Use rbf for a smoother kernel.")
    return non_negative(variance, "variance") * column_and_slope(size, length_scale, nu)[0]


def column_and_slope(size: int, length_scale: float, nu: float) -> tuple[np.ndarray, np.ndarray]:
    """Return a column of unit variance, and its derivative by the length scale."""
    if operator.index(size) < 1 or not non_negative(length_scale, "length_scale") > 0:
        raise ValueError(f"size and length_scale must be positive, got {size} and {length_scale}.")
    distance = np.arange(size) / length_scale
    if nu == math.inf:
        column = np.exp(-(distance**2) / 2)
        return column, column * distance**2 / length_scale
    distance *= math.sqrt(2 * nu)
    polynomial, decay = np.polynomial.Polynomial(_MATERN_POLYNOMIALS[nu]), np.exp(-distance)
    slope = (polynomial - polynomial.deriv())(distance) * decay * distance / length_scale
    return polynomial(distance) * decay, slope
