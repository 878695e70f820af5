"""A likelihood-and-gradient step beside GPyTorch, and the memory of a large iterative solve."""

import functools
import time
import warnings

import numpy as np
import psutil

from benchmarks.common import fastest_seconds, print_row, start_table
from benchmarks.memory import in_fresh_process, resident_growth
from cle_fft import grid

SIDE, LENGTH, VARIANCE, NOISE = 50, 5.0, 1.0, 0.1


def gpytorch_step(y, *, on_grid, cholesky):
    """Return a function that gives GPyTorch's log likelihood and fills its gradients."""
    import gpytorch
    import torch

    axes = [torch.arange(SIDE, dtype=torch.float32)] * 2
    points, targets = (
        gpytorch.utils.grid.create_data_from_grid(axes),
        torch.tensor(y).float().ravel(),
    )
    rbf = gpytorch.kernels.RBFKernel(ard_num_dims=2).initialize(lengthscale=LENGTH)
    kernel = gpytorch.kernels.GridKernel(rbf, axes) if on_grid else rbf
    kernel = gpytorch.kernels.ScaleKernel(kernel).initialize(outputscale=VARIANCE)
    likelihood = gpytorch.likelihoods.GaussianLikelihood().initialize(noise=NOISE)

    def step():
        with gpytorch.settings.max_cholesky_size(10**6 if cholesky else 0):
            prior = gpytorch.distributions.MultivariateNormal(0 * targets, kernel(points))
            value = likelihood(prior).log_prob(targets)
            value.backward()
        return value.item()

    return step


def compare_likelihood():
    random = np.random.default_rng(0)
    y = np.add.outer(*np.sin(np.arange(SIDE) / [[4], [6]])) + random.normal(0, 0.3, (SIDE, SIDE))
    parameters = {"length_scales": LENGTH, "variance": VARIANCE, "noise": NOISE}
    peer = functools.partial(gpytorch_step, y)
    steps = {
        "cle-fft, exact": lambda: grid.log_marginal_likelihood(y, **parameters).value,
        "GPyTorch, grid kernel, Cholesky": peer(on_grid=True, cholesky=True),
        "GPyTorch, dense, Cholesky": peer(on_grid=False, cholesky=True),
        "GPyTorch, grid kernel, approximate": peer(on_grid=True, cholesky=False),
    }
    start_table("One step on a 50x50 RBF grid", "Method", "Log likelihood", "Time", "Ratio")
    seconds = [fastest_seconds([step], rounds=5)[0] for step in steps.values()]
    for (name, step), one in zip(steps.items(), seconds, strict=True):
        print_row(name, f"{step():.2f}", f"{1000 * one:.1f} ms", f"{one / seconds[0]:.0f}x")


def large_solve():
    random = np.random.default_rng(0)
    y, mask = random.normal(size=(1024, 1024)), random.random((1024, 1024)) > 0.2
    noise = random.uniform(0.05, 0.2, y.shape)
    covariance = grid.Covariance([grid.rbf(1024, 10), grid.rbf(1024, 15)], noise=noise)
    before, started = psutil.Process().memory_info().rss, time.perf_counter()
    solution, growth = resident_growth(lambda: covariance.solve_iterative(y, mask=mask))
    return solution.iterations, solution.residual, time.perf_counter() - started, before + growth


def main():
    iterations, residual, seconds, resident = in_fresh_process(large_solve)
    title = "1024x1024, uneven noise, 20% missing (target: under 1024 MiB)"
    start_table(title, "Iterations", "Residual", "Time", "Peak resident, whole process")
    print_row(iterations, f"{residual:.0e}", f"{seconds:.1f} s", f"{resident / 2**20:.0f} MiB")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compare_likelihood()


if __name__ == "__main__":
    main()
