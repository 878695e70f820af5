"""What `restore` works out before it iterates: the camera, the bad voxels and the warnings."""

import warnings

import numpy as np
import pytest
import tifffile
from scipy import ndimage, signal

import cle_fft
import command_line
import reference
from acquisitions import OIL, PLANE_PSF, STACK_PSF, blurred, camera, widefield
from cle_fft._psf.raw import prepared_if_raw

pytestmark = pytest.mark.usefixtures("cpu_engine")
PLANE, STACK = (160, 160), (16, 64, 64)


def found(image, psf, **options):
    """Return the result of one iteration, and all warnings but that of the cap."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = cle_fft.restore(image, psf, max_iterations=1, **options)
    return result, [str(one.message) for one in caught if "max_iterations" not in str(one.message)]


def masked(image, psf, **options):
    result, _ = found(image, psf, **options)
    assert result.num_masked == sum(result.masked.values())
    return {kind: count for kind, count in result.masked.items() if count}


CAMERAS = {
    "photon counter": (0.3, {"offset": 0, "gain": 1, "read_noise": 0}),
    "dim sCMOS": (10, {"offset": 100, "gain": 2, "read_noise": 1.5}),
    "bright sCMOS": (1000, {"offset": 400, "gain": 0.5, "read_noise": 2}),
    "CCD": (300, {"offset": 2000, "gain": 4, "read_noise": 6}),
    "8 bits": (100, {"offset": 3, "gain": 0.2, "read_noise": 2}),
}


@pytest.mark.parametrize("name", CAMERAS)
@pytest.mark.parametrize("kind", ["texture", "blobs", "spots"])
@pytest.mark.parametrize("shape", [PLANE, (24, 80, 80)], ids=["plane", "widefield"])
def test_raw_data_gives_its_camera_and_no_alarm(shape, kind, name):
    psf, (photons, model) = PLANE_PSF if len(shape) == 2 else widefield(), CAMERAS[name]
    result, alarms = found(camera(photons * blurred(kind, shape, psf), **model), psf)
    assert (alarms, result.num_masked) == ([], 0)
    # A plane of spots has only some fifty blocks with light in them.
    is_sparse = kind == "spots" and shape == PLANE
    assert result.gain == pytest.approx(model["gain"], rel=0.25 if is_sparse else 0.15)
    signal_counts = photons * model["gain"]
    assert result.background == pytest.approx(model["offset"], abs=0.15 * signal_counts)


def test_floats_from_0_to_1_are_the_same_image():
    image = camera(50 * blurred("blobs", PLANE, PLANE_PSF))
    counts, floats = (cle_fft.restore(one, PLANE_PSF) for one in (image, image / 4095))
    assert floats.gain == pytest.approx(counts.gain / 4095, rel=1e-3)
    reference.assert_close(floats.image * 4095, counts.image, 0.01)


def test_a_real_sensor(data):
    image = tifffile.imread(data / "microscopy" / "widefield_bead_na085.tif")
    optics = {"na": 0.85, "wavelength_nm": 520, "immersion_index": 1}
    psf = cle_fft.psf.widefield(**optics, voxel_size_um=(0.3, 0.13, 0.13), shape=(9, 21, 21))
    result, alarms = found(image, psf)
    assert (alarms, result.num_masked) == ([], 0)
    assert result.background < image.min()


@pytest.mark.parametrize(
    ("name", "psf"),
    [
        ("microscopy/dapi_001", "microscopy/dapi_psf"),
        ("microscopy/confocal_lines", "microscopy/confocal_psf"),
        ("microscopy/confocal_beads", "microscopy/confocal_psf"),
        ("cases/hollow_bead", "cases/hollow_bead_psf"),
        ("cases/dim_spots", "cases/ratio_psf"),
    ],
)
def test_real_stacks_raise_no_alarm(data, name, psf):
    result, alarms = found(*(tifffile.imread(data / f"{one}.tif") for one in (name, psf)))
    assert (alarms, result.num_masked) == ([], 0)


@pytest.mark.parametrize("photons", [5, 500])
def test_hot_and_dead_pixels_are_counted(photons):
    image = camera(photons * blurred("texture", STACK, widefield()), gain=1)
    # Two of them are neighbours, and one is at an edge.
    image[:, [5, 20, 20, 33, 50, 63], [7, 30, 31, 55, 12, 40]] += 1600
    assert masked(image, widefield()) == {"hot": 6 * 16}
    image[3, 40, 40], image[9, 0, 0] = 65535, 1e8
    assert masked(image, widefield()) == {"hot": 6 * 16 + 2}
    assert masked(image, widefield(), mask=None) == {}
    image = camera(500 + 50 * blurred("texture", STACK, STACK_PSF))
    image[:, 9, 9] = 0
    assert masked(image, STACK_PSF) == {"dead": 16}


def test_a_warm_pixel_shows_in_the_sum_of_the_planes():
    image = camera(20 * blurred("texture", STACK, widefield()), gain=1)
    image[:, 30, 30] += 30
    assert masked(image, widefield()) == {"hot": 16}


@pytest.mark.filterwarnings("ignore:.*coarser than Nyquist")
@pytest.mark.parametrize("photons", [100, 1e6])
@pytest.mark.parametrize("pixel_um", [0.065, 0.13, 0.2, 0.3, 0.6])
@pytest.mark.parametrize("shape", [PLANE, STACK], ids=["plane", "stack"])
def test_a_bead_is_never_masked(shape, pixel_um, photons):
    sizes = (0.3, pixel_um, pixel_um)[-len(shape) :]
    psf = cle_fft.psf.widefield(**OIL, voxel_size_um=sizes, shape=(15, 31, 31)[-len(shape) :])
    # Some lie at the edges and beyond, and the PSF that is given is too wide.
    light = blurred("spots", shape, psf)
    wider = ndimage.gaussian_filter(psf, 0.35)
    assert masked(camera(photons * light / light.max()), wider) == {}


@pytest.mark.parametrize(
    ("level", "scale"), [(4095, 1), (255, 1), (16383, 1), (4000, 1), (4095, 16), (4095, 1 / 4095)]
)
def test_saturation_is_counted_at_any_depth(level, scale):
    light = blurred("texture", PLANE, PLANE_PSF)
    image = camera(level * light / np.quantile(light, 0.998), offset=10, gain=1)
    clipped = np.minimum(image, level)
    assert masked(scale * clipped, PLANE_PSF) == {"saturated": np.sum(clipped == level)}


def test_a_lone_maximum_is_no_saturation_and_a_hot_pixel_hides_none():
    image = camera(300 * blurred("texture", PLANE, PLANE_PSF))
    assert masked(image / image.max(), PLANE_PSF) == {}
    assert masked(np.rint(image * 4095 / image.max()), PLANE_PSF) == {}
    image = np.minimum(image, 4095)
    image[np.unravel_index(image.argmin(), PLANE)] = 65535
    assert masked(image, PLANE_PSF) == {"hot": 1, "saturated": np.sum(image == 4095)}


def test_saturation_in_a_frame_that_was_not_sampled():
    frames = np.stack([camera(50 * blurred("texture", (64, 64), PLANE_PSF))] * 30)
    frames[1] = np.minimum(camera(700 * blurred("texture", (64, 64), PLANE_PSF)), 4095)
    assert masked(frames, PLANE_PSF) == {"saturated": np.sum(frames == 4095)}


@pytest.mark.parametrize("photons", [4, 300])
@pytest.mark.parametrize("offset", [0, 100])
def test_wedges_are_counted(photons, offset):
    light = photons * blurred("texture", STACK, widefield())
    image = camera(light, offset=offset, gain=1, read_noise=0)
    z, _, x = np.indices(STACK)
    is_wedge = (x < 1.5 * z) | (x > 40 + 1.5 * z)
    # A dark voxel beside a wedge cannot be told from it.
    expected = {"wedge": pytest.approx(is_wedge.sum(), rel=0 if offset else 1e-3)}
    assert masked(np.where(is_wedge, 0, image), widefield()) == expected
    assert masked(np.where(is_wedge, np.nan, image), widefield()) == {"nan": is_wedge.sum()}


@pytest.mark.parametrize("photons", [0.02, 0.5, 1, 30])
@pytest.mark.parametrize("kind", ["texture", "blobs", "spots"])
def test_darkness_is_no_wedge(kind, photons):
    light = photons * blurred(kind, STACK, STACK_PSF)
    assert masked(camera(light, offset=0, gain=1, read_noise=0), STACK_PSF) == {}
    assert masked(np.rint(10 * light), STACK_PSF) == {}


def test_a_black_level_that_cuts_off_the_dark_leaves_no_wedge():
    z, y, x = np.indices(STACK)
    ball = reference.convolve(np.hypot(np.hypot(z - 8, y - 30), x - 30) < 12, STACK_PSF)
    image = camera(1000 * ball.clip(0), offset=-100).clip(0)
    result, _ = found(image, STACK_PSF)
    assert (result.num_masked, result.background) == (0, 0)
    assert result.gain > 1


def test_the_interpolated_rim_of_a_wedge_is_left_out_too():
    image = camera(300 * blurred("texture", STACK, widefield()))
    image[..., :20] = 0
    image[..., 20] *= 0.5
    assert masked(image, widefield()) == {"wedge": image[..., :21].size}


PROCESSES = {
    "deskewed": lambda image: ndimage.shift(image, (0, 0, 0.3), order=1, mode="nearest"),
    "rotated": lambda image: ndimage.rotate(image, 10, (1, 2), False, order=3, mode="reflect"),
    "made isotropic": lambda image: ndimage.zoom(image[:8], (2, 1, 1), order=1),
    "smoothed": lambda image: ndimage.gaussian_filter(image, 1),
    "smoothed integers": lambda image: ndimage.gaussian_filter(image, 1).round(),
    "median": lambda image: ndimage.median_filter(image, (1, 3, 3)),
    "deconvolved": lambda image: cle_fft.deconvolve(image, widefield(), num_iterations=15).image,
    "restored": lambda image: cle_fft.restore(image, widefield()).image,
}


@pytest.mark.parametrize("process", PROCESSES.values(), ids=PROCESSES)
def test_processed_data_gets_a_warning(process):
    _, (alarm,) = found(process(camera(50 * blurred("texture", STACK, widefield()))), widefield())
    assert "already processed" in alarm


@pytest.mark.parametrize("side", [96, 240])
@pytest.mark.parametrize("seed", range(4))
def test_a_bright_plane_does_not_hide_its_interpolation(seed, side):
    random = np.random.default_rng(seed)
    scene = np.kron(random.random((side // 8,) * 2), np.full((8, 8), 900.0))
    image = random.poisson(reference.convolve(scene, command_line.PSF, "nearest"))
    _, alarms = found(ndimage.shift(image, 0.5, float, order=1, mode="nearest"), command_line.PSF)
    assert "already processed" in " ".join(alarms)


def test_coarse_sampling_gets_a_warning():
    psf = reference.gaussian(0.35, (5, 5))
    _, (alarm,) = found(camera(50 * blurred("texture", PLANE, psf)), psf)
    assert "too coarse" in alarm


def test_a_background_above_the_image_gets_a_warning():
    _, (alarm,) = found(camera(np.full(PLANE, 20)), PLANE_PSF, background=1000)
    assert "above nearly all" in alarm


@pytest.mark.parametrize(
    "model",
    [{}, {"offset": 0}, {"offset": 0, "gain": 1, "read_noise": 0}],
    ids=["offset", "offset subtracted", "photon counter"],
)
@pytest.mark.parametrize("shift", [0, 3])
def test_a_raw_bead_is_prepared(model, shift):
    point = np.zeros((15, 31, 31))
    point[7, 15 + shift, 15 - shift] = 1e5
    floor = 2 if "gain" in model else 0
    bead = camera(signal.fftconvolve(point, STACK_PSF, "same").clip(0) + floor, **model)
    psf = prepared_if_raw(bead.astype(np.float32), "psf")
    assert psf.argmax() == psf.size // 2
    assert psf.max() == pytest.approx(STACK_PSF.max(), rel=0.1)


@pytest.mark.filterwarnings("ignore:.*coarser than Nyquist")
def test_a_clean_psf_is_left_as_it_is(data):
    deep = cle_fft.psf.widefield(
        **OIL, voxel_size_um=(0.3, 0.1, 0.1), shape=(21, 31, 31), sample_index=1.33, depth_um=10
    )
    names = ["microscopy/confocal_psf", "microscopy/dapi_psf", "cases/hollow_bead_psf"]
    files = [tifffile.imread(data / f"{name}.tif") for name in names]
    rounded = np.rint(widefield() / widefield().max() * 65535)
    for psf in (widefield(), widefield()[7], deep, rounded, PLANE_PSF, np.ones((9, 9)), *files):
        assert prepared_if_raw(psf, "psf") is psf
