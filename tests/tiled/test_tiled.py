"""Tiles against the whole image."""

import dataclasses

import dask.array as da
import numpy as np
import pytest
import tifffile
import zarr

import cle_fft
import reference
from cle_fft import tiled
from cle_fft._blur.blur import Blur
from cle_fft._methods.convolution import ConvolutionMethod
from cle_fft._methods.interface import Method, TileResult
from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod
from cle_fft._methods.richardson_lucy.solver import RichardsonLucySolver, Settings
from cle_fft._tiled.driver import Part, lay_out, prepare
from cle_fft._tiled.graph import lazy_result
from cle_fft.simulation import relative_error, simulate

PSF = reference.gaussian(1.5, (13, 13))


class Spy:
    """An array that tells how much of it was read."""

    def __init__(self, values):
        self._values, self.shape, self.dtype, self.reads = values, values.shape, values.dtype, []

    def __getitem__(self, box):
        self.reads.append(self._values[box].shape)
        return self._values[box]


@pytest.fixture
def beads(random):
    """Beads on the seams of 48x48 tiles, one empty tile, and slivers at the far edges."""
    scene = np.zeros((146, 145))
    scene[47:49, 4::9] = scene[4::9, 95:97] = 2000
    scene[100:, :40] = 0
    scene[60:90, 10:80] += 300
    return random.poisson(reference.convolve(scene, PSF).clip(0)).astype(np.uint16)


def whole(image, psf, count, **options):
    return cle_fft.deconvolve(image, psf, num_iterations=count, **options).image


def assert_seamless(result, expected):
    assert relative_error(result, expected) < 0.01
    assert np.abs(result - expected).max() < 0.01 * expected.max()


def test_both_engines_match_float64(engine, beads):
    blurred = tiled.convolve(beads, PSF, tile_shape=(48, 48))
    reference.assert_close(blurred.compute(), reference.convolve(beads, PSF))
    restored = tiled.deconvolve(beads, PSF, num_iterations=25, tile_shape=(48, 48))
    assert_seamless(restored.compute(), reference.richardson_lucy(beads, PSF, 25, True))


@pytest.mark.parametrize("correlate", [False, True])
@pytest.mark.parametrize("extend_edges", [False, True])
@pytest.mark.parametrize(
    ("shape", "taps", "tile"),
    [
        ((37, 41), (4, 7), (10, 40)),
        ((8, 64, 64), (33, 31, 31), (3, 20, 33)),
        ((3, 2, 21, 30), (6, 5), (11, 7)),
        ((5, 21, 30), (6, 5), (2, 11, 7)),
        ((1000,), (100,), (1,)),
    ],
)
def test_convolution_equals_untiled(random, shape, taps, tile, correlate, extend_edges):
    image, kernel = random.normal(size=shape), random.normal(size=taps)
    flags = {"correlate": correlate, "extend_edges": extend_edges}
    result = tiled.convolve(image, kernel, tile_shape=tile, **flags)
    assert (result.shape, result.dtype) == (shape, np.float32)
    boundary = "nearest" if extend_edges else "constant"
    reference.assert_close(result.compute(), reference.convolve(image, kernel, boundary, correlate))


def test_complex_convolution(random):
    image, kernel = random.normal(size=(30, 30)), random.normal(size=(5, 4)) * (1 + 2j)
    result = tiled.convolve(image, kernel, tile_shape=(8, 9))
    assert result.dtype == np.complex64
    reference.assert_close(result.compute(), reference.convolve(image, kernel))


@pytest.mark.parametrize("tile", [(48, 48), (73, 145), (140, 20)])
@pytest.mark.parametrize("kind", [zarr.array, lambda values: da.from_array(values, (31, 50))])
def test_zarr_and_dask_input_give_the_same(beads, kind, tile):
    expected = tiled.convolve(beads, PSF, tile_shape=tile).compute()
    assert np.array_equal(tiled.convolve(kind(beads), PSF, tile_shape=tile).compute(), expected)


def test_it_is_lazy_and_all_tiles_share_one_shape_and_plan(beads, empty_cache):
    image = Spy(beads)
    result = tiled.deconvolve(image, PSF, num_iterations=2, tile_shape=(48, 48))
    assert result.chunks == ((48, 48, 48, 2), (48, 48, 48, 1))
    assert not image.reads
    result[:5, :5].compute()
    assert len(image.reads) == 1
    result.compute()
    assert len(set(image.reads)) == cle_fft.cache_info().plans == 1


