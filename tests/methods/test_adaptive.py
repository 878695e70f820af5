"""The adaptive method's iteration, its weights and its stop."""

import itertools
import sys

import numpy as np
import pytest
from scipy import ndimage, signal, stats

import reference
from adaptive_reference import adaptive
from cle_fft import RichardsonLucy, psf
from cle_fft._device.context import current_device
from cle_fft._engines.interface import as_triple
from cle_fft._methods.adaptive import evidence, penalty
from cle_fft._methods.adaptive import frame as frame_module
from cle_fft._methods.adaptive.frame import Exposure, restore_frame, started
from cle_fft._methods.adaptive.margins import Margins, margins_for
from cle_fft._methods.adaptive.solver import AdaptiveSolver, solver_bytes
from cle_fft.simulation import cells, observe, relative_error
from traffic import Traffic


def restored(photons, point, *, shift=0.0, mask=None, cap=250, smoothness=1.0, watch=None):
    return restore_frame(
        Exposure(np.float32(photons), shift, mask),
        np.float32(point),
        smoothness=smoothness,
        max_iterations=cap,
        watch=watch or (lambda *_: None),
    )


def texture(random, shape, point, photons):
    scene = np.exp(
        6 * ndimage.gaussian_filter(random.normal(size=np.add(shape, point.shape) - 1), 2)
    )
    return observe(scene, point, photons, random)


def assert_follows_float64(random, shape, point, photons, shift):
    image = texture(random, shape, point, photons).image + random.poisson(shift, shape)
    mask = random.random(shape) > 0.05 if shift else None
    # Looking at the estimate on the way must change nothing.
    frame = restored(
        image, point, shift=shift, mask=mask, cap=18, watch=lambda run, _: run.estimate()
    )
    margins = margins_for(np.float32(point))
    point, whole = point.reshape(as_triple(point.shape)), as_triple(shape)
    prior = evidence.prior_for(point, whole, 1.0, Exposure(image, shift).typical_light, shift)
    mask = None if mask is None else mask.reshape(whole)
    rest = (margins, frame.outcome.iterations, shift, mask)
    expected = adaptive(image.reshape(whole), point, prior, *rest)
    assert frame.outcome.iterations >= 8
    reference.assert_close(frame.image, expected.reshape(shape), 1e-3)
    return prior


@pytest.mark.parametrize(("photons", "shift"), [(5, 40), (20_000, 0)])
@pytest.mark.parametrize(("shape", "taps"), [((21, 26), (4, 7)), ((7, 12, 14), (4, 3, 5))])
def test_the_iteration_follows_float64(engine, random, shape, taps, photons, shift):
    assert_follows_float64(random, shape, reference.gaussian(1.3, taps), photons, shift)


def test_with_merged_planes_and_a_penalty_that_ends_before_the_psf_too(engine, random, monkeypatch):
    for module in (frame_module, sys.modules[__name__]):
        monkeypatch.setattr(module, "margins_for", lambda _: Margins(2, (1, 2, 3)))
    point = reference.gaussian(0.8, (13, 7, 11)) + 0.02 * random.random((13, 7, 11))
    assert_follows_float64(random, (5, 10, 9), point, 200, 10)


@pytest.mark.parametrize("shape", [(150,), (45, 70), (9, 21, 30)])
def test_with_a_wide_psf_too(cpu_engine, random, shape):
    prior = assert_follows_float64(random, shape, reference.gaussian(5, (21,) * len(shape)), 50, 0)
    assert prior.reach[-1] == 2


@pytest.mark.parametrize(
    ("shape", "sigma", "taps"), [((5, 30, 12), 1.3, 5), ((4, 23, 9), 5, 21), ((19, 1100), 1.3, 5)]
)
def test_in_narrow_bands_of_rows_too(cpu_engine, random, monkeypatch, shape, sigma, taps):
    monkeypatch.setattr(penalty, "_BAND_VOXELS_PER_CORE", 1)
    assert_follows_float64(random, shape, reference.gaussian(sigma, (taps,) * len(shape)), 50, 0)


