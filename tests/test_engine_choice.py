"""Which engine runs, what happens without pyvkfft, and VkFFT's self-check."""

import dataclasses
import math
import warnings

import numpy as np
import pyclesperanto_prototype as cle
import pytest

import reference
from cle_fft import _engines
from cle_fft._convolution import _describe_job
from cle_fft._device import context
from cle_fft._engines.vkfft.transform import Transform
from reference import assert_close


@pytest.fixture
def as_gpu(monkeypatch):
    """Have the device pass for a GPU, so that it also runs the kernels' GPU variants."""
    monkeypatch.delenv("CLE_FFT_ENGINE", raising=False)
    device = dataclasses.replace(context.current_device(), is_cpu=False)
    monkeypatch.setattr(context, "_describe", lambda queue: device)
    return device


def assert_all_operations_right(random):
    image, kernel = random.random((21, 26)), random.random((4, 7))
    assert_close(cle.convolve_fft(image, kernel), reference.convolve(image, kernel))
    assert_close(cle.inverse_fft(2 * cle.forward_fft(image)), 2 * image)
    assert_close(
        cle.deconvolve_richardson_lucy(image, kernel, accelerate=True, regularization=0.002),
        reference.richardson_lucy(image, kernel, 20, True, 0.002),
    )


def test_the_device_type_picks_the_engine(vkfft_engine, as_gpu, random):
    assert _engines.select_engine(dataclasses.replace(as_gpu, is_cpu=True)).name == "cpu"
    assert _engines.select_engine(as_gpu).name == "vkfft"
    assert_all_operations_right(random)


def test_a_gpu_without_pyvkfft_is_right_and_warns_once(as_gpu, monkeypatch, random):
    monkeypatch.setattr(_engines, "import_problem", lambda: "No module named 'pyvkfft'")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_all_operations_right(random)
    (warning,) = [one for one in caught if one.category is RuntimeWarning]
    assert "Install pyvkfft" in str(warning.message)
    assert warning.filename == __file__


def test_forcing_a_missing_engine_is_an_error(monkeypatch):
    monkeypatch.setenv("CLE_FFT_ENGINE", "vkfft")
    monkeypatch.setattr(_engines, "import_problem", lambda: "No module named 'pyvkfft'")
    with pytest.raises(RuntimeError, match="cle-fft doctor"):
        cle.forward_fft([1, 2])


@pytest.mark.parametrize("faulty_direction", ["forward", "inverse"])
@pytest.mark.parametrize("call", [cle.forward_fft, lambda x: cle.convolve_fft(x, np.ones((4, 7)))])
def test_one_wrong_value_fails_the_self_check(
    vkfft_engine, empty_cache, monkeypatch, call, faulty_direction
):
    apply = Transform.apply

    def faulty(self, values, *, inverse):
        apply(self, values, inverse=inverse)
        if inverse == (faulty_direction == "inverse"):
            wrong = values.get()
            wrong.flat[9:11] = 0
            values.set(wrong)

    with monkeypatch.context() as patch:
        patch.setattr(Transform, "apply", faulty)
        with pytest.raises(RuntimeError, match=f"wrong answer.*{faulty_direction}"):
            call(np.ones((21, 26)))
    assert np.isfinite(call(np.ones((21, 26))).get()).all()


def test_padding_is_smooth_and_known_before_anything_is_allocated(engine):
    shape = (129, 513, 513)
    job = _describe_job(shape, (9, 9, 9), "constant", correlate=False)
    convolver = _engines.select_engine(context.current_device()).convolver(job)
    assert math.prod(convolver.grid_shape) < 1.2 * math.prod(shape)
    assert sum(convolver.buffer_bytes) < 2.4 * 4 * math.prod(shape)