def test_a_psf_larger_than_the_image(random):
    psf = reference.gaussian(4, (33, 31, 31))
    image = random.poisson(reference.convolve(400 * random.random((8, 64, 64)), psf, "nearest"))
    result = tiled.deconvolve(image, psf, num_iterations=10, tile_shape=(4, 16, 16))
    assert_seamless(result.compute(), whole(image, psf, 10))


def test_the_halo_follows_the_psfs_real_extent():
    boxed = reference.gaussian(1.5, (101, 101, 101))
    assert max(RichardsonLucyMethod.of(boxed + 1e-12, *Settings()).halo) <= 12
    assert max(ConvolutionMethod.of(boxed, False, False).halo) <= 9
    shifted = np.roll(boxed, 30, axis=2)
    assert ConvolutionMethod.of(shifted, False, False).halo[2] > 35


def test_a_widefield_stack_has_no_seams():
    optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
    psf = cle_fft.psf.widefield(**optics, voxel_size_um=(0.25, 0.1, 0.1), shape=(15, 25, 25))
    image = simulate((16, 160, 160), psf).image
    result = tiled.deconvolve(image, psf, num_iterations=35, tile_shape=(16, 54, 54))
    assert_seamless(result.compute(), whole(image, psf, 35))


def test_a_real_stack_has_no_seams(data):
    image, psf = (tifffile.imread(data / f"microscopy/dapi_{name}.tif") for name in ("001", "psf"))
    result = tiled.deconvolve(image, psf, num_iterations=25, tile_shape=(40, 101, 101))
    assert_seamless(result.compute(), whole(image, psf, 25))


def test_a_dim_tile_beside_a_bright_one_keeps_the_scale(random):
    scene = np.kron(random.random((12, 36)), np.full((8, 8), 150.0))
    scene[:, 200:] *= 100
    image = 100 + random.poisson(reference.convolve(scene, PSF, "nearest"))
    options = {"background": 100, "regularization": 0.002}
    result = tiled.deconvolve(image, PSF, num_iterations=8, tile_shape=(96, 72), **options)
    dim = np.s_[:, :150]
    assert_seamless(result.compute()[dim], whole(image, PSF, 8, **options)[dim])


@pytest.mark.parametrize("kind", [np.asarray, da.from_array])
def test_a_mask_may_empty_a_tile(beads, kind):
    image = np.stack([beads, beads]).astype(np.float32)
    image[:, 70:, :70] = image[:, 20, 30] = np.nan
    mask = np.isfinite(image[0])
    with pytest.raises(ValueError, match=r"NaN.*mask"):
        tiled.deconvolve(image, PSF, num_iterations=5, tile_shape=(48, 48)).compute()
    options = {"tile_shape": (48, 48), "mask": kind(mask)}
    count = tiled.choose_num_iterations(image, PSF, **options)
    result = tiled.deconvolve(image, PSF, **options).compute()
    assert_seamless(result * mask, whole(image, PSF, count, mask=mask) * mask)


def test_the_automatic_count_comes_from_the_specimen_and_serves_all_tiles(random):
    scene = np.full((320, 320), 5.0)
    scene[:80, 160:] += np.kron(random.random((10, 20)), np.full((8, 8), 3000))
    image = random.poisson(reference.convolve(scene, PSF, "nearest"))
    on_specimen = cle_fft.deconvolve(image[:80, 160:], PSF).num_iterations
    assert cle_fft.deconvolve(image[160:], PSF).num_iterations < on_specimen / 2

    count = tiled.choose_num_iterations(image, PSF, tile_shape=(80, 80))
    assert count == pytest.approx(on_specimen, rel=0.35)
    result = tiled.deconvolve(image, PSF, tile_shape=(80, 80))
    assert_seamless(result.compute(), whole(image, PSF, count))


@pytest.mark.parametrize(
    ("shape", "taps"), [((60, 700, 900), (15, 21, 21)), ((9000, 7001), (63, 63)), ((10**8,), (99,))]
)
def test_tiles_fit_the_memory_and_use_it(engine, shape, taps, monkeypatch):
    method = RichardsonLucyMethod.of(np.ones(taps), *Settings(regularization=0.002))
    (tiles,) = lay_out([Part(method, np.broadcast_to(0, shape))], budget=200 << 20)
    assert 50 << 20 < tiles.nbytes <= 200 << 20
    monkeypatch.setattr(Blur, "load_psf", lambda *_: None)
    for owner in (Blur, RichardsonLucySolver):
        monkeypatch.setattr(owner, "allocate", lambda self: None)
    window = tiles.layout.window_shape
    plan = cle_fft.RichardsonLucy(method.kernel, window, accelerate=True, regularization=0.002)
    assert plan.nbytes + 3 * 4 * np.prod(window) <= 200 << 20


