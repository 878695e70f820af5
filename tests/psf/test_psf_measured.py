"""PSFs from beads, and preparing and measuring them."""

import numpy as np
import pytest
import tifffile

from cle_fft import psf
from reference import assert_close

SIGMAS = (2.0, 1.5, 1.8)
OIL = {"na": 1.4, "wavelength_nm": 520, "immersion_index": 1.515}


def spots(shape, centres, sigmas=SIGMAS):
    grid = np.indices(shape)
    return sum(
        np.exp(-sum(((i - c) / s) ** 2 for i, c, s in zip(grid, centre, sigmas, strict=True)) / 2)
        for centre in centres
    )


def ideal(shape, sigmas=SIGMAS):
    point = spots(shape, [[n // 2 for n in shape]], sigmas)
    return point / point.sum()


def assert_usable(point):
    assert point.dtype == np.float32
    assert point.min() >= 0
    assert point.sum() == pytest.approx(1, abs=1e-5)
    assert np.unravel_index(point.argmax(), point.shape) == tuple(n // 2 for n in point.shape)


@pytest.mark.parametrize("shape", [None, (16, 15, 20)])
def test_only_good_beads_are_aligned_and_averaged(random, shape):
    size = (40, 150, 150)
    good = [(20.3, 25.5, 24.7), (18.5, 26.2, 75.4), (21.9, 74.6, 25.1), (19.1, 75.4, 124.5)]
    cut, apart, merged = (
        [(20, 1, 125), (38, 125, 125)],
        [(20, 125, 22), (20, 125, 29)],
        [(20, 75, 73), (20, 75, 76.5)],
    )
    light = 1500 * spots(size, good + cut + apart + merged) + 9000 * spots(size, [(20, 125, 75)])
    image = np.minimum(random.poisson(light + 100), 4095).astype(np.uint16)
    image[9, 50, 50] = 3000  # A hot pixel.

    point = psf.from_beads(image, shape=shape)
    assert (point.num_beads, point.dropped) == (4, {"saturated": 1, "cut": 2, "touching": 3})
    assert point.shape == (shape or point.shape)
    assert_usable(point)
    assert_close(point, ideal(point.shape), 0.04)
    assert type(point * 2) is np.ndarray


def test_beads_in_two_dimensions_and_a_given_saturation():
    image = (
        50
        + 1000 * spots((90, 90), [(25.5, 25.5)], (2, 2))
        + 2000 * spots((90, 90), [(65, 65)], (2, 2))
    )
    assert psf.from_beads(image).num_beads == 2
    point = psf.from_beads(image, saturation=2000)
    assert point.num_beads == 1
    assert_close(point, ideal(point.shape, (2, 2)), 0.01)


def test_the_rings_of_a_widefield_bead_are_not_beads(random):
    model = psf.widefield(**OIL, voxel_size_um=(0.15, 0.06, 0.06), shape=(41, 121, 121))
    point = psf.from_beads(random.poisson(100 + 3e4 * model / model.max()))
    assert (point.num_beads, sum(point.dropped.values())) == (1, 0)
    assert psf.fwhm(point) == pytest.approx(psf.fwhm(model), rel=0.03)


@pytest.mark.parametrize("level", [0, 0.02, 100])
def test_no_beads(random, level):
    with pytest.raises(ValueError, match="No beads were found"):
        psf.from_beads(random.poisson(level, (20, 64, 64)))


def test_no_usable_beads():
    with pytest.raises(ValueError, match=r"No beads are usable.*1 cut"):
        psf.from_beads(1000 * spots((20, 40, 40), [(0, 20, 20)]))


def test_real_confocal_beads(data):
    point = psf.from_beads(tifffile.imread(data / "microscopy" / "confocal_beads.tif"))
    assert point.num_beads == 4
    assert_usable(point)
    plain_mean = tifffile.imread(data / "microscopy" / "confocal_psf.tif")
    assert psf.fwhm(point) == pytest.approx(psf.fwhm(plain_mean), rel=0.05)


@pytest.mark.parametrize("make", [psf.from_beads, psf.prepare])
def test_a_real_widefield_bead_loses_its_uneven_background(data, make):
    bead = tifffile.imread(data / "microscopy" / "widefield_bead_na085.tif")
    point = make(bead)
    assert_usable(point)
    assert psf.fwhm(point) == pytest.approx(psf.fwhm(bead - 248.0), rel=0.05)
    near = bead[:, 98:159, 101:162] - 248.0
    assert point.max() == pytest.approx(near.max() / near.sum(), rel=0.25)


def test_prepare_removes_background_recentres_and_trims(random):
    measured = random.poisson(200 + 2e4 * spots((40, 60, 64), [(14.4, 37.7, 20.2)]))
    point = psf.prepare(measured)
    assert_usable(point)
    assert max(point.shape) <= 17
    assert_close(point, ideal(point.shape), 0.03)
    assert psf.prepare(measured, shape=(8, 30, 9), background=200).shape == (8, 30, 9)


@pytest.mark.parametrize(
    ("old", "new"), [((0.1, 0.04, 0.04), (0.3, 0.1, 0.12)), ((0.15, 0.06, 0.06), (0.1, 0.04, 0.05))]
)
def test_resampling_gives_the_model_at_the_new_voxel_size(old, new):
    measured = psf.widefield(**OIL, voxel_size_um=old, shape=(41, 101, 101))
    point = psf.prepare(measured, voxel_size_um=old, image_voxel_size_um=new, shape=(11, 25, 25))
    assert_close(point, psf.widefield(**OIL, voxel_size_um=new, shape=point.shape), 0.02)


def test_prepare_leaves_a_clean_psf_alone(data):
    clean = tifffile.imread(data / "microscopy" / "dapi_psf.tif")
    assert_close(psf.prepare(clean), clean / clean.sum(), 0.01)


def test_prepare_centres_a_real_psf_of_even_width(data):
    assert_usable(psf.prepare(tifffile.imread(data / "microscopy" / "measured_psf_8bit.tif")))


def test_fwhm_between_voxels():
    widths = psf.fwhm(spots((21, 21, 21), [(9.5, 10.3, 11)]), voxel_size_um=(0.3, 0.1, 0.2))
    assert widths == pytest.approx(2.3548 * np.multiply(SIGMAS, (0.3, 0.1, 0.2)), rel=0.005)


def test_bad_input(random):
    point = ideal((15, 15, 15))
    for call, message in [
        (lambda: psf.fwhm(point[6:9]), "does not fall to half.*axis 0"),
        (lambda: psf.fwhm(0 * point), "empty"),
        (lambda: psf.prepare(np.nan * point), "NaN"),
        (lambda: psf.prepare(np.ones((9, 9))), "no spot"),
        (lambda: psf.prepare(random.poisson(100, (15, 30, 30))), "no spot"),
        (lambda: psf.prepare(point, voxel_size_um=(1, 1, 1)), "give both"),
        (lambda: psf.from_beads(point[0, 0]), r"\(y, x\) or \(z, y, x\)"),
        (lambda: psf.gaussian(sigma_um=0, voxel_size_um=(1, 1)), "above zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
