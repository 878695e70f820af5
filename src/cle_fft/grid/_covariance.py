"""The covariance of a Gaussian process on a grid."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cle_fft._checks import iteration_count, non_negative
from cle_fft.grid._conjugate_gradients import System
from cle_fft.grid._exact import Eigenbasis, Levinson, exact_solver
from cle_fft.grid._products import Circulant, embedding


@dataclass(frozen=True, eq=False)
class Solution:
    """`residual` is the true ``|b - A x| / |b|``. Of a batch, it and `iterations` are the worst."""

    x: np.ndarray = field(repr=False)
    iterations: int
    residual: float


class Covariance:
    """The matrix ``kron(toeplitz(columns[0]), toeplitz(columns[1]), ...) + diag(noise)``.

    Its methods take arrays that end in the grid's shape, or in one axis of all its points in C
    order. Further leading axes are a batch. They return float64 NumPy arrays of the same shape.

    Parameters
    ----------
    columns : sequence of 1-D arrays
        For each axis, the covariance at distances 0, 1, 2, ...; see `rbf` and `matern`.
    noise : float or array
        The noise variance: one value, or one for each point.

    Examples
    --------
    >>> import numpy as np
    >>> from cle_fft import grid
    >>> covariance = grid.Covariance([grid.rbf(30, 4), grid.matern(20, 6)], noise=0.1)
    >>> y = np.random.default_rng(0).normal(size=(30, 20))
    >>> np.allclose(covariance.apply(covariance.solve_direct(y)), y)
    True
    """

    def __init__(self, columns: Sequence[ArrayLike], *, noise: ArrayLike = 0.0) -> None:
        self._columns = [real_values(column, "columns") for column in columns]
        shapes = [column.shape for column in self._columns]
        if not shapes or any(len(shape) != 1 or shape == (0,) for shape in shapes):
            raise ValueError(
                f"columns must hold one 1-D array for each axis, got shapes {shapes[:4]}. "
                "For a 1-D grid, pass [column]."
            )
        require_finite(np.concatenate(self._columns), "columns")
        self.shape = tuple(map(len, self._columns))
        self._noise = self._per_point(real_values(noise, "noise"), "noise")
        if not np.all((self._noise >= 0) & np.isfinite(self._noise)):
            raise ValueError(
                f"noise runs from {self._noise.min()} to {self._noise.max()}, but a variance is "
                "finite and not negative. Leave points out with solve_iterative's mask."
            )

    def apply(self, x: ArrayLike) -> np.ndarray:
        """Multiply by the matrix, by FFT on the device."""
        batch = self._batch(x, "x")
        return (self._kernel()(batch) + self._noise * batch).reshape(np.shape(x))

    def solve_direct(self, b: ArrayLike) -> np.ndarray:
        """Solve exactly. The noise must be even."""
        return self._exact.solve(self._batch(b, "b")).reshape(np.shape(b))

    def logdet(self) -> float:
        """Return the exact log-determinant. The noise must be even."""
        return self._exact.logdet()

    def solve_iterative(
        self,
        b: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        tolerance: float = 1e-6,
        max_iterations: int = 1000,
    ) -> Solution:
        """Solve by preconditioned conjugate gradients, with any noise and with missing points.

        `mask` is true where a point was observed. Elsewhere `b` is ignored and x is zero. The
        result has `x`, `iterations` and `residual`. Missing `tolerance` raises `ConvergenceError`.
        """
        observed = self._per_point(real_values(True if mask is None else mask, "mask"), "mask") != 0
        if not observed.any():
            raise ValueError("mask leaves out every point. Make it true where one was observed.")
        limits = (
            non_negative(tolerance, "tolerance"),
            iteration_count(max_iterations, "max_iterations"),
        )
        batch = self._batch(b, "b", observed)
        system = System(self._columns, self._kernel(), self._noise, observed)
        xs, counts, residuals = zip(
            *(system.solve(one[None], *limits) for one in batch), strict=True
        )
        return Solution(np.concatenate(xs).reshape(np.shape(b)), max(counts), max(residuals))

    def posterior_mean(self, y: ArrayLike, *, method: str = "direct", **options: Any) -> np.ndarray:
        """Return the expected noise-free values on the whole grid, missing points included.

        `method` is "direct", or "iterative" with the `options` of `solve_iterative`.
        """
        if method == "iterative":
            weights = self._batch(self.solve_iterative(y, **options).x, "y")
            return self._kernel()(weights).reshape(np.shape(y))
        if method != "direct" or options:
            raise ValueError(
                f"method is {method!r}, with the options {sorted(options)}. It must be 'direct', "
                "which takes none, or 'iterative'."
            )
        batch = self._batch(y, "y")
        return (batch - self._noise * self._exact.solve(batch)).reshape(np.shape(y))

    @functools.cached_property
    def _exact(self) -> Eigenbasis | Levinson:
        least, most = self._noise.min(), self._noise.max()
        if least != most:
            raise ValueError(
                f"An exact result needs even noise, but it runs from {least:g} to {most:g}. "
                "Use solve_iterative."
            )
        return exact_solver(self._columns, float(least))

    def _kernel(self) -> Circulant:
        return Circulant(*embedding(self._columns))

    def _per_point(self, values: np.ndarray, name: str) -> np.ndarray:
        if values.shape not in ((), self.shape, (math.prod(self.shape),)):
            raise ValueError(f"{name} has shape {values.shape}, but the grid has {self.shape}.")
        return np.broadcast_to(values.reshape(self.shape) if values.ndim else values, self.shape)

    def _batch(self, value: ArrayLike, name: str, observed: ArrayLike = True) -> np.ndarray:
        values, size = real_values(value, name), math.prod(self.shape)
        fits = values.shape[-len(self.shape) :] == self.shape or values.shape[-1:] == (size,)
        if not fits or not values.size:
            raise ValueError(
                f"{name} has shape {values.shape}. It must end in the grid's {self.shape}, or in "
                f"{size}; a batch comes first."
            )
        batch = np.where(observed, values.reshape(-1, *self.shape), 0)
        require_finite(batch, name)
        return batch


def real_values(value: ArrayLike, name: str) -> np.ndarray:
    values = np.asarray(value)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, got dtype {values.dtype}.")
    return values.astype(float)


def require_finite(values: np.ndarray, name: str) -> None:
    count = np.count_nonzero(~np.isfinite(values))
    if count:
        raise ValueError(
            f"{name} has {count} values that are NaN or infinite. Only solve_iterative, through "
            "its mask, can leave points out."
        )
