"""The operations that filter, match and align, against float64."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pytest
import tifffile
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import cle_fft
from cle_fft._device.context import current_device
from cle_fft._operators import alignment
from reference import assert_close
from stand_in import stand_in_for_vkfft

STACK = (9, 21, 26)
CALLS = {
    "bandpass_fft": lambda image, **out: cle.bandpass_fft(image, small_size=2, large_size=6, **out),
    "power_spectrum": cle.power_spectrum,
    "match_template_fft": lambda image, **out: cle.match_template_fft(image, np.eye(3), **out),
    "align_fft": lambda image, **out: cle.align_fft(image, np.eye(*image.shape), **out),
}


@pytest.fixture
def engine(engine, monkeypatch):
    """VkFFT itself would compile for minutes, and these shapes ask nothing new of it."""
    stand_in_for_vkfft(monkeypatch.setattr)
    yield engine
    cle_fft.clear_cache()


def coefficients(image, template):
    """Pearson's, straight from each window of the mirrored image."""
    taps = (1,) * (image.ndim - template.ndim) + template.shape
    padded = np.pad(image.astype(float), [(k // 2, (k - 1) // 2) for k in taps], "symmetric")
    windows = sliding_window_view(padded, taps).reshape(*image.shape, -1)
    windows = windows - windows[..., :1]
    windows -= windows.mean(-1, keepdims=True)
    pattern = template.astype(float).ravel() - template.mean(dtype=float)
    norms = np.linalg.norm(windows, axis=-1) * np.linalg.norm(pattern)
    return windows @ pattern / np.where(norms, norms, 1)


def two_views(scene, shift, shape):
    """Return a crop, and one whose content `shift` takes onto it."""
    box = tuple(slice((n - m) // 2, (n + m) // 2) for n, m in zip(scene.shape, shape, strict=True))
    return scene[box], ndimage.shift(scene, np.negative(shift), mode="mirror")[box]


@pytest.mark.parametrize(
    ("shape", "small", "large"),
    [(STACK, 2, 7), (STACK, 0, 500), ((21, 26), 3, 0), ((21, 26), 0, 0), ((1, 40), 1, 5)],
)
def test_bandpass_is_a_difference_of_mirrored_gaussians(engine, random, shape, small, large):
    image = random.random(shape)

    def blurred(values, size):
        return ndimage.gaussian_filter(values, size * np.sqrt(2) / np.pi, truncate=5)

    expected = blurred(image, small)
    expected -= blurred(expected, large) if large else 0
    assert_close(cle.bandpass_fft(image, None, small, large), expected)


def test_bandpass_has_fijis_gain_and_neither_wraps_nor_rings():
    wave = np.cos(2 * np.pi * (np.arange(120) + 0.5) / 12)
    assert_close(cle.bandpass_fft(wave, small_size=6), wave / np.e)
    assert_close(cle.bandpass_fft(wave, large_size=6), wave * (1 - 1 / np.e))
    for size in (1, 8):
        smooth = cle.bandpass_fft(np.arange(120) < 30, small_size=size).get()
        assert np.diff(smooth).max() < 1e-6
        assert smooth[[0, -1]] == pytest.approx([1, 0], abs=1e-6)


@pytest.mark.parametrize("shape", [(9,), (6, 7), (5, 4, 6)])
def test_power_spectrum(engine, random, shape):
    real = random.normal(size=shape)
    for image in (real, real + 1j * random.normal(size=shape)):
        assert_close(cle.power_spectrum(image), np.abs(np.fft.fftshift(np.fft.fftn(image))) ** 2)


def test_a_taper_takes_out_the_cross_and_keeps_the_power_of_noise(random):
    noise = random.normal(size=(64, 64))
    image = 100 + noise + np.linspace(0, 20, 64)
    plain, tapered = (cle.power_spectrum(image, taper=taper).get() for taper in (False, True))
    assert plain[32, 40:].mean() > 30 * noise.size > 10 * tapered[32, 40:].mean()
    assert tapered[:24].mean() == pytest.approx(noise.size, rel=0.2)


@pytest.mark.parametrize(
    ("shape", "taps"),
    [(STACK, (4, 5, 9)), (STACK, (4, 17)), (STACK, (3, 1, 1)), ((4, 5), (4, 5)), ((4200,), (2,))],
)
def test_matching_on_an_offset_and_on_flat_regions(engine, random, shape, taps):
    image = (10_000 + random.poisson(4, shape)).astype(np.float32)
    image[..., : shape[-1] // 2] = 10_003
    template = (10_000 + 3 * random.random(taps)).astype(np.float32)
    result, expected = cle.match_template_fft(image, template).get(), coefficients(image, template)
    assert np.abs(result - expected).max() < 1e-5
    assert not result[..., : max(shape[-1] // 2 - taps[-1], 0)].any()


def test_matching_sees_one_count_beside_saturation(random):
    image = random.integers(100, 102, (40, 300)).astype(np.uint16)
    image[:, 200:] = 65535
    template = image[5:14, 20:29]
    result = cle.match_template_fft(image, template).get()
    assert np.abs(result - coefficients(image, template)).max() < 0.005
    assert np.unravel_index(result.argmax(), result.shape) == (9, 24)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1e-25), (0, 1e25), (1e9, 1)])
def test_matching_does_not_depend_on_units(random, offset, unit):
    image = random.random((21, 26))
    scaled = offset + unit * image
    assert_close(cle.match_template_fft(scaled, scaled[:4, :5]), coefficients(image, image[:4, :5]))


def test_a_flat_template_matches_nowhere(random):
    assert not cle.match_template_fft(random.random((21, 26)), np.full((3, 7), 0.1)).get().any()


@pytest.mark.parametrize(
    ("shape", "shift"),
    [((60, 70), (19.4, -22.7)), ((7, 40, 50), (-2.3, 0.5, 6.2)), ((90,), (-8.3,))],
)
def test_alignment_of_scenes_that_go_on_past_the_edges(engine, random, shape, shift):
    scene = ndimage.gaussian_filter(random.normal(size=np.multiply(shape, 2)), 2)
    reference, source = two_views(scene / scene.std(), shift, shape)
    result = cle.align_fft(10_000 + 300 * source, reference).get()
    expected = ndimage.shift(10_000 + 300 * source, shift, order=1, mode="nearest")
    has_data = ndimage.shift(np.ones(shape), np.round(np.add(shift, 1e-3)), order=0) > 0
    # On these slopes, that is a tenth of a pixel.
    assert np.abs(result - expected)[has_data & (result != 0)].max() < 40
    assert (result != 0).sum() == pytest.approx(has_data.sum(), rel=0.03)
    assert 10_000 + 300 * source.min() - 0.01 <= result[result != 0].min()


def test_alignment_takes_the_shift_that_explains_most(random):
    spots = np.zeros((90, 90))
    spots[tuple(random.integers(15, 75, (2, 6)))] = 1
    grid = np.tile(random.random((10, 10)), (9, 9))
    stripes = np.tile(random.random(90), (90, 1))
    for scene, shift in [(spots, (4, -3)), (stripes, (0, 5)), (grid, (1, -2))]:
        reference, source = two_views(ndimage.gaussian_filter(scene, 1.5), shift, (60, 60))
        expected = ndimage.shift(source, shift, order=0)
        assert np.abs(cle.align_fft(source, reference).get() - expected).max() < 0.01 * source.max()


def test_alignment_is_not_held_by_uneven_light(random):
    scene = 3 + ndimage.gaussian_filter(random.normal(size=(200, 200)), 2)
    bell = np.exp(-(np.linspace(-0.8, 0.8, 140) ** 2))
    reference, source = (
        v * np.outer(bell, bell) for v in two_views(scene, (-21.5, 9.2), (140, 140))
    )
    found = alignment.find_shift(current_device(), cle.push(source), cle.push(reference))
    assert found == pytest.approx((-21.5, 9.2), abs=0.05)


def test_nothing_is_shifted_onto_a_flat_reference(random):
    image = random.random((40, 50), np.float32)
    for level in (0, 0.1, 12345.678):
        assert np.array_equal(cle.align_fft(image, np.full(image.shape, level)).get(), image)


def test_alignment_of_a_real_nucleus_in_dim_light(data, random):
    stack = tifffile.imread(data / "microscopy/dapi_001.tif").astype(float)
    stack = 30 * (stack - stack.min()) / (stack.mean() - stack.min())
    shift = (3.4, -14.7, 8.3)
    views = two_views(stack, shift, (28, 150, 76))
    reference, source = (random.poisson(view.clip(0)).astype(np.float32) for view in views)
    found = alignment.find_shift(current_device(), cle.push(source), cle.push(reference))
    assert found == pytest.approx(shift, abs=0.1)


@pytest.mark.parametrize("name", CALLS)
def test_any_input_and_destination(random, name):
    call, image = CALLS[name], random.integers(0, 99, (26, 21)).astype(">u2").T
    expected = call(image.astype(np.float32)).get()
    on_device, on_host = cle.push(image), np.zeros(image.shape)
    assert isinstance(call(on_device), type(on_device))
    assert np.array_equal(on_device.get(), image)
    assert call(image, destination=on_host) is on_host
    assert call(on_device, destination=on_device) is on_device
    assert_close(on_host, expected)
    assert_close(on_device, expected)
    with pytest.raises(ValueError, match="destination has shape"):
        call(image, destination=np.zeros(3))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: cle.bandpass_fft(x, None, 5, 5), ValueError, "must exceed small_size"),
        (lambda x: cle.bandpass_fft(x, None, -1), ValueError, "small_size"),
        (lambda x: cle.bandpass_fft(1j * x), TypeError, "source is complex"),
        (lambda x: cle.power_spectrum(x[None, None]), ValueError, "1 to 3 dimensions"),
        (lambda x: cle.match_template_fft(x[:2], x), ValueError, "does not fit"),
        (lambda x: cle.match_template_fft(x * np.nan, x), ValueError, "source has NaN"),
        (lambda x: cle.match_template_fft(x, x + np.inf), ValueError, "template has NaN"),
        (lambda x: cle.align_fft(x, x[1:]), ValueError, "Crop them"),
        (lambda x: cle.align_fft(x, x * np.nan), ValueError, "reference has NaN"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call(np.eye(5))


@pytest.mark.parametrize("name", ["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def test_they_chain_without_the_host(request, random, monkeypatch, name):
    request.getfixturevalue(f"{name}_engine")
    image, template = cle.push(random.random((360, 400))), cle.push(random.random((5, 5)))

    def chain():
        aligned = cle.align_fft(cle.bandpass_fft(image, None, 1, 4), image)
        return cle.power_spectrum(cle.match_template_fft(aligned, template))

    chain()  # New plans upload their tables.
    crossed, copy, map_buffer = [], cl.enqueue_copy, cl.enqueue_map_buffer

    def counted_copy(queue, *ends, **options):
        crossed.extend(end.nbytes for end in ends if isinstance(end, np.ndarray))
        return copy(queue, *ends, **options)

    def counted_map(*arguments, **options):
        view, event = map_buffer(*arguments, **options)
        crossed.append(view.nbytes)
        return view, event

    monkeypatch.setattr(cl, "enqueue_copy", counted_copy)
    monkeypatch.setattr(cl, "enqueue_map_buffer", counted_map)
    chain()
    assert 0 < sum(crossed) < image.nbytes / 20
