"""`deconvolve`: stopping by itself, masks, background and progress."""

import itertools

import numpy as np
import pyclesperanto_prototype as cle
import pytest
import tifffile
from scipy import ndimage, signal

import cle_fft
import reference
from cle_fft import RichardsonLucy, deconvolve
from cle_fft.simulation import observe, relative_error, simulate
from reference import assert_close

SHAPE = (40, 46)
PSF = reference.gaussian(1.5, (11, 11))


@pytest.fixture
def scene(random):
    """A noisy image and its truth."""
    field = ndimage.gaussian_filter(random.normal(size=(50, 56)), 2)
    light = 200 * np.exp(field / field.std() / 2)
    return random.poisson(signal.convolve(light, PSF, "valid")).astype(float), light[5:-5, 5:-5]


@pytest.mark.parametrize("photons", [10, 100, 1000])
def test_within_five_percent_of_the_best_fixed_count(cpu_engine, photons):
    psf = cle_fft.psf.widefield(
        na=1.4,
        wavelength_nm=520,
        immersion_index=1.515,
        voxel_size_um=(0.25, 0.1, 0.1),
        shape=(25, 31, 31),
    )
    image, truth = simulate((40, 128, 128), psf, photons)
    steps = itertools.islice(RichardsonLucy(psf, image.shape, accelerate=True).steps(image), 120)
    errors = [relative_error(step.estimate().get(), truth) for step in steps]
    assert errors[-1] > 1.05 * min(errors)
    assert relative_error(deconvolve(image, psf).image, truth) < 1.05 * min(errors)


def test_the_result_is_deterministic_and_ignores_camera_gain(engine, scene):
    image, truth = scene
    result = deconvolve(image, PSF)
    assert isinstance(result.image, np.ndarray)
    assert result.stop_reason in ("plateau", "minimum")
    assert len(result.history) == result.num_iterations - 1
    assert relative_error(result.image, truth) < 0.8 * relative_error(image, truth)

    again = deconvolve(cle.push(image), PSF)
    assert np.array_equal(again.image.get(), result.image)
    assert again.history == result.history
    for gain in (1e-6, 0.37, 5000):
        scaled = deconvolve(gain * image, gain * PSF)
        assert scaled.num_iterations == result.num_iterations
        assert_close(scaled.image / gain, result.image)


def test_the_history_is_the_error_on_voxels_that_the_fit_never_saw(engine, scene):
    image, _ = scene
    step = next(RichardsonLucy(PSF, SHAPE).steps(image, hold_out=True))
    # With an impulse for a PSF, exactly the held-out voxels go unseen.
    impulse = np.pad([[1.0]], 5)
    held_out = (
        next(RichardsonLucy(impulse, SHAPE).steps(image, hold_out=True)).estimate().get() == 0
    )
    assert 0.035 < held_out.mean() < 0.065
    squares = ((image - image.mean())[held_out] / image.max()) ** 2
    assert step.held_out_error() == pytest.approx(squares.sum() / (0.05 * image.size), rel=1e-4)
    assert_close(step.estimate(), reference.richardson_lucy(image, PSF, 1, mask=~held_out))
    assert_close(deconvolve(image, impulse).image, image)


def test_a_fixed_count_is_the_accelerated_method(engine, scene):
    image, _ = scene
    result = deconvolve(image, PSF, num_iterations=9, regularization=0.002, background=20)
    assert (result.num_iterations, result.stop_reason, result.history) == (9, "fixed", ())
    assert_close(result.image, reference.richardson_lucy(image, PSF, 9, True, 0.002, 20))


@pytest.mark.parametrize("place", [np.asarray, cle.push])
def test_a_large_image_takes_the_count_of_its_brightest_band(engine, scene, monkeypatch, place):
    monkeypatch.setattr("cle_fft._methods.richardson_lucy.constants.BAND_VOXELS", 40 * 46)
    specimen, dark = scene[0], np.full(SHAPE, 3.0)
    image = np.concatenate([dark, np.nan * dark, specimen, dark])
    mask = np.isfinite(image[:, :1])
    result = deconvolve(place(image), PSF, mask=place(mask))
    assert result.history == deconvolve(specimen, PSF).history
    fixed = deconvolve(image, PSF, num_iterations=result.num_iterations, mask=mask)
    assert np.array_equal(np.asarray(result.image), fixed.image)
    with pytest.raises(ValueError, match="1840 voxels that are NaN"):
        deconvolve(place(image), PSF)


def test_reaching_the_cap_warns(engine, scene):
    with pytest.warns(RuntimeWarning, match="cap of 4 iterations") as caught:
        result = deconvolve(scene[0], PSF, max_iterations=4)
    assert (result.num_iterations, result.stop_reason) == (4, "cap")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("level", [0.0, 7.0])
def test_a_blank_image_stops_at_once(engine, level):
    result = deconvolve(np.full(SHAPE, level), PSF)
    assert result.num_iterations < 15
    assert_close(result.image, np.full(SHAPE, level))


def test_background_removes_the_camera_offset(engine, scene):
    image, truth = scene
    restored = deconvolve(image + 100, PSF, background=100).image
    assert relative_error(restored, truth) < 1.1 * relative_error(
        deconvolve(image, PSF).image, truth
    )


