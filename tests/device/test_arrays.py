"""Every kind of array that may go in or come out."""

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl as cl
import pyopencl.array as cl_array
import pytest

import reference
from reference import assert_close

KERNEL = np.arange(1.0, 29.0).reshape(4, 7) / 406
OPERATIONS = {
    "convolve": (
        lambda image, *rest: cle.convolve_fft(image, KERNEL, *rest),
        lambda image: reference.convolve(image, KERNEL),
    ),
    "deconvolve": (
        lambda image, *rest: cle.deconvolve_richardson_lucy(image, KERNEL, *rest),
        lambda image: reference.richardson_lucy(image, KERNEL, 20),
    ),
    "inverse": (cle.inverse_fft, lambda image: np.fft.ifftn(reference.wide(image)).real),
}


@pytest.fixture(params=OPERATIONS)
def operation(request, engine):
    return OPERATIONS[request.param]


@pytest.fixture
def image(random):
    return random.integers(0, 100, (21, 26)).astype(np.float32)


class DeviceOnly:
    """Converts as a CuPy array does."""

    __cuda_array_interface__ = None

    def __init__(self, values):
        self.get = lambda: values

    def __array__(self, *_):
        raise TypeError("implicit conversion is not allowed")


def test_host_arrays(operation, image):
    ours, expected = operation
    read_only = image.copy()
    read_only.flags.writeable = False
    variants = [image.astype(dtype) for dtype in ("u1", "i2", ">u2", "i8", "f2", ">f8", "g")]
    variants += [
        np.asfortranarray(image),
        np.repeat(image, 2, axis=1)[:, ::2],
        image[::-1].copy()[::-1],
        image.tolist(),
        read_only,
        DeviceOnly(image),
    ]
    for variant in variants:
        assert_close(ours(variant), expected(image))
    assert_close(ours(image > 50), expected(image > 50))


def test_device_arrays_are_read_and_left_unchanged(operation, image, queue):
    ours, expected = operation
    variants = [cl_array.to_device(queue, image.astype(dtype)) for dtype in ("u2", "i8", "f2")]
    variants += [
        cle.push(image),
        cl_array.to_device(queue, np.asfortranarray(image)),
        cl_array.to_device(queue, np.stack([0 * image, image]))[1],
        cl_array.to_device(cl.CommandQueue(queue.context), image / 2) * 2,
    ]
    for variant in variants:
        assert_close(ours(variant), expected(image))
        assert np.array_equal(variant.get(), image)
    strided = cl_array.to_device(queue, np.repeat(image, 2, axis=1))[:, ::2]
    assert_close(ours(strided), expected(image))


def test_destinations_are_filled_and_returned(operation, image):
    ours, expected = operation
    wide = np.zeros((21, 52))
    for destination in (cle.create(image.shape), np.empty_like(image), wide[:, ::2]):
        assert ours(image, destination) is destination
        assert_close(destination, expected(image))
    assert not wide[:, 1::2].any()


def test_a_view_of_a_pyopencl_array_as_destination(operation, image, queue):
    ours, expected = operation
    stack = cl_array.zeros(queue, (3, *image.shape), np.float32)
    ours(image, stack[1])
    assert_close(stack.get(), [0 * image, expected(image), 0 * image])


@pytest.mark.parametrize("place", [cle.push, np.copy])
def test_the_source_as_destination(operation, image, place):
    ours, expected = operation
    both = place(image)
    ours(both, both)
    assert_close(both, expected(image))


@pytest.mark.usefixtures("engine")
def test_the_kernel_as_destination(random):
    image, kernel = random.random(37), random.random(37)
    both = cle.push(kernel)
    assert_close(cle.convolve_fft(image, both, both), reference.convolve(image, kernel))


@pytest.mark.usefixtures("cpu_engine")
def test_tiles_do_not_read_what_others_wrote(random):
    image, kernel = random.random((900, 1100)), random.random((9, 9))
    both = cle.push(image)
    assert_close(cle.convolve_fft(both, kernel, both), reference.convolve(image, kernel))


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8"])
def test_integer_destinations_round_and_saturate(queue, dtype, on_device):
    limits = np.iinfo(dtype)
    # Transforms of one element change nothing, so each value arrives exactly.
    for value, expected in [(2.4, 2), (2.6, 3), (-0.4, 0), (100.0, 100)]:
        destination = cl_array.empty(queue, 1, dtype) if on_device else np.empty(1, dtype)
        assert np.asarray(cle.inverse_fft([value], destination))[0] == expected
    for value, expected in [(limits.max + 1.0, limits.max), (-1e30, limits.min), (np.nan, 0)]:
        with pytest.warns(RuntimeWarning, match="1 of 1 voxels") as caught:
            result = cle.inverse_fft([value], destination)
        assert np.asarray(result)[0] == expected
        assert caught[0].filename == __file__
