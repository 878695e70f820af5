"""The CPU engine is right on every grid that its planner might choose, on any machine."""

import numpy as np
import pytest

import reference
from cle_fft import Convolution, RichardsonLucy
from cle_fft._engines import cpu
from cle_fft._engines.cpu.planner import candidate_tilings, choose_tiling
from cle_fft._engines.cpu.tiling import Tiling
from cle_fft._engines.interface import Job, Step
from reference import assert_close

pytestmark = pytest.mark.usefixtures("cpu_engine")

CASES = [
    ((2, 3000), (40,)),
    ((150, 300), (6, 13)),
    ((2, 70, 75, 90), (4, 5, 9)),
    ((70, 1, 300), (4, 1, 9)),
]


def each_tiling(monkeypatch, make_plan, cores=3):
    """Yield a plan for each of a spread of the candidate grids, of 8 and of 16 lanes."""
    jobs = []
    choose = cpu.choose_tiling
    monkeypatch.setattr(cpu, "choose_tiling", lambda *how: jobs.append(how[0]) or choose(*how))
    make_plan()
    tilings = [one for lanes in (8, 16) for one in candidate_tilings(jobs[0], cores, lanes)]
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


def test_each_radix_alone_and_deep_grids(monkeypatch, random):
    monkeypatch.setattr(Tiling, "terms", lambda *_: 0)
    for depth in (2, 3, 4, 5, 6, 8, 125, 243, 512):
        image, kernel = random.normal(size=(1, 9, 9)), random.normal(size=(depth, 2, 2))
        plan = Convolution(kernel, image.shape, boundary="wrap")
        assert_close(plan(image), reference.convolve(image, kernel, "wrap"))


@pytest.fixture(params=[8, 16])
def lanes(request, monkeypatch):
    monkeypatch.setattr(cpu, "widest_lanes", lambda _: request.param)


@pytest.fixture(params=["sums", "transforms", "sums if symmetric"])
def way_along_z(request, monkeypatch):
    terms = {"sums": (2, 1), "transforms": (0, 0), "sums if symmetric": (0, 1)}[request.param]
    monkeypatch.setattr(Tiling, "terms", lambda _, is_symmetric: terms[is_symmetric])


def kernels_in_turn(random, shape):
    """Planes that are symmetric, not, symmetric again, and symmetric but for one value."""
    any_kernel = random.random(shape)
    symmetric = any_kernel + any_kernel[:, ::-1, ::-1]
    nearly = symmetric.copy()
    nearly[-1, 0, 1] += 0.5
    return symmetric, any_kernel, symmetric[::-1], nearly


@pytest.mark.usefixtures("lanes", "way_along_z")
@pytest.mark.parametrize("boundary", ["constant", "reflect"])
@pytest.mark.parametrize(("depth", "taps"), [(1, 2), (3, 14), (8, 3), (21, 10), (70, 5)])
def test_each_way_along_z_with_each_kind_of_kernel(random, depth, taps, boundary):
    x, y = random.normal(size=(2, depth, 19, 37))
    kernels = kernels_in_turn(random, (taps, 4, 5))
    plan = Convolution(kernels[1], x.shape, boundary=boundary)
    for kernel in kernels:
        plan.replace_kernel(kernel)
        expected = reference.convolve(x, kernel, boundary)
        assert_close(plan(x), expected)
        mismatch = np.vdot(expected, y) - np.vdot(x, plan.adjoint(y).get())
        assert abs(mismatch) < 1e-7 * np.linalg.norm(expected) * np.linalg.norm(y)


@pytest.mark.usefixtures("lanes", "way_along_z")
@pytest.mark.parametrize(("offset", "photons"), [(0, 3000), (100, 2)])
def test_each_way_along_z_deconvolves(random, offset, photons):
    image = offset + random.poisson(photons, (13, 30, 41))
    for psf in kernels_in_turn(random, (9, 5, 7)):
        expected = reference.richardson_lucy(image, psf, 10)
        assert_close(RichardsonLucy(psf, image.shape)(image, 10), expected)


@pytest.mark.usefixtures("lanes", "way_along_z")
def test_a_nan_spreads_to_planes_beyond_the_kernel(random):
    image = random.normal(size=(2, 40, 9, 9))
    image[1, 3, 4, 5] = np.nan
    result = Convolution(np.ones((3, 3, 3)), image.shape)(image).get()
    assert np.isfinite(result[0]).all()
    assert np.isnan(result[1]).all()


def tiling_of(shape, psf_shape, cores, frames=1):
    extended = tuple(n + k - 1 for n, k in zip(shape, psf_shape, strict=True))
    step = Step(extended, shape, tuple(k - 1 for k in psf_shape), correlate=False)
    return choose_tiling(Job(frames, psf_shape, (step, step.transposed()), cycles=True), cores, 16)


@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [
        ((64, 256, 256), (33, 33, 33)),
        ((40, 500, 500), (33, 33, 33)),
        ((20, 1000, 1000), (15, 15, 15)),
        ((1, 2048, 2048), (1, 31, 31)),
    ],
)
def test_every_stage_has_parts_for_most_of_64_cores(shape, psf_shape):
    tiling = tiling_of(shape, psf_shape, cores=64)
    together = tiling.tiles_in_flight
    stages = [together * step.axes[0].results_per_tile for step in tiling.placements]
    if not tiling.is_flat:
        stages.append(together * tiling.depth_parts(together))
    assert tiling.workers == 64
    for parts in stages:
        assert parts / (64 * -(-parts // 64)) > 0.6


def test_many_small_frames_take_fewer_lanes():
    assert tiling_of((1, 8, 8), (1, 5, 5), cores=2, frames=10_000).grid.plane.lanes == 8
    assert tiling_of((1, 500, 500), (1, 5, 5), cores=2).grid.plane.lanes == 16
