"""The contract of deconvolution, on both engines."""

import itertools

import numpy as np
import pyclesperanto_prototype as cle
import pytest
from scipy import signal

import reference
from cle_fft import RichardsonLucy
from cle_fft._blur import short_planes
from reference import assert_close, gaussian

pytestmark = pytest.mark.usefixtures("engine")

SHAPE = (40, 46)
PSF = gaussian(1.5, (11, 11))
deconvolve = cle.deconvolve_richardson_lucy


def error(estimate, truth):
    return np.linalg.norm(np.asarray(estimate) - truth) / np.linalg.norm(truth)


def observe(scene, psf=PSF):
    """Return the image of a scene that extends past the field of view, and the truth in it."""
    return signal.convolve(scene, psf, "valid"), scene[5:-5, 5:-5]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"accelerate": True},
        {"regularization": 0.004},
        {"background": 7.0},
        {"accelerate": True, "regularization": 0.002, "background": 3.0},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [((37,), (6,)), ((21, 26), (4, 7)), ((7, 12, 14), (4, 3, 5)), ((3, 21, 26), (4, 7))],
)
def test_matches_float64(random, shape, psf_shape, options):
    image, psf = random.poisson(30, shape), 5 * random.random(psf_shape)
    result = RichardsonLucy(psf, shape, **options)(image, 20)
    assert result.dtype == np.float32
    assert_close(result, reference.richardson_lucy(image, psf, 20, **options))


@pytest.mark.parametrize(
    ("shape", "psf_shape"),
    [((8, 64, 64), (33, 31, 31)), ((1,), (1,)), ((1, 32, 32), (3, 5, 5)), ((3,), (121,))],
)
def test_special_shapes(random, shape, psf_shape):
    image, psf = random.poisson(30, shape), gaussian(max(psf_shape) / 8, psf_shape)
    assert_close(deconvolve(image, psf), reference.richardson_lucy(image, psf, 20))


def test_a_psf_far_wider_than_the_image_still_gives_its_level():
    image = np.array([4.0, 4.0])
    assert_close(deconvolve(image, np.ones(4000)), image)


def test_voxels_that_the_data_never_saw_are_zero():
    assert_close(deconvolve([5, 6, 7, 8], [0, 0, 0, 0, 1]), [7, 8, 0, 0])


def test_negative_values_count_as_zero(random):
    image, psf = random.normal(2, 3, SHAPE), PSF - 1e-3
    assert_close(deconvolve(image, psf), deconvolve(image.clip(0), psf.clip(0)))


@pytest.mark.parametrize("accelerate", [False, True])
def test_dark_regions_stay_finite_at_any_scale(accelerate):
    image = np.zeros(SHAPE)
    image[15:22, 20:30] = 1
    options = {"num_iterations": 500, "accelerate": accelerate}
    unit = deconvolve(image, PSF, **options).get()
    assert unit.min() >= 0
    assert unit.sum() == pytest.approx(image.sum(), rel=1e-3)
    for scale in (1e-15, 1e15):
        # Rounding has had 500 iterations to add up.
        assert_close(
            deconvolve(scale * image, PSF, **options).get() / np.float32(scale), unit, 1e-4
        )
    assert not deconvolve(0 * image, PSF, **options).get().any()


def test_a_bead_restores_above_the_range_of_its_dtype():
    bead = np.zeros(SHAPE)
    bead[20, 23] = 1
    blurred = signal.convolve(bead, PSF, "same")
    image = (60_000 * blurred / blurred.max()).astype(np.uint16)
    result = deconvolve(image, PSF, num_iterations=50).get()
    assert result[20, 23] > 2 * 65535
    assert result.sum() == pytest.approx(image.sum(), rel=1e-4)
    above = np.count_nonzero(result >= 65535.5)
    with pytest.warns(RuntimeWarning, match=f"^{above} of {image.size} voxels"):
        clipped = deconvolve(image, PSF, cle.create(SHAPE, np.uint16), num_iterations=50)
    assert np.array_equal(clipped.get(), np.rint(result).clip(0, 65535))


def test_frames_keep_their_ratio_and_do_not_affect_each_other(random):
    frame, psf = random.poisson(30, (21, 26)), random.random((4, 7))
    scales = np.array([1, 2, 1e-12])[:, None, None]
    result = deconvolve(scales * frame, psf, accelerate=True).get()
    assert_close(result / scales, [reference.richardson_lucy(frame, psf, 20, True)] * 3)


