"""The functions behind the Assistant's menus, as its scripts call them."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pytest

import cle_fft
import reference
from cle_fft import assistant


def test_gaussian_deconvolution_by_slice_by_volume_and_by_frame(random):
    image = random.poisson(50, (2, 6, 20, 24))
    for sigma_z, taps in [(0, (9, 9)), (1, (9, 9, 9))]:
        result = assistant.richardson_lucy_gaussian(image, 4.0, 1.0, sigma_z, 2.0, 3.0)
        expected = reference.richardson_lucy(image, reference.gaussian(1, taps), 4, True, 0.002, 3)
        assert np.abs(result - expected).max() < 1e-3 * expected.max()


def test_zero_iterations_stop_by_themselves_and_dask_stays_lazy(random):
    image, psf = random.poisson(50, (30, 30)), reference.gaussian(1, (5, 5))
    assert np.array_equal(
        assistant.richardson_lucy(image, psf), cle_fft.deconvolve(image, psf).image
    )
    lazy = assistant.convolve(da.from_array(image), psf)
    reference.assert_close(lazy.compute(), reference.convolve(image, psf))


def test_restore_passes_its_options_on_and_dask_stays_lazy(random):
    psf = reference.gaussian(1.5, (9, 9))
    scene = np.kron(random.random((8, 8)) ** 3, np.full((8, 8), 200))
    image = 100 + random.poisson(reference.convolve(scene, psf, "nearest"))
    image[20, 20] = 9000
    expected = cle_fft.restore(image, psf, smoothness=2).image
    assert np.array_equal(assistant.restore(image, psf, 2), expected)
    assert assistant.restore(image, psf, 2, True).max() > 3 * expected.max()
    reference.assert_close(assistant.restore(da.from_array(image), psf, 2).compute(), expected)


def test_autocorrelation_is_not_taken_for_a_first_run(random):
    image = random.random((9, 8))
    expected = reference.convolve(image, image, correlate=True)
    reference.assert_close(assistant.convolve(image, image, correlate=True), expected)


def test_power_spectrum(random):
    image = random.normal(size=(3, 8, 9))
    expected = np.abs(np.fft.fftshift(np.fft.fft2(image), (1, 2))) ** 2
    reference.assert_close(
        assistant.power_spectrum(image, slice_by_slice=True), np.log10(1 + expected)
    )


@pytest.mark.parametrize(("period", "gain"), [(2.5, 0), (6, 0.5), (15, 1), (40, 0.5), (200, 0)])
def test_band_pass_passes_half_at_its_limits(period, gain):
    wave = np.tile(np.cos(2 * np.pi * (np.arange(600) + 0.5) / period), (7, 1))
    assert np.abs(assistant.band_pass(5 + wave, 6, 4, 40) - gain * wave).max() < 0.01


def test_band_pass_does_not_wrap_and_names_bad_periods():
    image = np.zeros((60, 90))
    image[:, :3] = 1
    assert np.abs(assistant.band_pass(image, 8)[:, -10:]).max() < 1e-4
    with pytest.raises(ValueError, match="must exceed shortest_period"):
        assistant.band_pass(image, 8, 2, 8)


def test_the_toolbox_goes_frame_by_frame(random):
    plane = random.random((30, 40))
    movie = np.stack([np.roll(plane, steps, 1) for steps in (0, 4)])
    assert np.abs(assistant.align(movie, plane) - plane)[..., :35].max() < 0.02
    assert assistant.match_template(movie, plane[:5, :5])[1, 2, 6] == pytest.approx(1, abs=1e-5)
    for sizes, meant in [((1, 1), (1, 0)), ((2, 9), (2, 9))]:
        expected = cle_fft.bandpass_fft(movie[1], None, *meant).get()
        reference.assert_close(assistant.gaussian_band_pass(movie, *sizes, True)[1], expected)


def test_scripts_run_without_napari():
    script = (
        "import sys; sys.modules['napari'] = None; import cle_fft; cle_fft.assistant.band_pass([1])"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
