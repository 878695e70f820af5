"""Richardson-Lucy on what cameras really give: offsets, bad pixels and raw beads."""

import dask.array as da
import numpy as np
import pyclesperanto_prototype as cle
import pytest
import tifffile
from scipy import ndimage

import cle_fft
import reference
from cle_fft import RichardsonLucy, deconvolve, tiled
from cle_fft._blur.traits import traits_of
from cle_fft._cli import main
from cle_fft._methods.richardson_lucy.method import RichardsonLucyMethod
from cle_fft._methods.richardson_lucy.solver import Settings
from cle_fft._methods.richardson_lucy.stopping import choose_count
from cle_fft._tiled.driver import Part, prepare
from cle_fft.simulation import relative_error
from reference import assert_close

SHAPE = (40, 46)
PSF = reference.gaussian(1.5, (11, 11))
OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}


@pytest.fixture
def case(data, cpu_engine):
    return lambda name: tifffile.imread(data / "cases" / f"{name}.tif")


def texture(random, shape, signal):
    field = ndimage.gaussian_filter(random.normal(size=shape), 2)
    light = signal * np.exp(field / field.std() / 2)
    return random.poisson(reference.convolve(light, PSF, "nearest")).astype(float)


@pytest.mark.parametrize("count", [10, None])
def test_dim_spots_keep_their_light(case, count):
    image = case("dim_spots")
    psf = cle_fft.psf.widefield(**OIL, voxel_size_um=(0.3, 0.1, 0.1), shape=(15, 31, 31))
    result = deconvolve(image, psf, num_iterations=count, background=100).image
    assert result.sum() == pytest.approx((image - 100.0).sum(), rel=0.1)
    assert result.max() > 3 * (image.max() - 100)
    assert_close(result, deconvolve(image - 100.0, psf, num_iterations=count).image)


@pytest.mark.parametrize("count", [20, None])
def test_spots_on_an_offset_keep_their_ratio(case, count):
    channels, psf = case("ratio_1_to_5").swapaxes(0, 1), case("ratio_psf")
    dim, bright = (
        deconvolve(one, psf, num_iterations=count, background=100).image for one in channels
    )
    spots = ndimage.maximum_filter(bright > 0.3 * bright.max(), (3, 5, 5))
    dim, bright = ((one[spots] - one[~spots].mean()).sum() for one in (dim, bright))
    assert bright / dim == pytest.approx(5, rel=0.1)


@pytest.mark.parametrize("masked", [False, True])
def test_noise_below_the_background_matches_float64(engine, random, masked):
    image = texture(random, SHAPE, 4) + random.normal(500, 4, SHAPE)
    mask = random.random(SHAPE) > 0.1 if masked else None
    assert (image < 500).mean() > 0.1
    result = deconvolve(image, PSF, num_iterations=12, background=500, mask=mask).image
    expected = reference.richardson_lucy(image, PSF, 12, True, background=500, mask=mask)
    assert_close(result, expected, 3e-5)


@pytest.mark.parametrize("tile_shape", [(130, 201), (2, 390, 7)])
def test_tiles_of_a_sampled_frame_start_as_the_whole_does(cpu_engine, random, tile_shape):
    shape = (3, 390, 402) if len(tile_shape) == 2 else (3, 390, 21)
    images = random.normal(100, np.reshape([2, 5, 9], (3, 1, 1)), shape)
    images[:, :100] += 40
    mask = random.random(shape[1:]) > 0.05
    options = {"num_iterations": 3, "background": 100, "mask": mask}
    expected = deconvolve(images, PSF, **options).image
    for lazy in (images, da.from_array(images, (1, 200, 300))):
        result = tiled.deconvolve(lazy, PSF, tile_shape=tile_shape, **options)
        assert_close(result.compute(), expected, 1e-3)

    method = RichardsonLucyMethod.of(PSF, *Settings(3, background=100))
    (tiles,) = prepare([Part(method, images, mask)], tile_shape[-2:])
    index = (2, 0, 1)
    result = tiles.compute(tiles.read(index, tiles.sample(index[:1])))
    assert_close(result.image, expected[tiles.layout.core_at(index)][0], 1e-3)


def test_the_automatic_result_is_that_of_its_count(engine, random):
    image = texture(random, SHAPE, 200)
    image[20, 20], image[5, 5], image[9, 30] = 65535, 0, np.nan
    options = {"mask": np.isfinite(image), "background": 10}
    result = deconvolve(image, PSF, **options)
    fixed = deconvolve(image, PSF, num_iterations=result.num_iterations, **options)
    assert np.array_equal(result.image, fixed.image)


def test_a_hollow_bead_has_no_speckle(case):
    image, psf = case("hollow_bead"), case("hollow_bead_psf")
    result = deconvolve(image, psf)
    assert result.num_iterations > 20
    assert_close(result.image, deconvolve(image, psf, num_iterations=result.num_iterations).image)


@pytest.mark.parametrize("value", [3000, 65535])
@pytest.mark.parametrize(
    "hot", [np.s_[31, 40], np.s_[0, 0], np.s_[50:52, 7:9], np.s_[9::20, 8::17]]
)
def test_hot_pixels_do_not_change_the_count(cpu_engine, random, hot, value):
    image = texture(random, (128, 128), 100)
    expected = deconvolve(image, PSF).num_iterations
    image[hot] = value
    assert deconvolve(image, PSF).num_iterations == pytest.approx(expected, abs=1)


