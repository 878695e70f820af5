"""Exact solves for even noise, in float64 on the host. Arrays are (batch, *grid)."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import linalg

_ROUNDING = 4 * float(np.finfo(float).eps)


def exact_solver(columns: Sequence[np.ndarray], noise: float) -> "Eigenbasis | Levinson":
    # With one long axis, its factor would be the whole matrix.
    return (Levinson if is_one_line(columns) else Eigenbasis)(columns, noise)


def is_one_line(columns: Sequence[np.ndarray]) -> bool:
    return sum(len(column) > 1 for column in columns) <= 1


def not_positive_definite(evidence: str) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"The covariance is not positive definite: {evidence}. Check the columns, or add noise."
    )


def _along_each_axis(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    for matrix in matrices:
        values = np.tensordot(values, matrix, (1, 1))  # Each turn moves the axis to the end.
    return values


class Eigenbasis:
    """The factors' eigenvectors diagonalise their Kronecker product, with the noise added too."""

    def __init__(self, columns: Sequence[np.ndarray], noise: float) -> None:
        self._values, self._vectors = zip(
            *(np.linalg.eigh(linalg.toeplitz(column)) for column in columns), strict=True
        )
        self._spectrum = functools.reduce(np.multiply.outer, self._values) + noise
        least, largest = self._spectrum.min(), self._spectrum.max()
        if not least > _ROUNDING * largest:
            raise not_positive_definite(
                f"with noise {noise:g} its eigenvalues run from {least:.3g} to {largest:.3g}"
            )

    def solve(self, b: np.ndarray) -> np.ndarray:
        return _along_each_axis(self._vectors, self._rotated(b) / self._spectrum)

    def logdet(self) -> float:
        return float(np.log(self._spectrum).sum())

    def slopes(self, y: np.ndarray, changes: Sequence[np.ndarray]) -> tuple[list[float], float]:
        """Differentiate the log likelihood of `y`: along each column's change, and by the noise."""
        weights, inverse = self._rotated(y) / self._spectrum, 1 / self._spectrum
        slopes = []
        for axis, (vectors, change) in enumerate(zip(self._vectors, changes, strict=True)):
            rotated = vectors.T @ linalg.toeplitz(change) @ vectors
            values = [np.ones(1) if a == axis else v for a, v in enumerate(self._values)]
            others = functools.reduce(np.multiply.outer, values)
            changed = np.moveaxis(np.tensordot(rotated, weights, (1, axis + 1)), 0, axis + 1)
            trace = (np.moveaxis(inverse * others, axis, -1) @ rotated.diagonal()).sum()
            slopes.append(float(np.vdot(weights * others, changed) - len(y) * trace) / 2)
        return slopes, float(np.vdot(weights, weights) - len(y) * inverse.sum()) / 2

    def _rotated(self, values: np.ndarray) -> np.ndarray:
        return _along_each_axis([vectors.T for vectors in self._vectors], values)


class Levinson:
    """One Toeplitz matrix, in quadratic time and linear memory."""

    def __init__(self, columns: Sequence[np.ndarray], noise: float) -> None:
        self._columns = columns
        self._column = column = _joined(columns)
        column[0] += noise
        # Durbin's recursion gives the filter that whitens the process, and what it leaves.
        self._filter, errors = np.zeros(len(column)), np.empty(len(column))
        self._filter[0], error = 1, column[0]
        for order in range(len(column)):
            if order:
                reflection = -(self._filter[:order] @ column[order:0:-1]) / error
                self._filter[: order + 1] += reflection * self._filter[order::-1]
                error *= 1 - reflection**2
            if not error > _ROUNDING * abs(column[0]):
                raise not_positive_definite(
                    f"with noise {noise:g}, point {order} has a conditional variance of {error:.3g}"
                )
            errors[order] = error
        self._errors = errors

    def solve(self, b: np.ndarray) -> np.ndarray:
        return linalg.solve_toeplitz(self._column, b.reshape(len(b), -1).T).T.reshape(b.shape)

    def logdet(self) -> float:
        return float(np.log(self._errors).sum())

    def slopes(self, y: np.ndarray, changes: Sequence[np.ndarray]) -> tuple[list[float], float]:
        size, whitening = len(self._column), self._filter
        # The sums along the inverse's diagonals follow from the Gohberg-Semencul formula.
        diagonals = (size - np.arange(size)) * _lags(whitening, whitening)
        diagonals -= 2 * _lags(np.arange(size) * whitening, whitening)
        diagonals /= self._errors[-1]
        weights = self.solve(y).reshape(len(y), -1)
        by_lag = sum((_lags(row, row) for row in weights), -len(y) * diagonals)
        by_lag[0] /= 2  # Every other lag stands on both sides of the diagonal.
        varied = (
            _joined([*self._columns[:axis], change, *self._columns[axis + 1 :]])
            for axis, change in enumerate(changes)
        )
        return [float(by_lag @ change) for change in varied], float(by_lag[0])


def _joined(columns: Sequence[np.ndarray]) -> np.ndarray:
    return functools.reduce(np.kron, columns, np.ones(1))


def _lags(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the sum of first[j] * second[j + k] for each k from zero."""
    return np.correlate(second, first, "full")[len(first) - 1 :]
