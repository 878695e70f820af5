"""Simulated specimens, and cameras that spoil them."""

import functools

import numpy as np
from scipy import ndimage, signal

import cle_fft
import reference

OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
PLANE_PSF = reference.gaussian(1.5, (11, 11)).astype(np.float32)
STACK_PSF = reference.gaussian(1.3, (7, 9, 9)).astype(np.float32)


@functools.cache
def widefield(planes=15, wavelength_nm=520):
    optics = OIL | {"wavelength_nm": wavelength_nm, "voxel_size_um": (0.25, 0.1, 0.1)}
    return cle_fft.psf.widefield(**optics, shape=(planes, 31, 31))


def specimen(kind, shape, seed=0):
    """Return it with a mean of one."""
    random = np.random.default_rng(seed)
    if kind == "spots":
        light = (random.random(shape) < 0.1 ** len(shape) / 5).astype(float)
    else:
        field = ndimage.gaussian_filter(random.normal(size=shape), 2)
        light = np.exp(field / field.std()) if kind == "texture" else (field > field.std()) * 1.0
    return light / light.mean()


def blurred(kind, shape, psf, seed=0):
    """The specimen goes on beyond the field, so haze fills it."""
    scene = specimen(kind, tuple(np.add(shape, psf.shape) - 1), seed)
    light = signal.fftconvolve(scene, psf / psf.sum(), "valid").clip(0)
    return light / light.mean()


def camera(light, *, offset=100, gain=2, read_noise=1.5, seed=1):
    random = np.random.default_rng(seed)
    photons = random.poisson(light) + read_noise * random.normal(size=light.shape)
    return np.rint(offset + gain * photons)
