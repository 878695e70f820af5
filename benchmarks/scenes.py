"""Simulated specimens that continue past the field of view, and microscopes to see them with."""

import functools

import numpy as np
from scipy import ndimage

from cle_fft import psf
from cle_fft.simulation import cells, observe

_OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
MICROSCOPES = {
    "widefield": lambda: psf.widefield(**_OIL, voxel_size_um=(0.25, 0.1, 0.1), shape=(25, 31, 31)),
    "widefield, fine": lambda: psf.widefield(
        **_OIL, voxel_size_um=(0.15, 0.06, 0.06), shape=(25, 31, 31)
    ),
    "confocal": lambda: psf.confocal(**_OIL, voxel_size_um=(0.1, 0.04, 0.04), shape=(17, 21, 21)),
    "Gaussian": lambda: psf.gaussian(sigma_um=(2.5, 1.5, 1.5), voxel_size_um=(1, 1, 1)),
}
_WATER = {"na": 1.2, "wavelength_nm": 600, "immersion_index": 1.333}
# No constant of `restore` was fitted on these.
OTHER_MICROSCOPES = {
    "widefield, water": lambda: psf.widefield(
        **_WATER, voxel_size_um=(0.3, 0.12, 0.12), shape=(23, 27, 27)
    ),
    "widefield, blue": lambda: psf.widefield(
        **_OIL | {"na": 1.45, "wavelength_nm": 460},
        voxel_size_um=(0.2, 0.07, 0.07),
        shape=(19, 29, 29),
    ),
    "confocal, water": lambda: psf.confocal(
        **_WATER, voxel_size_um=(0.2, 0.07, 0.07), shape=(15, 17, 17)
    ),
    "Gaussian": lambda: psf.gaussian(sigma_um=(1.8, 2, 1.2), voxel_size_um=(1, 1, 1)),
}


def plateaus(shape, random):
    field = ndimage.gaussian_filter(random.normal(size=shape), 4)
    return ndimage.gaussian_filter(1.0 * (field > 0.6 * field.std()), 0.7) + 0.05


def texture(shape, random):
    field = ndimage.gaussian_filter(random.normal(size=shape), 1.5)
    return np.exp(1.2 * field / field.std())


def beads(shape, random, sigma=1):
    scene = np.zeros(shape)
    count = scene.size // 3000
    scene.flat[random.integers(0, scene.size, count)] = random.uniform(0.3, 1, count)
    return ndimage.gaussian_filter(scene, sigma) + 2e-5


SPECIMENS = {"cells": cells, "plateaus": plateaus, "texture": texture, "beads": beads}
FURTHER_SPECIMENS = {"points": functools.partial(beads, sigma=0.5)}


def simulation(specimen, point, photons, shape=(32, 96, 96), seed=0):
    random = np.random.default_rng(seed)
    scene = (SPECIMENS | FURTHER_SPECIMENS)[specimen](tuple(np.add(shape, point.shape) - 1), random)
    return observe(scene, point, photons, random)
