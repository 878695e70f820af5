"""`cle_fft.grid` against the dense matrix."""

import functools

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

from cle_fft import grid
from reference import assert_close

GRIDS = [(3, 4, 5), (40,), (1, 30), (12, 9)]


def columns_for(shape):
    kinds = [functools.partial(grid.rbf, variance=2), grid.matern, grid.rbf]
    return [kinds[axis](size, 1.2 + axis) for axis, size in enumerate(shape)]


def dense(columns, noise=0.0):
    kernel = functools.reduce(np.kron, map(linalg.toeplitz, columns))
    return kernel + np.diag(np.broadcast_to(np.ravel(noise), len(kernel)))


def test_products_follow_c_order(engine, random):
    columns, x = columns_for((3, 4, 5)), random.normal(size=(2, 3, 4, 5))
    noise = random.random((3, 4, 5))
    expected = x.reshape(2, 60) @ dense(columns, noise)
    covariance = grid.Covariance(columns, noise=noise)
    assert_close(covariance.apply(x), expected.reshape(x.shape), 1e-13)
    assert_close(covariance.apply(x.reshape(2, 60)), expected, 1e-13)


@pytest.mark.parametrize("shape", GRIDS)
def test_exact_results(random, shape):
    columns, b = columns_for(shape), random.normal(size=(2, 3, *shape))
    covariance, matrix = grid.Covariance(columns, noise=1e-3), dense(columns, 1e-3)
    expected = np.linalg.solve(matrix, b.reshape(6, -1).T).T
    assert_close(covariance.solve_direct(b), expected.reshape(b.shape), 1e-10)
    assert covariance.logdet() == pytest.approx(np.linalg.slogdet(matrix)[1], rel=1e-10)
    assert_close(covariance.posterior_mean(b), (expected @ dense(columns)).reshape(b.shape), 1e-10)
    assert_close(covariance.apply(expected), b.reshape(6, -1), 1e-10)


def assert_solves_with_gaps(random, shape):
    columns, b = columns_for(shape), random.normal(size=(2, *shape))
    noise, mask = random.uniform(0.01, 0.3, shape), random.random(shape) > 0.25
    seen = mask.ravel()
    matrix, known = dense(columns, noise)[np.ix_(seen, seen)], b[:, mask]
    covariance, b = grid.Covariance(columns, noise=noise), np.where(mask, b, np.nan)
    solution = covariance.solve_iterative(b, mask=mask)
    residuals = np.linalg.norm(solution.x[:, mask] @ matrix - known, axis=1) / np.linalg.norm(
        known, axis=1
    )
    assert solution.residual == pytest.approx(residuals.max(), rel=1e-3, abs=1e-13)
    assert solution.residual <= 1e-6
    assert not solution.x[:, ~mask].any()
    expected = np.linalg.solve(matrix, known.T).T @ dense(columns)[seen]
    mean = covariance.posterior_mean(b, method="iterative", mask=mask, tolerance=1e-9)
    assert_close(mean, expected.reshape(b.shape), 1e-7)


@pytest.mark.parametrize("shape", GRIDS)
def test_uneven_noise_and_missing_points(cpu_engine, random, shape):
    assert_solves_with_gaps(random, shape)


def test_iterating_on_the_gpu_engine(vkfft_engine, random):
    assert_solves_with_gaps(random, (40,))


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
def test_ill_conditioned_grids_report_the_true_residual(cpu_engine, random, noise):
    columns, b = [grid.rbf(50, 10)] * 2, random.normal(size=2500)
    covariance, matrix = grid.Covariance(columns, noise=noise), dense(columns, noise)
    solution = covariance.solve_iterative(b)
    assert np.linalg.norm(matrix @ solution.x - b) / np.linalg.norm(b) < 1.1e-6

    with pytest.raises(grid.ConvergenceError, match="true relative residual") as failure:
        covariance.solve_iterative(b, tolerance=1e-18, max_iterations=30)
    assert 1e-18 < failure.value.residual < 1e-5


def test_data_that_the_kernel_cannot_see(cpu_engine):
    window = grid.rbf(80, 6)[np.abs(np.arange(80) - 40)] * (-1.0) ** np.arange(80)
    b = np.outer(window, window)
    covariance = grid.Covariance([grid.rbf(80, 5)] * 2, noise=0.5)
    assert_close(covariance.solve_iterative(b).x, 2 * b)