@pytest.mark.parametrize("accelerate", [False, True])
def test_a_constant_stays(accelerate):
    image = np.full(SHAPE, 12.5)
    result = deconvolve(image, PSF, num_iterations=50, accelerate=accelerate)
    assert_close(result, image)


def test_a_ramp_does_not_ring():
    image, truth = observe(np.add.outer(np.arange(50.0), 2 * np.arange(56.0)) + 20)
    assert np.abs(deconvolve(image, PSF, num_iterations=50).get() / truth - 1).max() < 0.02


def test_a_bead_just_outside_does_not_wrap():
    scene = np.ones((50, 56))
    scene[25, 3] = 2000
    image, truth = observe(scene)
    result = deconvolve(image, PSF, num_iterations=50).get()
    assert_close(result[:, -15:], truth[:, -15:], 1e-3)
    assert result[:, :5].sum() < image[:, :5].sum()


def test_the_rim_is_about_as_good_as_the_interior(random):
    image, truth = observe(signal.convolve(random.random((52, 58)) ** 8, np.ones((3, 3)), "valid"))
    errors = deconvolve(image, PSF, num_iterations=60, accelerate=True).get() - truth
    is_rim = np.pad(np.zeros((32, 38), bool), 4, constant_values=True)
    assert errors[is_rim].std() < 1.4 * errors[~is_rim].std() < (image - truth).std()


@pytest.mark.parametrize("psf_shape", list(itertools.product((10, 11), repeat=2)))
def test_a_asymmetric_psf_shifts_nothing(psf_shape):
    psf = gaussian(1.5, psf_shape)
    psf[:, : psf_shape[1] // 2] *= 0.2
    bead = np.zeros(SHAPE)
    bead[17, 30] = 100
    result = deconvolve(reference.convolve(bead, psf), psf, num_iterations=100).get()
    assert np.unravel_index(result.argmax(), SHAPE) == (17, 30)


def test_acceleration_saves_most_iterations(random):
    image, truth = observe(1 + 300 * (random.random((50, 56)) > 0.98))
    accelerated = deconvolve(image, PSF, num_iterations=25, accelerate=True)
    assert error(accelerated, truth) < error(deconvolve(image, PSF, num_iterations=75), truth)


def test_total_variation_helps_on_noisy_plateaus(random):
    scene = np.full((50, 56), 20.0)
    scene[12:30, 10:28], scene[25:44, 32:50] = 80, 50
    blurred, truth = observe(scene)
    image = random.poisson(blurred)
    plain, smoothed = (
        error(deconvolve(image, PSF, num_iterations=60, regularization=weight), truth)
        for weight in (0, 0.01)
    )
    assert smoothed < 0.7 * plain


def test_steps_yield_each_iterate(random):
    image = random.poisson(30, SHAPE)
    plan = RichardsonLucy(PSF, SHAPE, accelerate=True)
    for count, step in zip(range(1, 5), plan.steps(image), strict=False):
        assert step.iteration == count
        assert_close(step.estimate(), reference.richardson_lucy(image, PSF, count, True))


def test_stale_steps_are_refused(random):
    image = random.poisson(30, SHAPE)
    plan = RichardsonLucy(PSF, SHAPE)
    steps = plan.steps(image)
    first, second = next(steps), next(steps)
    with pytest.raises(RuntimeError, match="Iteration 1 is gone"):
        first.estimate()
    plan(image, 1)
    for stale in (second.estimate, steps.__next__):
        with pytest.raises(RuntimeError, match="run has ended"):
            stale()


def test_a_cached_plan_takes_the_new_psf(random):
    image = random.poisson(30, SHAPE)
    for psf in (PSF, gaussian(2.5, PSF.shape)):
        assert_close(deconvolve(image, psf), reference.richardson_lucy(image, psf, 20))


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize(
    ("shape", "psf_shape"), [((3, 141, 53), (2, 6, 5)), ((2, 31, 1100), (3, 4))]
)
def test_weights_without_their_repeated_rows(random, monkeypatch, shape, psf_shape, accelerate):
    monkeypatch.setattr(short_planes, "_MIN_VOXELS", 0)
    image, psf = random.poisson(30, shape), random.random(psf_shape)
    plan = RichardsonLucy(psf, shape, accelerate=accelerate)
    blur = plan._solver.blur
    for mask in (None, random.random(shape[-psf.ndim :]) > 0.2, None):
        expected = reference.richardson_lucy(image, psf, 4, accelerate=accelerate, mask=mask)
        assert_close(plan(image, 4, mask=mask), expected)
        assert (blur.weight_offsets is not None) == (mask is None and blur.device.is_cpu)
