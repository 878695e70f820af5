"""The drop-ins against scikit-image in float64. test_skimage_suite.py runs its own tests too."""

import gc
import inspect

import numpy as np
import pyclesperanto_prototype as cle
import pytest
import skimage.feature
import skimage.filters
import skimage.registration
from scipy import ndimage

import cle_fft
from cle_fft._device import context
from cle_fft._device.inputs import packed_copy
from cle_fft._engines.cpu import periodic
from cle_fft.filters import butterworth
from cle_fft.registration import match_template, phase_cross_correlation
from reference import assert_close
from stand_in import stand_in_for_vkfft

SHAPES = [(24, 35), (6, 11, 12)]


@pytest.fixture
def engine(engine, monkeypatch):
    """The CPU engine takes its own transforms at any size, and NumPy stands in for VkFFT."""
    monkeypatch.setattr(periodic, "_MIN_SIZE", 0)
    stand_in_for_vkfft(monkeypatch.setattr)
    yield engine
    cle_fft.clear_cache()


def shifted_pair(random, shape):
    image, shift = random.random(shape), (2.37, -4.62, 1.15)[: len(shape)]
    moved = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(image), shift)).real
    return image, moved + 0.05 * random.random(shape)


def test_the_signatures_are_scikit_images():
    for ours, module in [
        (butterworth, skimage.filters),
        (match_template, skimage.feature),
        (phase_cross_correlation, skimage.registration),
    ]:
        found, wanted = (
            [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
            for function in (ours, getattr(module, ours.__name__))
        )
        assert found == wanted


@pytest.mark.parametrize("dtype", "fdFD")
@pytest.mark.parametrize(
    ("shape", "ndim"),
    [
        ((1, 2), 2),
        ((7, 11), 2),
        ((2, 35, 30), 2),
        ((3, 20, 45), 3),
        ((600, 1, 13), 3),
        ((5, 1031), 2),
        ((98, 1040), 2),
    ],
)
def test_the_cpu_engines_periodic_transforms(cpu_engine, random, dtype, shape, ndim):
    device, is_real = context.current_device(), dtype in "fd"
    image = random.normal(size=shape) + (0 if is_real else 1j * random.normal(size=shape))
    expected = (np.fft.rfftn if is_real else np.fft.fftn)(image, axes=range(-ndim, 0))
    tolerance = 20 * np.finfo(dtype).eps
    spectrum = periodic.forward(device, packed_copy(device, image, dtype), ndim)
    assert np.abs(spectrum.get() - expected).max() < tolerance * np.abs(expected).max()
    back = periodic.inverse(device, spectrum, shape[-ndim:], is_real).get()
    assert np.abs(back - image).max() < tolerance * np.abs(image).max()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cutoff_frequency_ratio": 0.2, "high_pass": False, "order": 1.5, "channel_axis": 1},
        {"cutoff_frequency_ratio": 0.1, "order": 8, "squared_butterworth": False, "npad": 3},
    ],
)
def test_butterworth(engine, random, shape, options):
    image = random.random(shape, np.float32)
    expected = skimage.filters.butterworth(image.astype(float), **options)
    on_host, on_device = (butterworth(x, **options) for x in (image, cle.push(image)))
    assert (type(on_host), on_host.dtype) == (np.ndarray, np.float32)
    assert_close(on_host, expected)
    assert_close(on_device.get(), expected)


def test_butterworth_at_the_ends_of_its_range(random):
    image = random.random((24, 35), np.float32)
    assert_close(butterworth(image, 0), image - image.mean())
    assert_close(butterworth(image, order=40), image - image.mean())
    assert_close(butterworth(image, 0, high_pass=False), np.full(image.shape, image.mean()))


def test_a_nan_stays_in_its_channel(engine, random):
    image = random.random((2, 5, 12), np.float32)
    image[0, 4, 3] = np.nan
    assert_close(butterworth(image, 0.1, channel_axis=0)[1], butterworth(image[1], 0.1))


