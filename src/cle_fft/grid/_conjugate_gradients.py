"""Preconditioned conjugate gradients for (K + noise) x = b, on the points that were observed."""

from collections.abc import Callable, Sequence

import numpy as np

from cle_fft.grid._exact import Eigenbasis, is_one_line, not_positive_definite
from cle_fft.grid._products import Circulant, embedding

Map = Callable[[np.ndarray], np.ndarray]

# Beyond this, a factor's eigenvectors cost more than the iterations that they save.
_MAX_DIAGONALISED_AXIS = 2048
_ITERATIONS_BETWEEN_CHECKS = 4


class ConvergenceError(RuntimeError):
    """An iterative solve missed its tolerance; `residual` is the true one that it reached."""

    residual: float
    iterations: int


class System:
    """Arrays are (1, *grid). `observed` is boolean, and `noise` is finite wherever it is true."""

    def __init__(
        self, columns: Sequence[np.ndarray], kernel: Map, noise: np.ndarray, observed: np.ndarray
    ) -> None:
        self._kernel, self._observed = kernel, observed
        self._noise = np.where(observed, noise, 0)
        self._precision: np.ndarray | None = None
        is_short = max(map(len, columns)) <= _MAX_DIAGONALISED_AXIS
        if noise[observed].min() > 0 and is_short and not is_one_line(columns):
            # Solve (1 / K + precision) K x = precision b instead. There a missing point is only a
            # zero in the precision, and evening that out is a good preconditioner.
            # A little of the noise counts as part of K, which may be singular without it.
            self._nugget = 0.1 * noise[observed].min()
            self._precision = observed / np.where(observed, noise - self._nugget, 1)
            even_noise = self._nugget + 1 / self._precision.mean()
            self._approximate_inverse: Map = Eigenbasis(columns, even_noise).solve
        else:
            lengths, spectrum = embedding(columns)
            floor = max(noise[observed].mean(), 1e-10 * np.abs(spectrum).max(), 1e-300)
            self._approximate_inverse = Circulant(lengths, 1 / (np.abs(spectrum) + floor))

    def solve(
        self, b: np.ndarray, tolerance: float, max_iterations: int
    ) -> tuple[np.ndarray, int, float]:
        """Return x, the iterations and the true relative residual. `b` is zero where unobserved."""
        x, scale = np.zeros_like(b), np.linalg.norm(b)
        if scale == 0:
            return x, 0, 0.0
        b = b / scale
        remainder = b.copy() if self._precision is None else self._precision * b
        step, direction, previous = np.zeros_like(b), np.zeros_like(b), np.inf
        for iteration in range(1, max_iterations + 1):
            # `direction` is in the space of the system that is solved, and `step` in that of x.
            new_step = new_direction = self._approximate_inverse(remainder)
            if self._precision is None:
                new_step *= self._observed
            else:
                new_direction = self._kernel(new_step) + self._nugget * new_step
            alignment = np.vdot(remainder, new_direction)
            step = new_step + alignment / previous * step
            direction = new_direction + alignment / previous * direction
            image = (
                self._times(step) if self._precision is None else step + self._precision * direction
            )
            curvature, previous = np.vdot(direction, image), alignment
            if self._precision is None and curvature < 0:
                raise not_positive_definite(f"one direction has a variance of {curvature:.3g}")
            has_stalled = not (curvature > 0 and alignment > 0)
            if not has_stalled:
                x += alignment / curvature * step
                remainder -= alignment / curvature * image

            # Rounding makes `remainder` promise more than x delivers, so only the truth counts.
            is_last = has_stalled or iteration == max_iterations
            if is_last or iteration % _ITERATIONS_BETWEEN_CHECKS == 1:
                solution = x * self._observed
                residual = float(np.linalg.norm(b - self._times(solution)))
                if residual <= tolerance:
                    return scale * solution, iteration, residual
            if is_last:
                break
        error = ConvergenceError(
            f"Conjugate gradients reached a true relative residual of {residual:.3g} in "
            f"{iteration} iterations, short of {tolerance:g}. Add noise, or raise tolerance or "
            "max_iterations."
        )
        error.residual, error.iterations = residual, iteration
        raise error

    def _times(self, x: np.ndarray) -> np.ndarray:
        return self._observed * (self._kernel(x) + self._noise * x)
