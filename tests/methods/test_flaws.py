"""`restore` on microscopes that do not obey its model, from a simulator that shares none of it."""

import numpy as np
import pytest
from scipy import ndimage, signal

from acquisitions import STACK_PSF, blurred, camera, specimen, widefield
from benchmarks.judging import best_count_error, nominal_psf
from benchmarks.simulator.acquisition import Flaw, acquire, error_of
from cle_fft import restore
from cle_fft.simulation import relative_error

pytestmark = pytest.mark.usefixtures("cpu_engine")
WIDEFIELD, CONFOCAL = "widefield, water", "confocal, water"
# These scenes had a say in some constants, so they only guard against regressions.
SEED, FIELD = 3, (16, 44, 44)


def taken(lens, kind, flaw, photons, **options):
    return acquire(lens, kind, flaw, photons, SEED, **{"field": FIELD} | options)


def restored(acquisition, image=None, **options):
    image = acquisition.image if image is None else image
    return restore(image, nominal_psf(acquisition), **options)


def error(acquisition, image=None, **options):
    return error_of(restored(acquisition, image, **options).image, acquisition.truth)


@pytest.mark.parametrize(
    ("lens", "kind", "flaw", "photons"),
    [
        (WIDEFIELD, "nucleus", "spherical", 30_000),
        (WIDEFIELD, "nucleus", "NA overstated", 1000),
        (WIDEFIELD, "nucleus", "bleaching", 30_000),
        (WIDEFIELD, "organelles", "clipped dark level", 1000),
        (CONFOCAL, "organelles", "coma and astigmatism", 1000),
        (CONFOCAL, "spots", "clipped dark level", 1000),
    ],
)
def test_a_flawed_raw_stack_does_as_well_as_the_best_count(lens, kind, flaw, photons):
    one = taken(lens, kind, flaw, photons)
    result = restored(one)
    assert result.stop_reason == "plateau"
    assert error_of(result.image, one.truth) < 1.03 * best_count_error(one)


@pytest.mark.parametrize("photons", [30, 30_000])
@pytest.mark.parametrize("kind", ["spots", "organelles", "nucleus"])
def test_a_psf_far_too_wide_does_no_harm(kind, photons):
    one = taken(CONFOCAL, kind, "NA understated", photons)
    assert error(one) < 1.02 * error_of(one.image, one.truth)


def test_the_misfit_tells_a_wrong_psf_from_the_right_one():
    right, wrong = (
        restored(taken(CONFOCAL, "spots", one, 1000)) for one in ("none", "NA understated")
    )
    assert 0.9 < right.misfit < 1.15 < 3 < wrong.misfit


@pytest.mark.parametrize("flaw", [Flaw(flicker=0.06), Flaw(jitter=0.4)])
def test_planes_are_steadied(flaw):
    one = taken(CONFOCAL, "spots", flaw, 10_000, field=(20, 96, 96))
    assert error(one) < 0.95 * min(error(one, mask=None), best_count_error(one))


@pytest.mark.parametrize("flaw", ["smoothed", "smoothed in planes", "registered"])
@pytest.mark.parametrize(("lens", "photons"), [(WIDEFIELD, 100), (CONFOCAL, 1000)])
def test_filtered_noise_is_allowed_for(lens, photons, flaw):
    one = taken(lens, "organelles", flaw, photons)
    with pytest.warns(RuntimeWarning, match="share their noise"):
        result = restored(one)
    assert 0.3 < result.gain < 4
    assert error_of(result.image, one.truth) < 1.1 * best_count_error(one)


@pytest.mark.parametrize("process", ["Richardson-Lucy", "Wiener"])
@pytest.mark.parametrize(("lens", "kind"), [(WIDEFIELD, "nucleus"), (CONFOCAL, "organelles")])
def test_a_deconvolved_stack_is_passed_on_unchanged(lens, kind, process):
    one = taken(lens, kind, process, 1000)
    with pytest.warns(RuntimeWarning, match="passed on unchanged"):
        result = restored(one)
    assert (result.stop_reason, result.num_iterations, result.background) == ("unchanged", 0, 0)
    assert np.array_equal(result.image, one.image)


def test_less_haze_costs_no_granule_and_little_changes_little():
    one = taken(WIDEFIELD, "organelles", "less haze", 100)
    result = restored(one)
    truth, image = (ndimage.gaussian_filter(x, (0.7, 1, 1)) for x in (one.truth, result.image))
    is_granule = (truth == ndimage.maximum_filter(truth, 5)) & (truth > 0.3 * truth.max())
    is_granule[[0, 1, -2, -1]] = False
    assert is_granule.sum() >= 3
    flawless = restored(taken(WIDEFIELD, "organelles", "none", 100)).image
    shares = image[is_granule] / ndimage.gaussian_filter(flawless, (0.7, 1, 1))[is_granule]
    assert shares.min() > 0.5 * np.median(shares)
    other_gain = restored(one, background=result.background, gain=1.02 * result.gain)
    assert relative_error(other_gain.image, result.image) < 0.03
    other_noise = restored(taken(WIDEFIELD, "organelles", "less haze", 100, exposure=1))
    assert relative_error(ndimage.gaussian_filter(other_noise.image, (0.7, 1, 1)), image) < 0.2