def test_the_devices_memory_is_the_default(random, monkeypatch):
    image = random.random((500, 500))
    assert tiled.convolve(image, PSF).npartitions == 1
    monkeypatch.setenv("CLE_FFT_MEMORY_LIMIT", "2000000")
    with pytest.raises(MemoryError, match=r"cle_fft\.tiled"):
        cle_fft.convolve_fft(image, np.ones((14, 13)))
    reference.assert_close(tiled.convolve(image, PSF).compute(), reference.convolve(image, PSF))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"tile_shape": (8,)}, ValueError, "each of the last 2 axes"),
        ({"tile_shape": (8, 0)}, ValueError, "at least 1"),
        ({"tile_shape": (8, 8), "memory": "1GB"}, ValueError, "Give one"),
        ({"memory": "plenty"}, ValueError, "such as 500MB"),
        ({"memory": 1000}, MemoryError, "needs at least 1 MiB"),
        ({"psf": np.nan * PSF}, ValueError, "NaN"),
        ({"psf": -PSF}, ValueError, "no positive value"),
        ({"num_iterations": 0}, ValueError, "at least 1"),
        ({"regularization": 5}, ValueError, "overwhelm"),
        ({"mask": np.ones((3, 3))}, ValueError, "does not fit"),
        ({"image": np.ones((9, 9), complex)}, TypeError, "complex"),
        ({"image": "stack.tif"}, TypeError, "array of numbers, got str"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(beads, change, error, message):
    with pytest.raises(error, match=message):
        tiled.deconvolve(**{"image": beads, "psf": PSF, "num_iterations": 3} | change)


@pytest.mark.parametrize("count", [40, 70])
def test_dim_tiles_agree_where_the_halo_is_narrowest_for_the_count(cpu_engine, random, count):
    image = random.poisson(5, (128, 128))
    result = tiled.deconvolve(image, PSF, num_iterations=count, tile_shape=(32, 32))
    assert relative_error(result.compute(), whole(image, PSF, count)) < 0.01


def test_a_mask_that_leaves_nothing_to_choose_a_count_on_is_refused(beads):
    with pytest.raises(ValueError, match="leaves out every voxel"):
        tiled.deconvolve(beads, PSF, tile_shape=(48, 48), mask=np.zeros(1))


@dataclasses.dataclass(frozen=True)
class SubtractDarkest(Method):
    """A method that shares a level instead of a count."""

    level: float | None = None

    def choose_shared(self, survey):
        return {"level": min(survey.scan(lambda _method, tile: float(tile.image.min())))}

    def with_shared(self, shared):
        return dataclasses.replace(self, **shared)

    def run(self, tile, watch):
        return TileResult(np.float32(tile.image[tile.core] - self.level), {})


def test_the_driver_takes_any_method_and_shares_within_each_group(random):
    images = random.random((3, 2, 20, 30)) + np.reshape([1, 2, 3], (3, 1, 1, 1))
    parts = [
        Part(SubtractDarkest.of(np.ones((1, 1))), image, group=group)
        for image, group in zip(images, "aab", strict=True)
    ]
    levels = [images[0].min(), images[0].min(), images[2].min()]
    for tiles, image, level in zip(prepare(parts, (8, 16)), images, levels, strict=True):
        assert tiles.shared == {"level": level}
        reference.assert_close(lazy_result(tiles).compute(), image - level)


def test_the_halo_grows_with_a_large_count(random):
    optics = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}
    psf = cle_fft.psf.widefield(**optics, voxel_size_um=(0.065, 0.065), shape=(15, 15))
    scene = np.full((256, 256), 100.0)
    scene.flat[random.integers(0, scene.size, 120)] = 2e4
    image = random.poisson(reference.convolve(scene, psf, "nearest"))
    result = tiled.deconvolve(image, psf, num_iterations=300, tile_shape=(64, 64))
    assert relative_error(result.compute(), whole(image, psf, 300)) < 0.01
