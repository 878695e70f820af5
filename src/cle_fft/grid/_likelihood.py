"""The marginal likelihood of a kernel's parameters, and its maximum."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize

from cle_fft._checks import non_negative
from cle_fft.grid._covariance import Covariance, real_values, require_finite
from cle_fft.grid._exact import exact_solver
from cle_fft.grid._kernels import SMOOTHNESS, column_and_slope

# The search's limits, relative to the data's mean square. They keep the matrix well conditioned.
_VARIANCES = (1e-6, 1e3)
_NOISES = (1e-6, 10.0)
_MIN_LENGTH = 0.1


class Likelihood(NamedTuple):
    """`gradient` is by each length scale, then by the variance, then by the noise."""

    value: float
    gradient: np.ndarray


@dataclass(frozen=True, eq=False)
class Fit:
    """The most likely parameters, and the covariance that they give."""

    length_scales: tuple[float, ...]
    variance: float
    noise: float
    log_likelihood: float
    covariance: Covariance = field(repr=False)


def log_marginal_likelihood(
    y: ArrayLike, *, length_scales: ArrayLike, variance: float, noise: float, kernel: str = "rbf"
) -> Likelihood:
    """Return the exact log likelihood of the grid `y`, and its gradient.

    `length_scales` is one value, or one for each axis. `kernel` is "rbf", "matern12", "matern32" or
    "matern52". The `gradient` is by each axis's length scale, the variance and the noise.

    >>> from cle_fft import grid
    >>> value, gradient = grid.log_marginal_likelihood([1, 2], length_scales=1, variance=1, noise=1)
    >>> round(value, 3), gradient.shape
    (-3.525, (3,))
    """
    values = _checked_grid(y)[None]
    if not non_negative(variance, "variance") > 0:
        raise ValueError(f"variance must be above zero, got {variance}.")
    columns, changes = _columns(values.shape[1:], length_scales, variance, kernel)
    solver = exact_solver(columns, non_negative(noise, "noise"))
    fit_term = np.vdot(values, solver.solve(values))
    value = -(fit_term + solver.logdet() + values.size * math.log(2 * math.pi)) / 2
    by_lengths, by_noise = solver.slopes(values, changes)
    # Scaling variance and noise together scales the whole matrix, whose effect is known.
    by_variance = ((fit_term - values.size) / 2 - noise * by_noise) / variance
    return Likelihood(float(value), np.array([*by_lengths, by_variance, by_noise]))


def fit(y: ArrayLike, *, kernel: str = "rbf", length_scales: ArrayLike | None = None) -> Fit:
    """Find the length scales, variance and noise under which the grid `y` is most likely.

    `length_scales` is where the search starts; by default it tries several. The result has
    `length_scales`, `variance`, `noise`, `log_likelihood` and the `covariance` that they give.

    >>> import numpy as np
    >>> from cle_fft import grid
    >>> wave = np.add.outer(np.sin(np.arange(40) / 5), np.cos(np.arange(30) / 4))
    >>> noisy = wave + np.random.default_rng(0).normal(0, 0.3, wave.shape)
    >>> round(grid.fit(noisy).noise ** 0.5, 1)
    0.3
    """
    values = _checked_grid(y)
    power = float(np.mean(values**2))
    if power == 0:
        raise ValueError("y is all zeros, so there is nothing to fit.")
    unit = values / math.sqrt(power)

    def objective(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        *lengths, variance, noise = parameters = np.exp(logarithms)
        value, gradient = log_marginal_likelihood(
            unit, length_scales=lengths, variance=variance, noise=noise, kernel=kernel
        )
        return -value / unit.size, -gradient * parameters / unit.size

    sizes = np.array(values.shape)
    trials = [length_scales] if length_scales is not None else [1.5, sizes**0.5, sizes / 4]
    starts = [np.log([*_per_axis(lengths, values.ndim), 0.8, 0.2]) for lengths in trials]
    bounds = np.log([*((_MIN_LENGTH, 100 * n) for n in sizes), _VARIANCES, _NOISES])
    start = min(starts, key=lambda logarithms: objective(logarithms)[0])
    options = {"ftol": 1e-12, "gtol": 1e-7}
    best = optimize.minimize(objective, start, jac=True, bounds=bounds, options=options)
    if best.status == 1:
        raise RuntimeError(f"The fit did not converge ({best.message}). Give length_scales.")
    *lengths, variance, noise = np.exp(best.x).tolist()
    columns, _ = _columns(values.shape, lengths, variance * power, kernel)
    log_likelihood = -values.size * (float(best.fun) + math.log(power) / 2)
    covariance = Covariance(columns, noise=noise * power)
    return Fit(tuple(lengths), variance * power, noise * power, log_likelihood, covariance)


def _checked_grid(y: ArrayLike) -> np.ndarray:
    values = real_values(y, "y")
    if not (values.ndim and values.size):
        raise ValueError(f"y must be a grid of values, got shape {values.shape}.")
    require_finite(values, "y")
    return values


def _per_axis(length_scales: ArrayLike, ndim: int) -> np.ndarray:
    lengths = real_values(length_scales, "length_scales")
    if lengths.shape not in ((), (ndim,)) or not np.all(lengths > 0):
        raise ValueError(f"length_scales must be 1 or {ndim} positive values, got {lengths}.")
    return np.broadcast_to(lengths, (ndim,))


def _columns(
    shape: tuple[int, ...], length_scales: ArrayLike, variance: float, kernel: str
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the columns and their derivatives by length scale; the first carries the variance."""
    if kernel not in SMOOTHNESS:
        raise ValueError(f"kernel must be one of {list(SMOOTHNESS)}, got {kernel!r}.")
    axes = zip(shape, _per_axis(length_scales, len(shape)), strict=True)
    pairs = [np.array(column_and_slope(size, length, SMOOTHNESS[kernel])) for size, length in axes]
    pairs[0] *= variance
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
