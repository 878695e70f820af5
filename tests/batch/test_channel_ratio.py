"""Widefield channels of one specimen that fills the field."""

import numpy as np
import pytest
from scipy import ndimage, signal

import cle_fft
from cle_fft import io

SHAPE, WAVELENGTHS = (10, 32, 32), (450, 670)
OPTICS = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.25, 0.1, 0.1)}


def stack_of(specimens, photons, random):
    images = []
    for specimen, wavelength, mean in zip(specimens, WAVELENGTHS, photons, strict=True):
        shape = tuple(2 * np.array(SHAPE) - 1)
        psf = cle_fft.psf.widefield(**OPTICS, wavelength_nm=wavelength, vectorial=True, shape=shape)
        light = signal.fftconvolve(specimen * mean / specimen.mean(), psf, "same")
        images.append(random.poisson(light.clip(0)))
    channels = tuple(io.Channel(wavelength_nm=wavelength) for wavelength in WAVELENGTHS)
    return io.Stack(np.stack(images), "CZYX", channels=channels, **OPTICS)


def specimen(random, density=0.02):
    return ndimage.gaussian_filter(1.0 * (random.random(SHAPE) < density), 1)


@pytest.mark.parametrize(("photons", "density"), [((1500, 300), 0.02), ((300, 1500), 0.3)])
def test_they_keep_their_ratio_with_automatic_counts(random, photons, density):
    stack = stack_of([specimen(random, density)] * 2, photons, random)
    result = cle_fft.deconvolve(stack)
    blue, red = result.image.sum(axis=(1, 2, 3)) / photons
    assert blue / red == pytest.approx(1, abs=0.03)
    assert "matched" in result.stop_reason
    again = cle_fft.deconvolve(stack, channel="0", iterations=result.num_iterations[0])
    assert np.array_equal(again.image[0], result.image[0])


def test_channels_of_different_specimens_keep_their_own_counts(random):
    stack = stack_of([specimen(random), specimen(random)], (1500, 300), random)
    alone = [cle_fft.deconvolve(stack, channel=number).num_iterations for number in "01"]
    assert list(cle_fft.deconvolve(stack).num_iterations) == alone