@pytest.mark.parametrize("place", [np.asarray, cle.push])
def test_masked_voxels_have_no_say(engine, scene, random, place):
    image, truth = scene
    mask = random.random(SHAPE) > 0.1
    mask[:, 20] = False
    spoiled = np.where(mask, image, random.choice([np.nan, np.inf, 0, 65535], SHAPE))
    on_hand = place(spoiled)
    fixed = deconvolve(on_hand, PSF, num_iterations=10, mask=place(mask))
    assert_close(fixed.image, reference.richardson_lucy(image, PSF, 10, True, mask=mask))
    assert np.array_equal(np.asarray(on_hand), spoiled, equal_nan=True)

    whole, masked = deconvolve(image, PSF).image, deconvolve(spoiled, PSF, mask=mask).image
    assert relative_error(masked, truth) < 1.2 * relative_error(whole, truth)
    # The cached plan must not keep the mask's weights.
    plan = RichardsonLucy(PSF, SHAPE)
    for used in (None, mask, None):
        assert_close(plan(image, 3, mask=used), reference.richardson_lucy(image, PSF, 3, mask=used))


def test_a_mask_broadcasts_and_may_empty_a_frame(engine, random):
    images, psf = random.poisson(30, (3, 21, 26)), random.random((4, 7))
    dead_pixels = random.random((21, 26)) > 0.1
    expected = [reference.richardson_lucy(one, psf, 5, True, mask=dead_pixels) for one in images]
    assert_close(deconvolve(images, psf, num_iterations=5, mask=dead_pixels).image, expected)
    restored = deconvolve(images, psf, mask=np.array([1, 0, 1])[:, None, None]).image
    assert restored[0].min() > 0
    assert not restored[1].any()


def test_regularization_helps_on_noisy_plateaus(cpu_engine, random):
    light = np.kron(random.uniform(5, 60, (7, 7)), np.ones((30, 30)))
    image, truth = random.poisson(signal.convolve(light, PSF, "valid")), light[5:-5, 5:-5]
    plain, smoothed = (deconvolve(image, PSF, regularization=w).image for w in (0, 0.01))
    assert relative_error(smoothed, truth) < 0.95 * relative_error(plain, truth)


def test_progress_shows_only_when_asked(scene, capsys):
    deconvolve(scene[0], PSF)
    assert capsys.readouterr() == ("", "")
    result = deconvolve(scene[0], PSF, progress=True)
    assert f"Deconvolving: {2 * result.num_iterations} steps" in capsys.readouterr().err


def test_bad_arguments(scene):
    image, _ = scene
    for options, message in [
        ({"mask": np.ones((3, 3))}, r"mask has shape \(3, 3\)"),
        ({"mask": np.zeros(SHAPE)}, "leaves out every voxel"),
        ({"background": -1}, "background"),
        ({"max_iterations": 1}, "max_iterations.*at least 2"),
        ({"num_iterations": 0}, "num_iterations"),
    ]:
        with pytest.raises(ValueError, match=message):
            deconvolve(image, PSF, **options)
    image[3, 4] = np.nan
    with pytest.raises(ValueError, match=r"1 voxels that are NaN.*mask="):
        deconvolve(image, PSF, mask=np.ones(SHAPE))
    with pytest.raises(RuntimeError, match="hold_out=True"):
        next(RichardsonLucy(PSF, SHAPE).steps(np.ones(SHAPE))).held_out_error()


def graininess(image):
    """The share of the contrast that lies in the finest detail of each plane."""
    return np.std(image - ndimage.gaussian_filter(image, (0, 1.5, 1.5))) / np.std(image)


@pytest.mark.parametrize(
    ("name", "psf_name", "offset", "counts"),
    [
        ("dapi_001", "dapi_psf", 0, range(35, 56)),
        ("confocal_lines", "confocal_psf", 1, range(15, 30)),
    ],
)
def test_real_stacks_stop_before_they_turn_grainy(cpu_engine, data, name, psf_name, offset, counts):
    image, psf = (tifffile.imread(data / "microscopy" / f"{stem}.tif") for stem in (name, psf_name))
    result = deconvolve(image, psf, background=offset)
    assert result.num_iterations in counts
    overdone = deconvolve(image, psf, background=offset, num_iterations=150)
    assert graininess(result.image) < 0.6 * graininess(overdone.image)


def test_a_narrow_psf_stops_before_the_held_out_error_bottoms_out(random):
    optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
    psf = cle_fft.psf.widefield(**optics, voxel_size_um=(0.1, 0.1), shape=(31, 31))
    field = ndimage.gaussian_filter(random.normal(size=(400, 400)), 1.5)
    image, truth = observe(np.exp(1.2 * field / field.std()), psf, 100, random)
    result = cle_fft.deconvolve(image, psf)
    later = cle_fft.deconvolve(image, psf, num_iterations=result.num_iterations + 3)
    assert result.stop_reason == "plateau"
    assert relative_error(result.image, truth) < 0.9 * relative_error(later.image, truth)