@pytest.mark.parametrize(
    "change", [lambda y: (y - 140).astype(np.int16), lambda y: y - np.median(y)]
)
def test_a_dark_level_below_zero_gives_the_same_result(change):
    one = taken(WIDEFIELD, "nucleus", "none", 100)
    assert relative_error(restored(one, change(one.image)).image, restored(one).image) < 0.03


def test_a_dark_level_below_zero_is_found_under_haze():
    one = taken(WIDEFIELD, "organelles", "negative dark level", 60, field=(20, 80, 80))
    assert one.image.min() > -40
    with pytest.warns(RuntimeWarning, match="max_iterations"):
        result = restored(one, max_iterations=1)
    assert result.background == pytest.approx(-40, abs=0.1 * one.light.mean())


@pytest.mark.parametrize("fill", [100, 700, -1])
def test_a_mosaic_s_gaps_may_hold_any_constant(fill):
    image = camera(200 * blurred("texture", (10, 64, 64), STACK_PSF))
    is_gap = np.zeros(image.shape, bool)
    is_gap[:, 30:33], is_gap[:, :20, 44:] = True, True
    zeros, filled = (restore(np.where(is_gap, one, image), STACK_PSF) for one in (0, fill))
    assert filled.masked["wedge"] == pytest.approx(is_gap.sum(), rel=0.01)
    assert relative_error(filled.image, zeros.image) < 0.02


@pytest.mark.filterwarnings("ignore:.*max_iterations")
@pytest.mark.parametrize("offset", [100, 1600])
def test_uneven_pixel_gains_are_no_background(offset):
    flaw = Flaw(pixel_gains=0.015, offset=offset)
    one = taken(WIDEFIELD, "organelles", flaw, 3000, field=(20, 112, 112))
    result = restored(one, max_iterations=1)
    assert result.background == pytest.approx(offset, abs=0.03 * one.light.mean())
    assert result.gain == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize("kind", ["organelles", "nucleus"])
def test_half_a_photon_does_better_than_any_gaussian_blur(kind):
    one = taken(CONFOCAL, kind, Flaw(offset=0), 1, gain=1, read_noise=0, field=(20, 56, 56))
    image = np.random.default_rng(0).poisson(0.5 * one.light / one.light.mean())
    blurs = (ndimage.gaussian_filter(1.0 * image, sigma) for sigma in (0.7, 1, 1.5, 2, 3))
    assert error(one, image) < min(error_of(blur, one.truth) for blur in blurs)


@pytest.mark.parametrize("gain", [4, 0.5])
def test_a_gain_that_the_noise_contradicts_is_replaced(gain):
    one = taken(CONFOCAL, "organelles", "none", 1000)
    with pytest.warns(RuntimeWarning, match=rf"gain of [12]\.\d+ .* not the {gain} of gain"):
        result = restored(one, gain=gain)
    assert np.array_equal(result.image, restored(one).image)


def test_other_noise_leaves_the_total_of_a_hazy_stack():
    exposures = (
        taken(WIDEFIELD, "organelles", "none", 300, exposure=n, field=(12, 48, 48))
        for n in range(8)
    )
    totals = [restored(one).image.sum() for one in exposures]
    assert max(totals) < 1.05 * min(totals)


@pytest.mark.parametrize("cut", [0.1, 0.25])
@pytest.mark.parametrize("photons", [50, 1000])
def test_a_sphere_above_a_black_level_stays_even(photons, cut):
    one = taken(CONFOCAL, "sphere", "none", photons, field=(20, 56, 56))
    image = np.rint(one.image - one.offset - cut * one.light.max()).clip(0)
    result = restored(one, image).image
    depth = ndimage.distance_transform_edt(one.truth > 0.99, one.stated.voxel)
    rim, centre = result[(depth > 0.08) & (depth < 0.25)].mean(), result[depth > 0.5].mean()
    assert rim == pytest.approx(centre, rel=0.15)
    # What a deep cut took from the edges is not made up for.
    assert error_of(result, one.truth) < (1.1 if cut > 0.2 else 1) * error_of(image, one.truth)
    assert not result[ndimage.distance_transform_edt(image == 0) > 3].any()


def test_a_saturated_object_has_no_hole():
    z, y, x = np.indices((24, 64, 64))
    ball = np.hypot(np.hypot(z - 12, y - 32), x - 32) < 11
    scene = 5000 * ball + 100 * specimen("texture", ball.shape)
    image = camera(signal.fftconvolve(scene, STACK_PSF, "same").clip(0)).clip(0, 4095)
    assert restore(image, STACK_PSF).image[ndimage.binary_erosion(ball)].min() > 3000


def test_a_steady_stack_is_not_steadied():
    image = camera(1000 * blurred("blobs", (16, 48, 48), widefield()))
    assert np.array_equal(*(restore(image, widefield(), mask=one).image for one in ("auto", None)))
