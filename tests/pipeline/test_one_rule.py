"""An input means the same as an array, a stack, a lazy array and a file, to every command."""

import numpy as np
import pyclesperanto_prototype as cle
import pytest
from scipy import ndimage

import cle_fft
import reference
from acquisitions import PLANE_PSF, STACK_PSF, blurred, camera
from cle_fft import batch, io, psf, tiled
from cle_fft._io import values
from command_line import run

pytestmark = pytest.mark.usefixtures("cpu_engine", "in_empty_folder")
COMMANDS = pytest.mark.parametrize("command", ["restore", "deconvolve"])
OPTICS = {"na": 1.4, "immersion_index": 1.515, "voxel_size_um": (0.2, 0.06, 0.06)}


def agreed(command, image, point, **options):
    """Return the result, which has to be the same in all four ways."""
    stack = io.Stack(image, "ZYX"[-image.ndim :])
    io.write("in.ome.tif", stack, overwrite=True)
    result = getattr(cle_fft, command)(image, point, **options)
    (outcome,) = getattr(batch, command)(
        "in.ome.tif", "out.tif", psf=point, overwrite=True, **options
    )
    assert outcome.error is None
    for other in (
        getattr(cle_fft, command)(stack, point, **options).image,
        getattr(tiled, command)(image, point, **options).compute(),
        io.read("out.tif").data,
    ):
        assert np.array_equal(other, result.image)
    return result


@pytest.fixture
def image():
    return camera(200 * blurred("blobs", (64, 72), PLANE_PSF)).astype(np.float32)


def spot(point):
    light = np.zeros((48, 48))
    light[24, 20] = 2e5
    return camera(5 + reference.convolve(light, point))


def centre_of(image):
    return ndimage.center_of_mass((image - 0.1 * image.max()).clip(0))


@pytest.mark.parametrize("sigma", [1.5, 5])
@pytest.mark.parametrize("shift", [(3, 0), (-1, 2), (-0.5, -0.5)])
def test_nothing_shifts_in_restore(sigma, shift):
    y, x = np.ogrid[-20:21, -20:21]
    true, given = (
        np.exp(-((y - a) ** 2 + (x - b) ** 2) / 2 / sigma**2) for a, b in ((0, 0), shift)
    )
    result = agreed("restore", spot(true / true.sum()), given)
    assert centre_of(result.image) == pytest.approx((24, 20), abs=0.1)
    assert [note.code for note in result.notes] == ["psf_prepared"]


@pytest.mark.filterwarnings("ignore:.*so the result will be shifted")
def test_deconvolve_keeps_the_stated_origin():
    given = np.roll(np.pad(PLANE_PSF, 3), 3, 0)
    result = agreed("deconvolve", spot(PLANE_PSF), given, iterations=20, background=100)
    assert centre_of(result.image) == pytest.approx((21, 20), abs=0.1)
    assert [note.code for note in result.notes] == ["psf_off_centre"]


@COMMANDS
def test_nan_in_a_mask_leaves_a_voxel_out(command, image):
    mask = np.ones(image.shape, np.float32)
    mask[10:14, 20:26], image[10:14, 20:26] = np.nan, 3000
    expected = getattr(cle_fft, command)(image, PLANE_PSF, mask=mask == 1).image
    assert np.array_equal(agreed(command, image, PLANE_PSF, mask=mask).image, expected)


@pytest.mark.parametrize("place", [np.asarray, cle.push])
def test_nan_in_a_plans_mask(image, place):
    mask = np.where(image > 900, np.nan, 1)
    plan = cle_fft.RichardsonLucy(PLANE_PSF, image.shape, background=100)
    assert np.array_equal(plan(image, mask=place(mask)).get(), plan(image, mask=mask == 1).get())


def test_no_mask_is_no_automatic_one(image):
    image[30, 30] = 9000
    assert agreed("restore", image, PLANE_PSF).masked["hot"] == 1
    results = [
        agreed("restore", image, PLANE_PSF, **way) for way in ({"mask": None}, {"no_auto_mask": 1})
    ]
    assert [result.num_masked for result in results] == [0, 0]
    assert results[0].stack.record == results[1].stack.record


@COMMANDS
def test_a_plane_gets_the_focal_plane_of_a_stack(command, image):
    expected = getattr(cle_fft, command)(image, STACK_PSF[3]).image
    assert np.array_equal(agreed(command, image, STACK_PSF).image, expected)


