"""Gaussian processes on regular grids, without ever forming the covariance matrix.

The kernel is a product over the axes, so the matrix is a Kronecker product of Toeplitz factors,
plus noise. Lengths are in grid cells, the prior mean is zero, and all values are float64.
"""

from cle_fft.grid._conjugate_gradients import ConvergenceError
from cle_fft.grid._covariance import Covariance
from cle_fft.grid._kernels import matern, rbf
from cle_fft.grid._likelihood import fit, log_marginal_likelihood

__all__ = ["ConvergenceError", "Covariance", "fit", "log_marginal_likelihood", "matern", "rbf"]
