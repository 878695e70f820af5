"""The CPU engine is right on every grid that its planner might choose, on any machine."""

import numpy as np
import pytest

import reference
from cle_fft import Convolution, RichardsonLucy
from cle_fft._engines import cpu
from cle_fft._engines.cpu.planner import candidate_tilings
from reference import assert_close

pytestmark = pytest.mark.usefixtures("cpu_engine")

CASES = [
    ((2, 3000), (40,)),
    ((150, 300), (6, 13)),
    ((2, 70, 75, 90), (4, 5, 9)),
    ((70, 1, 300), (4, 1, 9)),
]


def each_tiling(monkeypatch, make_plan, cores=3):
    """Yield a plan for each of a spread of the candidate grids."""
    jobs = []
    choose = cpu.choose_tiling
    monkeypatch.setattr(cpu, "choose_tiling", lambda job, n: jobs.append(job) or choose(job, n))
    make_plan()
    tilings = list(candidate_tilings(jobs[0], cores))
    assert {tiling.tiles > jobs[0].frames for tiling in tilings} == {False, True}
    for tiling in tilings[:: 1 + len(tilings) // 30]:
        monkeypatch.setattr(cpu, "choose_tiling", lambda *_, tiling=tiling: tiling)
        yield make_plan()


@pytest.mark.parametrize("boundary", ["constant", "nearest", "wrap"])
@pytest.mark.parametrize(("shape", "kernel_shape"), CASES)
def test_convolution(monkeypatch, random, shape, kernel_shape, boundary):
    x, y, kernel = (random.normal(size=size) for size in (shape, shape, kernel_shape))
    expected = reference.convolve(x, kernel, boundary)
    for plan in each_tiling(monkeypatch, lambda: Convolution(kernel, shape, boundary=boundary)):
        assert_close(plan(x), expected)
        mismatch = np.vdot(expected, y) - np.vdot(x, plan.adjoint(y).get())
        assert abs(mismatch) < 1e-7 * np.linalg.norm(expected) * np.linalg.norm(y)


@pytest.mark.parametrize(("shape", "psf_shape"), CASES)
def test_deconvolution(monkeypatch, random, shape, psf_shape):
    image, psf = random.poisson(30, shape), random.random(psf_shape)
    expected = reference.richardson_lucy(image, psf, 3, accelerate=True)
    for plan in each_tiling(monkeypatch, lambda: RichardsonLucy(psf, shape, accelerate=True)):
        assert_close(plan(image, 3), expected)


@pytest.mark.parametrize(("shape", "psf_shape"), CASES)
def test_the_tally_is_the_same_on_every_grid(monkeypatch, random, shape, psf_shape):
    image, psf = random.poisson(30, shape), random.random(psf_shape)
    errors = []
    for plan in each_tiling(monkeypatch, lambda: RichardsonLucy(psf, shape)):
        steps = plan.steps(image, hold_out=True)
        next(steps)
        errors.append(next(steps).held_out_error())
    assert 0 < max(errors) < 1.0001 * min(errors)


def test_every_short_length(random):
    for length in range(1, 140):
        image, kernel = random.normal(size=(length, length)), random.normal(size=(3, 2))
        assert_close(Convolution(kernel, image.shape)(image), reference.convolve(image, kernel))


def test_a_kernel_as_long_as_a_long_signal(random):
    signal, kernel = random.normal(size=400_000), random.normal(size=192_000)
    assert_close(Convolution(kernel, signal.shape)(signal), reference.convolve(signal, kernel))


def test_each_radix_alone_and_deep_grids(random):
    for depth in (2, 3, 4, 5, 6, 8, 125, 243, 512):
        image, kernel = random.normal(size=(1, 9, 9)), random.normal(size=(depth, 2, 2))
        plan = Convolution(kernel, image.shape, boundary="wrap")
        assert_close(plan(image), reference.convolve(image, kernel, "wrap"))