@COMMANDS
@pytest.mark.filterwarnings("ignore:Neighbouring voxels")
def test_a_psf_that_varies_with_depth_is_taken(command):
    varying = psf.DepthVaryingPsf([STACK_PSF, reference.gaussian(1.8, (7, 9, 9))], [0, 11])
    image = camera(100 * blurred("blobs", (12, 32, 32), STACK_PSF))
    result = agreed(command, image, varying)
    assert not np.allclose(result.image, getattr(cle_fft, command)(image, STACK_PSF).image, 0.05)
    if command == "deconvolve":
        plan = cle_fft.RichardsonLucy(varying, image.shape, accelerate=True)
        reference.assert_close(plan(image, result.num_iterations), result.image)


def test_frames_get_one_count_as_an_array_and_as_a_file(image):
    frames = np.stack([image, 3 * image, image[::-1]])
    result, stack = (
        cle_fft.deconvolve(given, PLANE_PSF) for given in (frames, io.Stack(frames, "TYX"))
    )
    assert result.history == stack.history
    reference.assert_close(result.image, stack.image)
    reference.assert_close(cle_fft.deconvolve(cle.push(frames), PLANE_PSF).image, stack.image)


def test_the_estimates_of_a_lazy_result_can_be_had(image):
    found = tiled.estimate_camera(image, PLANE_PSF, tile_shape=(32, 36))
    result = cle_fft.restore(image, PLANE_PSF, tile_shape=(32, 36))
    assert (found["background"], found["gain"]) == (result.background, result.gain)
    assert found["gain"] == pytest.approx(2, rel=0.15)


def models_of(channel, **options):
    """Return the PSF's description from each command, but for its shape."""
    image = np.random.default_rng(0).poisson(50, (6, 16, 16))
    stack = io.Stack(image, "ZYX", channels=(channel,), **OPTICS)
    stacks = [psf.make(stack, **options).stack]
    with cle_fft.notes.collecting():
        calls = (cle_fft.restore, cle_fft.deconvolve)
        stacks += [call(stack, max_iterations=2, **options).stack for call in calls]
    return [
        stack.record["parameters"]["psf"][0][0] | {"shape": 0, "voxel_size_um": 0}
        for stack in stacks
    ]


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        ({}, {"model": "widefield", "vectorial": True}),
        ({"mode": "confocal", "pinhole_au": 1}, {"model": "confocal", "excitation_nm": 481}),
        ({"mode": "confocal", "excitation_nm": 685}, {"model": "two_photon", "excitation_nm": 685}),
    ],
)
def test_the_same_optics_give_one_psf(channel, expected):
    made, *used = models_of(io.Channel(wavelength_nm=520, **channel))
    assert used == [made, made]
    assert expected.items() <= made.items()


def test_the_commands_psf_is_the_vectorial_one():
    assert run("psf -o psf.tif --na 1.4 --wavelength 520 --immersion oil --voxel-size .04 .04") == 0
    assert psf.fwhm(io.read("psf.tif").data, voxel_size_um=(0.04, 0.04))[0] == pytest.approx(
        0.211, 0.01
    )


def test_a_two_photon_psf_needs_only_the_laser():
    made = psf.make(
        mode="two_photon", excitation=920, na=1, immersion="water", voxel_size=(0.1, 0.1)
    )
    optics = {"na": 1, "immersion_index": 1.333, "voxel_size_um": (0.1, 0.1), "vectorial": True}
    assert np.array_equal(made.channels[0].data, psf.two_photon(excitation_nm=920, **optics))


def test_readers_and_models_agree_on_an_infrared_laser():
    assert values.exciting_line([685], 520) == 685


@pytest.mark.parametrize("name", ["DIA", "Dia-Lamp", "TD", "T PMT", "PMT Trans", "BF 2", "DIC 60x"])
def test_names_of_transmitted_light(name):
    assert io.Channel(name=name).is_transmitted
    assert not io.Channel(name=name, wavelength_nm=520).is_transmitted


@pytest.mark.parametrize("name", ["TD Tomato", "trans-Golgi", "S phase", "mDia1", "BFP", "DAPI"])
def test_names_of_stains(name):
    assert not io.Channel(name=name).is_transmitted
