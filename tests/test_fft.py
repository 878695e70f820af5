"""`cle_fft.fft` on both engines. test_scipy_suite.py covers the arguments' corner cases."""

import dataclasses
import pickle

import numpy as np
import pyclesperanto_prototype as cle
import pyopencl.array as cl_array
import pytest
import scipy.fft

from cle_fft import fft
from cle_fft._device import context
from reference import assert_close, wide

CASES = [
    ("fft", (3, 15), "c8", {}),
    ("ifft", (15, 3), "c16", {"axis": 0, "norm": "ortho"}),
    ("fft", (3, 11), "i2", {"n": 15}),
    ("rfft", (3, 20), "f4", {"n": 16, "norm": "forward"}),
    ("rfft", (3, 15), "f2", {}),
    ("irfft", (3, 9), "c8", {}),
    ("irfft", (9, 3), "c16", {"axis": 0}),
    ("irfft", (3, 9), "c8", {"n": 15}),
    ("irfft", (3, 2), "f4", {}),
    ("rfft2", (21, 26), "f8", {}),
    ("irfft2", (3, 9), "c8", {}),
    ("fft2", (3, 1, 2, 2), "f4", {}),
    ("ifftn", (2, 3, 2, 2), "c8", {}),
    ("rfftn", (15, 3, 1), "f4", {"axes": (0, 2)}),
]


@pytest.mark.parametrize(("name", "shape", "dtype", "options"), CASES)
def test_matches_numpy_in_scipys_precision(engine, random, queue, name, shape, dtype, options):
    values = 9 * random.normal(size=shape)
    values = (values + 1j * random.normal(size=shape) if dtype[0] == "c" else values).astype(dtype)
    expected = getattr(np.fft, name)(wide(values), **options)
    expected_type = getattr(scipy.fft, name)(values, **options).dtype
    on_device = cl_array.to_device(queue, values)
    for source, kind in ((values, np.ndarray), (on_device, cl_array.Array)):
        result = getattr(fft, name)(source, **options)
        assert isinstance(result, kind)
        assert result.dtype == expected_type
        on_host = result if kind is np.ndarray else result.get()
        assert_close(on_host, expected, 100 * np.finfo(expected_type).eps)
    assert np.array_equal(on_device.get(), values)


def test_as_scipys_back_end(engine, random):
    values = random.random((3, 15), np.float32)
    with scipy.fft.set_backend(fft):
        spectrum = scipy.fft.rfft(cle.push(values))
        assert isinstance(spectrum, cl_array.Array)
        assert_close(scipy.fft.irfft(spectrum.get(), 15), values)
        cosines = scipy.fft.dct(values)
    assert_close(spectrum, np.fft.rfft(wide(values)))
    assert np.array_equal(cosines, scipy.fft.dct(values))


@pytest.mark.parametrize("axes", [None, 1, (0, -1)])
def test_shifts_stay_on_the_device(random, axes):
    spectrum = cle.forward_fft(random.random((4, 5, 7)))
    shifted = fft.fftshift(spectrum, axes)
    assert type(shifted) is type(spectrum)
    assert np.array_equal(shifted.get(), np.fft.fftshift(spectrum.get(), axes))
    assert np.array_equal(fft.ifftshift(shifted, axes).get(), spectrum.get())


def test_without_double_precision_the_host_computes_and_says_so(vkfft_engine, monkeypatch, random):
    device = dataclasses.replace(context.current_device(), has_doubles=False, is_cpu=False)
    monkeypatch.setattr(context, "_describe", lambda queue: device)
    values = random.random((4, 7))
    for source in (values, cl_array.to_device(device.queue, values)):
        with pytest.warns(RuntimeWarning, match="cannot compute in float64.*host"):
            result = fft.fft2(source)
        assert isinstance(result, type(source))
        assert_close(result if source is values else result.get(), np.fft.fft2(values), 1e-14)


def test_a_result_may_be_dropped_while_kernels_still_read_it(cpu_engine, random):
    image = cle.push(random.random((1500, 1500)))
    expected = np.abs(np.fft.fft2(wide(image)))
    for magnitudes in [abs(fft.fft2(image)) for _ in range(4)]:
        assert_close(magnitudes, expected)


def test_an_empty_batch(queue):
    assert fft.rfft(cl_array.empty(queue, (0, 8), np.float32)).shape == (0, 5)


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(fft.irfftn)) is fft.irfftn