@pytest.mark.parametrize("shape", [(24, 35), (400, 400)])
def test_results_own_their_memory(random, shape):
    image = random.integers(0, 999, shape)
    result = butterworth(image)
    gc.collect()
    butterworth(np.ones(shape))
    assert np.abs(result - skimage.filters.butterworth(image)).max() < 1e-10


@pytest.mark.parametrize("shape", [*SHAPES, (50,)])
@pytest.mark.parametrize("normalization", ["phase", None])
@pytest.mark.parametrize("factor", [1, 7, 50])
def test_phase_correlation(engine, random, shape, normalization, factor):
    images = [image - 0.5 for image in shifted_pair(random, shape)]
    options = {"upsample_factor": factor, "normalization": normalization}
    expected = skimage.registration.phase_cross_correlation(*images, **options)
    found = phase_cross_correlation(*map(cle.push, images), **options)
    assert np.hstack(found) == pytest.approx(np.hstack(expected), abs=1e-4)


def test_complex_images_and_spectra_give_their_phase(random):
    image, moved = shifted_pair(random, (24, 35))
    for space, change in [("real", np.asarray), ("Fourier", np.fft.fftn)]:
        pair = change(image), change(moved * np.exp(0.7j))
        options = {"upsample_factor": 20, "space": space, "normalization": None}
        expected = skimage.registration.phase_cross_correlation(*pair, **options)
        found = phase_cross_correlation(*pair, **options)
        assert np.hstack(found) == pytest.approx(np.hstack(expected), abs=1e-8)
        assert found[2] == pytest.approx(-0.7, abs=0.01)


def test_a_bright_image_does_not_overflow(random):
    image = 1e9 * random.random((24, 35), np.float32)
    assert phase_cross_correlation(image, np.roll(image, 3, 1))[0].tolist() == [0, -3]


@pytest.mark.parametrize("shape", SHAPES)
def test_masks_on_an_offset(engine, random, shape):
    scene = 10_000 + random.poisson(4, np.add(shape, 3)).astype(np.float32)
    images = [scene[tuple(slice(k, k + n) for n in shape)].copy() for k in (0, 2)]
    masks = [random.random(shape) < 0.8 for _ in images]
    images[0][~masks[0]] = np.nan
    shift = phase_cross_correlation(*images, reference_mask=masks[0], moving_mask=masks[1])[0]
    assert shift.tolist() == [2] * len(shape)


def test_masked_images_of_two_shapes(random):
    scene = random.random((30, 40))
    images = scene, scene[3:24, 10:36]
    masks = {"reference_mask": images[0] > 0.1, "moving_mask": images[1] < 0.9}
    expected = skimage.registration.phase_cross_correlation(*images, **masks)[0]
    assert np.array_equal(phase_cross_correlation(*images, **masks)[0], expected)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap", "linear_ramp", "mean"])
@pytest.mark.parametrize("shape", SHAPES)
def test_match_template_pads_as_numpy_does(random, shape, mode):
    image, template = random.random(shape), random.random((4, 5, 6)[: len(shape)])
    expected = skimage.feature.match_template(image, template, True, mode, 0.3)
    assert_close(match_template(image, template, True, mode, 0.3), expected)


def test_match_template_stays_on_the_device(engine, random):
    image, template = random.random((24, 35)), random.random((4, 5))
    result = match_template(cle.push(image), template)
    assert_close(result.get(), skimage.feature.match_template(image, template))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda x: butterworth(x, npad=-1), "npad"),
        (lambda x: butterworth(x[0], channel_axis=0), "no axis"),
        (lambda x: match_template(x[0], x[0]), "2 or 3 dimensions"),
        (lambda x: phase_cross_correlation(x, x, upsample_factor=0), "upsample_factor"),
        (lambda x: phase_cross_correlation(x, x + np.inf), "infinite"),
        (lambda x: phase_cross_correlation(x, x, reference_mask=0 * x), "leaves no pixel"),
        (lambda x: phase_cross_correlation(x, x[1:], reference_mask=x), "Pass a moving_mask"),
        (lambda x: phase_cross_correlation(x * np.nan, x, reference_mask=x), "has NaN"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(ValueError, match=words):
        call(np.eye(5))
