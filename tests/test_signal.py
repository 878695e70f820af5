"""`cle_fft.signal` on both engines. test_scipy_suite.py covers the arguments' corner cases."""

import numpy as np
import pyopencl.array as cl_array
import pytest
import scipy.signal

from cle_fft import signal
from cle_fft.signal import _methods
from reference import assert_close, wide

MODES = ["full", "same", "valid"]


def draw(random, shape, dtype):
    values = 9 * random.normal(size=shape)
    return (values + 1j * random.normal(size=shape) if dtype[0] == "c" else values).astype(dtype)


def assert_like_scipy(name, first, second, *options, queue):
    expected = getattr(scipy.signal, name)(wide(first), wide(second), *options)
    expected_type = getattr(scipy.signal, name)(first, second, *options).dtype
    result = getattr(signal, name)(first, second, *options)
    assert result.dtype == expected_type
    assert_close(result, expected, 1e-5 if expected_type.char in "fF" else 1e-13)
    on_device = getattr(signal, name)(cl_array.to_device(queue, first), second, *options)
    assert np.array_equal(on_device.get(), result)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["f4", "f8", "c8"])
@pytest.mark.parametrize("shapes", [((27,), (6,)), ((6,), (27,))])
def test_fftconvolve(engine, random, queue, shapes, dtype, mode):
    assert_like_scipy(
        "fftconvolve", *(draw(random, one, dtype) for one in shapes), mode, queue=queue
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize(
    ("shapes", "axes"),
    [
        (((20, 30, 9), (4, 7, 2)), None),
        (((20, 3, 30), (4, 1, 7)), (0, 2)),
        (((20, 3), (4, 3)), 0),
        (((1, 20), (3, 4)), 1),
        (((5, 1), (1, 4)), None),
        (((4, 4, 5, 5), (2, 3, 2, 3)), None),
        (((60_000, 2), (300, 2)), 0),
    ],
)
def test_axes_and_broadcasting(cpu_engine, random, queue, shapes, axes, dtype, mode):
    first, second = (draw(random, one, dtype) for one in shapes)
    for pair in ((first, second), (second, first)):
        assert_like_scipy("fftconvolve", *pair, mode, axes, queue=queue)
    assert_like_scipy("oaconvolve", first, second, "full", axes, queue=queue)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("dtype", ["f4", "c16", "i4"])
@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_methods(cpu_engine, random, queue, name, dtype, method, mode):
    first, second = draw(random, (9, 45), dtype), draw(random, (4, 3), dtype)
    assert_like_scipy(name, first, second, mode, method, queue=queue)
    assert_like_scipy(name, second, first, mode, method, queue=queue)


@pytest.mark.parametrize(("taps", "unused"), [(3, "by_fft"), (31, "directly")])
def test_auto_takes_the_faster_method(cpu_engine, monkeypatch, random, taps, unused):
    monkeypatch.delattr(_methods, unused)
    image, kernel = draw(random, (500, 500), "f4"), draw(random, (taps, taps), "f4")
    assert_close(signal.convolve(image, kernel), scipy.signal.convolve(wide(image), wide(kernel)))


def test_auto_keeps_large_integers_exact(cpu_engine, random):
    first, second = random.integers(0, 2**40, 9000), random.integers(0, 2**10, 9000)
    assert np.array_equal(signal.convolve(first, second), np.convolve(first, second))


def test_a_type_that_the_device_lacks_is_computed_on_the_host():
    values = np.arange(4, dtype=np.longdouble)
    with pytest.warns(RuntimeWarning, match="on the host"):
        assert_close(signal.fftconvolve(values, values), np.convolve(values, values))