def test_a_long_line_needs_no_dense_matrix(cpu_engine, random):
    b, column = random.normal(size=200_000), grid.matern(200_000, 5)
    x = grid.Covariance([column], noise=0.1).solve_iterative(b).x
    assert_close(linalg.matmul_toeplitz(column, x) + 0.1 * x, b)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_matern_is_the_bessel_form(nu):
    distance = np.sqrt(2 * nu) * np.arange(1, 20) / 4
    expected = 3 * 2 ** (1 - nu) / special.gamma(nu) * distance**nu * special.kv(nu, distance)
    assert_close(grid.matern(20, 4, nu=nu, variance=3), [3, *expected], 1e-13)


@pytest.mark.parametrize(
    ("kernel", "column"),
    [
        ("rbf", grid.rbf),
        ("matern32", grid.matern),
        ("matern52", functools.partial(grid.matern, nu=2.5)),
    ],
)
@pytest.mark.parametrize("shape", GRIDS)
def test_likelihood_and_gradient(random, shape, kernel, column):
    y = random.normal(size=shape)

    def by_dense_matrix(parameters):
        *lengths, variance, noise = parameters
        matrix = variance * dense(list(map(column, shape, lengths))) + noise * np.eye(y.size)
        return stats.multivariate_normal(cov=matrix).logpdf(y.ravel())

    lengths = [1.5, 2.0, 0.8][: len(shape)]
    value, gradient = grid.log_marginal_likelihood(
        y, length_scales=lengths, variance=1.7, noise=0.3, kernel=kernel
    )
    assert value == pytest.approx(by_dense_matrix([*lengths, 1.7, 0.3]), rel=1e-11)
    assert_close(
        gradient, optimize.approx_fprime([*lengths, 1.7, 0.3], by_dense_matrix, 1e-7), 1e-5
    )


def test_fit_recovers_the_parameters_at_any_scale(random):
    roots = [linalg.sqrtm(linalg.toeplitz(grid.rbf(*axis))).real for axis in ((90, 3), (120, 6))]
    truth = 2 * roots[0] @ random.normal(size=(90, 120)) @ roots[1]
    y = truth + random.normal(0, 0.5, truth.shape)
    for scale in (1, 1e4):
        fitted = grid.fit(scale * y)
        assert fitted.length_scales == pytest.approx((3, 6), rel=0.1)
        assert fitted.variance == pytest.approx(4 * scale**2, rel=0.35)
        assert fitted.noise == pytest.approx(0.25 * scale**2, rel=0.05)
        assert np.std(fitted.covariance.posterior_mean(y) - truth) < 0.15
    parameters = {name: getattr(fitted, name) for name in ("length_scales", "variance", "noise")}
    assert fitted.log_likelihood == pytest.approx(
        grid.log_marginal_likelihood(scale * y, **parameters).value
    )


@pytest.mark.parametrize("others", [[], [[1, 0.5]]])
def test_a_covariance_that_is_not_positive_definite(others):
    covariance = grid.Covariance([[1, 2, 0], *others], noise=0.01)
    b = np.resize([1.0, -1.0, -1.0, 1.0], covariance.shape)
    for call in (
        covariance.logdet,
        lambda: covariance.solve_direct(b),
        lambda: covariance.solve_iterative(b),
    ):
        with pytest.raises(np.linalg.LinAlgError, match=r"not positive definite.*-\d"):
            call()


def test_errors_name_the_values():
    columns = columns_for((3, 4))
    even, uneven = (grid.Covariance(columns, noise=one) for one in (0.1, np.arange(12.0)))
    for call, message in [
        (lambda: even.apply(np.ones((4, 3))), r"x has shape \(4, 3\).*\(3, 4\)"),
        (lambda: even.solve_direct(np.full(12, np.nan)), "12 values that are NaN"),
        (lambda: even.solve_iterative(np.ones(12), mask=np.ones(5)), r"mask has shape \(5,\)"),
        (lambda: even.posterior_mean(np.ones(12), mask=np.ones(12)), "'iterative'"),
        (uneven.logdet, "from 0 to 11. Use solve_iterative"),
        (lambda: grid.Covariance(columns[0]), r"pass \[column\]"),
        (lambda: grid.Covariance(columns, noise=-1), "noise runs from -1"),
        (lambda: grid.matern(5, 1, nu=1), "got 1"),
        (lambda: grid.rbf(5, 0), "got 5 and 0"),
        (lambda: grid.fit(np.ones(4), kernel="cubic"), "got 'cubic'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
