"""What must hold for any method, on dim and bright images, with and without a camera's offset.

A new method inherits all of it by a line in METHODS.
"""

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import settings
from scipy import ndimage

import cle_fft
import reference
from cle_fft import tiled
from cle_fft.simulation import relative_error

SHAPE, TILE = (96, 104), (32, 52)
PSF = reference.gaussian(1.5, (11, 11))


class Method(NamedTuple):
    # Takes an image and its background, and returns the result.
    whole: Callable
    # Returns the result in tiles, and the one without that it has to agree with.
    tiles_and_whole: Callable
    # How far one bad pixel may change distant voxels, by changing where the method stops.
    leeway: float = 0.01
    # How far tiles may differ from the whole.
    tile_leeway: float = 0.01


def richardson_lucy(count, image, background):
    return cle_fft.deconvolve(image, PSF, num_iterations=count, background=background).image


def richardson_lucy_in_tiles(count, image, background):
    options = {"tile_shape": TILE, "background": background}
    tiles = tiled.deconvolve(image, PSF, num_iterations=count, **options).compute()
    count = count or tiled.choose_num_iterations(image, PSF, **options)
    return tiles, richardson_lucy(count, image, background)


def counting(count, **options):
    functions = (richardson_lucy, richardson_lucy_in_tiles)
    return Method(*(functools.partial(function, count) for function in functions), **options)


def adaptive(image, background):
    return cle_fft.restore(image, PSF, background=background).image


def adaptive_in_tiles(image, background):
    tiles = tiled.restore(image, PSF, tile_shape=TILE, background=background).compute()
    return tiles, adaptive(image, background)


METHODS = {
    "10 iterations": counting(10),
    "automatic count": counting(None, leeway=0.05),
    "restore": Method(adaptive, adaptive_in_tiles, tile_leeway=0.015),
}

pytestmark = [
    pytest.mark.usefixtures("cpu_engine"),
    pytest.mark.filterwarnings("ignore:The fit was still improving"),
    pytest.mark.parametrize("method", METHODS.values(), ids=METHODS),
]


class Scene(NamedTuple):
    seed: int
    kind: str
    # The mean count in a voxel.
    signal: float
    offset: int
    read_noise: float

    def truth(self):
        random = np.random.default_rng(self.seed)
        if self.kind == "spots":
            light = ndimage.gaussian_filter(np.pad(random.random((80, 88)) < 0.004, 8) * 1.0, 0.8)
            light += light.mean()
        else:
            field = ndimage.gaussian_filter(random.normal(size=SHAPE), 2)
            light = np.exp(0.8 * field / field.std())
        return self.signal * light / light.mean()

    def photons(self, brightness=1.0):
        blurred = reference.convolve(brightness * self.truth(), PSF, "reflect")
        return np.random.default_rng([self.seed, 1]).poisson(blurred).astype(float)

    def image(self, brightness=1.0):
        noise = np.random.default_rng([self.seed, 2]).normal(0, self.read_noise, SHAPE)
        # A camera's offset is there to keep its noise above zero.
        return np.rint(self.photons(brightness) + self.offset + noise * (self.offset >= 10))


def scene_number(seed):
    random = np.random.default_rng(seed)
    choices = (
        ["spots", "texture"],
        [5, 15, 50, 500, 5000, 50_000],
        [0, 100, 173, 500, 2000],
        [0, 1.5, 3],
    )
    return Scene(seed, *(values[random.integers(len(values))] for values in choices))


def over_scenes(test):
    """They are fixed, since Hypothesis draws others after any edit. Its profile sets how many."""
    scenes = [Scene(0, "spots", 5, 2000, 3), Scene(1, "texture", 50_000, 0, 0)]
    scenes += map(scene_number, range(2, 2 + settings().max_examples // 10))
    return pytest.mark.parametrize("scene", scenes)(test)


@over_scenes
def test_a_declared_offset_changes_nothing(method, scene):
    photons = scene.photons()
    reference.assert_close(
        method.whole(photons + scene.offset, scene.offset), method.whole(photons, 0), 1e-4
    )


@over_scenes
def test_an_offset_with_noise_keeps_the_light_and_costs_only_that_noise(method, scene):
    truth, photons, image = scene.truth(), scene.photons(), scene.image()
    result = method.whole(image, scene.offset)
    assert result.sum() == pytest.approx(photons.sum(), rel=0.05)
    more_noise = np.sqrt(1 + np.var(image - photons) / scene.signal)
    clean = relative_error(method.whole(photons, 0), truth)
    assert relative_error(result, truth) < 1.1 * more_noise * clean


@over_scenes
def test_frames_and_channels_keep_their_totals(method, scene):
    brightness = np.array([1, 5, 2.5])
    images = np.stack([scene.image(factor) for factor in brightness])
    as_frames = method.whole(images, scene.offset)
    as_channels = np.stack([method.whole(image, scene.offset) for image in images])
    for results in (as_frames, as_channels):
        totals = results.sum((1, 2)) / brightness
        assert totals == pytest.approx(scene.truth().sum(), rel=0.05)
        assert totals.max() < 1.04 * totals.min()


@pytest.mark.parametrize("value", [0, 4095, 65535, 1e8])
@over_scenes
def test_a_bad_pixel_changes_only_its_surroundings_or_warns(method, value, scene):
    image = scene.image()
    expected = method.whole(image, scene.offset)
    image[np.divmod(scene.seed % 400, 20)] = value
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = method.whole(image, scene.offset)
    if any("dynamic range" in str(warning.message) for warning in caught):
        assert value > 1e4 * scene.signal
    else:
        assert relative_error(result[60:], expected[60:]) < method.leeway


@over_scenes
def test_tiles_agree_with_the_whole(method, scene):
    frames = np.stack([scene.image(), scene.image(3)])
    for tiles, whole in zip(*method.tiles_and_whole(frames, scene.offset), strict=True):
        assert relative_error(tiles, whole) < method.tile_leeway
