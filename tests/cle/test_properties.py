"""What must hold for any shape, type, layout, axis and boundary."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import pytest
import scipy.fft
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import cle_fft
import reference
from cle_fft import Convolution, tiled
from stand_in import stand_in_for_vkfft

REAL = ("f4", "f8", "u2", "i1", ">f4", ">i4", "f2", "?")
ANY = (*REAL, "c8", ">c16")
BOUNDARIES = st.sampled_from(["constant", "nearest", "reflect", "wrap"])
LENGTHS = st.one_of(st.integers(1, 9), st.integers(1, 40))


@pytest.fixture
def any_shape(engine, monkeypatch, empty_cache):
    """Every engine, with all of our kernels."""
    stand_in_for_vkfft(monkeypatch.setattr)
    yield
    cle_fft.clear_cache()


@st.composite
def arrays(draw, shape, dtypes=ANY):
    """Return positive values as NumPy, and the same with any strides, maybe on the device."""
    random, dtype = (
        np.random.default_rng(draw(st.integers(0, 99))),
        np.dtype(draw(st.sampled_from(dtypes))),
    )
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in shape]
    order = draw(st.permutations(range(len(shape))))
    stored = [shape[axis] * abs(steps[axis]) for axis in order]
    base = (
        1 + 99 * random.random(stored) + (99j * random.random(stored) if dtype.kind == "c" else 0)
    )
    base = base.astype(dtype)

    def view(array):
        return array.transpose(tuple(np.argsort(order)))[
            tuple(slice(None, None, step) for step in steps)
        ]

    if dtype.isnative and draw(st.booleans()):
        return view(base), view(cl_array.to_device(cle.get_device().queue, base))
    return view(base), view(base)


@st.composite
def problems(draw, dtypes=ANY, most_axes=4):
    shape = draw(st.lists(LENGTHS, min_size=1, max_size=3))
    shape = draw(st.lists(st.integers(1, 3), max_size=most_axes - len(shape))) + shape
    taps = draw(st.lists(st.integers(1, 12), min_size=1, max_size=min(len(shape), 3)))
    return draw(arrays(shape, dtypes)), draw(arrays(taps, dtypes))


def assert_same_product(plan, x, y):
    there, back = reference.wide(plan(x).get()), reference.wide(plan.adjoint(y).get())
    x, y = reference.wide(x), reference.wide(y)
    assert abs(np.vdot(y, there) - np.vdot(back, x)) < 1e-5 * np.linalg.norm(
        there
    ) * np.linalg.norm(y)


@given(problems(), BOUNDARIES, st.booleans())
def test_convolution_agrees_with_float64(any_shape, problem, boundary, correlate):
    (image, given_image), (kernel, given_kernel) = problem
    plan = Convolution(given_kernel, image.shape, boundary=boundary, correlate=correlate)
    reference.assert_close(
        plan(given_image), reference.convolve(image, kernel, boundary, correlate)
    )


@given(problems(), BOUNDARIES, st.booleans(), st.data())
def test_convolution_is_linear_and_has_its_adjoint(any_shape, problem, boundary, correlate, data):
    (x, _), (kernel, _) = problem
    y, _ = data.draw(arrays(x.shape))
    plan = Convolution(kernel, x.shape, boundary=boundary, correlate=correlate)
    assert_same_product(plan, x, y)
    mixed = plan(3 * reference.wide(x) + reference.wide(y) / 2)
    reference.assert_close(mixed, 3 * reference.wide(plan(x).get()) + plan(y).get() / 2)


@given(
    problems(REAL),
    st.integers(1, 4),
    st.booleans(),
    st.sampled_from([0, 0.002]),
    st.sampled_from([0, 0.5]),
)
def test_deconvolution_agrees_with_float64(any_shape, problem, count, accelerate, weight, offset):
    (image, given_image), (psf, given_psf) = problem
    options = {"accelerate": accelerate, "regularization": weight, "background": offset}
    result = cle_fft.RichardsonLucy(given_psf, image.shape, **options)(given_image, count).get()
    expected = reference.richardson_lucy(image, psf, count, **options)
    assert np.abs(result - expected).max() <= 1e-4 * expected.max()


@given(st.lists(LENGTHS, min_size=1, max_size=3).flatmap(arrays))
def test_the_spectrum_is_numpys_and_goes_back(any_shape, pair):
    image, given_image = pair
    spectrum = cle.forward_fft(given_image)
    reference.assert_close(spectrum, np.fft.fftn(reference.wide(image)))
    reference.assert_close(
        cle.inverse_fft(spectrum, np.empty(image.shape, "c8")), reference.wide(image)
    )


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=5),
    st.sampled_from(["backward", "ortho", "forward"]),
    st.data(),
)
def test_transforms_along_any_axes(any_shape, shape, norm, data):
    image, given_image = data.draw(arrays(shape, ("f4", "f8", "u2")))
    axes = data.draw(st.lists(st.sampled_from(range(len(shape))), min_size=1, unique=True))
    lengths = [data.draw(st.integers(1, 12)) for _ in axes]
    options = {"s": lengths, "axes": axes, "norm": norm}
    for there, back in [("fftn", "ifftn"), ("rfftn", "irfftn")]:
        spectrum = getattr(cle_fft.fft, there)(given_image, **options)
        expected = getattr(scipy.fft, there)(reference.wide(image), **options)
        reference.assert_close(spectrum, expected)
        again = getattr(cle_fft.fft, back)(spectrum, **options)
        reference.assert_close(again, getattr(scipy.fft, back)(expected, **options))


@given(problems(), st.booleans(), st.booleans(), st.data())
def test_tiles_of_any_shape_agree_with_float64(any_shape, problem, correlate, extend_edges, data):
    (image, _), (kernel, _) = problem
    tile = [data.draw(st.integers(-(-length // 3), length + 1)) for length in image.shape]
    result = tiled.convolve(
        image, kernel, tile_shape=tile, correlate=correlate, extend_edges=extend_edges
    )
    expected = reference.convolve(
        image, kernel, "nearest" if extend_edges else "constant", correlate
    )
    reference.assert_close(result.compute(), expected)


@given(st.lists(st.tuples(LENGTHS, st.integers(1, 12)), min_size=1, max_size=3), st.data())
def test_scipys_modes(any_shape, sizes, data):
    mode = data.draw(st.sampled_from(["full", "same", "valid"]))
    shapes = zip(*(map(sorted, sizes) if mode == "valid" else sizes), strict=True)
    (first, _), (second, _) = (data.draw(arrays(shape, ["f4"])) for shape in shapes)
    expected = scipy.signal.fftconvolve(reference.wide(first), reference.wide(second), mode)
    reference.assert_close(cle_fft.signal.fftconvolve(first, second, mode), expected)


@pytest.mark.parametrize("depth", [250, 500, 600])
def test_deep_stacks_on_both_sides_of_local_memory(any_shape, random, depth):
    image, kernel = random.random((2, depth, 3, 5)), random.random((4, 2, 3))
    reference.assert_close(
        Convolution(kernel, image.shape)(image), reference.convolve(image, kernel)
    )


@settings(max_examples=4)
@given(problems(), BOUNDARIES)
def test_a_few_with_vkfft_itself(vkfft_engine, problem, boundary):
    (image, given_image), (kernel, _) = problem
    plan = Convolution(kernel, image.shape, boundary=boundary)
    reference.assert_close(plan(given_image), reference.convolve(image, kernel, boundary))
    assert_same_product(plan, image, image)


@pytest.mark.parametrize(
    "call",
    [
        lambda huge: cle.convolve_fft(huge, [1, 1]),
        lambda huge: cle.forward_fft(huge),
        lambda huge: cle.deconvolve_richardson_lucy(huge, [1, 1]),
        lambda huge: cle_fft.fft.rfft(huge),
        lambda huge: cle_fft.signal.fftconvolve(huge, np.ones((1, 2), "f4")),
        lambda huge: cle_fft.conv1d(huge, np.ones((1, 2, 3), "f4")),
    ],
)
def test_an_array_past_the_largest_buffer_is_refused(engine, queue, call):
    length = max(queue.device.max_mem_alloc_size // 8, 2**30) + 8
    with pytest.raises(MemoryError, match="This job needs"):
        call(np.broadcast_to(np.float32(1), (2, length)))


def test_tiles_reach_beyond_2_to_the_32(engine):
    class Ramp:
        shape, dtype = (70_000, 70_000), np.dtype(np.float32)

        def __getitem__(self, box):
            y, x = np.ogrid[box]
            return np.float32((y * 70_000 + x) % 1009)

    kernel = np.arange(169.0).reshape(13, 13)
    corner = tiled.convolve(Ramp(), kernel, tile_shape=(1000, 1000))[-20:, -20:].compute()
    expected = reference.convolve(Ramp()[69_900:70_000, 69_900:70_000], kernel)
    reference.assert_close(corner, expected[-20:, -20:])
