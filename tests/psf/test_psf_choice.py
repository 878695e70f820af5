"""The one way from a stack's metadata and the user's options to its PSFs."""

import numpy as np
import pytest
from scipy import ndimage, signal

import cle_fft
import reference
from cle_fft import io, psf
from cle_fft._psf import radial
from cle_fft.notes import worded
from cle_fft.options import ConvolveOptions
from psf_choice import choose

OIL = {"na": 1.4, "immersion": "oil", "voxel_size": (0.3, 0.13, 0.13)}
SPOT = reference.gaussian(1.2, (5, 7, 7)).astype(np.float32)


def stack_of(shape, channels=1, **metadata):
    data = np.broadcast_to(0, (channels, *shape))
    return io.Stack(data, "C" + "ZYX"[-len(shape) :], **metadata)


def computed(description, **changes):
    arguments = description | changes
    return getattr(psf, arguments.pop("model"))(**arguments)


@pytest.fixture
def rendered_shapes(monkeypatch):
    shapes, render = [], radial.render

    def counted(pattern, voxel_size, shape):
        shapes.append(shape)
        return render(pattern, voxel_size, shape)

    monkeypatch.setattr(radial, "render", counted)
    return shapes


def test_options_override_the_file_and_the_description_repeats_the_psf():
    channel = io.Channel(
        wavelength_nm=600, excitation_nm=488, mode="LaserScanningConfocalMicroscopy"
    )
    known = {"na": 1.2, "immersion_index": 1.333, "voxel_size_um": (0.2, 0.07, 0.07)}
    stack = io.Stack(np.zeros((20, 64, 64)), "ZYX", channels=(channel,), **known)
    choice = choose(stack, wavelength=np.float32(520.1), pinhole=1)
    (kernel,) = choice.kernels
    optics = {"wavelength_nm": 520.1, "excitation_nm": 488, "pinhole_au": 1, **known}
    optics["vectorial"] = True
    assert kernel.description == {"model": "confocal", **optics}
    assert np.array_equal(kernel.values, psf.confocal(**optics))
    assert choice.stack.channels[0].wavelength_nm == 520.1


def test_a_model_is_cut_to_the_image_before_it_is_computed_and_only_once(rendered_shapes):
    deep = OIL | {"wavelength": 523, "sample_index": "water", "depth": 20, "z_direction": "away"}
    for _ in range(3):
        (kernel,) = choose(stack_of((6, 20, 300)), **deep).kernels
    assert rendered_shapes == [kernel.values.shape]
    assert kernel.values.shape[:2] == (11, 39)
    assert kernel.values.shape[2] < 599
    assert np.array_equal(kernel.values, computed(kernel.description))


@pytest.mark.usefixtures("cpu_engine")
@pytest.mark.parametrize(
    ("shape", "optics"),
    [
        ((32, 32, 32), OIL | {"wavelength": (450, 520, 670)}),
        ((8, 40, 40), OIL | {"wavelength": (420, 780)}),
        ((24, 32, 32), OIL | {"wavelength": (460, 620), "sample_index": 1.47, "depth": 3}),
        ((24, 32, 32), {"na": 0.75, "immersion": "air", "voxel_size": (0.8, 0.2, 0.2)}),
        ((16, 32, 32), OIL | {"voxel_size": (0.15, 0.06, 0.06), "pinhole": 1}),
        ((96, 96), OIL | {"voxel_size": (0.08, 0.08)}),
    ],
)
def test_channels_of_one_specimen_keep_their_ratio(shape, optics, random):
    optics = {"wavelength": (450, 670)} | optics
    specimen = np.zeros(shape)
    specimen[tuple((random.uniform(0.3, 0.7, (30, len(shape))) * shape).astype(int).T)] = 2e5
    specimen = ndimage.gaussian_filter(specimen, 1)
    totals = []
    for kernel in choose(stack_of(shape, len(optics["wavelength"])), **optics).kernels:
        whole = computed(kernel.description, shape=2 * np.array(shape) - 1)
        image = random.poisson(signal.fftconvolve(specimen, whole, "same").clip(0))
        totals.append(cle_fft.deconvolve(image, kernel.values, num_iterations=15).image.sum())
    assert max(totals) / min(totals) < 1.02


def test_coarse_sampling_is_a_warning_for_every_file():
    coarse = OIL | {"wavelength": 520, "voxel_size": (1, 0.4, 0.4)}
    for _ in range(2):
        (warning,) = choose(stack_of((4, 9, 9)), **coarse).warnings
        assert "coarser than Nyquist" in warning


def test_a_file_a_stack_and_an_array_give_the_same_kernel(tmp_path):
    io.write(tmp_path / "spot.ome.tif", io.Stack(SPOT, "ZYX"))
    sources = [tmp_path / "spot.ome.tif", io.Stack(SPOT, "ZYX"), SPOT.astype(float)]
    kernels = choose(stack_of((8, 16, 16), 3), psf=sources).kernels
    kernels += choose(stack_of((8, 16, 16)), psf=SPOT.tolist()).kernels
    assert all(np.array_equal(kernel.values, SPOT) for kernel in kernels)
    assert len({kernel.description["sha256"] for kernel in kernels}) == 1
    assert kernels[0].description["file"] == "spot.ome.tif"


def test_a_supplied_psf_is_resampled_and_its_flaws_are_named():
    channels = (io.Channel(wavelength_nm=450),)
    shifted = io.Stack(np.roll(SPOT, 2, 2), "ZYX", voxel_size_um=(0.3, 0.2, 0.2), channels=channels)
    image = io.Stack(np.zeros((8, 16, 16)), "ZYX", channels=(io.Channel(wavelength_nm=600),))
    choice = choose(image, psf=shifted, voxel_size=(0.3, 0.1, 0.1))
    assert choice.kernels[0].values.shape == (5, 15, 15)
    assert choice.kernels[0].description["resampled_from_um"] == (0.3, 0.2, 0.2)
    assert "so it is resampled" in choice.notes[0]
    assert "not at its centre" in choice.warnings[1]
    assert "emits at 600 nm" in choice.warnings[0]
    assert len(choose(image, ConvolveOptions, kernel=shifted).warnings) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"na": 1.2}, "add <wavelength>, <immersion>, <voxel_size>. Or give <psf>"),
        ({"psf": SPOT, "na": 1.2}, "<psf> supplies the PSF, so <na> would be ignored"),
        ({"depth": 5}, "<depth> has no effect without <sample_index>"),
        ({"voxel_size": (1, 1)}, "<voxel_size> takes 3 values"),
        ({"wavelength": (500, 0)}, "<wavelength> must be finite and above zero, got 0"),
        ({"wavelength": (500, 600, 700)}, "2 channel(s), so <wavelength> takes"),
        ({"na": "high"}, "<na> must be a number, got 'high'"),
        ({"immersion": "milk"}, "neither a refractive index"),
        ({"psf": [SPOT] * 3}, "<psf> gives 3 channels, and the image has 2"),
        ({"psf": [SPOT, SPOT[0]]}, "both planes and stacks"),
        ({"psf": []}, "<psf> gives nothing"),
        ({"psf": SPOT * 1j}, "is complex"),
        ({"psf": -SPOT}, "no positive value"),
        ({"command": ConvolveOptions}, "Give <kernel>"),
    ],
)
def test_errors_name_options_in_the_front_ends_words(options, message):
    with pytest.raises((ValueError, TypeError)) as caught:
        choose(stack_of((8, 16, 16), 2), **options)
    assert message in worded(caught.value, "<{}>".format)