def test_one_rise_does_not_stop_it():
    falling = [0.9**n for n in range(12)]
    errors = [*falling[:6], 1.01 * falling[5], *falling[6:], *[falling[-1]] * 5]
    count = choose_count(errors, traits_of(PSF), cap=250)
    assert (count.iterations, count.stop_reason) == (15, "plateau")


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_too_wide_a_dynamic_range_warns_and_a_mask_mends_it(engine, random, scale):
    image = scale * texture(random, SHAPE, 50)
    expected = deconvolve(image, PSF, num_iterations=10).image
    image[3, 3] = scale * 1e8
    for call in (
        lambda: deconvolve(image, PSF, num_iterations=10),
        lambda: cle.deconvolve_richardson_lucy(image, PSF),
        lambda: RichardsonLucy(PSF, SHAPE).steps(image),
        lambda: tiled.deconvolve(image, PSF, num_iterations=2).compute(),
    ):
        with pytest.warns(RuntimeWarning, match="dynamic range.*mask"):
            call()
    mended = deconvolve(image, PSF, num_iterations=10, mask=image < image.max()).image
    assert relative_error(mended[20:], expected[20:]) < 1e-3


def test_the_tails_of_a_noiseless_bead_are_no_dynamic_range():
    image = 60_000 * reference.gaussian(3, SHAPE) + 1e-9
    assert deconvolve(image, PSF, num_iterations=5).image.max() > image.max()


def test_a_background_above_the_image_warns(engine, random):
    image = texture(random, SHAPE, 20) + 100
    with pytest.warns(RuntimeWarning, match="background is 1000, which is above"):
        assert deconvolve(image, PSF, background=1000).image.max() < 3
    with pytest.warns(RuntimeWarning, match="background is 1000, which is above"):
        tiled.deconvolve(image, PSF, num_iterations=2, background=1000).compute()
    # A dark frame is no mistake.
    deconvolve(random.normal(100, 2, SHAPE), PSF, background=100)


def test_a_raw_bead_as_the_psf_warns(case, data, tmp_path, capsys):
    image, bead = case("hollow_bead")[:8, :16, :16], case("raw_bead")
    for call, psf in ((deconvolve, bead), (deconvolve, cle.push(bead)), (tiled.deconvolve, bead)):
        with pytest.warns(RuntimeWarning, match=r"pedestal that holds 9\d%.*psf\.prepare"):
            call(image, psf, num_iterations=1)
    tifffile.imwrite(tmp_path / "in.tif", image, imagej=True, metadata={"axes": "ZYX"})
    files = [tmp_path / "in.tif", "--psf", data / "cases/raw_bead.tif", "-o", tmp_path / "out.tif"]
    assert main(["deconvolve", *map(str, files), "--iterations", "1"]) == 0
    assert "pedestal" in capsys.readouterr().err
    assert not traits_of(cle_fft.psf.prepare(bead)).notes


@pytest.mark.parametrize(
    ("peak", "offset", "noise"), [(300, 100, 8), (3000, 100, 2), (4e4, 500, 3)]
)
@pytest.mark.parametrize("shape", [(21, 31, 31), (31, 31), (11, 15, 15)])
def test_any_pedestal_that_matters_is_seen(random, shape, peak, offset, noise):
    sizes = (0.2, 0.1, 0.1)[-len(shape) :]
    psf = cle_fft.psf.widefield(**OIL, voxel_size_um=sizes, shape=shape)
    bead = random.poisson(peak * psf / psf.max()) + random.normal(offset, noise, shape)
    share = offset * bead.size / bead.sum()
    assert traits_of(bead).pedestal_share == pytest.approx(share, rel=0.15)


@pytest.mark.filterwarnings("ignore:.*Nyquist")
def test_models_and_plain_kernels_have_no_pedestal(random, data):
    shapes = [(3,), (9,), (3, 3), (5, 5), (7, 7), (11, 11), (3, 9, 9), (7, 7, 7), (25, 9, 9)]
    kernels = [np.ones(shape) for shape in shapes] + [random.random(shape) for shape in shapes]
    kernels += [1 + random.random(shape) for shape in shapes]
    kernels += [reference.gaussian(sigma, shape) for sigma in (0.5, 2, 6) for shape in shapes]
    kernels += [np.outer(reference.gaussian(2.5, (11,)), np.ones(11)), np.eye(9)]
    kernels += [1 / (1 + ((np.indices((31, 31)) - 15) ** 2).sum(0) / 4)]
    kernels += [
        model(**OIL, voxel_size_um=(2.5 * pixel, pixel, pixel)[-len(shape) :], shape=shape)
        for model in (cle_fft.psf.widefield, cle_fft.psf.confocal)
        for pixel in (0.04, 0.1, 0.2)
        for shape in [*shapes[3:], (21, 31, 31)]
    ]
    kernels += [tifffile.imread(path) for path in (data / "cases").glob("*_psf.tif")]
    assert [kernel.shape for kernel in kernels if traits_of(kernel).notes] == []