@pytest.mark.parametrize(("shape", "taps"), [((7, 12, 14), (4, 3, 5)), ((21, 26), (4, 7))])
def test_the_misfit_follows_float64(engine, random, shape, taps):
    assert_misfit_follows_float64(random, shape, reference.gaussian(1.3, taps))


def test_the_misfit_of_long_rows_too(cpu_engine, random):
    assert_misfit_follows_float64(random, (19, 1030), reference.gaussian(3, (15, 15)))


def assert_misfit_follows_float64(random, shape, point):
    """The first prediction is the mean, of which nothing is known but that it is even."""
    image, mask = texture(random, shape, point, 50).image + 5.0, random.random(shape) > 0.05
    with started(Exposure(np.float32(image), 5, mask), np.float32(point), 1) as run:
        run.iterate(keeps_residuals=True)
        residuals, reach = run.residuals(), run.smoothing.reach
        run._momentum = 1
        powers = run.check(0.5).misfit
        rest = run.data.values.get() * image[mask].max()
    mean = image[mask].mean()
    reference.assert_close(residuals, mask * (image - mean), 1e-4)
    taps = np.outer(*((1 - (np.arange(-n, n + 1) / (n + 1)) ** 2) ** 2 for n in reach[1:]))
    taps = (taps / taps.sum()).reshape((1,) * (len(shape) - 2) + taps.shape)
    mirrored = np.pad(mask * (image - mean), [(n // 2,) * 2 for n in taps.shape], "symmetric")
    smooth = signal.convolve(mirrored, taps, "valid")[mask]
    coarse, fine = np.mean(smooth**2), np.mean((image[mask] - mean - smooth) ** 2)
    assert powers == pytest.approx((coarse / mean / np.sum(taps**2), fine / mean), rel=1e-3)
    reference.assert_close(rest[mask], (image[mask] - smooth / 2).clip(0), 1e-4)
    assert (rest[~mask] < 0).all()


@pytest.mark.parametrize("deviations", [-3, -1, 0, 1, 2, 4])
def test_a_cut_off_voxel_counts_as_at_most_the_black_level(engine, deviations):
    black, point = 400 + 20 * deviations, np.float32(reference.gaussian(1.3, (4, 7)))
    image = np.full((21, 26), 1000, np.float32)
    image[10, 10] = black - 1
    # The run starts on the background.
    with started(Exposure(image, 400, None, black), point, 1) as run:
        run.iterate(keeps_residuals=True)
        residual = run.residuals()[10, 10]
    assert residual / 20 == pytest.approx(stats.truncnorm(-np.inf, deviations).mean(), abs=0.11)


def test_the_table_solves_the_equations_of_the_evidence(random):
    precision, roughness = 4 * random.random(3000) ** 6, random.random(3000) ** 2
    table = evidence._most_probable_weights(precision, roughness, smoothness=1.0)
    for row, column in [(8, 3), (10, 2), (12, 2)]:
        w1, w2 = table[row, column]
        prior = w1 * roughness + w2 * roughness**2
        determined = precision / (precision + prior) / prior
        e1 = 2 ** (-18 + 1.5 * row)
        assert w1 * e1 == pytest.approx(
            2.2 * np.mean(determined * w1 * roughness), rel=0.1, abs=1e-3
        )
        assert w2 * e1 / 2 ** (0.375 * column) == pytest.approx(
            2.8 * np.mean(determined * w2 * roughness**2), rel=0.1, abs=1e-3
        )


@pytest.mark.parametrize("photons", [10, 1000])
def test_it_beats_richardson_lucy_at_any_count(cpu_engine, random, photons):
    optics = {"na": 1.3, "wavelength_nm": 560, "immersion_index": 1.515}
    point = psf.widefield(**optics, voxel_size_um=(0.3, 0.11, 0.11), shape=(13, 15, 15))
    image, truth = observe(cells((36, 62, 62), random), point, photons, random)
    steps = itertools.islice(RichardsonLucy(point, image.shape, accelerate=True).steps(image), 100)
    least = min(relative_error(step.estimate().get(), truth) for step in steps)
    frame = restored(image, point)
    assert frame.outcome.stop_reason == "plateau"
    assert relative_error(frame.image, truth) < 0.92 * least


@pytest.mark.parametrize("smoothness", [0.1, 1, 100])
@pytest.mark.parametrize("sigma", [0.7, 5])
def test_it_stays_stable_long_after_it_would_stop(
    cpu_engine, random, monkeypatch, sigma, smoothness
):
    monkeypatch.setattr("cle_fft._methods.adaptive.constants.TOLERANCE_AT_100_PHOTONS", 0)
    monkeypatch.setattr("cle_fft._methods.adaptive.constants.FALL_SINCE", 0)
    point = reference.gaussian(sigma, (31, 31))
    image, truth = texture(random, (64, 64), point, 300)
    frame = restored(image, point, cap=400, smoothness=smoothness)
    assert frame.outcome.stop_reason == "cap"
    assert relative_error(frame.image, truth) < 2 * relative_error(image, truth)


@pytest.mark.parametrize("sigmas", [(0.3, 0.3, 0.3), (0.3, 1.5, 1.5), (1.2, 1.2, 1.2)])
@pytest.mark.parametrize("photons", [3, 300])
def test_the_longer_steps_in_a_stack_settle(cpu_engine, random, monkeypatch, sigmas, photons):
    monkeypatch.setattr("cle_fft._methods.adaptive.constants.TOLERANCE_AT_100_PHOTONS", 0)
    monkeypatch.setattr("cle_fft._methods.adaptive.constants.FALL_SINCE", 0)
    point = ndimage.gaussian_filter(signal.unit_impulse((7, 9, 9), "mid"), sigmas)
    scene = 1 + 300 * (random.random((16, 32, 32)) < 0.003)
    history = restored(observe(scene, point, photons, random).image, point).outcome.history
    assert min(history[-8:]) < 2e-3


def test_thick_specimens_keep_their_level_up_to_the_edges(cpu_engine, random):
    """Merely ending the estimate short of the PSF leaves slabs and rims, where its haze ends."""
    optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
    point = psf.widefield(**optics, voxel_size_um=(0.25, 0.1, 0.1), shape=(41, 41, 41))
    assert margins_for(point).planes < 12
    image = restored(random.poisson(3000, (28, 48, 48)), point).image
    assert image.mean(axis=(1, 2)) == pytest.approx(3000, rel=0.01)
    assert image.mean(axis=(0, 1)) == pytest.approx(3000, rel=0.01)


def test_more_smoothness_gives_a_smoother_image(cpu_engine, random):
    point = reference.gaussian(1.5, (9, 9))
    image = texture(random, (64, 64), point, 30).image
    images = [restored(image, point, smoothness=one).image for one in (0.3, 1, 3)]
    rough, usual, smooth = (np.std(np.diff(one, 2)) for one in images)
    assert rough > 1.1 * usual > 1.2 * smooth


@pytest.mark.parametrize("planes", [(), (0, 20, 39)])
@pytest.mark.parametrize("margins", [Margins(99, (99, 99, 99)), Margins(6, (4, 4, 4))])
def test_nbytes_is_what_it_allocates_and_within_the_estimate(
    cpu_engine, monkeypatch, planes, margins
):
    shapes = (40, 200, 200), (25, 61, 61)
    traffic = Traffic(monkeypatch)
    solver = AdaptiveSolver(current_device(), *shapes, planes, margins)
    assert solver.nbytes == pytest.approx(sum(traffic.allocations), rel=1e-4)
    assert solver.nbytes < solver_bytes(*shapes, margins, len(planes)) < 1.6 * solver.nbytes
